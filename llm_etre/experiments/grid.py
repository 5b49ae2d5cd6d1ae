"""An experiment file, and the cells that its grid expands to."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from inspect import isfunction
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from llm_etre._util.files import leaves
from llm_etre._util.settings import Settings, given, read_toml, validate
from llm_etre.backends.settings import DEFAULT_MODEL, ModelSettings, is_encoder
from llm_etre.encoder.decoding import Decoding
from llm_etre.encoder.predictor import EncoderSettings
from llm_etre.errors import InputError, unknown
from llm_etre.predictors.factory import ModelSpec, is_backend
from llm_etre.predictors.plugins import is_code, load_code
from llm_etre.prompting.predictor import PromptSettings


class CellSettings(PromptSettings):
    """The keys that a grid can vary."""

    input: str
    sample: PositiveInt | None = None  # so many of the input's pairs, drawn at random
    scheme: str | None = None
    model: str = DEFAULT_MODEL
    head: str | None = None
    fraction: float | None = None
    decoding: Decoding | None = None


class EncoderEntry(EncoderSettings):
    """A checkpoint, or the corpora and recipe from which to train one."""

    model: str | None = None
    input: str | None = None  # in place of the experiment's
    train: tuple[str, ...] = ()
    dev: tuple[str, ...] = ()
    recipe: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies it


class CodeEntry(Settings):
    """A user's own predictor or backend."""

    model: str
    max_tokens: PositiveInt | None = None
    is_backend: bool = False  # found out from the code


Entry = ModelSettings | EncoderEntry | CodeEntry
# A key that means nothing to a model does not multiply its cells.
_PROMPT_KEYS = set(PromptSettings.model_fields) - {"seed"}
TRAINING_KEYS = {"head", "fraction", "seed"}


class ExperimentFile(CellSettings):
    input: str = ""
    description: str = ""
    prompts: str | None = None
    limit: PositiveInt | None = None
    checkpoints: str = "checkpoints"  # the folder for encoders that are trained here
    models: dict[str, dict[str, Any]] = {}  # noqa: RUF012 - pydantic copies it
    grid: dict[str, list[Any]] = {}  # noqa: RUF012
    variants: dict[str, dict[str, Any]] = {}  # noqa: RUF012 - named sets of keys, each crossed with the grid


@dataclass(frozen=True)
class Cell:
    name: str  # also its files' name
    settings: CellSettings
    model: Entry
    variant: str | None


@dataclass(frozen=True)
class Experiment:
    path: Path
    file: ExperimentFile
    cells: Sequence[Cell]

    def resolve(self, name: str) -> Path:
        """Paths in the file start at its own folder."""
        path = self.path.parent / os.path.expanduser(name)  # noqa: PTH111 - pathlib raises on "~ a sentence"
        if leaves(path, self.path.parent):
            raise InputError(f"{path} is a link out of the experiment's folder; name its real path instead")
        return path

    def exists(self, source: str) -> bool:
        return os.path.exists(self.resolve(source))  # noqa: PTH110 - pathlib raises on a long sentence

    def is_file(self, source: str) -> bool:
        return os.path.isfile(self.resolve(source))  # noqa: PTH113 - pathlib raises on a long sentence


