"""Rules for times that the calendar names: dates, weekdays, months, seasons, years and centuries."""

import re
from collections.abc import Callable
from datetime import datetime
from functools import partial

import dateutil.easter
import dateutil.parser

from llm_etre.dates import vocabulary
from llm_etre.dates.arithmetic import (
    day_in,
    full_year,
    is_bc,
    nth,
    position,
    recurrence,
    shift,
    span,
)
from llm_etre.dates.grammar import (
    MONTH,
    NUMERIC_DATE,
    SEASON,
    WEEKDAY,
    Expression,
    Parser,
    Rules,
    then,
)
from llm_etre.dates.periods import Period, period

rule = Rules()
SEPARATOR = "(?: [-/])? "


def _fixed(time: Period, unit: str) -> Expression:
    return Expression(lambda *_: time, unit)


def _recurring(make: Callable[[int], Period], unit: str, cycle: str) -> Expression:
    return Expression(partial(recurrence, make, cycle), unit, cycle)


def _months(first: int, count: int, unit: str) -> Expression:
    def make(year: int) -> Period:
        return span(nth(year * 12 + first - 1, "month"), nth(year * 12 + first + count - 2, "month"))

    return _recurring(make, unit, "year")


@rule(
    rf"(\d\d?(?:th)?{SEPARATOR}(?:{MONTH}){SEPARATOR}[12]\d{{3}})",
    rf"((?:{MONTH}){SEPARATOR}\d\d?(?:th)?{SEPARATOR}[12]\d{{3}})",
    rf"([12]\d{{3}}(?:{SEPARATOR}(?:{MONTH}){SEPARATOR}|(?:[/.]| - )(?:0?[1-9]|1[0-2])(?:[/.]| - ))\d\d?)",
    r"((?:19|20)\d\d[01]\d[0-3]\d)",
)
def _absolute_date(_: Parser, text: str) -> Expression:
    dates = {
        dateutil.parser.parse(re.sub(" ([-/]) ", r"\1", text), default=datetime(2000, 1, day)).date()
        for day in (1, 2)
    }
    (date,) = dates  # two, if the parser took a part from its default
    return _fixed(period(date.isoformat()), "day")


@rule(NUMERIC_DATE, r"(\d\d?)/(\d\d?)()")
def _numeric_date(parser: Parser, first: str, second: str, year: str) -> Expression:
    if (
        not year
        and len(second) == 2
        and int(first) <= 12
        and int(second) > (12 if parser.order == "DMY" else 31)
    ):
        return parser.part(f"{vocabulary.MONTHS[int(first) - 1]} ' {second}" if int(first) else "")
    if parser.order == "YMD" and len(year) == len(first) == 2:
        year, first, second = first, second, year
    if int(first) > 12 or (int(second) <= 12 and parser.order == "DMY"):
        first, second = second, first
    elif (
        int(second) <= 12
        and int(first) != int(second)
        and (not parser.order or (parser.order == "YMD" and len(year) == 4))
    ):
        return Expression(lambda *_: period(""), "day")  # no other rule may guess at it
    if not 1 <= int(first) <= 12:
        raise ValueError
    return _day_and_month(parser, second, vocabulary.MONTHS[int(first) - 1], year)


@rule(rf"(\d\d?)(?:th)?{SEPARATOR}({MONTH})(?:{SEPARATOR}(?:' )?(\d\d))?")
def _day_and_month(parser: Parser, day: str, month: str, year: str) -> Expression:
    date = partial(day_in, month=vocabulary.MONTHS.index(month) + 1, day=int(day))
    if not year:
        return _recurring(date, "day", "year")
    return then(
        parser.part(f"' {year}" if len(year) == 2 else f"ad {year}"),
        lambda time: date(position(time, "year")),
        "day",
    )


@rule(rf"({MONTH}){SEPARATOR}([4-9]\d)", rf"({SEASON}) (\d\d)")
def _with_short_year(parser: Parser, name: str, year: str) -> Expression:
    return parser.part(f"{name} ' {year}")


