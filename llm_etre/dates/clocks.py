"""Times of day, and their zones."""

import re
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from llm_etre.dates.arithmetic import DAY, HOUR, Direction, moment, position, precision, span
from llm_etre.dates.periods import CALENDAR, CLOCK, Period

NOON = 12 * HOUR
_OFFSETS = {  # hours ahead of UTC
    "z": 0, "zulu": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "msk": 3,
    "ist": 5.5, "sgt": 8, "hkt": 8, "awst": 8, "jst": 9, "kst": 9, "acst": 9.5, "aest": 10, "aedt": 11,
    "nzst": 12, "nzdt": 13, "est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8,
    "pdt": -7, "hst": -10,
}  # fmt: skip
_OFFSETS |= {"british summer": 1, "greenwich mean": 0} | {
    f"{region} {kind}": _OFFSETS[f"{region[0]}{kind[0]}t"]
    for region in ("eastern", "central", "mountain", "pacific")
    for kind in ("standard", "daylight")
}
_REGIONS = {"et": "New_York", "ct": "Chicago", "mt": "Denver", "pt": "Los_Angeles"}
_REGIONS |= dict(zip(("eastern", "central", "mountain", "pacific"), _REGIONS.values(), strict=True))
# An offset, where it cannot be the end of a range such as 10:00-11:00, or a name
_ZONE = re.compile(
    r"(?:(?:utc|gmt) ?|(?<=:\d\d) ?(?=\+)|(?<=:\d\d) (?=-\d{4})|(?<=t\d\d:\d\d)|(?<=:\d\d:\d\d) ?(?!.*:.*:))"
    r"([+-])(0?\d|1[0-4]):?(00|30|45)?\b(?![:.]\d)"
    rf"|(?<![a-z])({'|'.join(_OFFSETS | _REGIONS)})(?: time)?\b"
)
_CLOCK = re.compile(
    r"(?:near )?"
    r"(?:(?P<minutes>\d\d?|(?:1 )?quarter|half)(?P<unit> minute)? (?P<sign>\+|to) |(?P<half>half ))?"
    r"(?:(?P<named>noon|midnight)"
    r"|(?P<hour>\d\d?)(?:(?P<mark>[:. ]?)(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?)?)"
    r"(?: oclock)?(?: (?P<part>am|pm|noon|midnight|morning|afternoon|evening|night))?"
)


@dataclass(frozen=True, slots=True)
class Clock:
    seconds: int  # since midnight; before noon if `is_open`
    unit: str = "minute"
    is_open: bool = False  # the words do not say whether it is a.m. or p.m.

    def in_part(self, part: str) -> "Clock":
        """Settle a.m. or p.m. by a part of the day."""
        if not self.is_open or not part:
            return self
        early = part in ("am", "morning", "midnight") or (part == "night" and self.seconds < 6 * HOUR)
        return Clock(self.seconds + NOON * (not early), self.unit)

    def by_day(self) -> "Clock":
        return self.in_part("pm" if self.seconds < 7 * HOUR else "am")

    def at(self, reference: Period | None, direction: Direction) -> Period:
        if reference and reference.has_clock:
            start = (reference.last if direction == Direction.FORWARD else reference).start
            start -= start % 60 * (self.unit == "minute")
            cycle = NOON if self.is_open else DAY
            ahead = (self.seconds - start) % cycle
            if direction == Direction.SAME:
                ahead = self.by_day().seconds - start % DAY
            elif direction == Direction.BACK and ahead >= reference.first.end - reference.start:
                ahead -= cycle
            return moment(start + ahead, reference.scale, self.unit, reference.zone)
        seconds = (self.in_part("am"), self.by_day(), self.in_part("pm"))[direction].seconds
        if not reference or reference.scale != CALENDAR:
            return moment(seconds, CLOCK, self.unit, None)
        day = position(reference, "day") + (direction == Direction.FORWARD and not self.is_open)
        return moment(day * DAY + seconds, CALENDAR, self.unit, None)


def read_clock(text: str) -> Clock | None:
    """Read respelt words such as "7:30 evening", "0641" and "quarter to 9"."""
    if not (match := _CLOCK.fullmatch(text)):
        return None
    hour = int(match["hour"] or 12 * (match["named"] == "noon"))
    minute, part = int(match["minute"] or 0), match["part"] or ""
    count = {"half": "30", "quarter": "15", "1 quarter": "15"}.get(match["minutes"], match["minutes"])
    if match["minute"] and (count or match["half"]):
        return None
    if match["sign"] == "to" and not match["unit"] and count not in ("5", "10", "15", "20", "25"):
        return None  # "9 to 5" is a range
    if (
        int(count or 0) > 59
        or hour * 60 + minute > 24 * 60
        or (hour > 12 and (part == "am" or not match["minute"]))
    ):
        return None
    is_24_hour = match["minute"] and len(match["hour"]) == 2 and match["mark"] != " " and not part
    is_open = bool(match["hour"]) and 1 <= hour <= 12 and not is_24_hour
    clock = Clock(
        hour % (12 if is_open else 24) * HOUR + minute * 60 + int(match["second"] or 0),
        "second" if match["second"] else "minute",
        is_open,
    ).in_part(part)
    extra = int(count or 30 * bool(match["half"])) * (-60 if match["sign"] == "to" else 60)
    return replace(clock, seconds=(clock.seconds + extra) % (NOON if clock.is_open else DAY))


def split_zone(text: str) -> tuple[str, int | ZoneInfo | None]:
    """Take the zone out of plain words: the seconds ahead of UTC, or a region with daylight saving."""
    zones: set[int | ZoneInfo] = set()
    for sign, hours, minutes, name in _ZONE.findall(text):
        if name in _REGIONS:
            zones.add(ZoneInfo(f"America/{_REGIONS[name]}"))
        else:
            zones.add(
                int(
                    _OFFSETS[name] * HOUR
                    if name
                    else int(sign + "1") * (int(hours) * HOUR + int(minutes or 0) * 60)
                )
            )
    if len(zones) != 1:
        return text, None
    # Four digits before a zone are a time, not a year.
    return _ZONE.sub(
        " ", re.sub(rf"(?<![\d:/])(?<!\w-)(\d\d)(\d\d)(?= ?(?:{_ZONE.pattern}))", r"\1:\2", text)
    ), zones.pop()


def in_zone(time: Period, zone: int | ZoneInfo, convert: bool = False) -> Period:
    """The same reading of the clock in a zone, or with `convert` the same moment."""
    if not time.has_clock:
        return time
    if time.is_range:
        return span(in_zone(time.first, zone, convert), in_zone(time.last, zone, convert))
    if isinstance(zone, ZoneInfo):
        offset = zone.utcoffset(datetime(1970, 1, 1) + timedelta(seconds=time.start))
        if time.scale == CLOCK or offset is None:  # daylight saving depends on the day
            return moment(time.start, time.scale, precision(time), None)
        zone = int(offset.total_seconds())
    change = zone - time.zone if convert and time.zone is not None else 0
    return moment(time.start + change, time.scale, precision(time), zone)
