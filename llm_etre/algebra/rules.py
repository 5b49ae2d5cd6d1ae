"""A rule set turns point answers into labels: by hard, soft or exact logic (sections 4.3 to 4.5)."""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from llm_etre.algebra.conditions import Condition
from llm_etre.algebra.points import (
    POINTS,
    STATE_ANSWERS,
    STATES,
    Array,
    PointRelation,
    namespace,
    point_distributions,
)
from llm_etre.errors import InputError

VAGUE = "VAGUE"


class Rules:
    """`labels` ends in VAGUE, which holds wherever no other label does. A label may have no condition.

    Those of a plain list of labels have none at all. They read no point, and refuse to decode.
    """

    def __init__(self, labels: Sequence[str], conditions: Mapping[str, str]) -> None:
        self.labels = tuple(labels)
        self.conditions = {label: Condition(text) for label, text in conditions.items()}
        used = {point for condition in self.conditions.values() for point in condition.points}
        self.points = tuple(point for point in POINTS if point in used)
        if not self.conditions:
            return
        self.table = self.soft(STATE_ANSWERS)  # (256, labels), one 1 a row
        for state, row in zip(STATES, self.table, strict=True):
            if row.sum() != 1:
                holding = " and ".join(label for label, holds in zip(labels, row, strict=True) if holds)
                example = ", ".join(f"{p} is {r}" for p, r in zip(POINTS, state, strict=True) if p in used)
                problem = f"{holding} overlap: both hold" if holding else "no label holds"
                raise InputError(f"{problem} when {example}")
        self._by_state: dict[tuple[PointRelation, ...], str] = {
            state: labels[i] for state, i in zip(STATES, self.table.argmax(-1), strict=True)
        }

    def soft(self, answers: Array) -> Array:
        """Equation 6: (..., 4, 2) -> (..., labels). The values need not sum to 1."""
        self._require_conditions()
        truths = {label: condition.truth(answers) for label, condition in self.conditions.items()}
        if VAGUE not in truths:
            truths[VAGUE] = math.prod(1 - truth for truth in truths.values())
        never = 0 * truths[VAGUE]
        return namespace(answers).stack([truths.get(label, never) for label in self.labels], -1)

    def exact(self, distributions: Array) -> Array:
        """(..., 4, 4) -> (..., labels): the mass of each label's states, which sums to 1."""
        self._require_conditions()
        joint = distributions[..., 0, :]
        for point in range(1, len(POINTS)):
            joint = joint[..., :, None] * distributions[..., point, None, :]
            joint = joint.reshape(*joint.shape[:-2], 4 ** (point + 1))
        return joint @ namespace(joint).asarray(self.table, dtype=joint.dtype, device=joint.device)

    def hard(self, answers: Array) -> Array:
        """Equation 5: (..., 4, 2) -> (...), indices into `labels`."""
        return self.exact(point_distributions((answers > 0.5) * 1.0)).argmax(-1)

    def decode(self, relations: Mapping[str, PointRelation]) -> str:
        """The label of one pair's point relations."""
        self.require(relations)
        return self._by_state[tuple(relations.get(point, PointRelation.VAGUE) for point in POINTS)]

    def probabilities(self, distributions: Mapping[str, Sequence[float]]) -> dict[str, float]:
        """Exact label probabilities of one pair."""
        self.require(distributions)
        full = np.array([distributions.get(point, (0, 0, 0, 1)) for point in POINTS], dtype=float)
        return dict(zip(self.labels, self.exact(full).tolist(), strict=True))

    def require(self, predicted: Collection[str]) -> None:
        self._require_conditions()
        if missing := [point for point in self.points if point not in predicted]:
            raise InputError(f"these rules read the points {', '.join(missing)}, which were not predicted")

    def states(self, label: str) -> list[tuple[PointRelation, ...]]:
        """Every way, in the order of POINTS, in which the label holds."""
        self._require_conditions()
        return [state for state, holding in self._by_state.items() if holding == label]

    def describe(self, label: str) -> str:
        return self.conditions[label].text if label in self.conditions else "no other label's rule holds"

    def _require_conditions(self) -> None:
        if not self.conditions:
            raise InputError(
                f"the labels {', '.join(self.labels)} have no rules on points, so they serve only to "
                'classify; give each a rule in a scheme file, as in BEFORE = "es <"'
            )
