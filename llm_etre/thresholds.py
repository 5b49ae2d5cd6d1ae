"""Thresholds for Vague and Equal. F1 ignores Vague, so a definite label pays well below one half."""

from collections.abc import Sequence

import numpy as np

from llm_etre.algebra import VAGUE, LabelDecoder, Scheme
from llm_etre.metrics import score

CANDIDATES = np.linspace(0, 0.8, 81)
EQUAL_CANDIDATES = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9)
SMOOTHING = 0.04  # a few dev documents make a jagged curve, whose highest spike is luck


def f1_at(
    probabilities: np.ndarray, gold: Sequence[str | None], labels: Sequence[str], threshold: float | None
) -> float:
    return score(gold, LabelDecoder(labels, threshold).decode(probabilities)).f1


def fit_threshold(probabilities: np.ndarray, gold: Sequence[str | None], labels: Sequence[str]) -> float:
    scores = np.array([f1_at(probabilities, gold, labels, threshold) for threshold in CANDIDATES])
    weights = np.exp(-0.5 * ((CANDIDATES[:, None] - CANDIDATES) / SMOOTHING) ** 2)
    return round(float(CANDIDATES[(weights @ scores / weights.sum(1)).argmax()]), 2)


def without_unsure_equal(probabilities: np.ndarray, scheme: Scheme, threshold: float) -> np.ndarray:
    """Two events that are close in time look simultaneous, and seldom are. The other labels take the mass."""
    is_equal = np.array([scheme.mirrors.get(label) == label != VAGUE for label in scheme.labels])
    kept = np.where(is_equal & (probabilities < threshold), 0, probabilities)
    return np.asarray(kept / kept.sum(-1, keepdims=True).clip(1e-12))


def fit_equal_threshold(
    probabilities: np.ndarray, gold: Sequence[str | None], scheme: Scheme, threshold: float
) -> float:
    """Given the Vague threshold. Of equal scores, the lowest wins."""
    return max(
        EQUAL_CANDIDATES,
        key=lambda own: f1_at(
            without_unsure_equal(probabilities, scheme, own), gold, scheme.labels, threshold
        ),
    )
