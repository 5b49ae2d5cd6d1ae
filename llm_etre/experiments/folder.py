"""A run's folder: a prediction CSV for each cell, summary.csv, manifest.json and details/."""

import json
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from llm_etre._util.files import details_folder, read_text, replacing
from llm_etre._util.tables import write_table
from llm_etre.errors import InputError
from llm_etre.experiments.recording import Outcome, detail_line
from llm_etre.experiments.summary import COLUMNS, Row
from llm_etre.predictions import Result, write_rows
from llm_etre.predictors.protocol import Predictor

FORMAT_VERSION = 1


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.summary, self._manifest_path = path / "summary.csv", path / "manifest.json"
        self.manifest = self._read_manifest()

    def predictions(self, cell: str) -> Path:
        return self.path / f"{cell}.csv"

    def holds_more_than(self, limit: int) -> bool:
        return bool(self.manifest) and (self.manifest["limit"] is None or self.manifest["limit"] > limit)

    def earlier(self, cell: str) -> dict[str, Any] | None:
        """A cell's entry from the last run, if its predictions are still here."""
        return self.manifest.get("cells", {}).get(cell) if self.predictions(cell).is_file() else None

    def is_whole(self, entry: Mapping[str, Any] | None) -> bool:
        """Whether the cell of a manifest's entry finished, and its details are here too."""
        summary = entry["summary"] if entry else {}
        return summary.get("state") == "complete" and self._details(summary["cell"]).is_file()

    def _details(self, cell: str) -> Path:
        return self.path / "details" / f"{cell}.jsonl"

    def record(self, cell: str, predictor: Predictor, outcome: Outcome) -> None:
        details_folder(self.path)
        with (
            replacing(self.predictions(cell)) as table,
            replacing(self._details(cell)) as details,
        ):

            def rows() -> Iterator[Result]:
                for row in outcome.follow(predictor):
                    details.write(detail_line(*row[:2]))
                    yield row

            write_rows(table, predictor.scheme, rows(), outcome.corpus.columns)

    def write(self, limit: int | None, cells: Mapping[str, Any], summary: Sequence[Row]) -> None:
        manifest = {"format": FORMAT_VERSION, "llm_etre": version("llm-etre"), "limit": limit, "cells": cells}
        with replacing(self._manifest_path) as file:
            file.write(json.dumps(manifest, indent=1) + "\n")
        with replacing(self.summary) as file:
            write_table(file, COLUMNS, summary)

    def _read_manifest(self) -> dict[str, Any]:
        if not self._manifest_path.is_file():
            return {}
        try:
            manifest: dict[str, Any] = json.loads(read_text(self._manifest_path))
            written_by, newer = manifest["llm_etre"], manifest["format"] > FORMAT_VERSION
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{self._manifest_path} is not a run's manifest; choose another folder"
            ) from None
        if newer:
            raise InputError(f"{self.path} was written by llm-etre {written_by}; upgrade to open it")
        return manifest
