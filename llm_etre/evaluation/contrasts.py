"""Differences in F1 between the cells of a grid, paired by document and averaged over the other factors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from llm_etre.evaluation.statistics import DRAWS, EXACT_UP_TO, LEVEL

Levels = Mapping[str, str]  # by factor. A cell lacks the factors that mean nothing to it.
MOST_CLUSTERS = 400  # more documents are merged into so many, which bounds the work and keeps the test valid


@dataclass(frozen=True)
class Contrast:
    means: Sequence[float]  # the mean F1 of each corner
    difference: float
    low: float | None  # None where the documents are too few for a 95% interval
    high: float | None
    p: float
    matches: int  # the settings of the other factors that it is averaged over


class Design:
    """`counts` is (cells, documents, 2), as in `statistics`. Cells with equal levels are repeats: seeds."""

    def __init__(self, cells: Sequence[Levels], counts: np.ndarray) -> None:
        clusters = np.zeros((len(cells), min(counts.shape[1], MOST_CLUSTERS), 2))
        for start in range(0, counts.shape[1], MOST_CLUSTERS):
            part = counts[:, start : start + MOST_CLUSTERS]
            clusters[:, : part.shape[1]] += part
        # Over the documents, the numerators now add up to a cell's F1, and the denominators to one.
        shares = clusters * (100, 1) / np.maximum(clusters[..., 1].sum(1), 1)[:, None, None]
        repeats: dict[frozenset[tuple[str, str]], list[int]] = {}
        for index, levels in enumerate(cells):
            repeats.setdefault(frozenset(levels.items()), []).append(index)
        self._shares = np.stack([shares[indices].mean(0) for indices in repeats.values()])
        self._numbers = {levels: number for number, levels in enumerate(repeats)}
        self._patterns = sorted({frozenset(levels) for levels in cells}, key=lambda p: (-len(p), sorted(p)))
        self._with: dict[tuple[str, str], set[frozenset[tuple[str, str]]]] = {}
        for own in repeats:
            for level in own:
                self._with.setdefault(level, set()).add(own)

    def effect(self, factor: str, level: str, reference: str) -> Contrast | None:
        """The level's F1 minus the reference's. None if no two cells differ in that alone."""
        return self._contrast([{factor: level}, {factor: reference}], [1, -1])

    def interaction(self, levels: Levels, references: Levels) -> Contrast | None:
        """Of two factors: how much larger the first one's effect is at the second's level."""
        first, second = levels
        corners = [
            {first: a[first], second: b[second]} for b in (levels, references) for a in (levels, references)
        ]
        return self._contrast(corners, [1, -1, -1, 1])

    def _contrast(self, corners: Sequence[Levels], signs: Sequence[int]) -> Contrast | None:
        if not (matches := sorted(set(self._matches(corners)))):
            return None
        scores, sizes = np.moveaxis(self._shares[np.array(matches)], -1, 0)  # (matches, corners, documents)
        f1 = scores.sum(-1)
        # Measured from the corners' mean, a document does not count just for getting more answers.
        residuals = scores - f1.mean(1)[:, None, None] * sizes
        gains = np.asarray(signs) @ residuals.mean(0)
        low, high, p = _sign_flips(gains, sizes.mean((0, 1)))
        if low is not None and high is not None:  # few documents can stretch it past what is possible
            low, high = max(low, -50 * len(signs)), min(high, 50 * len(signs))
        return Contrast(f1.mean(0).tolist(), float(f1.mean(0) @ signs), low, high, p, len(matches))

    def _matches(self, corners: Sequence[Levels]) -> Iterator[tuple[int, ...]]:
        """A cell for each corner, all equal in the other factors. One that lacks a factor fits any level."""
        items = [frozenset(corner.items()) for corner in corners]
        settings = {
            cell - own for own in items for cell in set.intersection(*(self._with.get(x, set()) for x in own))
        }
        patterns = [pattern for pattern in self._patterns if pattern >= corners[0].keys()]
        for others in settings:
            parts = [frozenset(x for x in others if x[0] in pattern) for pattern in patterns]
            found = [
                next((n for part in parts if (n := self._numbers.get(part | own)) is not None), -1)
                for own in items
            ]
            if -1 not in found:
                yield tuple(found)


def _sign_flips(gains: np.ndarray, sizes: np.ndarray) -> tuple[float | None, float | None, float]:
    """The interval and p of a sum of documents' gains, if each gain is as likely above its mean as below.

    Flipping signs at random amounts to measuring the effect on a random subset of the documents. The
    interval holds the effects that the test would not reject, so it excludes 0 just when p is 5% or less.
    """
    gains, sizes = gains[sizes > 0], sizes[sizes > 0]
    subsets = _subsets(len(gains))
    effects = np.sort((subsets @ gains) / (subsets @ sizes))
    # The observed signs, which are the empty subset, count as one more draw.
    draws = len(effects) + 1
    p = min(1.0, 2 * (1 + min((effects <= 1e-9).sum(), (effects >= -1e-9).sum())) / draws)
    if not (tail := int(draws * LEVEL / 2)):
        return None, None, float(p)
    return float(effects[tail - 1]), float(effects[-tail]), float(p)


@lru_cache(2)
def _subsets(documents: int) -> np.ndarray:
    """(subsets, documents), none empty: all of them, or a seeded draw."""
    if documents <= EXACT_UP_TO:
        return (np.arange(1, 2**documents)[:, None] >> np.arange(documents) & 1).astype(float)
    drawn = np.random.default_rng(0).integers(2, size=(2 * DRAWS + 1, documents), dtype=np.int8)
    return np.asarray(drawn[drawn.any(1)], dtype=float)
