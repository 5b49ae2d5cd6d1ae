"""A run in one zip file, from which anyone can rebuild its tables with no key and no model."""

import json
import zipfile
from importlib.metadata import distributions
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from llm_etre.backends.store import encode_reply
from llm_etre.errors import InputError
from llm_etre.experiments.folder import RunFolder
from llm_etre.experiments.runner import Runner
from llm_etre.experiments.summary import pending_row
from llm_etre.prompting.predictor import PromptPredictor

FORMAT_VERSION = 1
_LIBRARIES = {"llm-etre", "jinja2", "openai", "sentencex", "torch", "transformers"}


def write_bundle(experiment: str | Path, output: str | Path, run: str | Path | None = None) -> int:
    """Pack the cells that have been run; `run` is their folder, if not the usual one. Returns the replies."""
    output, limit = Path(output), RunFolder(Path(run)).manifest.get("limit") if run else None
    if output.suffix.lower() != ".zip":
        raise InputError(f"a bundle is a zip file; name it {output.with_suffix('.zip')}")
    runner = Runner(experiment, run, limit=limit, allow_hosts=None, allow_leak=True)  # it sends nothing
    if not (finished := {cell.name: (predictor, entry) for cell, predictor, entry in runner.finished()}):
        raise InputError(f"{runner.folder.path} holds no current result of {experiment}; run it first")

    files = {"experiment.toml": runner.experiment.path.read_bytes()}
    cells: dict[str, Any] = {}
    replies: dict[str, tuple[str, str, str]] = {}
    for cell in runner.cells:
        if cell.name not in finished:
            cells[cell.name] = {"entry": {"summary": pending_row(cell)}}
            continue
        predictor, entry = finished[cell.name]
        cells[cell.name] = {"entry": entry, "sample": cell.settings.sample}
        if runner.experiment.is_file(cell.settings.input):
            path = runner.experiment.resolve(cell.settings.input)
            cells[cell.name]["file"] = name = f"inputs/{entry['corpus']['fingerprint']}/{path.name}"
            files[name] = path.read_bytes()
        if not isinstance(predictor, PromptPredictor):  # an encoder has no replies, only predictions
            files[f"{cell.name}.csv"] = runner.folder.predictions(cell.name).read_bytes()
            continue
        backend = predictor.backend
        cells[cell.name]["backend"] = {
            "identity": backend.identity,
            "can_score": backend.can_score,
            "thinks": backend.thinks,
        }
        cells[cell.name]["max_tokens"] = predictor.max_tokens
        cells[cell.name]["examples"] = examples = cell.settings.examples
        if examples and runner.experiment.is_file(examples):
            path = runner.experiment.resolve(examples)
            cells[cell.name]["examples_file"] = name = f"examples/{cell.name}/{path.name}"
            files[name] = path.read_bytes()
        files |= {
            f"prompts/{cell.name}/{name}": text.encode() for name, text in predictor.renderer.sources.items()
        }
        for key, reply in predictor.recording(runner.corpus(cell).pairs).replies.items():
            replies[key] = (key, str(backend.identity["model"]), encode_reply(reply))

    versions = {d.name: d.version for d in distributions() if d.name.lower().replace("_", "-") in _LIBRARIES}
    index = {"format": FORMAT_VERSION, "versions": versions, "limit": runner.limit, "cells": cells}
    files["bundle.json"] = json.dumps(index, indent=1).encode()
    files["replies.jsonl"] = "".join(json.dumps(row) + "\n" for row in replies.values()).encode()
    output.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=output.parent) as scratch:
        with zipfile.ZipFile(Path(scratch, "bundle"), "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in files.items():
                archive.writestr(name, data)
        Path(scratch, "bundle").replace(output)
    return len(replies)
