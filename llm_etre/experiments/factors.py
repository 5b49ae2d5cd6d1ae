"""A grid's factors, their levels, and the combinations of them that are run."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from llm_etre._util.hashing import fingerprint
from llm_etre.errors import InputError, unknown
from llm_etre.experiments.keys import CELL_KEYS, TABLE_KEYS, ExperimentFile, flattened

MOST_CELLS = 100_000
ALWAYS_CROSSED = ("model", "variant", "input", "sample", "scheme", "seed")  # even one factor at a time


@dataclass(frozen=True)
class Level:
    label: str  # in tables, and for --only
    value: Any
    rank: int = 0  # 0 is the reference, with which the others are compared

    @property
    def is_named(self) -> bool:
        return self.label != _label(self.value)

    @property
    def slug(self) -> str:
        """For a file's name. A hash keeps apart labels that differ in case, in signs or far into the text."""
        if re.fullmatch(r"[a-z0-9_.-]{1,30}", self.label):
            return self.label
        if re.fullmatch(r"\[[\d., ]{1,40}]", self.label):  # weights
            return self.label[1:-1].replace(", ", "-")
        words = re.findall(r"[a-z0-9]+", self.label.lower()[:20])
        return "-".join([*words, fingerprint(self.label)[:6]])


Factors = Mapping[str, Sequence[Level]]
Point = Mapping[str, Level]  # a level of each factor


def read_factors(file: ExperimentFile, models: Sequence[str], source: object) -> Factors:
    """The model comes first and so changes slowest: each is loaded once."""
    axes = {"model": list(models)} | dict(_axes(file.grid, f"{source}: grid"))
    factors = {key: _levels(values, f"{source}: grid.{key}") for key, values in axes.items()}
    if file.variants:
        factors["variant"] = [Level(name, name) for name in file.variants]
    references = {
        key: _find(factors, key, value, f"{source}: base")
        for key, value in flattened(file.base, f"{source}: base", [*CELL_KEYS, "variant"]).items()
    }
    return {
        key: [
            Level(level.label, level.value, rank * (level is not references.get(key, levels[0])))
            for rank, level in enumerate(levels, 1)
        ]
        for key, levels in factors.items()
    }


def points(file: ExperimentFile, factors: Factors, source: object) -> Iterator[Point]:
    rules = [_exclusion(table, factors, f"{source}: exclude") for table in file.exclude]
    blocks = [factors] if file.design == "factorial" else _one_at_a_time(factors)
    if (count := sum(math.prod(map(len, block.values())) for block in blocks)) > MOST_CELLS:
        raise InputError(
            f"{source}: the grid has {count:,} cells, and the limit is {MOST_CELLS:,}; "
            'use fewer levels, or design = "one-at-a-time"'
        )
    for model in factors["model"]:
        for block in blocks:
            for levels in product(*{**block, "model": [model]}.values()):
                point = dict(zip(factors, levels, strict=True))
                if not any(all(point[key].label in own for key, own in rule.items()) for rule in rules):
                    yield point


def _one_at_a_time(factors: Factors) -> list[Factors]:
    """The base, and for each factor the base with its other levels."""
    base = {
        key: [level for level in levels if key in ALWAYS_CROSSED or not level.rank]
        for key, levels in factors.items()
    }
    varied = (key for key in factors if key not in ALWAYS_CROSSED)
    return [base, *(base | {key: [level for level in factors[key] if level.rank]} for key in varied)]


def _axes(grid: Mapping[str, Any], source: str) -> Iterator[tuple[str, Any]]:
    """`words.BEFORE = [...]` varies one entry. `words.plain = {...}` names a level, a whole table."""
    for key, values in grid.items():
        is_table = key in TABLE_KEYS and key != "vars" and isinstance(values, Mapping)
        if is_table and all(isinstance(value, Mapping) for value in values.values()):
            yield key, values
        else:
            yield from flattened({key: values}, source).items()


def _levels(values: Any, source: str) -> list[Level]:
    """From a list, or from a table that gives each a name. A level that is listed twice counts once."""
    if not isinstance(values, list | Mapping):
        raise InputError(f"{source} takes a list of levels; put one value in brackets, or above [grid]")
    if not values:
        raise InputError(f"{source} is empty")
    if isinstance(values, Mapping):
        return [Level(name, value) for name, value in values.items()]
    return list({(label := _label(value)): Level(label, value) for value in values}.values())


def _label(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _find(factors: Factors, key: str, wanted: Any, source: str) -> Level:
    """By its value or its name."""
    if key not in factors:
        raise InputError(f"{source}: {unknown('factor', key, factors)}")
    for level in factors[key]:
        if wanted in (level.label, level.value):
            return level
    raise InputError(f"{source}: {key}: {unknown('level', _label(wanted), (x.label for x in factors[key]))}")


def _exclusion(table: Mapping[str, Any], factors: Factors, source: str) -> dict[str, set[str]]:
    """By factor, the levels of which a cell must have one to be left out."""
    if not table:
        raise InputError(f"{source}: an empty table would leave out every cell")
    rule = {}
    for key, value in flattened(table, source, [*CELL_KEYS, "variant"]).items():
        is_one = not isinstance(value, list) or any(level.value == value for level in factors.get(key, ()))
        rule[key] = {_find(factors, key, each, source).label for each in ([value] if is_one else value)}
    return rule
