"""A text as events, with what the text itself says about them. No relation is predicted here."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import pairwise

from llm_etre.documents import Document, Event, Pair, Span, nearby_pairs, strip_tags
from llm_etre.errors import InputError
from llm_etre.timeline.anchoring import Anchor, Sentence, anchor_events
from llm_etre.timeline.dates import DateOrder, Period, document_day, find_expressions
from llm_etre.timeline.events import detect, find_terms
from llm_etre.timeline.factuality import HAPPENED, PLANNED, Factuality, factuality
from llm_etre.timeline.layout import blocks_of
from llm_etre.timeline.wording import Stated, stated_orders
from llm_etre.timeline.words import AUXILIARIES, sentences_of

MOST_WORDS = 200_000  # in a document
Finder = Callable[[Document], Iterable[Span]]


@dataclass(frozen=True)
class Text:
    """One document as the user gave it."""

    id: str
    text: str
    date: str | date | None = None
    events: tuple[Event, ...] = ()  # where the file marks them otherwise than by tags
    extra: Mapping[str, object] = field(default_factory=dict)
    place: str = ""  # for messages

    def checked(self, order: DateOrder | None) -> tuple[Document, Period | None]:
        """Quick, so that bad input is refused before any model loads."""
        if len(self.text) > 2 * MOST_WORDS and len(self.text.split(maxsplit=MOST_WORDS)) > MOST_WORDS:
            raise InputError(f"the text has more than {MOST_WORDS:,} words; split it into documents")
        if not self.text.strip():
            raise InputError("the text is empty")
        day = document_day(self.date, order) if self.date else None
        text, marked = (self.text, {}) if self.events else strip_tags(self.text)
        return Document(self.id, text, self.events or tuple(marked.values())), day


@dataclass(frozen=True)
class Reading:
    document: Document  # its events are in text order
    written: Period | None
    facts: Mapping[Event, Factuality]
    anchors: Mapping[Event, Anchor]
    stated: Sequence[Stated]
    pairs: Sequence[Pair]
    extra: Mapping[str, object]


def read(
    text: Text, terms: Sequence[str], also_detect: bool, finder: Finder | None, order: DateOrder | None
) -> Reading:
    """The user's marks and terms are the events. Without any, `finder` or else the rules find them."""
    document, written = text.checked(order)
    blocks = blocks_of(document.text)
    document = replace(document, boundaries=tuple(block.span[0] for block in blocks))
    words = list(sentences_of(document))

    spans = find_terms(document.text, terms)
    if also_detect or not (document.events or terms):
        found = finder(document) if finder else (span for sentence in words for span in detect(sentence))
        dates = [each.span for each in find_expressions(document.text, (0, len(document.text)))]
        spans += _apart(_apart(sorted(set(found)), dates), spans)
    spans = _apart(sorted(spans), sorted(event.span for event in document.events))
    last = max(
        (int(event.id[1:]) for event in document.events if re.fullmatch(r"e\d{1,9}", event.id)), default=0
    )
    new = [Event.at(f"e{number}", document.text, *span) for number, span in enumerate(spans, last + 1)]
    document = replace(document, events=tuple(sorted([*document.events, *new], key=lambda event: event.span)))

    sentences, facts = [], {}
    for number, own in enumerate(words):
        span, ends = document.span(number, number), [word.end for word in own]
        events = {}
        for event in document.events_in(span):
            # A phrase is read at its first verb, or else at its last word.
            inside = range(bisect_right(ends, event.start), min(bisect_left(ends, event.end) + 1, len(own)))
            head = next((i for i in inside if own[i].is_verb and own[i].text not in AUXILIARIES), inside[-1])
            events[head], facts[event] = event, factuality(own, head)
        sentences.append(Sentence(span, own, events))
    anchors = anchor_events(document, sentences, blocks, facts, written, order)
    for event, anchor in anchors.items():
        period = anchor.period if anchor.date else None
        if written and period and period.start >= written.end and facts[event] is HAPPENED:
            facts[event] = PLANNED  # "she leaves tomorrow"

    # Sentences without events must not cut the order in two.
    bridges = [
        Pair(document, a, b)
        for a, b in pairwise(document.events)
        if document.sentence_at(b.start) - document.sentence_at(a.start) > 1
    ]
    stated = [each for each in stated_orders(sentences) if facts[each[0]] is facts[each[1]] is HAPPENED]
    return Reading(document, written, facts, anchors, stated, [*nearby_pairs(document), *bridges], text.extra)


def _apart(spans: Sequence[Span], taken: Sequence[Span]) -> list[Span]:
    """Those that overlap none of `taken`. Both are in order."""
    ends = [end for _, end in taken]
    return [s for s in spans if (i := bisect_right(ends, s[0])) == len(taken) or taken[i][0] >= s[1]]
