"""The value of a time expression, given the time that it refers to."""

import re
from functools import lru_cache
from typing import get_args
from zoneinfo import ZoneInfo

from llm_etre.dates import compound, counted, named
from llm_etre.dates.arithmetic import DAY, HOUR, Direction, index
from llm_etre.dates.clocks import in_zone, read_clock, split_zone
from llm_etre.dates.grammar import MONTH, NUMERIC_DATE, YEAR, DateOrder, Parser
from llm_etre.dates.periods import CALENDAR, Period
from llm_etre.dates.vocabulary import plain, respell

__all__ = ["DateOrder", "Direction", "is_understood", "normalise", "order_in"]

MAX_CHARACTERS = 120
_PARSERS = {
    order: Parser(named.rule + counted.rule + compound.rule, order) for order in (None, *get_args(DateOrder))
}


def normalise(
    words: str, reference: Period | None, direction: Direction, order: DateOrder | None = None
) -> Period | None:
    """None if a word is not understood, if there is no such date, or if the reference does not say enough."""
    text, zone = _read(words)
    if text.isdigit():
        text, direction = _bare_number(text, reference, direction)
    expression = _PARSERS[order].parse(text)
    if not expression:
        return None
    try:
        if zone is None:
            return expression.resolve(reference, direction)
        return in_zone(
            expression.resolve(reference and in_zone(reference, zone, convert=True), direction), zone
        )
    except (ValueError, OverflowError):
        return None


def is_understood(words: str) -> bool:
    """Whether some reference could give it a value."""
    return any(_PARSERS[order].parse(_read(words)[0]) for order in ("DMY", "MDY"))


def order_in(expressions: list[str]) -> DateOrder | None:
    """The order of day and month that a document's numeric dates show; None if none does or they differ."""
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
    number, time = int(digits), f"{digits[:2]}:{digits[2:]}"
    year = index(reference.start, "year") if reference and reference.scale == CALENDAR else None
    is_fine = reference and reference.scale != "age" and reference.first.end - reference.start <= DAY
    if len(digits) == 4 and (clock := read_clock(time)):
        if not re.fullmatch(YEAR, digits):
            return time, direction
        if reference and is_fine and direction == Direction.FORWARD:
            if (
                reference.has_clock and (clock.seconds - reference.start) % DAY <= 6 * HOUR
            ):  # a log's next line
                return time, direction
            if year and number < year - 100:  # no such year lies forward
                return time, direction if reference.has_clock else Direction.SAME
    # With no reference, BACK and FORWARD choose a.m. and p.m., which leaves SAME for an age.
    elif len(digits) <= 2 and (number > 12 or not (is_fine if reference else direction.sign)):
        return (
            f"' {digits}" if year is not None and direction == Direction.BACK else f"age {digits}",
            direction,
        )
    return digits, direction
