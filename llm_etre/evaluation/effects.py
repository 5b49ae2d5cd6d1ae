"""The tables of a grid's effects: what each factor adds to F1, and how two factors act together."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from llm_etre.evaluation import statistics
from llm_etre.evaluation.contrasts import Contrast, Design
from llm_etre.evaluation.markup import Row, Table, shown
from llm_etre.evaluation.runs import Comparison

_NO_FACTORS = ("seed", "input", "sample", "scheme")  # repeats, and what makes another set of pairs
MOST_INTERACTIONS = 1000


@dataclass(frozen=True)
class Effects:
    main: Table  # a row for each level of each factor
    interactions: Table


def effects(comparison: Comparison) -> Effects:
    runs = [run for run in comparison.runs if run.levels and not run.unanswered]
    ranked: dict[str, dict[str, int]] = {}
    for run in runs:
        for factor, (rank, level) in run.levels.items():
            ranked.setdefault(factor, {}).setdefault(level, rank)
    factors = {
        factor: sorted(ranks, key=ranks.__getitem__)
        for factor, ranks in ranked.items()
        if len(ranks) > 1 and factor not in _NO_FACTORS
    }
    titles = f"Effects on F1: {comparison.name}", f"Interactions: {comparison.name}"
    if not factors:
        return Effects(*map(Table, titles))
    cells = [
        {factor: level for factor, (_, level) in run.levels.items() if factor in factors} for run in runs
    ]
    design = Design(cells, counts := np.stack([comparison.by_document(run) for run in runs]))
    documents, (main, tested) = counts.shape[1], _main(design, factors)
    notes = [
        "Each difference is from the factor's reference level, between cells that are otherwise equal, "
        "averaged over the other factors and the seeds. Intervals (95%) and tests are paired by document, "
        f"of which there are {documents}; p is Holm-corrected over {tested} contrasts.",
        *statistics.out_of_reach(documents, tested),
    ]
    if tested < len(main) - len(factors):
        notes.append(
            "A level without a difference has no cell that differs from a reference cell in it alone."
        )
    if left_out := sum(bool(run.levels and run.unanswered) for run in comparison.runs):
        notes.append(f"{left_out} incomplete runs are left out.")
    if outdated := sum(bool(run.changed) for run in runs):
        notes.append(f"{outdated} of these runs are outdated; run the experiment again.")
    sizes = [len(levels) - 1 for levels in factors.values()]
    if sum(a * b for a, b in combinations(sizes, 2)) > MOST_INTERACTIONS:
        notes.append(f"Interactions are left out: there are over {MOST_INTERACTIONS}.")
        return Effects(Table(titles[0], main, notes), Table(titles[1]))
    interactions = _interactions(design, factors)
    interaction_notes = [
        "Each difference is how much larger the level's effect is at the other level than at the other "
        f"factor's reference. p is Holm-corrected over these {len(interactions)} contrasts.",
        *statistics.out_of_reach(documents, len(interactions)),
    ]
    return Effects(Table(titles[0], main, notes), Table(titles[1], interactions, interaction_notes))


def for_a_paper(main: Table) -> Table:
    """With plain headings, each factor named once, and the reference as a row with no difference."""

    def signed(value: float) -> str:
        return f"{value:+.1f}".replace("-", "\N{MINUS SIGN}")

    rows = []
    for row in main.rows:
        is_reference, is_tested = row["level"] == row["reference"], row["p_holm"] is not None
        rows.append(
            {
                "Factor": row["factor"].removeprefix("vars.").replace("_", " ") if is_reference else "",
                "Level": row["level"],
                "F1": row["f1"],
                "Difference": signed(row["difference"]) if is_tested else "reference" * is_reference,
                "95% interval": None
                if row["low"] is None
                else f"[{signed(row['low'])}, {signed(row['high'])}]",
                "p (Holm)": shown("p_holm", row["p_holm"]),
            }
        )
    return Table(main.title, rows, main.notes)


def _main(design: Design, factors: dict[str, list[str]]) -> tuple[list[Row], int]:
    """With the number of contrasts that could be tested."""
    contrasts = {
        (factor, level): contrast
        for factor, (reference, *others) in factors.items()
        for level in others
        if (contrast := design.effect(factor, level, reference))
    }
    tests, rows = dict(zip(contrasts, _tested(list(contrasts.values())), strict=True)), []
    for factor, (reference, *others) in factors.items():
        own = [contrasts[factor, level] for level in others if (factor, level) in contrasts]
        for level in (reference, *others):
            row: Row = {"factor": factor, "level": level, "reference": reference}
            row |= dict.fromkeys(("f1", "difference", "low", "high", "p_holm"))
            if (factor, level) in contrasts:
                row |= {"f1": contrasts[factor, level].means[0], **tests[factor, level]}
            elif own and level == reference:
                row |= {"f1": max(own, key=lambda contrast: contrast.matches).means[1], "difference": 0.0}
            rows.append(row)
    return rows, len(contrasts)


def _interactions(design: Design, factors: dict[str, list[str]]) -> list[Row]:
    rows, contrasts = [], []
    for first, second in combinations(factors, 2):
        references = {first: factors[first][0], second: factors[second][0]}
        for one, other in product(factors[first][1:], factors[second][1:]):
            if contrast := design.interaction({first: one, second: other}, references):
                rows.append({"factor": first, "level": one, "other_factor": second, "other_level": other})
                contrasts.append(contrast)
    return [row | test for row, test in zip(rows, _tested(contrasts), strict=True)]


def _tested(contrasts: Sequence[Contrast]) -> list[Row]:
    adjusted = statistics.holm([contrast.p for contrast in contrasts])
    return [
        {"difference": each.difference, "low": each.low, "high": each.high, "p_holm": p}
        for each, p in zip(contrasts, adjusted, strict=True)
    ]
