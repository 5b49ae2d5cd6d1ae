"""A folder's prediction CSVs as runs, and which of them can be compared."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from llm_etre._util.files import leaves
from llm_etre._util.hashing import file_hash
from llm_etre._util.ownership import Owner
from llm_etre._util.progress import say
from llm_etre._util.tables import header_of, read_table
from llm_etre.algebra import VAGUE, Scheme
from llm_etre.errors import InputError
from llm_etre.evaluation.scoring import file_scheme, manifest_cells, read_labels
from llm_etre.leaks import document_names
from llm_etre.metrics import Scores, refuse_leak, score
from llm_etre.predictions import UNANSWERED

Key = tuple[str, str, str, int]  # document, two events, and which repeat of these it is


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    scheme: Scheme
    keys: Sequence[Key]
    gold: Sequence[str]
    labels: Sequence[str | None]
    columns: Mapping[str, Sequence[str]]  # those of the CSV's other columns that a report reads
    entry: Mapping[str, Any]  # from the folder's manifest; empty for a lone CSV
    details: Path | None = None
    is_baseline: bool = False
    changed: Sequence[str] = ()  # the files that it read, and that have been edited since

    def column(self, name: str) -> Sequence[str]:
        return self.columns.get(name) or [""] * len(self.keys)

    @cached_property
    def scores(self) -> Scores:
        return score(self.gold, self.labels)

    @cached_property
    def unanswered(self) -> int:
        return sum(status in UNANSWERED for status in self.column("status"))

    @property
    def summary(self) -> Mapping[str, Any]:
        return dict(self.entry.get("summary", {}))

    @property
    def predictor(self) -> Mapping[str, Any]:
        return dict(self.entry.get("predictor", {}))

    @cached_property
    def outcomes(self) -> np.ndarray:
        """(pairs, 2): F1's numerator and denominator, which add up over any set of pairs."""
        pairs = zip(self.gold, self.labels, strict=True)
        return np.array([(2 * (g == p != VAGUE), (g != VAGUE) + (p not in (VAGUE, None))) for g, p in pairs])


@dataclass(frozen=True)
class Comparison:
    """Runs on the very same pairs and gold labels, each in the same order."""

    name: str
    runs: Sequence[Run]  # the baselines come last

    @cached_property
    def documents(self) -> np.ndarray:
        """Each pair's document as a number. A document is its text, where the file says what that was."""
        run = next((run for run in self.runs if all(run.column("doc_hash"))), self.runs[0])
        names = document_names([key[0] for key in run.keys], run.column("doc_hash"))
        return np.unique(names, return_inverse=True)[1]

    def by_document(self, run: Run) -> np.ndarray:
        return np.stack([np.bincount(self.documents, weights) for weights in run.outcomes.T], -1)


_KEPT = (
    *("event1", "event2", "status", "confidence", "doc_hash", "distance", "first_in_text", "votes"),
    *("samples_saved", "labelled_data"),
)


def read_comparisons(
    folder: Path, scheme: Scheme | None = None, allow_leak: bool = False
) -> list[Comparison]:
    if not folder.is_dir():
        raise InputError(f"no such folder: {folder}")
    cells, ours = manifest_cells(folder), set(Owner.of_folder(folder).files) - {folder / "summary.csv"}
    groups: dict[object, list[Run]] = {}
    for path in sorted(folder.glob("*.csv"), key=lambda p: ([*cells, p.stem].index(p.stem), p.name)):
        was_cell = path in ours or (folder / "details" / f"{path.stem}.jsonl").exists()
        is_gone = cells.get(path.stem, {}).get("outdated") or (cells and was_cell and path.stem not in cells)
        if leaves(path, folder):
            say(f"{path.name} is left out: it is a link out of the folder", warn=True)
        elif is_gone:
            say(f"{path.name} is left out: it is no current cell of this folder's experiment", warn=True)
        elif run := _read_run(path, cells.get(path.stem, {}), scheme, allow_leak):
            groups.setdefault((run.scheme.labels, tuple(run.keys), tuple(run.gold)), []).append(run)
    if not groups:
        raise InputError(f"{folder} holds no CSV file with the columns doc_id, gold and label")
    # Two users' tables can have the same row numbers and labels, and yet other texts.
    parted = [part for runs in groups.values() for part in _by_text(runs)]
    comparisons: list[Comparison] = []
    for runs in parted:
        name = f"{runs[0].summary.get('input', 'set')} ({len(runs[0].keys)} pairs)"
        name += "'" * sum(other.name.rstrip("'") == name for other in comparisons)
        comparisons.append(Comparison(name, [*runs, *_baselines(runs)]))
    return comparisons


