"""Score a prediction CSV, ours or anyone's."""

import json
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from llm_etre._util.files import read_text
from llm_etre._util.tables import read_table
from llm_etre.algebra import POINTS, RELATIONS, SCHEMES, PointRelation, Scheme, infer_scheme, load_scheme
from llm_etre.algebra.scheme import scheme_from
from llm_etre.corpora import load_corpus
from llm_etre.documents import Corpus
from llm_etre.errors import InputError
from llm_etre.metrics import Scores, refuse_leak, score
from llm_etre.predictions import UNANSWERED

Rows = Sequence[tuple[int, dict[str, str]]]


@dataclass(frozen=True)
class FileScores:
    scores: Scores
    n_unanswered: int  # rows whose call failed, or whose prompt did not fit
    missing: Sequence[str]  # gold pairs that the file lacks; they are not scored


def score_file(
    path: Path, gold: Corpus | None = None, scheme: Scheme | None = None, allow_leak: bool = False
) -> FileScores:
    """Against `gold`, matched by ids, or else against the file's own `gold` column.

    A `scheme` other than the one that the file names decodes its points anew.
    """
    rows = list(read_table(path, "label"))
    missing: list[str] = []
    named = rows[0][1].get("scheme") if rows else None
    if scheme and named and named != scheme.name:
        if gold is None:
            raise InputError(f"the gold labels of {path} are not those of {scheme.name}; give --gold")
        rows = [(line, row | {"label": _decode(f"{path}, line {line}", row, scheme)}) for line, row in rows]
    elif gold and named and named != gold.scheme.name:
        raise InputError(
            f"{path} is in the scheme {named}; add --scheme {gold.scheme.name} to decode it anew"
        )
    if gold is None:
        scheme = scheme or file_scheme(path, rows)
        expected, predicted = (read_labels(path, rows, column, scheme) for column in ("gold", "label"))
    else:
        matched, missing = match_rows(path, rows, gold)
        expected, predicted = [gold.labels[index] for index, _ in matched], [label for _, label in matched]
    if not allow_leak:
        refuse_leak(path, zip(expected, (bool(row.get("trained_on")) for _, row in rows), strict=True))
    scores = score(expected, predicted)
    if not scores.n_pairs:
        raise InputError(f"{path}: no row has a gold label; give --gold, or fill a 'gold' column")
    return FileScores(scores, sum(row.get("status") in UNANSWERED for _, row in rows), missing)


def predicted_corpus(path: Path, source: str | None, scheme: str | None) -> Corpus:
    """A run's input with the run's labels. In a run's folder, the manifest names the input."""
    rows = list(read_table(path, "label"))
    own = load_scheme(scheme) if scheme else file_scheme(path, rows)
    if source:
        corpus = load_corpus(source, own)
    elif entry := manifest_cells(path.parent).get(path.stem):
        corpus = load_corpus(entry["corpus"]["input"], own, path.parent)
    else:
        raise InputError(f"{path} holds predictions, and not their text; give what was predicted as --input")
    matched, _ = match_rows(path, rows, corpus)
    return replace(corpus.subset(index for index, _ in matched), labels=[label for _, label in matched])


def _decode(place: str, row: Mapping[str, str], scheme: Scheme) -> str:
    """Single prompts and hard logic go by the point relations, as their runs do; others by probabilities."""
    if not row["label"]:
        return ""
    points = [point for point in POINTS if row.get(point)]
    is_table_8 = row.get("method") in ("score", "generate") and not {"se", "es"} & set(points)
    rules = scheme.prompt_rules if is_table_8 else scheme.rules
    try:
        if row.get("method") in ("score", "generate", "hard") and not row.get("votes"):
            return rules.decode({point: PointRelation(row[point]) for point in points})
        probabilities = rules.probabilities({p: [float(row[f"{p}_{r}"]) for r in RELATIONS] for p in points})
    except (ValueError, KeyError) as error:
        raise InputError(f"{place}: cannot decode as {scheme.name}: {error}") from None
    return max(probabilities, key=probabilities.__getitem__)


def manifest_cells(folder: Path) -> Mapping[str, Any]:
    try:
        return dict(json.loads(read_text(folder / "manifest.json"))["cells"])
    except (ValueError, KeyError, TypeError):  # none, or another program's
        return {}


def file_scheme(path: Path, rows: Rows) -> Scheme:
    """The scheme that the file names, or else the one that its labels belong to."""
    if rows and (name := rows[0][1].get("scheme")):
        if entry := manifest_cells(path.parent).get(path.stem):
            return scheme_from(entry["scheme"])
        if name not in SCHEMES:
            raise InputError(f"{path} is in a scheme of your own; give its file with --scheme")
        return load_scheme(name)
    return infer_scheme(
        {row[key] for _, row in rows for key in ("gold", "label") if row.get(key, "").strip()}
    )


def read_labels(path: Path, rows: Rows, column: str, scheme: Scheme) -> list[str | None]:
    labels: list[str | None] = []
    label_of = cache(scheme.label)
    for line, row in rows:
        try:
            text = row.get(column, "").strip()
            labels.append(label_of(text) if text else None)
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    return labels


def match_rows(path: Path, rows: Rows, gold: Corpus) -> tuple[list[tuple[int, str | None]], list[str]]:
    """Each row's pair in `gold` with the row's label for it, and the pairs that have no row.

    A pair may be written either way round. Rows that share their ids are matched in order.
    """
    waiting: dict[tuple[str, str, str], deque[int]] = defaultdict(deque)
    for index, pair in enumerate(gold.pairs):
        waiting[pair.document.id, pair.first.id, pair.second.id].append(index)
    matched, extra = [], []
    for (line, row), label in zip(rows, read_labels(path, rows, "label", gold.scheme), strict=True):
        document = row.get("doc_id", row.get("id"))
        if document is None:
            raise InputError(f"{path}: --gold needs a 'doc_id' column to match the rows by")
        document, first, second = (
            document.strip(),
            row.get("event1_id", "e1").strip(),
            row.get("event2_id", "e2").strip(),
        )
        if waiting.get((document, first, second)):
            matched.append((waiting[document, first, second].popleft(), label))
        elif waiting.get((document, second, first)) and (label is None or label in gold.scheme.mirrors):
            matched.append((waiting[document, second, first].popleft(), label and gold.scheme.mirrors[label]))
        else:
            extra.append(f"line {line}: {document} {first} {second}")
    if extra:
        raise InputError(
            f"{path}: {len(extra)} pairs are repeated or not in {gold.name}: {'; '.join(extra[:5])}"
        )
    return matched, [" ".join(key) for key, labels in waiting.items() for _ in labels]
