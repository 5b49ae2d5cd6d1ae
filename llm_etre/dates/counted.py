"""Rules for times that count from the reference: "yesterday", "three days later", "day 5" and ages."""

from llm_etre.dates.arithmetic import DAY, LENGTH, MONTHS, PARTS, Direction, nth, position, shift, span
from llm_etre.dates.grammar import BACK, FORWARD, PART, SAME, UNIT, WEEKDAY, Expression, Parser, Rules, then
from llm_etre.dates.periods import CALENDAR, CLOCK, Period, period

rule = Rules()


@rule("(yesterday|today|now|tomorrow)")
def _near_day(parser: Parser, word: str) -> Expression:
    return parser.part({"yesterday": "last day", "tomorrow": "next day"}.get(word, "this day"))


@rule(rf"(?:(last|this|next) )?({UNIT}|{PART})", rf"({UNIT}|{PART}) (before|after|next)(?: this)?")
def _near_unit(_: Parser, *words: str) -> Expression:
    word, name = words[::-1] if words[1] in ("before", "after", "next") else words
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


@rule(
    rf"(exactly )?(\d{{1,4}}) ({UNIT}|{PART})(?: (\d\d?) minute)?"
    rf"(?: (before|after)(?: this)?(?: (.+))?| (today|tomorrow|{WEEKDAY}))?"
)
def _offset(
    parser: Parser, exactly: str, count: str, unit: str, minutes: str, side: str, base: str, day: str
) -> Expression:
    """As in "3 day after", "2 week" by the direction, "10 day after 1 feb 2024" and "1 week today"."""
    if not side and (unit not in LENGTH or len(count) > 3):
        raise ValueError  # "3 in the morning" and "the 1988 quarter"
    number, unit = int(count), unit if unit in LENGTH else "day"
    if minutes:
        number, unit = number * LENGTH[unit] // 60 + int(minutes), "minute"
    start = parser.part(base or day) if base or day else None
    if start and start.unit == "minute" and LENGTH[unit] >= DAY:
        raise ValueError  # the clock belongs to the whole: "two days later, at noon"
    to_the_day = unit in MONTHS and (exactly or (base or day) in ("today", "tomorrow", "yesterday"))

    def resolve(reference: Period | None, direction: Direction) -> Period:
        if not (side or start) and (not reference or (direction == SAME and reference.scale != CALENDAR)):
            return period(f"{unit.replace('year', 'age')} {number}")
        sign = -1 if side == "before" else 1 if side or start else direction.sign
        if not sign:
            raise ValueError
        origin = start.resolve(reference, direction) if start else reference
        if to_the_day:
            origin = shift(origin, 0, "day")
            return period(shift(origin, sign * number * MONTHS[unit], "month").value + origin.value[-3:])
        return shift(origin, sign * number, unit)

    named = "day" if to_the_day else PARTS[unit][1] if unit in PARTS else unit
    return Expression(resolve, named, start.cycle if start else "")


@rule(rf"(last|next) (\d+) ({UNIT})")
def _stretch(_: Parser, word: str, count: str, unit: str) -> Expression:
    ends = (-int(count), 0) if word == "last" else (0, int(count))
    return Expression(lambda reference, _: span(*(shift(reference, end, unit) for end in ends)), "stretch")


@rule(rf"(day|{PART}|week|weekend|month|year) (before|after) (.+)")
def _one_unit_from(parser: Parser, unit: str, side: str, base: str) -> Expression:
    if base in ("last", "next"):
        return then(
            parser.part(f"{base} {unit}"),
            lambda time: parser.part(f"{base} {unit}").resolve(time, SAME),
            unit,
        )
    step = parser.part(f"{unit} {side}")
    return then(parser.part(base), lambda time: step.resolve(time, SAME), step.unit)


@rule(rf"t ([-+]) (\d+ (?:{UNIT}))")
def _launch_time(parser: Parser, sign: str, length: str) -> Expression:
    count, unit = length.split()

    def resolve(reference: Period | None, _: Direction) -> Period:
        # Another count, such as "T+5 min", has the same origin and is not the origin itself.
        origin = reference if reference and reference.scale in (CALENDAR, CLOCK) else period(f"{unit} 0")
        return shift(origin, int(sign + count), unit)

    return Expression(resolve, unit)


@rule(rf"(?:hospital |study )?({UNIT}|pod) (?:# )?(\d{{1,3}})(?: life)?")
def _numbered(_: Parser, unit: str, number: str) -> Expression:
    """FORWARD counts the reference as day 0, and SAME as day 1. The day of surgery is always day 0."""
    unit, from_one = unit.replace("pod", "day"), unit != "pod"

    def resolve(reference: Period | None, direction: Direction) -> Period:
        if not reference or reference.scale != CALENDAR or direction == BACK:
            return period(f"{unit} {int(number)}")
        return shift(reference, int(number) - (from_one and direction == SAME), unit)

    return Expression(resolve, unit)


@rule(
    rf"(\d+)th (?:hospital )?(minute|hour|day|pod|week|month|year|{PART})(?: life)?",
    r"(\d+) (week) gestation",
)
def _ordinal_unit(parser: Parser, number: str, unit: str) -> Expression:
    return _numbered(parser, unit if unit in (*LENGTH, "pod") else "day", number)


@rule(
    r"age (\d{1,3})(?: year)?",
    r"(\d{1,3}) year (?:age|(?:- )?old)",
    r"(?:his |her |my |their )?(\d+)th birthday",
)
def _age(_: Parser, years: str) -> Expression:
    """FORWARD from a date counts from that birth."""

    def resolve(reference: Period | None, direction: Direction) -> Period:
        if reference and reference.scale == CALENDAR and direction == FORWARD:
            return shift(reference, int(years), "year")
        return period(f"age {int(years)}")

    return Expression(resolve, "age")
