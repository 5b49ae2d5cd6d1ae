"""A document's timeline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from llm_etre._util.tables import unclashing
from llm_etre.algebra import POINTS, VAGUE, PointRelation, Scheme
from llm_etre.algebra.order import PointOrder
from llm_etre.annotations import Factuality, Timex
from llm_etre.dates.periods import CALENDAR, UNDERSPECIFIED, Period
from llm_etre.documents import Document, Event, Pair, Span
from llm_etre.model_card import ModelCard
from llm_etre.prompting.naming import phrase
from llm_etre.timeline.correcting import Located
from llm_etre.timeline.dating import EventTime
from llm_etre.timeline.moments import Moments
from llm_etre.timeline.pins import find_event
from llm_etre.timeline.quotes import Quoter
from llm_etre.timeline.reading import Reading

if TYPE_CHECKING:
    import pandas

Row = dict[str, object]
EVENT_COLUMNS = (
    *("doc_id", "event_id", "event", "offset", "rank", "date", "factuality"),
    *("date_text", "lasts_to_rank", "earliest_rank", "latest_rank", "phrase", "end_date"),
    *("file", "location", "quote", "speaker", "corrected"),
)
RELATION_COLUMNS = (
    *("doc_id", "event1_id", "event2_id", "event1", "event2", "label", "confidence", "source"),
    *(*POINTS, "scheme", "evidence"),
)


@dataclass(frozen=True, slots=True)
class PlacedEvent:
    event: Event
    factuality: Factuality
    time: EventTime
    rank: int  # from 1; an earlier start has a lower one
    lasts_to: int
    earliest: int  # the ranks between which the text leaves its start open
    latest: int
    # The seconds since 1970, on the text's own clock, between which the dates and the order put its start.
    bounds: tuple[int | None, int | None]

    @property
    def date(self) -> str:
        return _on_calendar(self.time.start)

    @property
    def end_date(self) -> str:
        return _on_calendar(self.time.end)


def _on_calendar(period: Period | None) -> str:
    return period.value if period and period.scale == CALENDAR else ""


@dataclass(frozen=True, slots=True)
class Relation:
    first: Event
    second: Event
    label: str | None
    points: Mapping[str, PointRelation]  # those that it settles
    confidence: float | None
    source: str  # model, repaired, pin, dates or inferred
    reason: str
    is_direct: bool = False  # it does not follow from the others


@dataclass(frozen=True)
class Timeline:
    document: Document
    events: Sequence[PlacedEvent] = field(repr=False)  # by rank
    judged: Sequence[Relation] = field(repr=False)  # every pair that was asked or pinned
    scheme: Scheme
    model_card: ModelCard = field(repr=False)
    date: str | None
    extra: Mapping[str, object] = field(repr=False)
    order: PointOrder = field(repr=False)
    times: Sequence[Timex] = field(repr=False)  # every time expression, with its value if it has one
    same_events: Sequence[tuple[Event, Event, float]] = field(
        default=(), repr=False
    )  # likely mentions of one
    unanswered: int = 0  # pairs and passages whose call failed, or whose prompt did not fit
    file: str = ""  # its path within the input, such as mail/offer.eml/terms.pdf for an attachment
    corrections: Sequence[Located] = field(default=(), repr=False)  # also those that do not apply

    @property
    def relations(self) -> list[Relation]:
        """The direct ones."""
        return [relation for relation in self.judged if relation.is_direct]

    def relation(self, first: str | Event, second: str | Event) -> Relation:
        """Of any two events, by id or word. Where no answer stands, what follows from the rest."""
        one, other = (e if isinstance(e, Event) else find_event(self.document, e) for e in (first, second))
        if known := self._by_pair.get((one, other)):
            return known
        if (known := self._by_pair.get((other, one))) and known.label in self.scheme.mirrors:
            flipped = {PointRelation.BEFORE: PointRelation.AFTER, PointRelation.AFTER: PointRelation.BEFORE}
            points = {point[::-1]: flipped.get(r, r) for point, r in known.points.items()}
            label = self.scheme.mirrors[known.label]
            return Relation(
                one, other, label, points, known.confidence, known.source, known.reason, known.is_direct
            )
        relations = self.order.relations(self._numbers[one], self._numbers[other])
        points = {point: r for point, r in relations.items() if r is not PointRelation.VAGUE}
        label, (a, b) = self.scheme.rules.decode(relations), (self._times[e].start for e in (one, other))
        if points and a and b and self.are_dated_apart(one, other):
            return Relation(
                one, other, label, points, None, "dates", f"their times are {a.value} and {b.value}"
            )
        reason = "it follows from other relations and dates" if points else "the text leaves it open"
        return Relation(one, other, label, points, None, "inferred", reason)

    def are_dated_apart(self, first: Event, second: Event) -> bool:
        """Whether their dates alone settle which starts first."""
        return bool(self._moments.precedes([self._numbers[first], self._numbers[second]]).any())

    def event_rows(self) -> list[Row]:
        quoter = self.quoter
        text, names = self.document.text, unclashing(list(self.extra), EVENT_COLUMNS)
        return [
            {
                "doc_id": self.document.id,
                "event_id": each.event.id,
                "event": each.event.text,
                "offset": each.event.start,
                "rank": each.rank,
                "date": each.date or None,
                "factuality": str(each.factuality),
                "date_text": each.time.span and " ".join(text[slice(*each.time.span)].split()),
                "lasts_to_rank": each.lasts_to,
                "earliest_rank": each.earliest,
                "latest_rank": each.latest,
                "phrase": phrase(self.document, each.event, 4, 5),
                "end_date": each.end_date or None,
                "file": self.file or None,
                "location": quoter.location(each.event),
                "quote": quoter.quote(each.event).text,
                "speaker": quoter.speaker(each.event) or None,
                "corrected": " ".join(sorted(self._corrected.get(each.event.span, ()))) or None,
                **{names[name]: value for name, value in self.extra.items()},
            }
            for each in self.events
        ]

    def relation_rows(self, relations: Sequence[Relation] | None = None) -> list[Row]:
        return [
            {
                "doc_id": self.document.id,
                "event1_id": r.first.id,
                "event2_id": r.second.id,
                "event1": r.first.text,
                "event2": r.second.text,
                "label": r.label,
                "confidence": None if r.confidence is None else round(r.confidence, 4),
                "source": r.source,
                **{point: r.points.get(point) and str(r.points[point]) for point in POINTS},
                "scheme": self.scheme.name,
                "evidence": self.evidence(r),
            }
            for r in (self.relations if relations is None else relations)
        ]

    def evidence(self, relation: Relation) -> str:
        """The events' sentences, with the two marked."""
        return Pair(self.document, relation.first, relation.second).marked(context=0)

    def events_frame(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(self.event_rows(), columns=None if self.events else list(EVENT_COLUMNS))

    def relations_frame(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(self.relation_rows(), columns=list(RELATION_COLUMNS))

    @cached_property
    def quoter(self) -> Quoter:
        dates = (timex for timex in self.times if not (timex.value and timex.value.scale == UNDERSPECIFIED))
        return Quoter(self.document, self.file, sorted(timex.span for timex in dates))

    @cached_property
    def _corrected(self) -> dict[Span, set[str]]:
        kinds: dict[Span, set[str]] = {}
        for each in self.corrections:
            for span in each.spans:
                kinds.setdefault(span, set()).add(each.correction.kind)
        return kinds

    @cached_property
    def _by_pair(self) -> dict[tuple[Event, Event], Relation]:
        return {
            (relation.first, relation.second): relation
            for relation in self.judged
            if relation.source == "pin" or relation.label not in (None, VAGUE)
        }

    @cached_property
    def _moments(self) -> Moments:
        times = [self._times[event] for event in self.document.events]
        return Moments(Reading(self.document, None, (), times, self.times, self.extra))

    @cached_property
    def _times(self) -> dict[Event, EventTime]:
        return {each.event: each.time for each in self.events}

    @cached_property
    def _numbers(self) -> dict[Event, int]:
        return {event: number for number, event in enumerate(self.document.events)}
