"""A folder's prediction CSVs as runs, and which of them can be compared."""

import json
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from llm_etre._util.files import leaves
from llm_etre._util.hashing import file_hash
from llm_etre._util.ownership import Owner
from llm_etre._util.progress import say
from llm_etre._util.tables import header_of, read_columns
from llm_etre.algebra import POINTS, VAGUE, Scheme
from llm_etre.algebra.scheme import scheme_from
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
        return sum(self.statuses[status] for status in UNANSWERED)

    @property
    def summary(self) -> Mapping[str, Any]:
        return dict(self.entry.get("summary", {}))

    @property
    def predictor(self) -> Mapping[str, Any]:
        return dict(self.entry.get("predictor", {}))

    @property
    def levels(self) -> Mapping[str, tuple[int, str]]:
        """By factor of its grid, its level's rank and name. The reference has rank 0."""
        return dict(self.entry.get("levels", {}))

    @property
    def has_servers_temperature(self) -> bool:
        """Whether the server rejected `temperature`, and sampled at its own."""
        return bool(self.entry.get("default_temperature"))

    @property
    def method(self) -> str:
        return self.column("method")[0]

    @cached_property
    def statuses(self) -> Counter[Any]:
        return Counter(self.column("status"))

    @cached_property
    def outcomes(self) -> np.ndarray:
        """(pairs, 2): F1's numerator and denominator, which add up over any set of pairs."""
        gold, labels = np.array(self.gold, object), np.array(self.labels, object)
        is_definite, said_definite = gold != VAGUE, (labels != VAGUE) & labels.astype(bool)
        return np.stack([2 * (is_definite & (gold == labels)), 1 * is_definite + said_definite], -1).astype(
            np.int8
        )


@dataclass(frozen=True)
class Comparison:
    """Runs on the very same pairs and gold labels, each in the same order."""

    name: str
    runs: Sequence[Run]  # the baselines come last

    @property
    def fullest(self) -> Run:
        """The run that says most about the pairs."""
        return max(self.runs, key=lambda run: len(run.columns))

    @cached_property
    def documents(self) -> np.ndarray:
        """Each pair's document as a number. A document is its text, where the file says what that was."""
        run = next((run for run in self.runs if all(run.column("doc_hash"))), self.runs[0])
        names = document_names([key[0] for key in run.keys], run.column("doc_hash"))
        return np.unique(names, return_inverse=True)[1]

    def by_document(self, run: Run) -> np.ndarray:
        return np.stack([np.bincount(self.documents, weights) for weights in run.outcomes.T], -1)


_IDS = {"doc_id": "", "event1_id": "e1", "event2_id": "e2"}  # with what a file without the column means
_KEPT = (
    *("event1", "event2", "status", "confidence", "doc_hash", "distance", "first_in_text", "votes"),
    *("samples_saved", "labelled_data", "method", *POINTS),
)


def read_comparisons(
    folder: Path, scheme: Scheme | None = None, allow_leak: bool = False, names: Collection[str] | None = None
) -> list[Comparison]:
    """Of all the folder's runs, or of those with these `names`."""
    if not folder.is_dir():
        raise InputError(f"no such folder: {folder}")
    cells, ours = manifest_cells(folder), set(Owner.of_folder(folder).files) - {folder / "summary.csv"}
    groups: dict[object, list[Run]] = {}
    reader, places = _Reader(scheme, allow_leak), {name: place for place, name in enumerate(cells)}
    paths = (path for path in folder.glob("*.csv") if names is None or path.stem in names)
    for path in sorted(paths, key=lambda path: (places.get(path.stem, len(places)), path.name)):
        was_cell = path in ours or (folder / "details" / f"{path.stem}.jsonl").exists()
        is_gone = cells.get(path.stem, {}).get("outdated") or (cells and was_cell and path.stem not in cells)
        if leaves(path, folder):
            say(f"{path.name} is left out: it is a link out of the folder", warn=True)
        elif is_gone:
            say(f"{path.name} is left out: it is no current cell of this folder's experiment", warn=True)
        elif run := reader.read(path, cells.get(path.stem, {})):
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
        document, first, second = (row.get(name, default) for name, default in _IDS.items())
        ids = document, first, second
        yield (*ids, repeats[ids]), row
        repeats[ids] += 1


