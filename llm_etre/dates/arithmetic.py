"""Counting on the calendar. ValueError means that there is no such time, or too coarse a reference."""

from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from functools import lru_cache

import numpy as np

from llm_etre.dates.periods import CALENDAR, CLOCK, Period, period

HOUR, DAY = 3600, 86400
SECONDS = {"second": 1, "minute": 60, "hour": HOUR, "day": DAY, "week": 7 * DAY}
MONTHS = {"month": 1, "quarter": 3, "year": 12, "decade": 120, "century": 1200}
LENGTH = SECONDS | {unit: months * 31 * DAY for unit, months in MONTHS.items()}  # at most, in seconds
# The units that are written as a range of smaller ones
PARTS = {"week": (7, "day"), "quarter": (3, "month"), "decade": (10, "year"), "century": (100, "year")}
SAME_DAY = 2 * HOUR  # "an hour later" than a day with no time is nearly always on that day


class Direction(IntEnum):
    """Where a time that the words leave open, such as "Sunday" or "8 March", lies from its reference."""

    BACK = 0  # the latest that is not after the reference
    SAME = 1  # in the reference's own day, week, month or year
    FORWARD = 2  # the earliest that is not before the reference

    @property
    def sign(self) -> int:
        return self - 1


@lru_cache(maxsize=4096)
def index(seconds: int, unit: str) -> int:
    """The number of the day, week, month or year that holds a moment. Weeks start on Monday."""
    if unit in SECONDS:
        return (seconds + 3 * DAY * (unit == "week")) // SECONDS[unit]  # 1970 began on a Thursday
    return (int(np.datetime64(seconds, "s").astype("datetime64[M]").astype(int)) + 1970 * 12) // MONTHS[unit]


@lru_cache(maxsize=4096)
def nth(number: int, unit: str) -> Period:
    """The day, week, month or year of that `index`."""
    if unit in PARTS:
        size, part = PARTS[unit]
        first = number * size - 3 * (unit == "week")
        return span(nth(first, part), nth(first + size - 1, part))
    if unit == "year":
        return period(f"{number:0{4 + (number < 0)}}")
    if unit == "month":
        return period(f"{nth(number // 12, 'year').value}-{number % 12 + 1:02}")
    month = nth(index(number * DAY, "month"), "month")
    return period(f"{month.value}-{number - month.start // DAY + 1:02}")


def day_in(year: int, month: int, day: int) -> Period:
    return period(f"{nth(year, 'year').value}-{month:02}-{day:02}")


def moment(seconds: int, scale: str, unit: str, zone: int | None) -> Period:
    """The minute or second at that time, on the calendar or on the clock alone."""
    day = nth(seconds // DAY, "day").value if scale == CALENDAR else ""
    clock = f"T{seconds % DAY // HOUR:02}:{seconds % HOUR // 60:02}" + f":{seconds % 60:02}" * (
        unit == "second"
    )
    ahead = (
        f"{'+-'[zone < 0]}{abs(zone) // HOUR:02}:{abs(zone) % HOUR // 60:02}" if zone else "Z" * (zone == 0)
    )
    return period(day + clock + ahead)


def span(first: Period, last: Period) -> Period:
    return first if first == last else period(f"{first.first.value}/{last.last.value}")


def precision(time: Period) -> str:
    first = time.first
    return next(unit for unit, length in LENGTH.items() if first.end - first.start <= length)


def position(reference: Period | None, unit: str, sign: int = 0) -> int:
    """The `index` of a reference. A short range counts forward from its end, and back from its start."""
    if not reference or reference.scale != CALENDAR or LENGTH[precision(reference)] > LENGTH[unit]:
        raise ValueError
    first, last = index(reference.start, unit), index(reference.end - 1, unit)
    if last - first > (8 if sign else 1):
        raise ValueError
    return last if sign > 0 else first


def shift(reference: Period | None, count: int, unit: str) -> Period:
    """`count` units from the reference, as precise as the unit; but weeks give a day, and hours a minute."""
    if not reference:
        raise ValueError
    if unit in PARTS and reference.scale != unit:
        return shift(reference, count * PARTS[unit][0], PARTS[unit][1])
    edge = reference.last if count > 0 else reference.first
    if reference.scale not in (CALENDAR, CLOCK):
        steps, rest = divmod(count * LENGTH[unit], LENGTH.get(reference.scale, LENGTH["year"]))
        if rest or (unit in SECONDS) != (reference.scale in SECONDS):  # a month is no fixed number of days
            raise ValueError
        return period(f"{reference.scale} {edge.start + steps}")
    if LENGTH[unit] < DAY:
        if reference.has_clock:
            return moment(edge.start + count * SECONDS[unit], edge.scale, precision(edge), edge.zone)
        if abs(count) * SECONDS[unit] <= SAME_DAY and reference.end - reference.start == DAY:
            return reference
        (count, rest), unit = divmod(count * SECONDS[unit], DAY), "day"
        if rest:
            raise ValueError
    return nth(position(reference, unit, count) + count, unit)


def recurrence(
    make: Callable[[int], Period], cycle: str, reference: Period | None, direction: Direction
) -> Period:
    """Choose among the times that `make` gives for each week, month or year's `index`."""
    own = position(reference, cycle)
    assert reference
    for step in ((1, 0, -1, -2), (0, 1, -1), (-1, 0, 1, 2))[direction]:
        with suppress(ValueError):  # not every month has a 31st
            time = make(own + step)
            if (time.start < reference.end, time.overlaps(reference), time.end > reference.start)[direction]:
                return time
    if direction != Direction.SAME:
        raise ValueError
    return make(own)


def is_bc(reference: Period | None) -> bool:
    return reference is not None and reference.scale == CALENDAR and index(reference.start, "year") < 1


def full_year(digits: int, reference: Period | None, direction: Direction) -> int:
    """The year that ends in two digits: at most 20 years after the reference, or one if it lies back."""
    latest = 2039
    if reference and reference.scale == CALENDAR:
        if is_bc(reference):
            return 1 - digits
        latest = index(reference.end - 1, "year") + (1 if direction == Direction.BACK else 20)
    return latest - (latest - digits) % 100
