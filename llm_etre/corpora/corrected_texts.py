"""Corrections as training data. Only what the user changed is a label; the rest of a sentence has none."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from llm_etre.algebra import load_scheme
from llm_etre.annotations import Factuality
from llm_etre.corpora.corrections import Anchor, Correction
from llm_etre.documents import Corpus, Document, Event, Pair, Span


@dataclass(frozen=True)
class CorrectedText:
    """A sentence with one corrected word, which is its document's only event."""

    document: Document
    tags: Sequence[Factuality | None]  # its factuality, None for no event, or nothing if that is unknown
    links: Mapping[Span, bool]  # by time expression: whether the event starts in that time


def corrected_texts(corrections: Sequence[Correction]) -> list[CorrectedText]:
    """A date teaches only where words of the sentence name it, or wrongly gave one."""
    texts = []
    for correction in _standing(corrections):
        document, [event] = _passage(correction.document, [correction.event])
        said = ((correction.wrong_date_text, False), (correction.date_text, True))
        links = {span: is_right for words, is_right in said if (span := _nearest(words, document, event))}
        tags = [correction.factuality] * (correction.kind in ("remove", "factuality"))
        if tags or links:
            texts.append(CorrectedText(document, tags, links))
    return texts


def corrected_pairs(name: str, corrections: Sequence[Correction]) -> Corpus:
    """In MATRES's scheme, which compares starts as the corrections do."""
    pairs, labels = [], []
    for correction in _standing(corrections):
        if correction.order:
            document, events = _passage(correction.document, correction.anchors)
            pairs.append(Pair(document, *events))
            labels.append(correction.order.upper())
    return Corpus(name, load_scheme("matres"), pairs, labels)


def _standing(corrections: Sequence[Correction]) -> list[Correction]:
    """A removal outranks all else that was said about its event."""
    kept = [each for each in corrections if not each.undone]
    removed = {(each.document, each.event) for each in kept if each.remove}
    return [c for c in kept if c.remove or removed.isdisjoint((c.document, anchor) for anchor in c.anchors)]


def _passage(id: str, anchors: Sequence[Anchor]) -> tuple[Document, list[Event]]:
    """The anchors' sentences in their order, which the page makes that of the text."""
    text, events = "", list[Event]()
    for anchor in anchors:
        if not (events and text == anchor.quote and events[0].start != len(anchor.prefix)):
            text += " " * bool(text) + anchor.quote
        end = len(text) - len(anchor.suffix)
        events.append(Event.at(f"e{len(events) + 1}", text, end - len(anchor.exact), end))
    return Document(id, text, tuple(events)), events


def _nearest(words: str, document: Document, event: Event) -> Span | None:
    found = re.finditer(rf"(?<!\w){re.escape(words)}(?!\w)", document.text) if words.strip() else ()
    return min((match.span() for match in found), key=lambda span: abs(span[0] - event.start), default=None)
