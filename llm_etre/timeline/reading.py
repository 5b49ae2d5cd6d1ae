"""A text as events, with what the model read about them: whether they happened, and when."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import pairwise

from llm_etre.annotations import Annotation, Factuality, Timex
from llm_etre.dates.normaliser import DateOrder
from llm_etre.dates.periods import CALENDAR, Period
from llm_etre.documents import Document, Event, Pair, Span, apart, nearby_pairs, strip_tags
from llm_etre.errors import InputError
from llm_etre.layout import line_starts
from llm_etre.timeline.correcting import Located, corrected_time, corrections_of, without_removed
from llm_etre.timeline.dating import EventTime, document_day, event_times, stated_times
from llm_etre.timeline.terms import find_terms
from llm_etre.timeline.threads import Thread
from llm_etre.timeline.values import resolve

MOST_WORDS = 200_000  # in a document


@dataclass(frozen=True)
class Text:
    """One document as the user gave it."""

    id: str
    text: str
    date: str | date | None = None
    events: tuple[Event, ...] = ()  # where the file marks them otherwise than by tags
    extra: Mapping[str, object] = field(default_factory=dict)
    place: str = ""  # for messages
    file: str = ""  # its path within the input
    corrections: Sequence[Located] = ()

    def checked(self, order: DateOrder | None) -> tuple[Document, Period | None]:
        """Quick, so that bad input is refused before any model loads."""
        if len(self.text) > 2 * MOST_WORDS and len(self.text.split(maxsplit=MOST_WORDS)) > MOST_WORDS:
            raise InputError(f"the text has more than {MOST_WORDS:,} words; split it into documents")
        if not self.text.strip():
            raise InputError("the text is empty")
        day = document_day(self.date, order) if self.date else None
        text, marked = (self.text, {}) if self.events else strip_tags(self.text)
        events = self.events or tuple(marked.values())
        body = text.find("\n\n") + 1 if self.file.lower().endswith(".eml") else 0
        written = day.value if day else None
        return Document(self.id, text, events, date=written, date_order=order, body=body), day


@dataclass(frozen=True)
class Reading:
    document: Document  # its events are in text order
    written: Period | None
    factuality: Sequence[Factuality]  # by event
    times: Sequence[EventTime]
    timexes: Sequence[Timex]
    extra: Mapping[str, object]

    def pairs(self) -> list[Pair]:
        """What a predictor of pairs is asked. Sentences without events must not cut the order in two."""
        document = self.document
        return nearby_pairs(document) + [
            Pair(document, a, b)
            for a, b in pairwise(document.events)
            if document.sentence_at(b.start) - document.sentence_at(a.start) > 1
        ]


def with_given_events(
    document: Document,
    terms: Sequence[str],
    also_detect: bool,
    detector: Callable[[Document], Iterable[Span]] | None,
) -> tuple[Document, bool]:
    """With the user's marks, terms and detected events, and whether the model is to find more."""
    document = replace(document, boundaries=tuple(line_starts(document.text)))
    spans, needs_more = find_terms(document.text, terms), also_detect or not (document.events or terms)
    if needs_more and detector:
        spans += apart(sorted(set(detector(document))), spans)
    own = sorted(event.span for event in document.events)
    unnamed = [Event.at("", document.text, *span) for span in apart(sorted(spans), own)]
    return replace(document, events=(*document.events, *unnamed)), needs_more and not detector


def read(
    document: Document,
    annotation: Annotation,
    written: Period | None,
    order: DateOrder | None,
    given: Text,
) -> tuple[Reading, Annotation]:
    """Both with the user's corrections. `document` is what the annotator was given."""
    events = numbered(document, annotation.events).events  # before any is removed, so that no id shifts
    annotation = without_removed(annotation, given.corrections)
    document = numbered(replace(document, events=events), annotation.events)
    annotation = Thread(document.text).with_own_dates(annotation)
    timexes = resolve(document.text, annotation.timexes, written, order)
    times = (
        stated_times(annotation) if annotation.dates else event_times(document, annotation, timexes, written)
    )
    dates, facts = (corrections_of(kind, given.corrections) for kind in ("date", "factuality"))
    factuality = list(annotation.factuality)
    for number, span in enumerate(annotation.events):
        if span in dates:
            times[number] = corrected_time(dates[span])
        if span in facts:
            factuality[number] = facts[span].factuality or factuality[number]
        elif factuality[number] is Factuality.HAPPENED and is_ahead(times[number].start, written):
            factuality[number] = Factuality.PLANNED
    timexes = sorted([*timexes, *annotation.underspecified], key=lambda timex: timex.span)
    return Reading(document, written, factuality, times, timexes, given.extra), annotation


def numbered(document: Document, spans: Sequence[Span]) -> Document:
    """With these events. Those without an id are numbered after the others."""
    named = {event.span: event for event in document.events if event.id}
    number = max((int(e.id[1:]) for e in named.values() if re.fullmatch(r"e\d{1,9}", e.id)), default=0)
    events = tuple(
        named.get(span) or Event.at(f"e{(number := number + 1)}", document.text, *span) for span in spans
    )
    return replace(document, events=events)


def is_ahead(start: Period | None, written: Period | None) -> bool:
    """The model never sees the document's date, and "she leaves on 5 May" may be past or future."""
    return bool(start and written and start.scale == CALENDAR and start.start >= written.end)
