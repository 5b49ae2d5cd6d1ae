"""The forms of time expressions. Each rule must match all of the respelt words, so none is ever skipped."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache, partial
from typing import Literal

from dateutil import easter, parser

from llm_etre.dates import vocabulary
from llm_etre.dates.arithmetic import (
    DAY,
    HOUR,
    LENGTH,
    MONTHS,
    PARTS,
    Direction,
    day_in,
    full_year,
    index,
    nth,
    position,
    precision,
    recurrence,
    shift,
    span,
)
from llm_etre.dates.clocks import Clock, read_clock
from llm_etre.dates.periods import CALENDAR, Period, period

DateOrder = Literal["DMY", "MDY", "YMD"]
BACK, SAME, FORWARD = Direction

MONTH, WEEKDAY, SEASON = (
    "|".join(names) for names in (vocabulary.MONTHS, vocabulary.WEEKDAYS, vocabulary.SEASONS)
)
UNIT, PART = "|".join(LENGTH), "morning|afternoon|evening|night"
SEPARATOR = "(?: [-/])? "
NUMERIC_DATE = r"(\d\d?)(?:[/.]| - )(\d\d?)(?:[/.]| - )(\d\d|\d{4})"


@dataclass(frozen=True, slots=True)
class Expression:
    resolve: Callable[[Period | None, Direction], Period]  # raises ValueError where there is no value
    unit: str  # what it names: "day" for "8 March"
    cycle: str = ""  # how often that comes round: "year" for "8 March", and nothing for "yesterday"


Rule = Callable[..., Expression]
_RULES: list[tuple[re.Pattern[str], Rule]] = []


def _rule(*patterns: str) -> Callable[[Rule], Rule]:
    """Register a function of the date order and a pattern's groups. It raises ValueError to pass to the next rule."""

    def register(rule: Rule) -> Rule:
        _RULES.extend((re.compile(pattern), rule) for pattern in patterns)
        return rule

    return register


@lru_cache(maxsize=16384)
def parse(text: str, order: DateOrder | None) -> Expression | None:
    for pattern, rule in _RULES:
        if match := pattern.fullmatch(text):
            with suppress(ValueError):
                return rule(order, *match.groups(""))
    return None


def _part(text: str, order: DateOrder | None) -> Expression:
    if expression := parse(text, order):
        return expression
    raise ValueError


def _fixed(time: Period, unit: str) -> Expression:
    return Expression(lambda *_: time, unit)


def _recurring(make: Callable[[int], Period], unit: str, cycle: str) -> Expression:
    return Expression(partial(recurrence, make, cycle), unit, cycle)


def _then(inner: Expression, change: Callable[[Period], Period], unit: str) -> Expression:
    return Expression(
        lambda reference, direction: change(inner.resolve(reference, direction)), unit, inner.cycle
    )


def _months(first: int, count: int, unit: str) -> Expression:
    def make(year: int) -> Period:
        return span(nth(year * 12 + first - 1, "month"), nth(year * 12 + first + count - 2, "month"))

    return _recurring(make, unit, "year")


def _splits(text: str, separator: str) -> Iterator[tuple[str, str]]:
    return ((text[: match.start()], text[match.end() :]) for match in re.finditer(separator, text))


# Dates


@_rule(
    rf"(\d\d?(?:th)?{SEPARATOR}(?:{MONTH}){SEPARATOR}[12]\d{{3}})",
    rf"((?:{MONTH}){SEPARATOR}\d\d?(?:th)?{SEPARATOR}[12]\d{{3}})",
    rf"([12]\d{{3}}(?:{SEPARATOR}(?:{MONTH}){SEPARATOR}|(?:[/.]| - )(?:0?[1-9]|1[0-2])(?:[/.]| - ))\d\d?)",
    r"((?:19|20)\d\d[01]\d[0-3]\d)",
)
def _absolute_date(_: DateOrder | None, text: str) -> Expression:
    dates = {
        parser.parse(re.sub(" ([-/]) ", r"\1", text), default=datetime(2000, 1, day)).date() for day in (1, 2)
    }
    (date,) = dates  # two, if the parser took a part from its default
    return _fixed(period(date.isoformat()), "day")


