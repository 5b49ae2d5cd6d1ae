"""F1 against cost."""

from collections.abc import Sequence
from statistics import fmean

from llm_etre.evaluation.markup import Row
from llm_etre.evaluation.runs import Run
from llm_etre.evaluation.systems import System
from llm_etre.metrics import percent

COSTS = ("tokens", "seconds", "cost")


def costs(ranked: Sequence[System]) -> list[Row]:
    """A row for each system whose cost is known, best first. Costs are those of one seed."""
    rows = [
        {
            "runs": system.name,
            "f1": system.f1,
            **{key: _mean([run.summary.get(key) for run in system.runs]) for key in COSTS},
            "passed_on": _mean([_passed_on(run) for run in system.runs]),
        }
        for system in ranked
        if system.runs[0].summary
    ]
    by_dollars = all(row["cost"] is not None for row in rows)
    efficient = frontier(rows, *(("cost", "seconds") if by_dollars else ("seconds",)))
    names = {row["runs"] for row in efficient}
    return [row | {"efficient": "yes" if row["runs"] in names else None} for row in rows]


def frontier(rows: Sequence[Row], *keys: str) -> list[Row]:
    """Those that beat every cheaper one, cheapest first. Later keys break ties."""
    known = (row for row in rows if all(row[key] is not None for key in keys))
    best: list[Row] = []
    for row in sorted(known, key=lambda row: (*(row[key] for key in keys), -row["f1"])):
        if not best or row["f1"] > best[-1]["f1"]:
            best.append(row)
    return best


def _mean(values: Sequence[object]) -> float | None:
    numbers = [value for value in values if isinstance(value, int | float)]
    return fmean(numbers) if len(numbers) == len(values) else None


def _passed_on(run: Run) -> float | None:
    """A cascade's `votes` hold a label for each member that was asked."""
    if run.method != "cascade":
        return None
    return percent(sum(" " in votes for votes in run.column("votes")), len(run.keys))
