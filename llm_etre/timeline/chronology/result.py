"""A chronology: entries in the order of time, each with all the places that mention its event."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import TYPE_CHECKING, Any

import numpy as np

from llm_etre._util.tables import unclashing
from llm_etre.annotations import Factuality
from llm_etre.dates.periods import Period, period
from llm_etre.documents import Span
from llm_etre.model_card import ModelCard
from llm_etre.timeline.result import EVENT_COLUMNS, Row

if TYPE_CHECKING:
    import pandas

DAY = 86_400
Bounds = tuple[int | None, int | None]  # as in PlacedEvent
Range = tuple[float, float]  # the same, with infinity for None; the second is no longer part of it
OWN_COLUMNS = ("position", "earliest_date", "latest_date", "mentions", "sources", "disagreement")


@dataclass(frozen=True, slots=True, eq=False)
class Mention:
    """An event of one document."""

    document: int  # its number in the chronology's documents
    row: Mapping[str, Any]  # as in events.csv
    span: Span  # of the event in its quote
    times: Sequence[Span]  # of the time expressions there
    bounds: Bounds
    near: str  # the stretch of the calendar that its sentence's time expressions cover, if any

    @property
    def quote(self) -> str:
        return str(self.row["quote"])

    @property
    def dateless(self) -> str:
        """The quote with spaces in place of its time expressions."""
        text = self.quote
        for start, end in self.times:
            text = text[:start] + " " * (end - start) + text[end:]
        return text

    @property
    def range(self) -> Range:
        lower, upper = self.bounds
        return -inf if lower is None else lower, inf if upper is None else upper

    @property
    def factuality(self) -> Factuality:
        return Factuality(self.row["factuality"])

    @property
    def period(self) -> Period | None:
        """The time in which the text says that it starts."""
        return period(self.row["date"]) if self.row["date"] else None

    @property
    def likely(self) -> Period | None:
        """Too unsure for a row, but it tells the meeting "on 14 March" from the one "on 20 June"."""
        return self.period or (period(self.near) if self.near else None)

    @property
    def source(self) -> str:
        """Such as "letter.pdf, page 2"."""
        return f"{self.row['file'] or self.row['doc_id']}, {self.row['location']}"


@dataclass(frozen=True)
class DocumentSummary:
    """What a chronology keeps of a document's timeline."""

    id: str
    file: str
    link: str  # to its page, within an output folder
    date: str | None  # when it was written
    opening: str
    relations: int
    unanswered: int
    zone: int | None  # of its bounds, in seconds ahead of UTC
    same_events: Sequence[tuple[int, int, float]] = field(repr=False)  # by their numbers in `mentions`
    mentions: Sequence[Mention] = field(repr=False)  # by rank


@dataclass(frozen=True, slots=True)
class Entry:
    """One event. Its first mention gives it its words and its date."""

    mentions: Sequence[Mention]
    bounds: (
        Bounds  # from its date, or else from the dated events around it; (None, None) if nothing places it
    )

    @property
    def date(self) -> str:
        return str(self.mentions[0].row["date"] or "")

    @property
    def dissenting(self) -> list[Mention]:
        """The mentions whose date rules out the entry's."""
        own = self.mentions[0].period
        return [each for each in self.mentions if own and each.period and not agree(own, each.period)]

    @property
    def days(self) -> tuple[str, str]:
        return days_of(self.bounds)


def days_of(bounds: Bounds) -> tuple[str, str]:
    """The first and the last day on which an event can have started, or "" where nothing limits it."""
    lower, upper = bounds
    return _day(lower), _day(None if upper is None else upper - 1)


def agree(one: Period, other: Period) -> bool:
    shift = 0 if one.zone is None or other.zone is None else one.zone - other.zone
    return one.start < other.end + shift and other.start + shift < one.end


def meet(one: Range, other: Range) -> Range | None:
    lower, upper = max(one[0], other[0]), min(one[1], other[1])
    return (lower, upper) if lower < upper or one == other else None


def _day(seconds: int | None) -> str:
    if seconds is None:
        return ""
    day = str(np.datetime64(seconds // DAY, "D"))
    return f"-{day[1:]:0>10}" if day[0] == "-" else day


@dataclass(frozen=True)
class Chronology:
    documents: Sequence[DocumentSummary] = field(repr=False)
    entries: Sequence[Entry] = field(repr=False)  # in the order of time; those that nothing places come last
    model_card: ModelCard = field(repr=False)

    @property
    def columns(self) -> list[str]:
        """Those of events.csv, then its own."""
        return [*self._event_columns, *unclashing(OWN_COLUMNS, self._event_columns).values()]

    def rows(self) -> list[Row]:
        names, rows = self.columns[-len(OWN_COLUMNS) :], []
        for position, entry in enumerate(self.entries, 1):
            dated = [entry.mentions[0], *entry.dissenting] if entry.dissenting else []
            own = (
                position,
                *(day or None for day in entry.days),
                len(entry.mentions),
                "; ".join(f"{each.source} ({each.row['event_id']})" for each in entry.mentions),
                "; ".join(f"{each.row['date']} in {each.source}" for each in dated) or None,
            )
            rows.append({**entry.mentions[0].row, **dict(zip(names, own, strict=True))})
        return rows

    def frame(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(self.rows(), columns=self.columns)

    @property
    def _event_columns(self) -> list[str]:
        firsts = (document.mentions[0].row for document in self.documents if document.mentions)
        return list(dict.fromkeys([*EVENT_COLUMNS, *(column for row in firsts for column in row)]))
