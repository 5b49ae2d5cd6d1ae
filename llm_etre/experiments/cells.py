"""A combination of levels as a cell. A key that means nothing to a cell is dropped, and multiplies none."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from inspect import isfunction
from pathlib import Path
from typing import Any

from llm_etre._util.hashing import fingerprint
from llm_etre._util.settings import given, validate
from llm_etre.backends.settings import DEFAULT_MODEL, ModelSettings, is_encoder
from llm_etre.errors import InputError, unknown
from llm_etre.experiments.factors import Level, Point
from llm_etre.experiments.keys import (
    COMBINING_KEYS,
    TRAINING_KEYS,
    CascadeEntry,
    CellSettings,
    CodeEntry,
    EncoderEntry,
    EnsembleEntry,
    Entry,
    ExperimentFile,
    flattened,
)
from llm_etre.predictors.factory import ModelSpec, is_backend
from llm_etre.predictors.plugins import is_code, load_code
from llm_etre.prompting.strategies import IncoherentStrategy, Strategy, load_strategy
from llm_etre.prompting.templates import Templates

LONGEST_NAME = 235  # bytes; a file's name has 255, and an unfinished one has more endings
_DATA_KEYS = {"model", "input", "sample", "scheme"}
_OTHER_MODELS_KEYS = {"head", "fraction", "decoding", *COMBINING_KEYS}


@dataclass(frozen=True)
class Cell:
    name: str  # also its files' name
    settings: CellSettings
    model: Entry
    variant: str | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)  # the strategy's keys that `settings` lacks
    levels: Mapping[str, Level] = field(default_factory=dict)  # of the factors that bear on it
    members: tuple["Cell", ...] = ()  # of an ensemble or a cascade

    @property
    def leaves(self) -> list["Cell"]:
        """The cells that each run one model: itself, or its members."""
        return [leaf for member in self.members for leaf in member.leaves] or [self]

    @property
    def is_prompted(self) -> bool:
        return _is_prompted(self.model)

    def uses(self, key: str) -> bool:
        return key in self.overrides or key in self.settings.model_fields_set


class CellMaker:
    def __init__(self, path: Path, file: ExperimentFile, prompts: Path | None, allow_code: bool) -> None:
        self._path, self._file, self._prompts, self._allow_code = path, file, prompts, allow_code
        self._samples = {name: table.pop("sample", None) for name, table in file.models.items()}
        self._entries = {name: self._entry(table, f"models.{name}") for name, table in file.models.items()}
        self._strategy = cache(lambda name: load_strategy(name, prompts))
        self._variables = cache(self._read_variables)

    def cell(self, keys: Mapping[str, Any], point: Point) -> Cell:
        """Raises IncoherentStrategy for a combination that means nothing."""
        model = self._named(name := str(keys["model"]))
        own = given(sample=self._samples.get(name), input=getattr(model, "input", None))
        cell = self._make({**keys, **own}, ())
        # An encoder's `strategy` is its kind, which is no level.
        has_strategy = cell.is_prompted or (bool(cell.members) and self._inherits_strategy(cell))

        def bears(key: str) -> bool:
            return has_strategy if key == "strategy" else cell.uses(key)

        variant = point["variant"].label if "variant" in point else None
        if variant and not (cell.is_prompted or any(map(bears, flattened(self._file.variants[variant], "")))):
            variant = None
        levels = {
            key: Level(str(own[key]), own[key]) if key in own else level
            for key, level in point.items()
            if (variant if key == "variant" else bears(key))
        }
        return replace(cell, name=_name(cell, variant, levels), variant=variant, levels=levels)

    def _make(self, keys: Mapping[str, Any], within: tuple[str, ...]) -> Cell:
        model = self._named(name := str(keys["model"]))
        if name in within:
            raise InputError(f"{self._path}: models.{name} is among its own members")
        members: tuple[Cell, ...] = ()
        if isinstance(model, EnsembleEntry | CascadeEntry):
            members, kept = self._members(model, keys, (*within, name))
        elif _is_prompted(model):
            kept = {key: value for key, value in keys.items() if key not in _OTHER_MODELS_KEYS}
        else:
            usable, kind = set(_DATA_KEYS), "own"
            if isinstance(model, EncoderEntry):
                usable, kind = usable | {"decoding"} | (TRAINING_KEYS if model.train else set()), "encoder"
            kept = {key: value for key, value in keys.items() if key in usable} | {"strategy": kind}
        settings, overrides = self._split(kept)
        if _is_prompted(model) and (idle := self._idle(settings, overrides)) & kept.keys():
            settings, overrides = self._split({k: value for k, value in kept.items() if k not in idle})
        return Cell(name, settings, model, overrides=overrides, members=members)

    def _split(self, keys: Mapping[str, Any]) -> tuple[CellSettings, dict[str, Any]]:
        overrides = {key: value for key, value in keys.items() if key not in CellSettings.model_fields}
        return validate(CellSettings, {k: keys[k] for k in keys.keys() - overrides}, self._path), overrides

    def _members(
        self, model: EnsembleEntry | CascadeEntry, keys: Mapping[str, Any], within: tuple[str, ...]
    ) -> tuple[tuple[Cell, ...], dict[str, Any]]:
        """With the keys that bear on the whole: its own, and those that a member leaves to the cell."""
        kind = "ensemble" if isinstance(model, EnsembleEntry) else "cascade"
        source, members = f"{self._path}: models.{within[-1]}.{kind}", []
        used = _DATA_KEYS | (COMBINING_KEYS & type(model).model_fields.keys()) - model.model_fields_set
        for table in getattr(model, kind):
            own = flattened({"model": table} if isinstance(table, str) else table, source)
            if own.keys() & _DATA_KEYS != {"model"}:
                raise InputError(f"{source}: a member has a `model`, and no input, sample or scheme")
            members.append(member := self._make({**keys, **own}, within))
            used |= {key for key in keys if key not in own and member.uses(key)}
        return tuple(members), {key: value for key, value in keys.items() if key in used} | {"strategy": kind}

    def _inherits_strategy(self, cell: Cell) -> bool:
        tables = getattr(cell.model, cell.settings.strategy)
        return any(
            (isinstance(table, str) or "strategy" not in table)
            and (self._inherits_strategy(member) if member.members else member.is_prompted)
            for table, member in zip(tables, cell.members, strict=True)
        )

    def _idle(self, settings: CellSettings, overrides: Mapping[str, Any]) -> set[str]:
        """The keys that cannot change this cell's prompts or votes."""
        changes = settings.model_dump(include=set(Strategy.model_fields), exclude_none=True)
        try:
            strategy = self._strategy(settings.strategy).changed({**overrides, **changes}, settings.strategy)
        except IncoherentStrategy:
            raise
        except InputError:  # it shows when the cell is opened, and so does not hold up `--only` on others
            return set()
        has_shots = strategy.shots or (settings.examples and "shots" not in strategy.model_fields_set)
        idle = set() if has_shots else {"selection", "rationale"}
        idle |= {"vote"} if strategy.samples == 1 else set()
        with suppress(InputError):
            templates = self._variables(tuple(strategy.templates))
            idle |= set() if templates.may_use("labels") else {"label_order"}
            if not templates.may_use("vars"):
                idle |= {f"vars.{name}" for name in strategy.vars if not templates.may_use(name)}
        return idle

    def _read_variables(self, names: tuple[str, ...]) -> Templates:
        templates = Templates(self._prompts)
        for name in names:
            templates.read(name)
        return templates

    def _named(self, name: str) -> Entry:
        if name not in self._entries:
            if self._file.models and ":" not in name:
                raise InputError(f"{self._path}: {unknown('model', name, self._file.models)}")
            self._entries[name] = self._entry({"model": name}, "")
        return self._entries[name]

    def _entry(self, table: Mapping[str, Any], place: str) -> Entry:
        source, base = f"{self._path}: {place}".removesuffix(": "), self._path.parent
        if len(table.keys() & {"model", "train", "ensemble", "cascade"}) != 1:
            raise InputError(
                f'{source}: give either `model`, such as "{DEFAULT_MODEL}", corpora to `train` on, '
                "or the members of an `ensemble` or a `cascade`"
            )
        if "ensemble" in table:
            return validate(EnsembleEntry, table, source)
        if "cascade" in table:
            return validate(CascadeEntry, table, source)
        if "train" in table or is_encoder(table["model"]):
            return validate(EncoderEntry, table, source)
        if not is_code(name := table["model"]):
            return validate(ModelSettings, table, source)
        if not self._allow_code:
            raise InputError(f"{source}: {name} would run Python code; if you trust it, add --allow-code")
        code = load_code(name, base)
        code = ModelSpec(name, base=base).instance() if isfunction(code) else code
        return validate(CodeEntry, {**table, "is_backend": is_backend(code)}, source)


def _is_prompted(model: Entry) -> bool:
    return model.is_backend if isinstance(model, CodeEntry) else isinstance(model, ModelSettings)


def _name(cell: Cell, variant: str | None, levels: Point) -> str:
    settings = cell.settings
    model = "-".join(settings.model.split(":", 1)[-1].strip("/").split("/")[-2:])
    parts = [model, variant or settings.strategy]
    for key, level in levels.items():
        if key not in ("model", "variant") and (key != "strategy" or cell.members):
            is_plain = key in CellSettings.model_fields and key not in ("strategy", "weights")
            value = getattr(settings, key) if is_plain and not level.is_named else level.slug
            parts.append(f"{key.removeprefix('vars.')}-{value}")
    name = re.sub(r"[^\w.-]+", "-", ".".join(parts)).lstrip(".-")
    if len(name.encode()) <= LONGEST_NAME:
        return name
    return f"{name.encode()[: LONGEST_NAME - 13].decode(errors='ignore')}-{fingerprint(name)[:12]}"
