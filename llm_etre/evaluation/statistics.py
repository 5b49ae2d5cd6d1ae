"""Intervals and tests for F1. Pairs of one document stand or fall together, so documents are the unit.

`counts` has shape (documents, 2): each document's share of F1's numerator and denominator.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

LEVEL = 0.05
EXACT_UP_TO = 13  # documents
DRAWS = 9999


def f1(totals: np.ndarray) -> np.ndarray:
    return np.asarray(100 * totals[..., 0] / np.maximum(totals[..., 1], 1))


def interval(counts: np.ndarray) -> tuple[float, float] | None:
    """A 95% jackknife interval with Student's t. With nine documents, a bootstrap's is too narrow."""
    n = len(counts)
    if n < 2:
        return None
    estimate, without_each = f1(counts.sum(0)), f1(counts.sum(0) - counts)
    half = stdtrit(n - 1, 1 - LEVEL / 2) * np.sqrt((n - 1) * without_each.var())
    return float(max(0, estimate - half)), float(min(100, estimate + half))


def paired_test(counts: np.ndarray, reference: np.ndarray) -> float:
    """Two-sided: how often swapping the two systems' answers, document by document, gives as large a gap."""
    change = reference - counts
    change = change[change.any(1)]
    n = len(change)
    if n <= EXACT_UP_TO:
        moved = (np.arange(2**n)[:, None] >> np.arange(n) & 1) @ change
    else:
        # Documents that would change the totals alike need only one draw between them.
        kinds, sizes = np.unique(change, axis=0, return_counts=True)
        moved = np.vstack(
            [[0, 0], np.random.default_rng(0).binomial(sizes, 0.5, (DRAWS, len(sizes))) @ kinds]
        )
    gaps = np.abs(f1(counts.sum(0) + moved) - f1(reference.sum(0) - moved))
    return float((gaps >= gaps[0] - 1e-9).mean())


def least_p(documents: int) -> float:
    return float(2.0 ** (1 - documents)) if documents <= EXACT_UP_TO else 1 / (DRAWS + 1)


def out_of_reach(documents: int, tests: int) -> list[str]:
    """A note, where even the smallest possible p would not survive Holm's correction."""
    if tests * least_p(documents) <= LEVEL:
        return []
    cause = "Too few documents" if documents <= EXACT_UP_TO else "Too many tests"
    return [
        f"{cause}: with {documents} documents and {tests} tests, no difference can be significant at the "
        "5% level, however large it is."
    ]


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, highest = [0.0] * len(p_values), 0.0
    for rank, index in enumerate(np.argsort(p_values)):
        adjusted[index] = highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted
