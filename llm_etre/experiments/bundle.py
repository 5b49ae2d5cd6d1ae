"""A run in one zip file, from which anyone can rebuild its tables with no key and no model."""

import io
import json
import zipfile
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from llm_etre._util.files import leaves
from llm_etre._util.hashing import fingerprint
from llm_etre._util.ownership import Owner
from llm_etre._util.progress import plural, say
from llm_etre._util.tables import column_name
from llm_etre.backends.store import encode_reply
from llm_etre.corpora import load_corpus
from llm_etre.corpora.benchmarks import benchmark_named
from llm_etre.documents import Corpus
from llm_etre.errors import InputError
from llm_etre.experiments.cells import Cell
from llm_etre.experiments.folder import RunFolder
from llm_etre.experiments.packing import pack
from llm_etre.experiments.runner import Runner
from llm_etre.experiments.summary import pending_row
from llm_etre.prompting.recording import Recording

FORMAT_VERSION = 2  # format 1 holds the user's files whole, and no list of contents
_LIBRARIES = {"llm-etre", "jinja2", "openai", "sentencex", "torch", "transformers"}


def write_bundle(
    experiment: str | Path,
    output: str | Path,
    run: str | Path | None = None,
    *,
    overwrite: bool = False,
    allow_code: bool = False,
) -> int:
    """Pack the cells that have been run; `run` is their folder, if not the usual one. Returns the replies."""
    output, limit = Path(output), RunFolder(Path(run)).manifest.get("limit") if run else None
    if output.suffix.lower() != ".zip":
        raise InputError(f"a bundle is a zip file; name it {output.with_suffix('.zip')}")
    (owner := Owner.of_file(output, "bundle", overwrite)).claim(output, _is_bundle)
    # It sends nothing, so any host will do.
    runner = Runner(experiment, run, limit=limit, allow_hosts=None, allow_leak=True, allow_code=allow_code)
    entries = {cell.name: runner.current(cell) for cell in runner.cells}
    if outdated := [name for name, entry in entries.items() if not entry and runner.folder.earlier(name)]:
        raise InputError(
            f"the input, templates or settings of {', '.join(outdated)} have changed since their run, so "
            f"there is no current result to pack; run {experiment} again"
        )
    if not any(entries.values()):
        raise InputError(f"{runner.folder.path} holds no current result of {experiment}; run it first")
    if pending := [name for name, entry in entries.items() if not entry]:
        say(f"not run, and so not in the bundle: {', '.join(pending)}", warn=True)

    packer = _Packer(runner)
    cells = {
        cell.name: packer.cell(cell, entry)
        if (entry := entries[cell.name])
        else {"entry": {"summary": pending_row(cell)}}
        for cell in runner.cells
    }
    lines = "".join(json.dumps(row) + "\n" for row in packer.replies.values())
    packer.add(
        "replies.jsonl", lines.encode(), f"{plural(len(packer.replies), 'reply')}, which can quote your text"
    )
    versions = {d.name: d.version for d in distributions() if d.name.lower().replace("_", "-") in _LIBRARIES}
    index = {
        "format": FORMAT_VERSION,
        "versions": versions,
        "limit": runner.limit,
        "contents": packer.contents,
    }
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("bundle.json", json.dumps(index | {"cells": cells}, indent=1))
        for name, data in packer.files.items():
            archive.writestr(name, data)
    owner.write({output: packed.getvalue()})
    say("\n".join([f"{output} holds:", *(f"  {name}: {what}" for name, what in packer.contents.items())]))
    return len(packer.replies)


class _Packer:
    def __init__(self, runner: Runner) -> None:
        self._runner, self._experiment = runner, runner.experiment
        self.files: dict[str, bytes] = {}
        self.contents: dict[str, str] = {}
        self.replies: dict[str, tuple[str, str, str]] = {}
        self.add("experiment.toml", self._experiment.path.read_bytes(), "the experiment file")

    def add(self, name: str, data: bytes, what: str) -> str:
        self.files[name], self.contents[name] = data, what
        return name

    def cell(self, cell: Cell, entry: dict[str, Any]) -> dict[str, Any]:
        corpus, folder = self._runner.corpus(cell), self._runner.folder
        entry = {key: value for key, value in entry.items() if key != "sources"}
        packed: dict[str, Any] = {"entry": entry, "sample": cell.settings.sample}
        if not benchmark_named(cell.settings.input, self._experiment.path.parent):
            packed["rows"] = self._rows("inputs", corpus)
        if recording := self._runner.predictor(cell).recording(corpus.pairs):
            return packed | self._recorded(cell, corpus, recording)
        if leaves(path := folder.predictions(cell.name), folder.path):
            raise InputError(f"{path} is a link out of its folder, and a bundle packs no such file")
        self.add(f"{cell.name}.csv", path.read_bytes(), "the predictions of a model that has no replies")
        return packed

    def _recorded(self, cell: Cell, corpus: Corpus, recording: Recording) -> dict[str, Any]:
        examples = cell.settings.examples if recording.examples else None
        packed = {"backend": recording.backend, "max_tokens": recording.max_tokens, "examples": examples}
        if examples and self._experiment.exists(examples):
            path, shown = self._experiment.resolve(examples), set(recording.examples)
            every = load_corpus(path, corpus.scheme)
            every = every if any(every.labels) else load_corpus(path)
            used = every.subset(index for index, pair in enumerate(every.pairs) if pair in shown)
            extras = [{k: v for k, v in row.items() if column_name(k) == "rationale"} for row in used.extras]
            used = replace(used, extras=extras)  # prompts show no other column
            packed["example_rows"] = self._rows("examples", used)
        for name, text in recording.templates.items():
            self.add(f"prompts/{cell.name}/{name}", text.encode(), "a template")
        for key, reply in recording.replies.items():
            self.replies[key] = (key, str(recording.backend["identity"]["model"]), encode_reply(reply))
        return packed

    def _rows(self, kind: str, corpus: Corpus) -> str:
        columns = f", and the columns {', '.join(corpus.columns)}" * bool(corpus.columns)
        what = f"{plural(len(corpus), 'pair')} of {corpus.name}, with their texts and labels{columns}"
        return self.add(f"{kind}/{fingerprint((data := pack(corpus)).decode())[:12]}.json", data, what)


def _is_bundle(path: Path) -> bool:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return {"bundle.json", "replies.jsonl"} <= set(archive.namelist())
    return False