@_rule(NUMERIC_DATE, r"(\d\d?)/(\d\d?)()")
def _numeric_date(order: DateOrder | None, first: str, second: str, year: str) -> Expression:
    if order == "YMD" and len(year) == len(first) == 2:
        year, first, second = first, second, year
    if int(first) > 12 or (int(second) <= 12 and order == "DMY"):
        first, second = second, first
    elif int(second) <= 12 and int(first) != int(second) and (not order or order == "YMD" and len(year) == 4):
        return Expression(lambda *_: period(""), "day")  # no other rule may guess at it
    if not 1 <= int(first) <= 12:
        raise ValueError
    return _day_and_month(order, second, vocabulary.MONTHS[int(first) - 1], year)


@_rule(rf"(\d\d?)(?:th)?{SEPARATOR}({MONTH})(?:{SEPARATOR}(?:' )?(\d\d))?")
def _day_and_month(order: DateOrder | None, day: str, month: str, year: str) -> Expression:
    date = partial(day_in, month=vocabulary.MONTHS.index(month) + 1, day=int(day))
    if not year:
        return _recurring(date, "day", "year")
    return _then(
        _part(f"' {year}" if len(year) == 2 else f"ad {year}", order),
        lambda time: date(position(time, "year")),
        "day",
    )


@_rule(rf"({MONTH}){SEPARATOR}(\d\d?)(?:th)?(?: (?:' )?(\d\d))?")
def _month_and_day(order: DateOrder | None, month: str, day: str, year: str) -> Expression:
    return _day_and_month(order, day, month, year)


@_rule(r"(0?[1-9]|1[0-2])/(\d{4})", r"(0[1-9]|1[0-2]) - ([12]\d{3})")
def _numeric_month(_: DateOrder | None, month: str, year: str) -> Expression:
    return _fixed(period(f"{year}-{int(month):02}"), "month")


@_rule(r"(\d{4})(?:/| - )(0[1-9]|1[0-2])")
def _iso_month(order: DateOrder | None, year: str, month: str) -> Expression:
    if int(month) == int(year) % 100 + 1:  # 2010-11 is more often two years
        raise ValueError
    return _numeric_month(order, month, year)


