"""Parsing respelt words. A rule must match all of them, so no word is ever skipped."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from llm_etre.dates import vocabulary
from llm_etre.dates.arithmetic import LENGTH, Direction
from llm_etre.dates.periods import Period

DateOrder = Literal["DMY", "MDY", "YMD"]
BACK, SAME, FORWARD = Direction.BACK, Direction.SAME, Direction.FORWARD

MONTH, WEEKDAY, SEASON = (
    "|".join(names) for names in (vocabulary.MONTHS, vocabulary.WEEKDAYS, vocabulary.SEASONS)
)
UNIT, PART = "|".join(LENGTH), "morning|afternoon|evening|night"
YEAR = r"(?:[1-9]\d\d|1\d{3}|20\d\d|2100)"  # other numbers of four digits are more often times of day
NUMERIC_DATE = r"(\d\d?)(?:[/.]| - )(\d\d?)(?:[/.]| - )(\d\d|\d{4})"


@dataclass(frozen=True, slots=True)
class Expression:
    resolve: Callable[[Period | None, Direction], Period]  # raises ValueError where there is no value
    unit: str  # what it names: "day" for "8 March"
    cycle: str = ""  # how often that comes round: "year" for "8 March", and nothing for "yesterday"


Rule = Callable[..., Expression]


class Rules(list[tuple[re.Pattern[str], Rule]]):
    """Decorates functions of a parser and a pattern's groups. One that raises ValueError does not apply."""

    def __call__(self, *patterns: str) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            self.extend((re.compile(pattern), rule) for pattern in patterns)
            return rule

        return register


class Parser:
    def __init__(self, rules: list[tuple[re.Pattern[str], Rule]], order: DateOrder | None) -> None:
        self.rules, self.order = rules, order
        self.parse = lru_cache(maxsize=16384)(self._parse)

    def _parse(self, text: str) -> Expression | None:
        for pattern, rule in self.rules:
            if match := pattern.fullmatch(text):
                with suppress(ValueError):
                    return rule(self, *match.groups(""))
        return None

    def part(self, text: str) -> Expression:
        """A part of a rule's words, without which the rule does not apply."""
        if expression := self.parse(text):
            return expression
        raise ValueError


def then(inner: Expression, change: Callable[[Period], Period], unit: str) -> Expression:
    return Expression(
        lambda reference, direction: change(inner.resolve(reference, direction)), unit, inner.cycle
    )