def _by_text(runs: Sequence[Run]) -> list[list[Run]]:
    parts: dict[tuple[str, ...], list[Run]] = {}
    for run in runs:
        parts.setdefault(tuple(run.column("doc_hash")), []).append(run)
    return [list(runs)] if sum(any(hashes) for hashes in parts) < 2 else list(parts.values())


class _Reader:
    """A grid's files have most of their columns in common. Those are worked on, and held, once."""

    def __init__(self, scheme: Scheme | None, allow_leak: bool) -> None:
        self._scheme, self._allow_leak = scheme, allow_leak
        self._hash, self._ordered = cache(file_hash), cache(_ordered)
        self._recorded_scheme = cache(lambda text: scheme_from(json.loads(text)))
        self._arranged = cache(lambda cells, order: tuple(sys.intern(cells[place]) for place in order))

    def read(self, path: Path, entry: Mapping[str, Any]) -> Run | None:
        if not {"doc_id", "label"} <= header_of(path, "label"):
            return None  # a summary, or the experiment's own input
        lines, columns = read_columns(path, "label")
        if not any(map(str.strip, columns.get("gold", ()))):
            say(f"{path.name} is left out: it has no gold labels", warn=True)
            return None
        scheme, gold, labels = self._labels(path, entry, lines, columns)
        if not self._allow_leak and any(seen := columns.get("trained_on", ())):
            refuse_leak(path, zip(gold, map(bool, seen), strict=True))
        ids = [columns.get(name, (id,) * len(lines)) for name, id in _IDS.items()]
        keys, golds, order = self._ordered(*ids, gold)
        kept = {name: self._column(name, columns[name], order) for name in _KEPT if name in columns}
        details = path.parent / "details" / f"{path.stem}.jsonl"
        has_details = details.is_file() and not leaves(details, path.parent)
        changed = [
            Path(name).name
            for name, known in entry.get("sources", {}).items()
            # A folder that was copied without them cannot tell.
            if (source := path.parent / name).is_file() and self._hash(source) != known
        ]
        predicted = [labels[place] for place in order]
        return Run(
            path.stem,
            scheme,
            keys,
            golds,
            predicted,
            kept,
            entry,
            details if has_details else None,
            changed=changed,
        )

    def _column(self, name: str, cells: tuple[str, ...], order: tuple[int, ...]) -> Sequence[str]:
        arrange = self._arranged.__wrapped__ if name in ("confidence", "votes", "status") else self._arranged
        return arrange(cells, order)

    def _labels(
        self, path: Path, entry: Mapping[str, Any], lines: Sequence[int], columns: Mapping[str, Sequence[str]]
    ) -> tuple[Scheme, tuple[str | None, ...], list[str | None]]:
        """Each spelling is read once, at its first line."""
        named = columns["scheme"][0] if "scheme" in columns else ""
        spellings = {
            name: [
                (lines[columns[name].index(text)], {name: text, "scheme": named})
                for text in dict.fromkeys(columns[name])
            ]
            for name in ("gold", "label")
        }
        scheme = self._scheme or (
            self._recorded_scheme(json.dumps(entry["scheme"]))
            if named and entry
            else file_scheme(path, [*spellings["gold"], *spellings["label"]])
        )
        gold, labels = (
            dict(zip((row[name] for _, row in rows), read_labels(path, rows, name, scheme), strict=True))
            for name, rows in spellings.items()
        )
        return scheme, tuple(map(gold.get, columns["gold"])), list(map(labels.get, columns["label"]))


def _ordered(*columns: Sequence[Any]) -> tuple[tuple[Key, ...], tuple[str, ...], tuple[int, ...]]:
    """From the three ids and the gold labels: the labelled rows' keys, labels and places, sorted by key."""
    *ids, gold = columns
    rows = (dict(zip(_IDS, row, strict=True)) for row in zip(*ids, strict=True))
    kept = sorted((key, gold[place], place) for place, (key, _) in enumerate(keyed(rows)) if gold[place])
    keys, labels, places = zip(*kept, strict=True)
    return keys, labels, places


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
