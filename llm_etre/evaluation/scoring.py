"""Score a prediction CSV, ours or anyone's."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from llm_etre.algebra import SCHEMES, Scheme, infer_scheme, load_scheme
from llm_etre.documents import Corpus
from llm_etre.errors import InputError
from llm_etre.metrics import Scores, refuse_leak, score
from llm_etre.predictions import UNANSWERED
from llm_etre.tables import read_table

Rows = Sequence[tuple[int, dict[str, str]]]


@dataclass(frozen=True)
class FileScores:
    scores: Scores
    n_unanswered: int  # rows whose call failed, or whose prompt did not fit
    missing: Sequence[str]  # gold pairs that the file lacks; they are not scored


def score_file(path: Path, gold: Corpus | None = None, allow_leak: bool = False) -> FileScores:
    """Against `gold`, matched by ids, or else against the file's own `gold` column."""
    rows = list(read_table(path, "label"))
    missing: list[str] = []
    if gold is None:
        scheme = _own_scheme(rows)
        expected, predicted = _labels(path, rows, "gold", scheme), _labels(path, rows, "label", scheme)
    else:
        named = {row.get("scheme") or gold.scheme.name for _, row in rows} - {gold.scheme.name}
        if named:
            raise InputError(
                f"{path} is in the scheme {named.pop()}, but {gold.name} is in {gold.scheme.name}"
            )
        expected, predicted, missing = _match(path, rows, gold)
    if not allow_leak:
        refuse_leak(path, expected, (bool(row.get("trained_on")) for _, row in rows))
    scores = score(expected, predicted)
    if not scores.n_pairs:
        raise InputError(f"{path}: no row has a gold label; give --gold, or fill a 'gold' column")
    return FileScores(scores, sum(row.get("status") in UNANSWERED for _, row in rows), missing)


def _own_scheme(rows: Rows) -> Scheme | None:
    """None for a scheme of the user's own, whose labels we wrote ourselves."""
    if rows and (name := rows[0][1].get("scheme")):
        return load_scheme(name) if name in SCHEMES else None
    return infer_scheme(
        {row[key] for _, row in rows for key in ("gold", "label") if row.get(key, "").strip()}
    )


def _labels(path: Path, rows: Rows, column: str, scheme: Scheme | None) -> list[str | None]:
    labels: list[str | None] = []
    for line, row in rows:
        try:
            text = row.get(column, "").strip()
            labels.append((scheme.label(text) if scheme else text) if text else None)
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    return labels


def _match(path: Path, rows: Rows, gold: Corpus) -> tuple[list[str | None], list[str | None], list[str]]:
    """A pair may be written either way round. Rows that share their ids are matched in order."""
    waiting: dict[tuple[str, str, str], deque[str | None]] = defaultdict(deque)
    for pair, label in zip(gold.pairs, gold.labels, strict=True):
        waiting[pair.document.id, pair.first.id, pair.second.id].append(label)
    expected, predicted = [], []
    for (line, row), label in zip(rows, _labels(path, rows, "label", gold.scheme), strict=True):
        document = row.get("doc_id", row.get("id"))
        if document is None:
            raise InputError(f"{path}: --gold needs a 'doc_id' column to match the rows by")
        document, first, second = (
            document.strip(),
            row.get("event1_id", "e1").strip(),
            row.get("event2_id", "e2").strip(),
        )
        if waiting.get((document, first, second)):
            expected.append(waiting[document, first, second].popleft())
        elif waiting.get((document, second, first)) and (label is None or label in gold.scheme.mirrors):
            expected.append(waiting[document, second, first].popleft())
            label = gold.scheme.mirrors[label] if label else None
        else:
            problem = "stands more often than" if (document, first, second) in waiting else "is not"
            raise InputError(
                f"{path}, line {line}: the pair {document} {first} {second} {problem} in {gold.name}"
            )
        predicted.append(label)
    return expected, predicted, [" ".join(key) for key, labels in waiting.items() for _ in labels]
