"""The Vague threshold. F1 ignores Vague, so the likeliest definite label pays well below one half."""

from collections.abc import Sequence

import numpy as np

from llm_etre.algebra import LabelDecoder
from llm_etre.metrics import score

CANDIDATES = np.linspace(0, 0.8, 81)
SMOOTHING = 0.04  # a few dev documents make a jagged curve, whose highest spike is luck


def f1_at(
    probabilities: np.ndarray, gold: Sequence[str | None], labels: Sequence[str], threshold: float | None
) -> float:
    return score(gold, LabelDecoder(labels, threshold).decode(probabilities)).f1


def fit_threshold(probabilities: np.ndarray, gold: Sequence[str | None], labels: Sequence[str]) -> float:
    scores = np.array([f1_at(probabilities, gold, labels, threshold) for threshold in CANDIDATES])
    weights = np.exp(-0.5 * ((CANDIDATES[:, None] - CANDIDATES) / SMOOTHING) ** 2)
    return round(float(CANDIDATES[(weights @ scores / weights.sum(1)).argmax()]), 2)