@_rule(r"(\d\d?)th")
def _day_of_month(_: DateOrder | None, day: str) -> Expression:
    return _recurring(lambda month: day_in(month // 12, month % 12 + 1, int(day)), "day", "month")


@_rule(f"({WEEKDAY})")
def _weekday(_: DateOrder | None, name: str) -> Expression:
    return _recurring(lambda week: nth(week * 7 - 3 + vocabulary.WEEKDAYS.index(name), "day"), "day", "week")


@_rule("weekend")
def _weekend(_: DateOrder | None) -> Expression:
    return _recurring(
        lambda week: span(nth(week * 7 + 2, "day"), nth(week * 7 + 3, "day")), "weekend", "week"
    )


@_rule(f"({MONTH})")
def _month(_: DateOrder | None, name: str) -> Expression:
    return _months(vocabulary.MONTHS.index(name) + 1, 1, "month")


@_rule(f"({SEASON})")
def _season(_: DateOrder | None, name: str) -> Expression:
    return _months(vocabulary.SEASONS[name], 3, "season")


@_rule("q ([1-4])", "([1-4])(?:th quarter| q)", "([12])th (half)(?: year)?")
def _quarter_or_half(_: DateOrder | None, number: str, half: str = "") -> Expression:
    months = 6 if half else 3
    return _months((int(number) - 1) * months + 1, months, "quarter")


@_rule("easter")
def _easter(_: DateOrder | None) -> Expression:
    return _recurring(lambda year: period(easter.easter(year).isoformat()), "day", "year")


@_rule(r"(?:ad )?([1-9]\d{2,3})()", r"ad (\d{1,4})()", r"(\d{1,4}) (ad|bc)")
def _year(_: DateOrder | None, digits: str, era: str) -> Expression:
    return _fixed(nth(1 - int(digits) if era == "bc" else int(digits), "year"), "year")


@_rule(r"' (\d\d)")
def _short_year(_: DateOrder | None, digits: str) -> Expression:
    return Expression(lambda *context: nth(full_year(int(digits), *context), "year"), "year")


@_rule(r"(?:(early|mid|late) )?(?:' )?(\d{1,3}0)s")
def _decade(order: DateOrder | None, part: str, year: str) -> Expression:
    first, last = {"early": (0, 3), "mid": (4, 6), "late": (7, 9), "": (0, 9)}[part]
    if year.endswith("00") and int(year) < 1900:  # the 1700s are a century
        first, last = first * 10, last * 10 + 9
    start = _part(f"' {year}" if len(year) == 2 else year, order)
    return _then(start, lambda time: span(shift(time, first, "year"), shift(time, last, "year")), "decade")


@_rule(r"(\d\d?)th century(?: (ad|bc))?")
def _century(_: DateOrder | None, number: str, era: str) -> Expression:
    first = 1 - int(number) * 100 if era == "bc" else int(number) * 100 - 100
    return _fixed(span(nth(first, "year"), nth(first + 99, "year")), "century")


# Times that count from the reference


@_rule("(yesterday|today|now|tomorrow)")
def _near_day(order: DateOrder | None, word: str) -> Expression:
    return _part({"yesterday": "last day", "tomorrow": "next day"}.get(word, "this day"), order)


@_rule(rf"(?:(last|this|next) )?({UNIT}|{PART})", rf"({UNIT}|{PART}) (before|after)(?: this)?")
def _near_unit(_: DateOrder | None, *words: str) -> Expression:
    word, name = words[::-1] if words[1] in ("before", "after") else words
    unit = name if name in LENGTH else "day"

    def resolve(reference: Period | None, direction: Direction) -> Period:
        step = {"last": -1, "before": -1, "this": 0, "next": 1, "after": 1}.get(
            word, direction.sign * (name != unit)
        )
        if reference and reference.scale == unit:
            return shift(reference, step, unit)
        return nth(position(reference, unit, step) + step, unit)

    if LENGTH[unit] < DAY:
        raise ValueError
    return Expression(resolve, unit)


@_rule(
    rf"(\d{{1,4}}) ({UNIT}|night)(?: (\d\d?) (minute))?(?: (before|after)(?: this)?(?: (.+))?| (today|tomorrow|{WEEKDAY}))?"
)
def _offset(
    order: DateOrder | None, count: str, unit: str, minutes: str, _: str, side: str, base: str, day: str
) -> Expression:
    """ "3 day after", "2 week" by the direction, "10 day after 1 feb 2024" and "1 week today"."""
    number, unit = int(count), unit.replace("night", "day")
    if minutes:
        number, unit = number * LENGTH[unit] // 60 + int(minutes), "minute"
    start = _part(base or day, order) if base or day else None
    to_the_day = unit in MONTHS and (base or day) in ("today", "tomorrow", "yesterday")

    def resolve(reference: Period | None, direction: Direction) -> Period:
        if not (side or start or reference):
            return period(f"{unit} {number}")
        sign = -1 if side == "before" else 1 if side or start else direction.sign
        if not sign:
            raise ValueError
        origin = start.resolve(reference, direction) if start else reference
        if to_the_day and origin:
            month = shift(origin, sign * number * MONTHS[unit], "month")
            return period(month.value + origin.value[-3:])
        return shift(origin, sign * number, unit)

    named = "day" if to_the_day else PARTS[unit][1] if unit in PARTS else unit
    return Expression(resolve, named, start.cycle if start else "")


@_rule(rf"(day|night|week|month|year) (before|after) (.+)")
def _one_unit_from(order: DateOrder | None, unit: str, side: str, base: str) -> Expression:
    if base in ("last", "next"):
        return _then(
            _part(f"{base} {unit}", order),
            lambda time: _part(f"{base} {unit}", order).resolve(time, SAME),
            unit,
        )
    step = _part(f"{unit} {side}", order)
    return _then(_part(base, order), lambda time: step.resolve(time, SAME), step.unit)


@_rule(r"(\d\d?)/(7|52|12) (before|after)")
def _clinical_offset(order: DateOrder | None, count: str, per: str, side: str) -> Expression:
    return _part(f"{count} { {'7': 'day', '52': 'week', '12': 'month'}[per] } {side}", order)


@_rule(rf"t ([-+]) (\d+ (?:{UNIT}))")
def _launch_time(order: DateOrder | None, sign: str, length: str) -> Expression:
    count, unit = length.split()
    return Expression(
        lambda reference, _: shift(reference or period(f"{unit} 0"), int(sign + count), unit), unit
    )


@_rule(
    rf"(?:post - op |after (?:- )?(?:op|operative) |postoperative |hospital |study )?({UNIT}|pod) (?:# )?(\d{{1,3}})"
)
def _numbered(_: DateOrder | None, unit: str, number: str) -> Expression:
    """FORWARD counts the reference as day 0, as after surgery, and SAME as day 1."""
    unit = unit.replace("pod", "day").replace("night", "day")

    def resolve(reference: Period | None, direction: Direction) -> Period:
        if not reference or reference.scale != CALENDAR or direction == BACK:
            return period(f"{unit} {int(number)}")
        return shift(reference, int(number) - (direction == SAME), unit)

    return Expression(resolve, unit)


@_rule(
    rf"(\d+)th (?:postoperative |hospital )?(minute|hour|day|week|month|year|{PART})(?: life)?",
    r"(\d+) (week) gestation",
)
def _ordinal_unit(order: DateOrder | None, number: str, unit: str) -> Expression:
    return _numbered(order, unit if unit in LENGTH else "day", number)


@_rule(
    r"age (\d{1,3})(?: year)?",
    r"(\d{1,3}) year (?:age|(?:- )?old)",
    r"(?:his |her |my |their )?(\d+)th birthday",
)
def _age(_: DateOrder | None, years: str) -> Expression:
    """FORWARD from a date counts from that birth."""

    def resolve(reference: Period | None, direction: Direction) -> Period:
        if reference and reference.scale == CALENDAR and direction == FORWARD:
            return shift(reference, int(years), "year")
        return period(f"age {int(years)}")

    return Expression(resolve, "age")


# Times of day


@_rule("(.+)")
def _clock(_: DateOrder | None, text: str) -> Expression:
    if not (clock := read_clock(text)):
        raise ValueError
    return Expression(clock.at, "minute", "day")


def _clocks(text: str, part: str = "") -> list[Clock]:
    """One time of day, or the two ends of a range. In "2-3pm" the end settles the start."""
    for texts in [(text,), *_splits(text, " (?:-|to|and) ")]:
        clocks = [clock for each in texts if (clock := read_clock(each))]
        if len(clocks) == len(texts):
            if len(clocks) == 2 and clocks[0].is_open and not clocks[1].is_open:
                length = (clocks[1].seconds - clocks[0].seconds) % (12 * HOUR) or 12 * HOUR
                clocks[0] = Clock((clocks[1].seconds - length) % DAY)
            return [clocks[0].in_part(part), *clocks[1:]]
    return []


def _from_to(clocks: list[Clock], reference: Period | None, direction: Direction) -> Period:
    start = clocks[0].at(reference, direction)
    return span(start, clocks[1].at(start, FORWARD)) if clocks[1:] else start


@_rule("(.+ .+)")
def _clock_on_day(order: DateOrder | None, text: str) -> Expression:
    if (clocks := _clocks(text)) and not re.fullmatch(r"\d{3,4} \S+ \d+", text):
        return Expression(partial(_from_to, clocks), "minute", "day")
    pairs = [*_splits(text, " (?:- )?")]
    for time, words in [*pairs[::-1], *(pair[::-1] for pair in pairs)]:
        part = match[0] if (match := re.search(f"{PART}|midnight", f"{words} {time}")) else ""
        if not (clocks := _clocks(time, part)) or not (day := parse(words, order)) or day.unit != "day":
            continue
        is_year = (
            day.cycle == "year"
            and re.search(r"(?:^| )(?:[1-9]\d\d|1\d{3}|20\d\d)$", time)
            and text.endswith(time)
        )
        if not is_year and not (
            re.fullmatch(r"\d\d?( - \d\d?)?", time) and (text.endswith(time) or re.search(r"\d", words))
        ):
            return _then(day, partial(_on_day, clocks, part), "minute")
    raise ValueError


def _on_day(clocks: list[Clock], part: str, day: Period) -> Period:
    if clocks[0].is_open and 6 * HOUR <= clocks[0].seconds < 9 * HOUR and not clocks[1:]:
        return day  # "Friday at 7" may be morning or evening
    if day.scale != CALENDAR or (day.is_range and part != "night"):
        raise ValueError
    after_midnight = part.endswith("night") and clocks[0].seconds < 6 * HOUR
    return _from_to(clocks, shift(day.first, int(after_midnight), "day"), SAME)


# Expressions made of others


@_rule(rf"(?:{PART}) (.+)", rf"(.+) (?:{PART}|am|pm)")
def _part_of_day(order: DateOrder | None, text: str) -> Expression:
    if (day := _part(text, order)).unit != "day":
        raise ValueError
    return day


@_rule(rf"({WEEKDAY}) (?:- )?(\d.*|(?:{MONTH}) \d.*)")
def _weekday_and_date(order: DateOrder | None, name: str, text: str) -> Expression:
    def check(day: Period) -> Period:
        # Earlier dates may be Julian.
        if vocabulary.WEEKDAYS[(day.start // DAY + 3) % 7] != name and index(day.start, "year") > 1752:
            raise ValueError
        return day

    if (date := _part(text + "th" * (text.isdigit() and len(text) < 3), order)).unit != "day":
        raise ValueError
    return _then(date, check, "day")


@_rule("(.+ .+|.+/.+)")
def _range(order: DateOrder | None, text: str) -> Expression:
    """The end that says more is resolved first, and completes the other."""
    for left, right in _splits(text, r" (?:-|to|and|/) |(?<=\d)/(?=\d)"):
        if (
            re.fullmatch(r"\d\d?( \d\d?)*", left)
            and re.match(r"\d\d?(th)? [a-z]|\d+th$", right)
            and not right.endswith(("bc", "ad"))
        ):
            left = left.split()[0] + "th"
        elif left.isdigit() and right.endswith(("bc", "ad")):
            left += right[-3:]
        elif left.endswith("th") and right.endswith("century"):
            left += " century"
        if not (first := parse(left, order)):
            continue
        if right.isdigit() and len(right) < 3:
            if first.unit == "year" and (digits := re.search(r"\d+$", left)):
                year = digits[0][: -len(right)] + right
                right = f"ad {int(year) + 100 * (int(year) < int(digits[0]) and int(digits[0]) % 100 > 80)}"
            else:
                right = f"{left.split()[0]} {right}" if re.match(UNIT + "|age", left) else right + "th"
        if (last := parse(right, order)) and first.unit == last.unit:
            return _between(first, last)
    raise ValueError


def _between(first: Expression, last: Expression) -> Expression:
    lead = max(first, last, key=lambda end: LENGTH.get(end.cycle, LENGTH["century"]))

    def resolve(reference: Period | None, direction: Direction) -> Period:
        time = lead.resolve(reference, direction)
        if lead is last:
            return span(first.resolve(time.first, BACK), time)
        return span(
            time, last.resolve(time.last, FORWARD) if last.cycle else last.resolve(reference, direction)
        )

    return Expression(resolve, first.unit, lead.cycle)


@_rule(r"(week|weekend|quarter|year) (?:(ending|ended|to) )?(.+)")
def _around(order: DateOrder | None, unit: str, ending: str, text: str) -> Expression:
    """ "The week of 9 December", and "the year to March"."""
    inner = _part(text, order)
    count, part = PARTS.get(unit, (12, "month"))
    if ending and unit != "weekend":
        return _then(inner, lambda end: span(shift(end, 1 - count, part), shift(end, 0, part)), unit)
    if inner.unit != "day" or not unit.startswith("week"):
        raise ValueError
    whole = _part(f"this {unit}", order)
    return _then(inner, lambda day: day if day.is_range else whole.resolve(day, SAME), unit)


@_rule(rf"(last|[1-5]th) (day|week|weekend|half|{WEEKDAY}) (.+)")
def _nth_in_month(order: DateOrder | None, which: str, name: str, text: str) -> Expression:
    def choose(month: Period) -> Period:
        days = range(month.start // DAY, month.end // DAY)
        size = {"week": 7, "half": 15, "weekend": 2}.get(name, 1)
        if name in ("day", "week", "half"):
            starts = days[-size:][:1] if which == "last" else days[::size]
        else:
            starts = days[(vocabulary.WEEKDAYS.index(name.replace("weekend", "sat")) - days[0] - 3) % 7 :: 7]
        (start,) = starts[-1:] if which == "last" else starts[int(which[0]) - 1 :][:1]
        last = days[-1] if name == "half" and start > days[0] else min(start + size - 1, days[-1])
        return span(nth(start, "day"), nth(last, "day"))

    if (month := _part(text, order)).unit != "month":
        raise ValueError
    return _then(month, choose, name if name in ("week", "weekend", "half") else "day")


@_rule("end (.+)", "(.+?) (?:- )?end")
def _end(order: DateOrder | None, text: str) -> Expression:
    """An end that lies ahead is a deadline, on the last day. Any other is vague, so the whole stands for it."""
    whole = _part(text, order)

    def resolve(reference: Period | None, direction: Direction) -> Period:
        time = whole.resolve(reference, direction)
        return (
            nth(time.end // DAY - 1, "day")
            if direction == FORWARD and whole.unit in MONTHS and time.scale == CALENDAR
            else time
        )

    return Expression(resolve, whole.unit, whole.cycle)


@_rule(r"(?:(\d) )?(.+) (last|next|before|after)(?: this)?")
def _neighbour_after(order: DateOrder | None, count: str, text: str, word: str) -> Expression:
    return _neighbour(order, {"before": "last", "after": "next"}.get(word, word), text, int(count or 1))


@_rule("(last|this|next) (.+)")
def _neighbour(order: DateOrder | None, word: str, text: str, count: int = 1) -> Expression:
    """ "Next Friday" is the first after the reference, but by SAME the one in the next week."""
    inner, sign = _part(text, order), 1 if word == "next" else -1
    if inner.cycle in ("", "day") or not count:
        raise ValueError

    def resolve(reference: Period | None, direction: Direction) -> Period:
        own = position(reference, inner.cycle, sign)
        assert reference
        if direction == SAME and text != "winter":
            return inner.resolve(nth(own + sign * count, inner.cycle), SAME)
        time, way = reference, Direction(sign + 1)
        for _ in range(count):
            found = inner.resolve(time, way)
            beyond = nth(found.end // DAY if sign > 0 else found.start // DAY - 1, "day")
            time = inner.resolve(beyond, way) if found.overlaps(time) else found
        return time

    return inner if word == "this" else Expression(resolve, inner.unit)


@_rule("(.+ .+)")
def _within(order: DateOrder | None, text: str) -> Expression:
    """ "June last year", "Friday next week" and "the 20th of this month"."""
    pairs = [*_splits(text, " (?:- )?")]
    for words, whole in [*pairs[::-1], *(pair[::-1] for pair in pairs)]:
        inner, outer = parse(words, order), parse(whole, order)
        if inner and outer and inner.cycle == outer.unit != "day":
            resolve = inner.resolve
            return _then(outer, lambda time: _inside(resolve(time, SAME), time), inner.unit)
    raise ValueError


def _inside(time: Period, whole: Period) -> Period:
    if not time.overlaps(whole) or whole.end - whole.start > time.end - time.start + LENGTH["year"] * 2:
        raise ValueError
    return time