@rule(rf"({MONTH}){SEPARATOR}(\d\d?)(?:th)?(?: (?:' )?(\d\d))?")
def _month_and_day(parser: Parser, month: str, day: str, year: str) -> Expression:
    return _day_and_month(parser, day, month, year)


@rule(r"(0?[1-9]|1[0-2])/(\d{4})", r"(0[1-9]|1[0-2]) - ([12]\d{3})")
def _numeric_month(_: Parser, month: str, year: str) -> Expression:
    return _fixed(period(f"{year}-{int(month):02}"), "month")


@rule(r"(\d{4})(?:/| - )(0[1-9]|1[0-2])")
def _iso_month(parser: Parser, year: str, month: str) -> Expression:
    if int(month) == int(year) % 100 + 1:  # 2010-11 is more often two years
        raise ValueError
    return _numeric_month(parser, month, year)


@rule(r"(\d\d?)th")
def _day_of_month(_: Parser, day: str) -> Expression:
    return _recurring(lambda month: day_in(month // 12, month % 12 + 1, int(day)), "day", "month")


@rule(f"({WEEKDAY})")
def _weekday(_: Parser, name: str) -> Expression:
    return _recurring(lambda week: nth(week * 7 - 3 + vocabulary.WEEKDAYS.index(name), "day"), "day", "week")


@rule("weekend")
def _weekend(_: Parser) -> Expression:
    return _recurring(
        lambda week: span(nth(week * 7 + 2, "day"), nth(week * 7 + 3, "day")), "weekend", "week"
    )


@rule(f"({MONTH})")
def _month(_: Parser, name: str) -> Expression:
    return _months(vocabulary.MONTHS.index(name) + 1, 1, "month")


@rule(f"({SEASON})")
def _season(_: Parser, name: str) -> Expression:
    return _months(vocabulary.SEASONS[name], 3, "season")


@rule("q ([1-4])", "([1-4])(?:th quarter| q)", "([12])th (half)(?: year)?")
def _quarter_or_half(_: Parser, number: str, half: str = "") -> Expression:
    months = 6 if half else 3
    return _months((int(number) - 1) * months + 1, months, "quarter")


@rule("easter")
def _easter(_: Parser) -> Expression:
    return _recurring(lambda year: period(dateutil.easter.easter(year).isoformat()), "day", "year")


@rule(r"([1-9]\d{2,3})")
def _year_in_either_era(_: Parser, digits: str) -> Expression:
    """A text that has said "BC" once need not repeat it."""
    year = int(digits)
    return Expression(lambda reference, _: nth(1 - year if is_bc(reference) else year, "year"), "year")


@rule(r"ad (\d{1,4})()", r"(\d{1,4}) (ad|bc)")
def _year(_: Parser, digits: str, era: str) -> Expression:
    return _fixed(nth(1 - int(digits) if era == "bc" else int(digits), "year"), "year")


@rule(r"' (\d\d)")
def _short_year(_: Parser, digits: str) -> Expression:
    return Expression(lambda *context: nth(full_year(int(digits), *context), "year"), "year")


@rule(r"(?:(early|mid|late) )?(?:' )?(\d{1,3}0)s")
def _decade(parser: Parser, part: str, year: str) -> Expression:
    first, last = {"early": (0, 3), "mid": (4, 6), "late": (5, 9), "": (0, 9)}[part]
    if year.endswith("00") and int(year) < 1900:  # the 1700s are a century
        first, last = first * 10, last * 10 + 9
    start = parser.part(f"' {year}" if len(year) == 2 else year)
    return then(start, lambda time: span(shift(time, first, "year"), shift(time, last, "year")), "decade")


@rule(r"(\d\d?)th century(?: (ad|bc))?")
def _century(_: Parser, number: str, era: str) -> Expression:
    first = 1 - int(number) * 100 if era == "bc" else int(number) * 100 - 100
    return _fixed(span(nth(first, "year"), nth(first + 99, "year")), "century")
