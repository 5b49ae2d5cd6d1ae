"""Rules for expressions made of others: a time on a day, ranges, "last March" and "June last year"."""

import re
from collections.abc import Iterator
from functools import partial

from llm_etre.dates import vocabulary
from llm_etre.dates.arithmetic import (
    DAY,
    HOUR,
    LENGTH,
    MONTHS,
    PARTS,
    Direction,
    index,
    nth,
    position,
    shift,
    span,
)
from llm_etre.dates.clocks import Clock, read_clock
from llm_etre.dates.grammar import (
    BACK,
    FORWARD,
    MONTH,
    PART,
    SAME,
    UNIT,
    WEEKDAY,
    YEAR,
    Expression,
    Parser,
    Rules,
    then,
)
from llm_etre.dates.periods import CALENDAR, Period

rule = Rules()


def _splits(text: str, separator: str) -> Iterator[tuple[str, str]]:
    return ((text[: match.start()], text[match.end() :]) for match in re.finditer(separator, text))


@rule("(.+)")
def _clock(_: Parser, text: str) -> Expression:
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


@rule("(.+ .+)")
def _clock_on_day(parser: Parser, text: str) -> Expression:
    if (clocks := _clocks(text)) and not re.fullmatch(rf"{YEAR} \S+ (?:{YEAR}|\d\d?)", text):
        return Expression(partial(_from_to, clocks), "minute", "day")
    pairs = [*_splits(text, " (?:- )?")]
    for time, words in [*pairs[::-1], *(pair[::-1] for pair in pairs)]:
        part = match[0] if (match := re.search(f"{PART}|midnight", f"{words} {time}")) else ""
        if not (clocks := _clocks(time, part)) or not (day := parser.parse(words)) or day.unit != "day":
            continue
        is_last = text.endswith(time)
        is_year = is_last and day.cycle == "year" and re.match(rf"{YEAR}\b(?! [a-z])", time)
        is_count = re.fullmatch(r"\d\d?( (-|to|and) \d\d?)?", time) and (
            (is_last and time.isdigit()) or re.search(r"\d|before|after", words) or (is_last and "-" in time)
        )
        if not (is_year or is_count or words == "day"):
            return then(day, partial(_on_day, clocks, part), "minute")
    raise ValueError


def _on_day(clocks: list[Clock], part: str, day: Period) -> Period:
    if clocks[0].is_open and 6 * HOUR <= clocks[0].seconds < 9 * HOUR and not clocks[1:]:
        return day  # "Friday at 7" may be morning or evening
    if day.scale != CALENDAR or (day.is_range and part != "night"):
        raise ValueError
    after_midnight = part.endswith("night") and clocks[0].seconds < 6 * HOUR
    return _from_to(clocks, shift(day.first, int(after_midnight), "day"), SAME)


@rule(rf"(?:{PART}) (.+)", rf"(.+) (?:{PART}|am|pm)")
def _part_of_day(parser: Parser, text: str) -> Expression:
    if (day := parser.part(text)).unit != "day":
        raise ValueError
    return day


