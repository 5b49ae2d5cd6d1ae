"""Runs that differ only in their seed are one system, and count as one hypothesis."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from llm_etre._util.hashing import fingerprint
from llm_etre._util.progress import plural
from llm_etre.evaluation import statistics
from llm_etre.evaluation.runs import Comparison, Run

# What training brought about follows from the recipe, and its data is known by name.
_OUTCOMES = {"run", "epoch", "history", "corpora", "threshold", "equal_threshold", "weights"}


@dataclass(frozen=True, eq=False)
class System:
    name: str
    runs: Sequence[Run]
    f1: float  # the mean over its runs
    counts: np.ndarray  # (documents, 2), summed over its runs and divided by their number


def systems(comparison: Comparison) -> list[System]:
    """The complete ones and the baselines, best first."""
    groups = by_system([run for run in comparison.runs if not run.unanswered])
    found = [
        System(
            shared_name(runs),
            runs,
            fmean(run.scores.f1 for run in runs),
            np.mean([comparison.by_document(run) for run in runs], 0),
        )
        for runs in groups
    ]
    return sorted(found, key=lambda system: -system.f1)


def verdict(name: str, ranked: Sequence[System]) -> str:
    """A report's opening sentence. There is always a baseline."""
    if not (best := next((system for system in ranked if not system.runs[0].is_baseline), None)):
        return f"On {name}, no run is complete, so none is the best."
    rival = next(system for system in ranked if system is not best)
    seeds = f" over {draws(best.runs)} seeds" * (draws(best.runs) > 1)
    opening, lead = (
        f"On {name}, the best system is {best.name} with F1 {best.f1:.1f}{seeds}",
        best.f1 - rival.f1,
    )
    if abs(lead) < 1e-9:
        return f"{opening}, tied with {_called(rival)}."
    p, documents = statistics.paired_test(best.counts, rival.counts), len(best.counts)
    finding = f"{'significant' if p <= statistics.LEVEL else 'not significant'} (p = {p:.2g})"
    if statistics.least_p(documents) > statistics.LEVEL:
        finding = f"not significant, and no lead could be on {plural(documents, 'document')}"
    if lead < 0:
        return f"{opening}; it trails {_called(rival)} by {-lead:.1f}, which is {finding}."
    return f"{opening}; its lead of {lead:.1f} over {_called(rival)} is {finding}."


def by_system(runs: Sequence[Run]) -> list[list[Run]]:
    """A run that is incomplete, or whose settings are unknown, stands alone."""
    return alike(runs, "seed") + [[run] for run in runs if run.unanswered or not run.predictor]


def alike(runs: Sequence[Run], *varying: str) -> list[list[Run]]:
    """Complete runs whose settings are equal but for `varying`."""

    def without(settings: object) -> object:
        if isinstance(settings, list):
            return list(map(without, settings))
        if not isinstance(settings, dict):
            return settings
        ignored = {*varying, *(_OUTCOMES if "recipe" in settings else ())}
        if settings.get("strategy_settings", {}).get("shots"):
            ignored.add("templates")  # their hash covers the examples, which the seed draws
        if settings.get("selection") == "balanced":
            ignored.add("selection")  # a seed that draws the labels in the scheme's order records none
        corpora = {"trained_on": list(settings["corpora"])} if "corpora" in settings else {}
        return {key: without(value) for key, value in settings.items() if key not in ignored} | corpora

    groups: dict[str, list[Run]] = {}
    for run in runs:
        if run.predictor and not run.unanswered:
            levels = {k: level for k, (_, level) in run.levels.items() if k not in (*varying, "variant")}
            key = fingerprint(without(run.predictor), levels, run.entry.get("examples"))
            groups.setdefault(key, []).append(run)
    return list(groups.values())


def is_seeded(predictor: Mapping[str, Any]) -> bool:
    """Whether another seed can give other answers."""
    settings = predictor.get("strategy_settings", {})
    return bool(
        "recipe" in predictor
        or predictor.get("temperature")
        or (settings.get("asks") == "label" and settings.get("label_order") == "shuffled")
        or (settings.get("shots") and settings.get("selection") not in ("fixed", "similar"))
        or any(map(is_seeded, predictor.get("members", ())))
    )


def draws(runs: Sequence[Run]) -> int:
    """At temperature 0 seeds share their stored replies, even if the server sampled them regardless."""
    return 1 if runs[0].has_servers_temperature and not is_seeded(runs[0].predictor) else len(runs)


def shared_name(runs: Sequence[Run]) -> str:
    """The runs' name without the parts, such as `seed-1`, in which they differ."""
    parts = [re.split(r"\.(?=[a-z])", run.name) for run in runs]
    return ".".join(part for part in parts[0] if all(part in others for others in parts)) or runs[0].name


def _called(system: System) -> str:
    return f'the baseline "{system.name}"' if system.runs[0].is_baseline else system.name
