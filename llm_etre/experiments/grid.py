"""An experiment file, and the cells that its grid expands to."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from llm_etre._util.files import leaves
from llm_etre._util.progress import say
from llm_etre._util.settings import read_toml, validate
from llm_etre.backends.settings import DEFAULT_MODEL
from llm_etre.errors import InputError, unknown
from llm_etre.experiments.cells import Cell, CellMaker
from llm_etre.experiments.factors import points, read_factors
from llm_etre.experiments.keys import CELL_KEYS, LIST_KEYS, ExperimentFile, flattened
from llm_etre.prompting.strategies import IncoherentStrategy


@dataclass(frozen=True)
class Experiment:
    path: Path
    file: ExperimentFile
    cells: Sequence[Cell] = ()

    @property
    def prompts(self) -> Path | None:
        return self.resolve(self.file.prompts) if self.file.prompts else None

    @property
    def factors(self) -> list[str]:
        """Those that bear on a cell."""
        return list(dict.fromkeys(key for cell in self.cells for key in cell.levels))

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
    own = {key: data.pop(key) for key in ExperimentFile.model_fields if key in data}
    fixed = flattened(data, path, [*CELL_KEYS, *ExperimentFile.model_fields])
    for key, value in fixed.items():
        if isinstance(value, list) and key not in LIST_KEYS and not key.startswith("vars."):
            raise InputError(f"{path}: {key} is a list, and lists expand only under [grid]; move it there")
    experiment = Experiment(path, validate(ExperimentFile, own, path))
    return replace(experiment, cells=_expand(experiment, fixed, allow_code))


def _expand(experiment: Experiment, fixed: Mapping[str, Any], allow_code: bool) -> list[Cell]:
    path, file = experiment.path, experiment.file
    models = [fixed["model"]] if "model" in fixed else list(file.models) or [DEFAULT_MODEL]
    factors = read_factors(file, models, path)
    varied = factors.keys() - ({"variant"} if "model" in file.grid else {"variant", "model"})
    if twice := varied & fixed.keys():
        raise InputError(f"{path}: grid.{min(twice)} is also set outside the grid; keep one")
    variants = {name: flattened(table, f"{path}: variants.{name}") for name, table in file.variants.items()}
    for name, variant in variants.items():
        if twice := variant.keys() & factors.keys():
            raise InputError(f"{path}: variants.{name}: {min(twice)} belongs to the grid; keep one")

    maker = CellMaker(path, file, experiment.prompts, allow_code)
    cells: dict[str, Cell] = {}
    skipped: list[str] = []
    for point in points(file, factors, path):
        chosen = {key: level.value for key, level in point.items()}
        variant = variants.get(chosen.pop("variant", ""), {})
        try:
            cell = maker.cell({**fixed, **chosen, **variant}, point)
        except IncoherentStrategy as error:
            skipped.append(str(error))
            continue
        if cells.setdefault(cell.name.lower(), cell) != cell:
            raise InputError(
                f"{path}: two cells would both be named {cell.name}; name their models in [models]"
            )
    if not cells:
        raise InputError(f"{path}: {skipped[0] if skipped else '`exclude` leaves no cell'}")
    for reason in dict.fromkeys(skipped):
        say(f"skipped {skipped.count(reason)} of the grid's combinations: {reason}", warn=True)
    variables = (key for table in (fixed, *variants.values()) for key in table if key.startswith("vars."))
    _warn_of_idle({*varied, *variables}, [*cells.values()])
    return list(cells.values())


def _warn_of_idle(keys: Iterable[str], cells: Sequence[Cell]) -> None:
    for key in sorted(keys):
        if not any(each.uses(key) for cell in cells for each in (cell, *cell.leaves)):
            name = key.removeprefix("vars.")
            cause = f"no template uses the variable {name}" if name != key else f"no cell has a use for {key}"
            say(f"{cause}, so it changes nothing", warn=True)


def select(cells: Sequence[Cell], only: Sequence[str]) -> list[Cell]:
    """Filters are KEY=VALUE, a bare value or a cell's name. Those on one key add up; other keys narrow."""
    facets = [_facets(cell) for cell in cells]
    wanted: dict[str, set[tuple[str, str]]] = {}
    for term in (term.strip() for terms in only for term in terms.split(",")):
        key, _, value = term.partition("=") if "=" in term else ("", "", term)
        if key and key not in (keys := {k for facet in facets for k, _ in facet}):
            raise InputError(f"--only: {unknown('key', key, keys)}")
        known = {v: k for facet in facets for k, v in reversed(facet) if key in ("", k)}
        if value not in known:
            raise InputError(f"--only: {unknown(key or 'value', value, known)}")
        wanted.setdefault(known[value], set()).add((known[value], value))
    chosen = [
        cell
        for cell, facet in zip(cells, facets, strict=True)
        if not any(values.isdisjoint(facet) for values in wanted.values())
    ]
    if not chosen:
        raise InputError(f"--only: no cell matches all of {', '.join(only)}")
    return chosen


def _facets(cell: Cell) -> list[tuple[str, str]]:
    levels = ((key, level.label) for key, level in cell.levels.items())
    found = [("cell", cell.name), ("variant", cell.variant), *cell.settings, *levels, *cell.overrides.items()]
    return [(key, str(value)) for key, value in found if value is not None]