def keyed(rows: Iterable[Mapping[str, Any]]) -> Iterator[tuple[Key, Mapping[str, Any]]]:
    repeats: Counter[tuple[str, str, str]] = Counter()
    for row in rows:
        ids = (row["doc_id"], row.get("event1_id", "e1"), row.get("event2_id", "e2"))
        yield (*ids, repeats[ids]), row
        repeats[ids] += 1


def _by_text(runs: Sequence[Run]) -> list[list[Run]]:
    parts: dict[tuple[str, ...], list[Run]] = {}
    for run in runs:
        parts.setdefault(tuple(run.column("doc_hash")), []).append(run)
    return [list(runs)] if sum(any(hashes) for hashes in parts) < 2 else list(parts.values())


def _read_run(path: Path, entry: Mapping[str, Any], scheme: Scheme | None, allow_leak: bool) -> Run | None:
    if not {"doc_id", "label"} <= header_of(path, "label"):
        return None  # a summary, or the experiment's own input
    rows = list(read_table(path, "label"))
    scheme = scheme or file_scheme(path, rows)
    gold, labels = (read_labels(path, rows, column, scheme) for column in ("gold", "label"))
    if not allow_leak:
        refuse_leak(path, zip(gold, (bool(row.get("trained_on")) for _, row in rows), strict=True))
    every = zip(keyed(row for _, row in rows), gold, labels, strict=True)
    kept = [(key, expected, label, row) for (key, row), expected, label in every if expected]
    if not kept:
        say(f"{path.name} is left out: it has no gold labels", warn=True)
        return None
    keys, golds, predicted, cells = zip(*sorted(kept, key=lambda item: item[0]), strict=True)
    columns = {name: [row[name] for row in cells] for name in _KEPT if name in cells[0]}
    details = path.parent / "details" / f"{path.stem}.jsonl"
    has_details = details.is_file() and not leaves(details, path.parent)
    changed = [
        Path(name).name
        for name, known in entry.get("sources", {}).items()
        # A folder that was copied without them cannot tell.
        if (source := path.parent / name).is_file() and file_hash(source) != known
    ]
    return Run(
        path.stem,
        scheme,
        keys,
        golds,
        predicted,
        columns,
        entry,
        details if has_details else None,
        changed=changed,
    )


def _baselines(runs: Sequence[Run]) -> list[Run]:
    """What needs no model: always Before, the best other constant if it beats that, and the text's order."""
    run = max(runs, key=lambda run: len(run.columns))
    constants = {f"always {label}": [label] * len(run.keys) for label in run.scheme.labels[:-1]}
    best = max(constants, key=lambda name: score(run.gold, constants[name]).f1)
    answers = {name: labels for name, labels in constants.items() if name in ("always BEFORE", best)}
    if {"BEFORE", "AFTER"} <= set(run.scheme.labels) and all(run.column("first_in_text")):
        answers["text order"] = [
            "BEFORE" if first == "1" else "AFTER" for first in run.column("first_in_text")
        ]
    return [
        Run(name, run.scheme, run.keys, run.gold, labels, {}, {}, is_baseline=True)
        for name, labels in answers.items()
    ]
