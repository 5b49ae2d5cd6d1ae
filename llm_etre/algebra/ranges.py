"""Point relations from positions on a time line, where a position may be a range (docs/markup.md)."""

import numpy as np

from llm_etre.algebra.points import POINTS, RELATIONS

Range = tuple[float, float]  # the first and last position at which a point may lie
ANYWHERE: Range = (-np.inf, np.inf)

_BEFORE, _AFTER, _EQUAL, _VAGUE = range(len(RELATIONS))
_OF_FIRST, _OF_SECOND = ([int(point[side] == "e") for point in POINTS] for side in (0, 1))


def range_relations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Each event's start and end range, (..., 2, 2) -> (..., 4): indices into RELATIONS, for POINTS."""
    first, second = first[..., _OF_FIRST, :], second[..., _OF_SECOND, :]
    relations = np.full(first.shape[:-1], _VAGUE)
    relations[first[..., 1] < second[..., 0]] = _BEFORE
    relations[first[..., 0] > second[..., 1]] = _AFTER
    relations[(first == second).all(-1) & (first[..., 0] == first[..., 1])] = _EQUAL
    return relations
