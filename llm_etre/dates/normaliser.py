"""The value of a time expression, given the time that it refers to."""

import re
from functools import lru_cache
from zoneinfo import ZoneInfo

from llm_etre.dates.arithmetic import DAY, Direction, index
from llm_etre.dates.clocks import in_zone, read_clock, split_zone
from llm_etre.dates.grammar import MONTH, NUMERIC_DATE, DateOrder, Expression, parse
from llm_etre.dates.periods import CALENDAR, Period
from llm_etre.dates.vocabulary import plain, respell
from llm_etre.errors import InputError

__all__ = ["DateOrder", "Direction", "normalise", "order_in"]

MAX_CHARACTERS = 120


def normalise(
    words: str, reference: Period | None, direction: Direction, order: DateOrder | None = None
) -> Period | None:
    """None if a word is not understood, if there is no such date, or if the reference does not say enough."""
    text, zone = _read(words)
    if text.isdigit():
        text, direction = _bare_number(text, reference, direction)
    expression: Expression | None = parse(text, order)
    if not expression:
        return None
    try:
        if zone is None:
            return expression.resolve(reference, direction)
        return in_zone(
            expression.resolve(reference and in_zone(reference, zone, convert=True), direction), zone
        )
    except (ValueError, OverflowError, InputError):
        return None


def order_in(expressions: list[str]) -> DateOrder | None:
    """The order of day and month that a document's numeric dates show, or None if none does or they disagree."""
    texts = [_read(words)[0] for words in expressions]
    # Dates with a year count first, since 09/22 may also be a month and a year.
    for pattern in (NUMERIC_DATE, rf"(\d\d?)/(\d\d?)(?! (?:{MONTH}|before|after))()"):
        orders: set[DateOrder] = set()
        for text in texts:
            for first, second, _ in re.findall(rf"(?<![\d/.:])(?<!\d{{4}} - ){pattern}(?![\d/.:])", text):
                if 1 <= min(int(first), int(second)) <= 12 < max(int(first), int(second)) <= 31:
                    orders.add("DMY" if int(first) > 12 else "MDY")
        if orders:
            return orders.pop() if len(orders) == 1 else None
    return None


@lru_cache(maxsize=4096)
def _read(words: str) -> tuple[str, int | ZoneInfo | None]:
    if len(text := plain(words)) > MAX_CHARACTERS:
        return "", None
    text, zone = split_zone(text)
    return (respell(text), zone) if text.isascii() else ("", None)


def _bare_number(digits: str, reference: Period | None, direction: Direction) -> tuple[str, Direction]:
    """A number alone may be a year, a time of day or an age."""
    number, is_dated = int(digits), reference is not None and reference.scale == CALENDAR
    if len(digits) == 4 and read_clock(digits):
        # A year that lay forward could not be before the reference's own.
        is_day = reference and is_dated and reference.first.end - reference.start <= DAY
        is_past = reference and is_day and number < index(reference.start, "year")
        if number > 2100 or digits[0] == "0":
            return f"{digits[:2]}:{digits[2:]}", direction
        if reference and direction == Direction.FORWARD and (reference.has_clock or is_past):
            return f"{digits[:2]}:{digits[2:]}", direction if reference.has_clock else Direction.SAME
    elif len(digits) <= 2 and (number > 12 or (reference and reference.scale == "age")):
        return (f"' {digits}" if is_dated and direction == Direction.BACK else f"age {digits}"), direction
    return digits, direction