@rule(
    r"(?:last |this |next |today |yesterday |tomorrow )?"
    rf"({WEEKDAY}) (?:(?:-|{PART}) )?(\d.*|(?:{MONTH}) \d.*)"
)
def _weekday_and_date(parser: Parser, name: str, text: str) -> Expression:
    def check(day: Period) -> Period:
        # Earlier dates may be Julian.
        if vocabulary.WEEKDAYS[(day.start // DAY + 3) % 7] != name and index(day.start, "year") > 1752:
            raise ValueError
        return day

    if (date := parser.part(text + "th" * (text.isdigit() and len(text) < 3))).unit != "day":
        raise ValueError
    return then(date, check, "day")


@rule("(today|yesterday|tomorrow) (.+)", "(.+) (today|yesterday|tomorrow)")
def _day_said_twice(parser: Parser, *words: str) -> Expression:
    """As in "yesterday, 5 March" and "tomorrow (Thursday)". The two must agree."""
    near, named = map(parser.part, words if words[0] in ("today", "yesterday", "tomorrow") else words[::-1])
    if named.unit != "day" or not (named.cycle or re.search(r"\d{4}", " ".join(words))):
        raise ValueError
    return then(near, partial(_inside, named), "day") if named.cycle else named


@rule("(.+) (?:-|to) (?:present|now|date)")
def _until_now(parser: Parser, text: str) -> Expression:
    first = parser.part(text)
    return _between(first, parser.part(f"this {first.unit}"))


@rule(r"(.+ .+|\d{4}/\d+)")
def _range(parser: Parser, text: str) -> Expression:
    """The end that says more is resolved first, and completes the other."""
    for left, right in _splits(text, r" (?:-|to|and|/) |(?<=\d)/(?=\d+(?:th)? [a-z]{3}\b)|(?<=\d{4})/"):
        if re.fullmatch(r"\d\d?( \d\d?)*", left) and re.match(rf"\d\d?(th)? ({MONTH})|\d+th$", right):
            left = left.split()[0] + "th"
        elif left.isdigit() and right.endswith(("bc", "ad")):
            left += right[-3:]
        elif left.endswith("th") and right.endswith("century"):
            left += " century"
        elif left.isdigit() and re.match(rf"\d+ (?:{UNIT})", right):
            left = f"{left} {right.partition(' ')[2]}"
        if left in LENGTH or not (first := parser.parse(left)):
            continue
        if right.isdigit() and len(right) < 3:
            if first.unit == "year" and (digits := re.search(r"\d+$", left)):
                year = digits[0][: -len(right)] + right
                right = f"ad {int(year) + 100 * (int(year) < int(digits[0]) and int(digits[0]) % 100 > 80)}"
            else:
                right = f"{left.split()[0]} {right}" if re.match(UNIT + "|age", left) else right + "th"
        if (last := parser.parse(right)) and first.unit == last.unit:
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


@rule(rf"({MONTH}) quarter")
def _quarter_ending(parser: Parser, month: str) -> Expression:
    return parser.part(f"quarter ending {month}")


@rule(r"(week|weekend|quarter|year|\d+ month) (?:(ending|ended|to) )?(.+)")
def _around(parser: Parser, unit: str, ending: str, text: str) -> Expression:
    """As in "the week of 9 December", and "the year to March"."""
    inner = parser.part(text)
    count, part = PARTS.get(unit, (int(unit.split()[0]) if " " in unit else 12, "month"))
    if ending and unit != "weekend":
        return then(inner, lambda end: span(shift(end, 1 - count, part), shift(end, 0, part)), unit)
    if inner.unit != "day" or not unit.startswith("week"):
        raise ValueError
    whole = parser.part(f"this {unit}")
    return then(inner, lambda day: day if day.is_range else whole.resolve(day, SAME), unit)


@rule(rf"(last|[1-5]th) (day|week|weekend|half|{WEEKDAY}) (.+)")
def _nth_in_month(parser: Parser, which: str, name: str, text: str) -> Expression:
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

    if (month := parser.part(text)).unit != "month":
        raise ValueError
    return then(month, choose, name if name in ("week", "weekend", "half") else "day")


@rule("end (.+)", "(.+?) (?:- )?end")
def _end(parser: Parser, text: str) -> Expression:
    """FORWARD gives a deadline, the last day. SAME gives a year's December. Otherwise it is the whole."""
    whole = parser.part(text)

    def resolve(reference: Period | None, direction: Direction) -> Period:
        time = whole.resolve(reference, direction)
        if direction == SAME and whole.unit == "year" and time.scale == CALENDAR:
            return nth(index(time.end - 1, "month"), "month")
        return (
            nth(time.end // DAY - 1, "day")
            if direction == FORWARD and whole.unit in MONTHS and time.scale == CALENDAR
            else time
        )

    return Expression(resolve, whole.unit, whole.cycle)


@rule(r"(?:(\d) )?(.+) (last|next|before|after)(?: this)?")
def _neighbour_after(parser: Parser, count: str, text: str, word: str) -> Expression:
    return _neighbour(parser, {"before": "last", "after": "next"}.get(word, word), text, int(count or 1))


@rule("(last|this|next) (.+)")
def _neighbour(parser: Parser, word: str, text: str, count: int = 1) -> Expression:
    """The words "next Friday" give the first after the reference, but by SAME that of the next week."""
    inner, sign = parser.part(text), 1 if word == "next" else -1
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


@rule("(.+ .+)")
def _within(parser: Parser, text: str) -> Expression:
    """As in "June last year", "Friday next week" and "the 20th of this month"."""
    pairs = [*_splits(text, " (?:- )?")]
    for words, whole in [*pairs[::-1], *(pair[::-1] for pair in pairs)]:
        inner, outer = parser.parse(words), parser.parse(whole)
        if inner and outer and inner.cycle == outer.unit != "day":
            return then(outer, partial(_inside, inner), inner.unit)
    raise ValueError


def _inside(inner: Expression, whole: Period) -> Period:
    time = inner.resolve(whole, SAME)
    if not time.overlaps(whole):
        raise ValueError
    return time
