"""What a cell's result depends on, and whether an earlier result still stands."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from llm_etre._util.files import PACKAGE, bundled, read_text
from llm_etre._util.hashing import file_hash, fingerprint
from llm_etre.documents import Corpus
from llm_etre.experiments.cells import Cell
from llm_etre.experiments.grid import Experiment
from llm_etre.predictors.protocol import FullPredictor


def describe_cell(cell: Cell, corpus: Corpus, predictor: FullPredictor) -> dict[str, Any]:
    source = {"input": cell.settings.input, "fingerprint": corpus.fingerprint, "pairs": len(corpus)}
    return {
        "corpus": source | {"rows": corpus.full_fingerprint},
        "scheme": corpus.scheme.describe(),
        "predictor": predictor.describe(),
    }


def is_current(earlier: Mapping[str, Any], now: Mapping[str, Any], has_replies: bool) -> bool:
    """Only what is known now counts: an encoder whose checkpoint is gone knows just its recipe and data."""

    def agrees(then: Any, now: Any, may_lack: bool) -> bool:
        if not (isinstance(then, dict) and isinstance(now, dict)):
            return bool(then == now)
        # A setting that an earlier version did not have is no change while it is unset.
        return all(
            agrees(then[key], value, may_lack) if key in then else may_lack or not value
            for key, value in now.items()
        ) and (then is earlier["predictor"] or not any(then[key] for key in then.keys() - now.keys()))

    now, is_format_1 = json.loads(json.dumps(now)), "rows" not in earlier["corpus"]
    return all(
        agrees(earlier[part], now[part], is_format_1 and not (part == "predictor" and has_replies))
        for part in now
    )


@cache
def code_fingerprint() -> str:
    """Of this package, since a default or a rule that changes in it can change any prediction."""
    files = sorted(path for path in PACKAGE.rglob("*") if path.suffix in (".py", ".toml"))
    return fingerprint([file_hash(path) for path in files])


def has_own_templates(predictor: FullPredictor) -> bool:
    """A user's template may have a bundled one's name, and is then no longer the paper's prompt."""
    templates = recording.templates if (recording := predictor.recording([])) else {}
    paths = {name: bundled("prompts") / name for name in templates}
    return any(not path.is_file() or read_text(path) != templates[name] for name, path in paths.items())


class Sources:
    """The user's files that cells read, for `report` to check. Each is hashed when it is first seen."""

    def __init__(self, experiment: Experiment, folder: Path) -> None:
        self._experiment, self._folder = experiment, folder.resolve()
        self._is_file: Callable[[str], bool] = cache(experiment.is_file)
        self._hashed = cache(self._hash)

    def of(self, leaves: Iterable[tuple[Cell, FullPredictor]]) -> dict[str, str | None]:
        """By their paths from the run's folder."""
        found, prompts = dict[str, str | None](), self._experiment.file.prompts
        for cell, predictor in leaves:
            settings = cell.settings
            named = (settings.input, settings.scheme, settings.examples, settings.calibration)
            found |= dict(self._hashed(name) for name in named if name and self._is_file(name))
            if prompts and (recording := predictor.recording([])):
                # One that is not there has no hash, and would replace the bundled one if it came.
                found |= dict(
                    self._hashed(prompts, name) for name in ("strategies.toml", *recording.templates)
                )
        return found

    def _hash(self, name: str, within: str = "") -> tuple[str, str | None]:
        path = self._experiment.resolve(name) / within
        relative = Path(os.path.relpath(path.resolve(), self._folder)).as_posix()
        return relative, file_hash(path) if path.is_file() else None
