"""The rows of summary.csv."""

from collections.abc import Mapping, Sequence

from llm_etre.documents import Corpus
from llm_etre.experiments.cells import Cell
from llm_etre.metrics import Scores, score
from llm_etre.pipeline.tally import Tally
from llm_etre.predictions import Status

Row = dict[str, object]
METRICS = ("precision", "recall", "f1", "accuracy")
MORE_METRICS = ("accuracy_gold_definite", "accuracy_both_definite", "macro_f1")
COLUMNS = (
    *("model", "strategy", "pairs", *METRICS, *MORE_METRICS, "state", *Status),
    *("tokens", "prompt_tokens", "completion_tokens", "seconds", "cost"),
    *("input", "scheme", "method", "samples", "temperature", "context", "seed"),
    *("both_orders", "shots", "calibration", "early_stop", "samples_saved", "labelled_data"),
    *("head", "fraction", "variant", "note", "cell"),
)


def pending_row(cell: Cell) -> Row:
    named = cell.settings.model_dump(include=set(COLUMNS) - {"method", "calibration"})
    named |= cell.settings.model_dump(include={"calibration"}, exclude_unset=True)
    return {**named, **level_columns(cell), "cell": cell.name, "variant": cell.variant, "state": "not run"}


def level_columns(cell: Cell) -> Row:
    """A factor that has no column yet gets its own."""
    return {key: level.label for key, level in cell.levels.items() if key not in COLUMNS}


def columns_of(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(str(key) for row in (COLUMNS, *rows) for key in row))


def rounded(row: Row) -> Row:
    """Only for the file. Rounded twice, 53.153 would print as 53.1."""
    scores = {key: row.get(key) for key in METRICS + MORE_METRICS}
    return row | {key: round(value, 2) for key, value in scores.items() if isinstance(value, float)}


def result_row(cell: Cell, description: Mapping[str, object], tally: Tally, scheme: str) -> Row:
    resolved = {key: description.get(key) for key in ("method", "samples", "temperature")}
    return pending_row(cell) | resolved | measured(tally, scheme)


def measured(tally: Tally, scheme: str) -> Row:
    usage = tally.usage
    return {
        **_metrics(tally.scores),
        **{str(status): tally.statuses[status] for status in Status},
        "state": "incomplete" if tally.unanswered else "complete",
        "scheme": scheme,
        "pairs": tally.pairs,
        "tokens": usage.prompt_tokens + usage.completion_tokens,
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "seconds": round(usage.seconds, 1),
        "cost": "unknown" if usage.cost is None else round(usage.cost, 6),
        "samples_saved": tally.samples_saved or None,
        "labelled_data": tally.labelled_data,
        "note": tally.note,
    }


def baseline_row(source: str, corpus: Corpus) -> Row | None:
    """Always answering Before beats two of the paper's ChatGPT rows, so every summary shows it."""
    scores = score(corpus.labels, ["BEFORE"] * len(corpus))
    if not scores.n_pairs or "BEFORE" not in corpus.scheme.labels:
        return None
    names = {"model": "baseline", "strategy": "always-before", "input": source, "scheme": corpus.scheme.name}
    return {**names, "pairs": len(corpus), **_metrics(scores), "state": "complete"}


def _metrics(scores: Scores | None) -> Row:
    return {name: getattr(scores, name) for name in METRICS + MORE_METRICS} if scores else {}
