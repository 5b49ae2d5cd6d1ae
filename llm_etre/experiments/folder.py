"""A run's folder: a prediction CSV for each cell, summary.csv, manifest.json and details/."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from llm_etre._util.files import details_folder, read_text, refuse_links, replacing
from llm_etre._util.ownership import Owner, locked, opening
from llm_etre._util.tables import header_of, write_table
from llm_etre.corpora import Collection
from llm_etre.corpora.collection import HELD_PAIRS
from llm_etre.corpora.rows import Entry
from llm_etre.documents import Corpus
from llm_etre.errors import InputError
from llm_etre.experiments.details import detail_lines
from llm_etre.experiments.keys import CELL_KEYS
from llm_etre.experiments.summary import COLUMNS, Row, columns_of, rounded
from llm_etre.pipeline.driver import Driver
from llm_etre.pipeline.pairs import PairJob, TableFormat
from llm_etre.pipeline.workers import Cluster
from llm_etre.pipeline.writing import Destination, Target
from llm_etre.predictions import is_our_table
from llm_etre.predictors.factory import ModelSpec

FORMAT_VERSION = 2  # format 1 has no `rows`, `code`, `sources`, `levels` or `outdated` in a cell's entry


class RunFolder:
    def __init__(self, path: Path, overwrite: bool = False) -> None:
        self.path, self._overwrite = path, overwrite
        self.summary, self._manifest_path = path / "summary.csv", path / "manifest.json"
        self.manifest = self._read_manifest()

    def predictions(self, cell: str) -> Path:
        return self.path / f"{cell}.csv"

    def holds_more_than(self, limit: int) -> bool:
        return bool(self.manifest) and (self.manifest["limit"] is None or self.manifest["limit"] > limit)

    def earlier(self, cell: str) -> dict[str, Any] | None:
        """A cell's entry from the last run, if its predictions are still here."""
        return self.manifest.get("cells", {}).get(cell) if self.predictions(cell).is_file() else None

    def is_whole(self, entry: Mapping[str, Any]) -> bool:
        """Whether the cell of a manifest's entry finished, and its details are here too."""
        summary = entry["summary"]
        return summary.get("state") == "complete" and self._details(summary["cell"]).is_file()

    def claim(self, cells: Mapping[str, Corpus]) -> None:
        """Refuse now whatever could not be written after the work is paid for."""
        with self.updating():
            owner = self._claim_summary()
        for cell, corpus in cells.items():
            for target in self._destination(cell, corpus).growing:
                assert target.path
                owner.claim(target.path, target.is_ours)

    def record(
        self, cell: str, spec: ModelSpec, corpus: Corpus, cluster: Cluster | None = None
    ) -> Driver[Entry]:
        """Run a cell into its two files."""
        table = TableFormat(self.predictions(cell), corpus.scheme, corpus.columns)
        job = PairJob(spec, [table, detail_lines], size=None if cluster else HELD_PAIRS)
        details_folder(self.path)
        (
            driver := Driver(
                job, Collection(corpus, most_held=None), self._destination(cell, corpus), cluster
            )
        ).run()
        return driver

    @contextmanager
    def updating(self) -> Iterator[None]:
        """With the manifest as it is now, while no other process changes it."""
        with locked(self._manifest_path):
            self.manifest = self._read_manifest()
            yield

    def write(self, limit: int | None, cells: Mapping[str, Any], summary: Sequence[Row]) -> None:
        manifest = {"format": FORMAT_VERSION, "llm_etre": version("llm-etre"), "limit": limit, "cells": cells}
        with replacing(self._manifest_path) as file:
            file.write(json.dumps(manifest, indent=1) + "\n")
        self.manifest = manifest
        with self._claim_summary().writing(self.summary) as file:
            write_table(file, columns_of(summary), map(rounded, summary))

    def _claim_summary(self) -> Owner:
        refuse_links(self._manifest_path, self.path)
        owner = Owner.of_folder(self.path, self._overwrite)
        owner.claim(self.summary, _is_summary)
        return owner

    def _details(self, cell: str) -> Path:
        return self.path / "details" / f"{cell}.jsonl"

    def _destination(self, cell: str, corpus: Corpus) -> Destination:
        table = TableFormat(self.predictions(cell), corpus.scheme, corpus.columns)
        target = table.target(lambda: zip(corpus.pairs, corpus.labels, strict=True))
        earlier = self.earlier(cell)
        if earlier and "f1" in earlier["summary"] and earlier["corpus"]["fingerprint"] != corpus.fingerprint:
            # Its gold labels came from the input as it was then.
            target = replace(target, is_ours=partial(is_our_table, extra=corpus.columns, labelled=None))
        details = Target(self._details(cell), lambda path: opening(path).startswith('{"doc_id": '))
        return Destination([target, details], folder=self.path, overwrite=self._overwrite)

    def _read_manifest(self) -> dict[str, Any]:
        if not self._manifest_path.is_file():
            return {}
        try:
            manifest: dict[str, Any] = json.loads(read_text(self._manifest_path))
            written_by, newer = manifest["llm_etre"], manifest["format"] > FORMAT_VERSION
        except (ValueError, KeyError, TypeError):
            if self._overwrite:
                return {}
            raise InputError(
                f"{self._manifest_path} is not a run's manifest; choose another folder, or add --overwrite"
            ) from None
        if newer:
            raise InputError(f"{self.path} was written by llm-etre {written_by}; upgrade to open it")
        return manifest


def _is_summary(path: Path) -> bool:
    """A factor such as vars.tone has a column too."""
    keys = {name.partition(".")[0] for name in header_of(path, "cell")}
    return {"cell", "model", "state"} <= keys <= {*COLUMNS, *CELL_KEYS}
