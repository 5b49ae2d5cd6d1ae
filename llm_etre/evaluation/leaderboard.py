"""A comparison's main table: every metric, with intervals, tests and published figures."""

from collections.abc import Iterator, Sequence

from llm_etre.evaluation import statistics
from llm_etre.evaluation.costs import COSTS
from llm_etre.evaluation.markup import Row
from llm_etre.evaluation.published import PublishedFigure, papers_figure, papers_note
from llm_etre.evaluation.runs import Comparison, Run
from llm_etre.evaluation.systems import System, draws
from llm_etre.predictions import lost_replies

METRICS = ("precision", "recall", "accuracy", "accuracy_gold_definite", "accuracy_both_definite", "macro_f1")
MOST_NAMED = 10  # runs in one note


def leaderboard(
    comparison: Comparison,
    ranked: Sequence[System],
    reference_name: str | None,
    published: Sequence[PublishedFigure],
) -> tuple[list[Row], list[str]]:
    """The rows, best first, and what a reader must know about them."""
    runs, documents = comparison.runs, len(ranked[0].counts)
    default = max((run for run in runs if run.is_baseline), key=lambda run: run.scores.f1)
    reference = next((run for run in runs if run.name == reference_name), default)
    tests = _tests(ranked, reference)
    tested = {run: test for system, test in tests.items() for run in system.runs}
    rows = [_row(comparison, run, reference, tested.get(run, {})) for run in runs]
    rows += [
        dict.fromkeys(rows[0]) | {"run": figure.name, "f1": figure.f1, "state": "published"}
        for figure in published
    ]
    notes = [
        f"{documents} documents. Intervals are 95% and leave out one document at a time. Tests are against "
        f"{reference.name}, swap whole documents, and are Holm-corrected over {len(tests)} systems."
        + " The seeds of a system share one test, of their mean."
        * any(system.runs[1:] for system in ranked),
        *statistics.out_of_reach(documents, len(tests)),
        *_warnings(runs, ranked),
    ]
    if any(row["published_f1"] for row in rows):
        notes.append(papers_note())
    if published:
        notes.append(f"Given as published, and not tested: {_listed([each.name for each in published])}.")
    return sorted(rows, key=lambda row: -row["f1"]), notes


def _tests(ranked: Sequence[System], reference: Run) -> dict[System, Row]:
    """An incomplete run is no system: its failed calls leave it with other pairs than its rivals have."""
    if not (base := next((system for system in ranked if reference in system.runs), None)):
        return {}
    tested = [system for system in ranked if system is not base and not system.runs[0].is_baseline]
    raw = [statistics.paired_test(system.counts, base.counts) for system in tested]
    return {
        system: {"difference": system.f1 - base.f1, "p": p, "p_holm": adjusted}
        for system, p, adjusted in zip(tested, raw, statistics.holm(raw), strict=True)
    }


def _row(comparison: Comparison, run: Run, reference: Run, test: Row) -> Row:
    low, high = statistics.interval(comparison.by_document(run)) or (None, None)
    figure = papers_figure(run) or {}
    return {
        "run": run.name,
        "f1": run.scores.f1,
        "f1_low": low,
        "f1_high": high,
        **{name: getattr(run.scores, name) for name in METRICS},
        "reference": reference.name,
        **{key: test.get(key) for key in ("difference", "p", "p_holm")},
        "state": _state(run),
        "published_f1": figure.get("f1"),
        "published_as": figure.get("of"),
        "labelled_data": None if run.is_baseline else run.column("labelled_data")[0] or "not stated",
        "samples_saved": sum(map(int, filter(str.isdecimal, run.column("samples_saved")))) or None,
        **{key: run.summary.get(key) for key in COSTS},
    }


def _state(run: Run) -> str:
    if run.is_baseline:
        return "baseline"
    return "outdated" if run.changed else "incomplete" if run.unanswered else "complete"


def _warnings(runs: Sequence[Run], ranked: Sequence[System]) -> Iterator[str]:
    if incomplete := [f"{run.name} ({run.unanswered})" for run in runs if run.unanswered]:
        yield f"Incomplete, with unanswered pairs as misses, and so not tested: {_listed(incomplete)}."
    if outdated := [f"{run.name} ({', '.join(run.changed)})" for run in runs if run.changed]:
        yield f"Outdated, since files were edited after the run; run it again: {_listed(outdated)}."
    if lost := [f"{run.name} ({why})" for run in runs if (why := lost_replies(run.statuses))]:
        yield f"Some replies gave no label: {_listed(lost)}."
    if copies := [system.name for system in ranked if draws(system.runs) < len(system.runs)]:
        yield (
            "The server rejected `temperature` and sampled at its own. The seeds shared those replies, and "
            f"count as one run: {_listed(copies)}. To give each seed its own draw, set temperature = 1."
        )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:MOST_NAMED]) + f" and {len(names) - MOST_NAMED} more" * (len(names) > MOST_NAMED)