def load_experiment(path: str | Path, allow_code: bool = False) -> Experiment:
    path = Path(path) / "experiment.toml" if Path(path).is_dir() else Path(path)
    data = read_toml(path)
    for key in CellSettings.model_fields:
        if isinstance(data.get(key), list):
            raise InputError(f"{path}: {key} is a list, and lists expand only under [grid]; move it there")
    file = validate(ExperimentFile, data, path)
    for key, values in file.grid.items():
        if key not in CellSettings.model_fields:
            raise InputError(f"{path}: grid: {unknown('key', key, CellSettings.model_fields)}")
        if key in data or not values:
            problem = "is also set outside the grid; keep one" if values else "is empty"
            raise InputError(f"{path}: grid.{key} {problem}")
    samples = {name: table.pop("sample", None) for name, table in file.models.items()}  # for a slow model
    models = {
        name: _model(table, f"{path}: models.{name}", path.parent, allow_code)
        for name, table in file.models.items()
    }
    named = cache(lambda name: _model({"model": name}, path, path.parent, allow_code))

    fixed = {key: data[key] for key in CellSettings.model_fields if key in data}
    # The model changes slowest, so that each is loaded once.
    axes = {"model": [data["model"]] if "model" in data else list(file.models) or [DEFAULT_MODEL]} | file.grid
    cells: dict[str, Cell] = {}
    for name, variant in file.variants.items():
        validate(CellSettings, {"input": ""} | variant, f"{path}: variants.{name}")
        if twice := variant.keys() & {"model", *file.grid}:
            raise InputError(f"{path}: variants.{name}: {min(twice)} belongs to the grid; keep one")
    for *choice, variant_name in product(*axes.values(), file.variants or [None]):
        chosen = fixed | dict(zip(axes, choice, strict=True)) | file.variants.get(variant_name or "", {})
        name = str(chosen["model"])
        if models and name not in models and ":" not in name:
            raise InputError(f"{path}: {unknown('model', name, models)}")
        model = models.get(name) or named(name)
        chosen |= given(sample=samples.get(name))
        is_prompted = model.is_backend if isinstance(model, CodeEntry) else isinstance(model, ModelSettings)
        if isinstance(model, EncoderEntry):
            chosen |= given(input=model.input)
            foreign = _PROMPT_KEYS | (set() if model.train else TRAINING_KEYS)
            chosen = {key: value for key, value in chosen.items() if key not in foreign} | {
                "strategy": "encoder"
            }
        elif not is_prompted:
            foreign = _PROMPT_KEYS | TRAINING_KEYS | {"decoding"}
            chosen = {key: value for key, value in chosen.items() if key not in foreign} | {"strategy": "own"}
        else:
            chosen = {
                key: value for key, value in chosen.items() if key not in ("head", "fraction", "decoding")
            }
        settings = validate(CellSettings, chosen, path)
        variant_name = variant_name if is_prompted else None
        varied = [key for key in file.grid if key in chosen]
        cell = Cell(_name(settings, variant_name, varied), settings, model, variant_name)
        if cells.setdefault(cell.name.lower(), cell) != cell:
            raise InputError(
                f"{path}: two cells would both be named {cell.name}; name their models in [models]"
            )
    return Experiment(path, file, list(cells.values()))


def select(cells: Sequence[Cell], only: Sequence[str]) -> list[Cell]:
    """Filters are KEY=VALUE, a bare value or a cell's name. Those on one key add up; other keys narrow."""
    facets = [
        {
            k: str(v)
            for k, v in [("cell", cell.name), ("variant", cell.variant), *cell.settings]
            if v is not None
        }
        for cell in cells
    ]
    wanted: dict[str, set[str]] = {}
    for term in (term.strip() for terms in only for term in terms.split(",")):
        key, _, value = term.rpartition("=")
        if key and not any(key in facet for facet in facets):
            raise InputError(f"--only: {unknown('key', key, {k for facet in facets for k in facet})}")
        known = {v: k for facet in facets for k, v in reversed(facet.items()) if key in ("", k)}
        if value not in known:
            raise InputError(f"--only: {unknown(key or 'value', value, known)}")
        wanted.setdefault(known[value], set()).add(value)
    chosen = [
        cell
        for cell, facet in zip(cells, facets, strict=True)
        if all(facet.get(key) in values for key, values in wanted.items())
    ]
    if not chosen:
        raise InputError(f"--only: no cell matches all of {', '.join(only)}")
    return chosen


def _model(table: Mapping[str, Any], source: object, base: Path, allow_code: bool) -> Entry:
    if ("model" in table) == ("train" in table):
        raise InputError(
            f'{source}: give either `model`, such as "{DEFAULT_MODEL}", or corpora to `train` on'
        )
    if "train" in table or is_encoder(table["model"]):
        return validate(EncoderEntry, table, source)
    if not is_code(name := table["model"]):
        return validate(ModelSettings, table, source)
    if not allow_code:
        raise InputError(f"{source}: {name} would run Python code; if you trust it, add --allow-code")
    code = load_code(name, base)
    code = ModelSpec(name, base=base).instance() if isfunction(code) else code
    return validate(CodeEntry, {**table, "is_backend": is_backend(code)}, source)


def _name(settings: CellSettings, variant: str | None, grid: Sequence[str]) -> str:
    model = "-".join(settings.model.split(":", 1)[-1].strip("/").split("/")[-2:])
    varied = [f"{key}-{getattr(settings, key)}" for key in grid if key not in ("model", "strategy")]
    return re.sub(r"[^\w.-]+", "-", ".".join([model, variant or settings.strategy, *varied])).lstrip(".-")
