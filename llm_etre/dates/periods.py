"""A time expression's value: a stretch of the calendar, of a day's clock, or of a count such as an age."""

import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from llm_etre.errors import InputError

CALENDAR, CLOCK, YEARLESS = "calendar", "clock", "yearless"
UNDERSPECIFIED = "underspecified"
REFS = ("PAST_REF", "PRESENT_REF", "FUTURE_REF")  # TIMEX3's values for "recently", "now" and "soon"
_COUNT = re.compile(r"(age|second|minute|hour|day|week|month|year) (-?\d{1,9})")
_ISO = re.compile(r"(-?\d{4}(?:-\d\d){0,2})?(T\d\d(?::\d\d){0,2})?(Z|[+-]\d\d:\d\d)?")


@dataclass(frozen=True, slots=True)
class Period:
    """From `start` up to but not including `end`. Only periods of one scale can be compared."""

    value: str  # as in the markup: 2024-03, 2024-03-02T14:05Z, T14:05, 1990/1999 or age 25
    scale: str  # CALENDAR, CLOCK, YEARLESS (as --03-02), UNDERSPECIFIED, or the unit of a count
    start: int  # seconds since 1970 or since midnight, on the local clock; or the count
    end: int
    zone: int | None = None  # seconds ahead of UTC

    @property
    def is_range(self) -> bool:
        return "/" in self.value

    @property
    def has_clock(self) -> bool:
        return "T" in self.value

    @property
    def first(self) -> "Period":
        """A range's opening year, month, day or minute."""
        return period(self.value.partition("/")[0])

    @property
    def last(self) -> "Period":
        return period(self.value.rpartition("/")[2])

    def holds(self, other: "Period") -> bool:
        return self.scale == other.scale and self.start <= other.start and other.end <= self.end

    def overlaps(self, other: "Period") -> bool:
        return self.scale == other.scale and self.start < other.end and other.start < self.end


@lru_cache(maxsize=4096)
def period(value: str) -> Period:
    """Read a value of the markup."""
    if "/" in value:
        first, last = map(_single, value.split("/", 1))
        if first.scale == last.scale == CLOCK and last.end <= first.start:  # over midnight
            return Period(value, CLOCK, first.start, last.end + 86400, first.zone)
        if first.scale != last.scale or last.end <= first.start:
            raise InputError(f"the range {value!r} does not run forward")
        return Period(value, first.scale, first.start, last.end, first.zone)
    return _single(value)


def _single(value: str) -> Period:
    if value in REFS:
        return Period(value, UNDERSPECIFIED, REFS.index(value), REFS.index(value) + 1)
    if count := _COUNT.fullmatch(value):
        return Period(value, count[1], int(count[2]), int(count[2]) + 1)
    try:
        if not (match := _ISO.fullmatch(value)) or not (match[1] or match[2]):
            raise ValueError
        day, clock, zone = match.groups("")
        moment = np.datetime64((day or "1970-01-01") + clock)  # unlike datetime, it reaches back past year 1
    except ValueError:
        raise InputError(f"{value!r} is no time; write 2024, 2024-03, 2024-03-02T14:05 or T14:05") from None
    start, end = (int(each.astype("datetime64[s]").astype(int)) for each in (moment, moment + 1))
    ahead = int(zone[0] + "1") * (int(zone[1:3]) * 3600 + int(zone[4:]) * 60) if zone[1:] else 0
    return Period(value, CALENDAR if day else CLOCK, start, end, ahead if zone else None)
