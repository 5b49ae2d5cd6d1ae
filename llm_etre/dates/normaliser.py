"""The value of a time expression, given the time that it refers to."""

from enum import IntEnum
from typing import Literal

from llm_etre.dates.periods import Period

DateOrder = Literal["DMY", "MDY", "YMD"]


class Direction(IntEnum):
    """Where a time that the words leave open, such as "Sunday" or "8 March", lies from its reference."""

    BACK = 0  # the latest that is not after the reference
    SAME = 1  # in the reference's own day, week, month or year
    FORWARD = 2  # the earliest that is not before the reference


def normalise(
    words: str, reference: Period | None, direction: Direction, order: DateOrder | None = None
) -> Period | None:
    return None


def order_in(expressions: list[str]) -> DateOrder | None:
    return None
