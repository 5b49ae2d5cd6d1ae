"""A user's corrections, applied to what the model read. They never change what it is asked to read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from llm_etre.algebra import PointRelation
from llm_etre.algebra.order import SIGN, PointOrder, edges_of
from llm_etre.annotations import Annotation
from llm_etre.corpora.corrections import Correction
from llm_etre.dates.periods import period
from llm_etre.documents import Event, Span
from llm_etre.timeline.dating import EventTime
from llm_etre.timeline.pins import Pin, Pinned

SURER = 2.0  # than any date that the model read


@dataclass(frozen=True)
class Located:
    """A correction in today's text."""

    correction: Correction
    spans: tuple[Span, ...] = ()  # of its events; none where it does not apply
    problem: str = ""  # why it does not

    def refused(self, problem: str) -> "Located":
        return Located(self.correction, (), problem)

    def __str__(self) -> str:
        return f"{self.correction}, but {self.problem}"


def _removed(located: Sequence[Located]) -> set[Span]:
    return {span for each in located if each.correction.remove for span in each.spans}


def without_removed(annotation: Annotation, located: Sequence[Located]) -> Annotation:
    if not (spans := _removed(located)):
        return annotation
    is_kept = np.array([span not in spans for span in annotation.events], bool)
    kept, numbers = np.flatnonzero(is_kept).tolist(), np.cumsum(is_kept) - 1
    rows = np.flatnonzero(is_kept[annotation.pairs].all(-1)).tolist()
    return replace(
        annotation,
        events=[annotation.events[n] for n in kept],
        factuality=[annotation.factuality[n] for n in kept],
        dates=[annotation.dates[n] for n in kept] if annotation.dates else (),
        links=[
            replace(each, event=int(numbers[each.event])) for each in annotation.links if is_kept[each.event]
        ],
        pairs=numbers[annotation.pairs[rows]],
        points=annotation.points[rows],
        probabilities=annotation.probabilities[rows],
        labels=[annotation.labels[row] for row in rows],
        coreference=annotation.coreference[rows],
    )


def corrections_of(kind: str, located: Sequence[Located]) -> dict[Span, Correction]:
    """The latest for each event."""
    return {span: each.correction for each in located if each.correction.kind == kind for span in each.spans}


def corrected_time(correction: Correction) -> EventTime:
    start, end = (period(value) if value else None for value in (correction.date, correction.end_date))
    return EventTime(start, end, confidence=SURER)


def pin_orders(
    located: Sequence[Located], events: Sequence[Event], pins: Sequence[Pinned]
) -> tuple[list[Located], list[Pinned]]:
    """The corrections with any reason why one cannot hold, and the pins with those that they add.

    Unlike a contradictory pin, such a correction stops nothing: the page has to be made to undo it.
    """
    numbers, removed = {event.span: number for number, event in enumerate(events)}, _removed(located)
    order, checked, pinned = PointOrder(len(events)), [], list(pins)
    order.add(edge for pin in pins for edge in pin.edges)
    for each in reversed(located):
        if not numbers.keys() >= set(each.spans) - removed:
            each = each.refused("those words are no longer an event")
        elif each.spans and each.correction.order and removed.isdisjoint(each.spans):
            first, second = (numbers[span] for span in each.spans)
            edges = edges_of(first, second, {"ss": frozenset({SIGN[PointRelation(each.correction.order)]})})
            if first != second and order.add(edges):
                # No scheme has this label, so each reads its own off the points.
                pin = Pin(events[first].id, f"start {each.correction.order}", events[second].id)
                pinned.append(Pinned(events[first], events[second], pin.label, edges, pin))
            else:
                each = each.refused("that contradicts a pin or a later correction")
        checked.append(each)
    return checked[::-1], pinned


def with_dates_checked(located: Sequence[Located], times: dict[Span, EventTime]) -> list[Located]:
    """`times` are those that the order kept."""
    lost = {
        correction
        for span, correction in corrections_of("date", located).items()
        if span in times and times[span] != corrected_time(correction)
    }
    problem = "that date contradicts an order that you set"
    return [each.refused(problem) if each.correction in lost else each for each in located]
