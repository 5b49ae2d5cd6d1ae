"""Point relations from two questions (Table 1), for numpy arrays and torch tensors alike.

`answers` has shape (..., 4, 2): for each point pair, the probability of yes to Q1 ("could t1 be earlier
than t2?") and Q2 (the reverse). `distributions` has shape (..., 4, 4): point pairs by relations.
"""

import sys
from enum import StrEnum
from itertools import combinations, product
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # numpy.ndarray or torch.Tensor; naming the latter would import torch

# The first letter is the first event's point: `se` compares its start with the second event's end.
POINTS = ("ss", "ee", "se", "es")


class PointRelation(StrEnum):
    BEFORE = "before"
    AFTER = "after"
    EQUAL = "equal"
    VAGUE = "vague"


RELATIONS = tuple(PointRelation)
TABLE_1 = {
    PointRelation.BEFORE: (1, 0),
    PointRelation.AFTER: (0, 1),
    PointRelation.EQUAL: (0, 0),
    PointRelation.VAGUE: (1, 1),
}

# Every way to answer the eight questions; `ss` changes slowest.
STATES = tuple(product(RELATIONS, repeat=len(POINTS)))
STATE_ANSWERS = np.array([[TABLE_1[relation] for relation in state] for state in STATES], dtype=float)
# Allen's 13 relations: the states that two intervals can be in, as signs in the order of POINTS.
INTERVAL_RELATIONS = {
    tuple((a > b) - (a < b) for a, b in ((s, t), (e, f), (s, f), (e, t)))
    for (s, e), (t, f) in product(combinations(range(4), 2), repeat=2)
}


def namespace(array: Array) -> Any:
    return np if isinstance(array, np.ndarray | np.generic) else sys.modules["torch"]


def point_distributions(answers: Array) -> Array:
    """Table 1 for independent answers."""
    q1, q2 = answers[..., 0], answers[..., 1]
    columns = [(q1 if yes1 else 1 - q1) * (q2 if yes2 else 1 - q2) for yes1, yes2 in TABLE_1.values()]
    return namespace(answers).stack(columns, -1)


def mirror_answers(answers: Array) -> Array:
    """The same facts with the events swapped: Q1 and Q2 trade places, and so do `se` and `es`."""
    return answers[..., [0, 1, 3, 2], :][..., [1, 0]]
