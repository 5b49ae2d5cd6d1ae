"""Dates and clock times in a text. We find where they stand, and dateparser reads them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Any, Literal

from llm_etre.documents import Span
from llm_etre.errors import InputError

DateOrder = Literal["DMY", "MDY"]

_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t(?:ember)?)?"
    r"|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\b"
)
_WEEKDAY = r"(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day"
_DAY, _YEAR = r"[0-3]?\d(?:st|nd|rd|th)?\b", r"(?:1[5-9]|2[01])\d\d\b"
_COUNT = r"(?:\d{1,3}|an?|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve)"
_CLOCK = (
    r"(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:[.,]\d+)?)?(?:\s?[ap]\.?m\b\.?)?"
    r"|(?:1[0-2]|0?[1-9])(?:\.[0-5]\d)?\s?[ap]\.?m\b\.?|noon\b"
)
_ZONE = r"Z\b|\s?(?:UTC|GMT|[ECMP][SD]T|CES?T|BST)\b(?:[+-]\d\d?)?|(?<=:\d\d:\d\d)[+-]\d\d:?\d\d"
_DATE = "|".join(
    (
        r"\d{4}[-/.]\d\d?[-/.]\d\d?(?!\d)",
        r"\d\d?(?:/\d\d?/(?:\d{4}|\d\d)|[-.]\d\d?[-.]\d{4})\b",
        rf"\d\d?-{_MONTH}-(?:\d{{4}}|\d\d)\b",
        rf"{_DAY}(?:\s+of)?\s+{_MONTH}(?:\.?,?\s+{_YEAR})?",
        rf"{_MONTH}\.?\s+{_DAY}(?!:\d)(?:,?\s+{_YEAR})?",
        rf"{_MONTH}\.?,?\s+(?:of\s+)?(?:{_YEAR}|(?:last|next|this)\s+year\b)",
        rf"(?:(?:last|next|this)\s+)?{_WEEKDAY}\b",
        r"yesterday\b|today\b|tomorrow\b|tonight\b|last\s+night\b|this\s+(?:morning|afternoon|evening)\b",
        r"(?:last|next|this)\s+(?:week|month|year)\b",
        rf"{_COUNT}\s+(?:day|week|month|year)s?\s+ago\b",
    )
)
# A month or a year alone counts only after a word that announces a time.
_ANNOUNCED = "|".join(rf"(?<=\b{word} )" for word in "in by since until after before late early".split())
_ALONE = (
    rf"(?:{_ANNOUNCED}|(?<=\blast )|(?<=\bnext ))(?-i:(?=[A-Z])){_MONTH}"
    rf"|(?:{_ANNOUNCED}){_YEAR}(?![-,.]?\d)|{_YEAR}(?=\s*[:\u2013\u2014-]\s)"
)
_EXPRESSION = re.compile(
    rf"(?<![\w/.$:])(?:(?P<early>{_CLOCK})(?P<early_zone>{_ZONE})?(?:,?\s+(?:on\s+)?)|)"
    rf"(?:{_WEEKDAY},?\s+(?=\d|{_MONTH}))?(?P<date>{_DATE}|{_ALONE})"
    rf"(?:(?:T|,?\s+(?:at\s+|-\s+)?)(?P<late>{_CLOCK})(?P<late_zone>{_ZONE})?)?"
    rf"|(?<![\w/.$:])(?P<clock>{_CLOCK})(?P<zone>{_ZONE})?(?!\d)",
    re.IGNORECASE | re.MULTILINE,
)
_RELATIVE = re.compile(r"\b(?:last|next|this|ago|yesterday|today|tonight|tomorrow)\b", re.IGNORECASE)
_PARTS_OF_A_DAY = re.compile(r"tonight|this\s+(?:morning|afternoon|evening)", re.IGNORECASE)
# Where the text names no year or no day, these stand in. The first is a leap year.
NO_DATE, _OTHER_DATE = datetime(1204, 6, 15), datetime(1312, 9, 20)


@dataclass(frozen=True, slots=True)
class Expression:
    span: Span
    date: str
    clock: str
    zone: str

    @property
    def is_relative(self) -> bool:
        return bool(_RELATIVE.search(self.date))


@dataclass(frozen=True, slots=True)
class Period:
    start: datetime
    end: datetime  # the first moment past it
    value: str  # in ISO 8601, as exact as the text
    lacks: str = ""  # "year" or "day": it then compares only with others that lack the same

    @property
    def is_moment(self) -> bool:
        return self.end - self.start < timedelta(days=1)


def find_expressions(text: str, span: Span) -> Iterator[Expression]:
    for match in _EXPRESSION.finditer(text, *span):
        day = " ".join((match["date"] or "").split())
        if not re.search(r"\b(?:may|mar|march)\b", day) or re.search(r"\d{4}", day):  # these are verbs too
            clock = match["early"] or match["late"] or match["clock"] or ""
            zone = match["early_zone"] or match["late_zone"] or match["zone"] or ""
            yield Expression(match.span(), day, clock, zone.strip())


def resolve(
    expression: Expression, today: Period | None, is_ahead: bool, order: DateOrder | None
) -> Period | None:
    """None if it is ambiguous. `today` is the day that the text has reached."""
    if expression.date:
        base = today.start if today and not today.lacks else None
        day = read_date(expression.date, base, is_ahead, order)
    else:
        day = today or Period(NO_DATE, NO_DATE + timedelta(days=1), "", "day")
    if day is None or not expression.clock or day.end - day.start > timedelta(days=1):
        return day
    if (read := _parsed(f"{expression.clock} {expression.zone}", NO_DATE, "current_period", "MDY")) is None:
        return day
    clock, has_seconds = read[0], expression.clock.count(":") > 1
    moment = datetime.combine(day.start.date(), clock.time())
    written = moment.isoformat(timespec="seconds" if has_seconds else "minutes") + clock.strftime("%z")
    moment -= clock.utcoffset() or timedelta()
    length = timedelta(microseconds=1) if clock.microsecond else timedelta(seconds=1 if has_seconds else 60)
    return Period(moment, moment + length, "" if day.lacks else written, day.lacks)


@lru_cache(4096)
def read_date(text: str, today: datetime | None, is_ahead: bool, order: DateOrder | None) -> Period | None:
    text = _PARTS_OF_A_DAY.sub("today", re.sub(r"(?i)last night", "yesterday", text))
    if iso := re.fullmatch(
        r"(\d{4})\D(\d\d?)\D(\d\d?)", text
    ):  # dateparser would swap a month 13 for the day
        with suppress(ValueError):
            return _period(datetime(int(iso[1]), int(iso[2]), int(iso[3])), "day")
        return None
    is_numeric = text[0].isdigit() and not re.search("[A-Za-z]", text) and len(text) > 4
    orders = [order] if order else ["DMY", "MDY"] if is_numeric else ["MDY"]
    if is_numeric:
        readings = {_parsed(text, today or datetime(2000, 1, 1), "current_period", each) for each in orders}
        return _period(*found[0]) if len(found := list(filter(None, readings))) == 1 else None

    one, other = (_parsed(text, base, "current_period", "MDY") for base in (NO_DATE, _OTHER_DATE))
    if one and other and _period(*one) == _period(*other):
        return _period(*one)
    if today is None:
        names_a_month = one and re.search(_MONTH, text, re.IGNORECASE)
        return _period(*one, lacks="year") if one and names_a_month else None
    # dateparser looks strictly back or ahead, but "Monday" on a Monday is that very day.
    is_named = not _RELATIVE.search(text)
    here = _parsed(text, today - timedelta(days=1), "future", "MDY") if is_named else None
    if here and _period(*here).start <= today < _period(*here).end:
        return _period(*here)
    read = _parsed(text, today, "future" if is_ahead else "past", "MDY")
    return _period(*read) if read else None


@lru_cache(4096)
def _parsed(text: str, base: datetime, prefer: str, order: str) -> tuple[datetime, str] | None:
    data = _parser(base, prefer, order).get_date_data(text.strip())
    return (data.date_obj, data.period) if data.date_obj else None


@lru_cache(64)
def _parser(base: datetime, prefer: str, order: str) -> Any:
    from dateparser.date import DateDataParser

    settings = {"RELATIVE_BASE": base, "PREFER_DATES_FROM": prefer, "DATE_ORDER": order}
    return DateDataParser(["en"], settings=settings)


def _period(moment: datetime, unit: str, lacks: str = "") -> Period:
    first = datetime(moment.year, moment.month, moment.day)
    if unit == "year":
        first, past, value = datetime(first.year, 1, 1), datetime(first.year + 1, 1, 1), f"{first:%Y}"
    elif unit == "month":
        first, value = first.replace(day=1), f"{first:%Y-%m}"
        past = (first + timedelta(days=31)).replace(day=1)
    elif unit == "week":
        first -= timedelta(days=first.weekday())
        past, value = first + timedelta(days=7), f"{first:%G-W%V}"
    else:
        past, value = first + timedelta(days=1), f"{first:%Y-%m-%d}"
    return Period(first, past, "" if lacks else value, lacks)


def document_day(given: str | date, order: DateOrder | None) -> Period:
    """It must name one day for certain."""
    found = next(find_expressions(text := str(given).strip(), (0, len(text))), None)
    day = found and found.date and read_date(found.date, None, False, order)
    if not day or day.lacks or day.end - day.start != timedelta(days=1):
        raise InputError(f"the date {str(given)!r} is ambiguous or no day; write it as YYYY-MM-DD")
    return day
