"""The dates that a document's time expressions and their links give its events."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from llm_etre.annotations import DOCUMENT_DATE, Annotation, LinkKind, TimeLink, Timex
from llm_etre.dates.normaliser import DateOrder, Direction, normalise
from llm_etre.dates.periods import CALENDAR, Period, period
from llm_etre.documents import Document, Span
from llm_etre.errors import InputError
from llm_etre.layout import stands_alone

# What a link and its time's value need together. A wrong date outranks every answer, so none is better.
SURE_LINK, SURE_NEAR = 0.8, 0.6  # the latter for a time in the event's own sentence, or heading it
SURE_UNSTATED = 0.95  # for the document's own date, which no words in the text back up


@dataclass(frozen=True, slots=True)
class EventTime:
    """What the text says about when one event is."""

    start: Period | None = None  # it starts in this time
    end: Period | None = None
    before: Period | None = None  # it starts before this time is over
    after: Period | None = None
    span: Span | None = None  # of the expression that dates it, even if that has no value
    confidence: float = 0.0


def document_day(given: str | date, order: DateOrder | None) -> Period:
    """It must name one day for certain."""
    found = normalise(str(given).strip(), None, Direction.SAME, order)
    day = found and found.scale == CALENDAR and not found.is_range and found.value.partition("T")[0]
    if not day or day.count("-") < 2:
        raise InputError(f"the date {str(given)!r} is ambiguous or no day; write it as YYYY-MM-DD")
    return period(day)


def event_times(
    document: Document, annotation: Annotation, timexes: Sequence[Timex], written: Period | None
) -> list[EventTime]:
    values = [*(timex.value for timex in timexes), written]  # so that DOCUMENT_DATE finds its own
    spans = [*(timex.span for timex in timexes), None]
    links: list[list[TimeLink]] = [[] for _ in annotation.events]
    sureness = [*(timex.probability for timex in timexes), 1]
    likeliest: dict[tuple[int, LinkKind], Period] = {}
    for link in sorted(annotation.links, key=lambda link: -link.probability):
        link = replace(link, probability=link.probability * sureness[link.time])
        if span := spans[link.time]:
            apart = document.sentence_at(annotation.events[link.event][0]) - document.sentence_at(span[0])
            is_near = apart == 0 or (apart == 1 and stands_alone(document.text, span))
            is_sure = link.probability >= (SURE_NEAR if is_near else SURE_LINK)
        else:
            is_sure = bool(written) and link.probability >= SURE_UNSTATED
        if value := values[link.time]:  # doubt about the likeliest time is no reason to take another
            first = likeliest.setdefault((link.event, link.kind), value)
            is_sure &= first.scale != value.scale or first.overlaps(value)
        if is_sure:
            links[link.event].append(link)

    times = []
    for own in links:
        chosen = {kind: _finest([link for link in own if link.kind is kind], values) for kind in LinkKind}
        start, end, before, after = (values[link.time] if link else None for link in chosen.values())
        if end and end.is_range and start == end:  # it lasts the whole range
            start, end = end.first, end.last
        end = _end_after(start, end)
        surest = next(filter(None, chosen.values()), None)
        bounds = (None, None) if start else (before, after)
        times.append(
            EventTime(
                start,
                end,
                *bounds,
                spans[surest.time] if surest else None,
                surest.probability if surest else 0,
            )
        )
    return times


def stated_times(annotation: Annotation) -> list[EventTime]:
    """Where the model gave each event its dates. Its words are the nearest with such a value."""
    spans: dict[str, list[Span]] = defaultdict(list)
    for timex in annotation.timexes:
        spans[timex.value.value if timex.value else ""].append(timex.span)
    times = []
    for (offset, _), dates in zip(annotation.events, annotation.dates, strict=True):
        start, end = dates.start, dates.end
        stated = [f"{start.value}/{end.value}"] if start and end else []
        stated += [each.value for each in (start, end, dates.before, dates.after) if each]
        named = next((spans[each] for each in stated if each in spans), [])
        span = min(named, key=lambda span: abs(span[0] - offset), default=None)
        end = _end_after(start, end)
        times.append(EventTime(start, end, dates.before, dates.after, span, 1.0 if span else SURE_LINK))
    return times


def _end_after(start: Period | None, end: Period | None) -> Period | None:
    """The end, unless it contradicts the start or says no more than the start does."""
    if start and end and (end.scale != start.scale or end.end <= start.start or end.holds(start)):
        return None
    return end


def _finest(links: Sequence[TimeLink], values: Sequence[Period | None]) -> TimeLink | None:
    """The surest link, or one to a time within that one's: an entry's clock time within its heading's day."""
    best = links[0] if links else None
    for link in links:
        assert best
        own, so_far = values[link.time], values[best.time]
        is_finer = own and so_far and so_far.holds(own) and not own.holds(so_far)
        is_stated = own and own == so_far and best.time == DOCUMENT_DATE
        is_calendar = own and own.scale == CALENDAR and so_far and so_far.scale != CALENDAR
        if is_finer or is_stated or is_calendar:
            best = link
    return best
