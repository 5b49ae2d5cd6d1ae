"""A comparison's main table: every metric, with intervals, tests and published figures."""

from functools import cache
from pathlib import Path
from typing import Any

from llm_etre._util.settings import read_toml
from llm_etre.evaluation import statistics
from llm_etre.evaluation.runs import Comparison, Run

Row = dict[str, Any]
METRICS = ("precision", "recall", "accuracy", "accuracy_gold_definite", "accuracy_both_definite", "macro_f1")


def leaderboard(comparison: Comparison, reference_name: str | None) -> tuple[list[Row], list[str]]:
    """The rows, best first, and what a reader must know about them."""
    runs = comparison.runs
    default = max((run for run in runs if run.is_baseline), key=lambda run: run.scores.f1)
    reference = next((run for run in runs if run.name == reference_name), default)
    counts = {run: comparison.by_document(run) for run in runs}
    # Failed calls leave a run with other pairs than its rivals have.
    tested = [
        r for r in runs if r is not reference and not (r.is_baseline or r.unanswered or reference.unanswered)
    ]
    raw = {run: statistics.paired_test(counts[run], counts[reference]) for run in tested}
    adjusted = dict(zip(raw, statistics.holm(list(raw.values())), strict=True))

    rows = []
    for run in sorted(runs, key=lambda run: -run.scores.f1):
        low, high = statistics.interval(counts[run]) or (None, None)
        rows.append(
            {
                "run": run.name,
                "f1": run.scores.f1,
                "f1_low": low,
                "f1_high": high,
                **{name: getattr(run.scores, name) for name in METRICS},
                "reference": reference.name,
                "difference": run.scores.f1 - reference.scores.f1 if run in raw else None,
                "p": raw.get(run),
                "p_holm": adjusted.get(run),
                "state": _state(run),
                **_published(run),
                "labelled_data": None if run.is_baseline else run.column("labelled_data")[0] or "not stated",
                "samples_saved": sum(map(int, filter(str.isdecimal, run.column("samples_saved")))) or None,
                "tokens": run.summary.get("tokens"),
                "seconds": run.summary.get("seconds"),
                "cost": run.summary.get("cost"),
            }
        )

    documents = len(counts[reference])
    notes = [
        f"{documents} documents. Intervals are 95% and leave out one document at a time. Tests are against "
        f"{reference.name}, swap whole documents, and are Holm-corrected over {len(tested)} runs."
    ]
    if len(tested) * statistics.least_p(documents) > statistics.LEVEL:
        notes.append(
            f"Too few documents: with {documents} of them and {len(tested)} tests, no difference can be "
            "significant at the 5% level, however large it is."
        )
    if incomplete := [f"{run.name} ({run.unanswered})" for run in runs if run.unanswered]:
        notes.append(
            f"Incomplete, with unanswered pairs as misses, and so not tested: {', '.join(incomplete)}."
        )
    if outdated := [f"{run.name} ({', '.join(run.changed)})" for run in runs if run.changed]:
        notes.append(f"Outdated, since files were edited after the run; run it again: {', '.join(outdated)}.")
    if any(row["published_f1"] for row in rows):
        notes.append(f"Published figures are from {_figures()['source']}: {_figures()['metric']}.")
    return rows, notes


def _state(run: Run) -> str:
    if run.is_baseline:
        return "baseline"
    return "outdated" if run.changed else "incomplete" if run.unanswered else "complete"


@cache
def _figures() -> dict[str, Any]:
    return read_toml(Path(__file__).with_name("published.toml"))


def _published(run: Run) -> Row:
    data, predictor = _figures(), run.predictor
    facts = {
        **run.summary,
        **predictor.get("recipe", {}),
        "trained_on": " ".join(predictor.get("corpora", ())),
    }
    settings = predictor.get("strategy_settings", {})
    is_altered = settings.get("both_orders") or settings.get("shots") or predictor.get("calibration")
    is_altered = is_altered or run.entry.get("own_templates")
    if data["pairs"].get(facts.get("input")) == len(run.keys) and not (run.unanswered or is_altered):
        for figure in data["figures"]:
            if all(facts.get(key) == value for key, value in figure.items() if key not in ("f1", "of")):
                return {"published_f1": figure["f1"], "published_as": figure["of"]}
    return {"published_f1": None, "published_as": None}
