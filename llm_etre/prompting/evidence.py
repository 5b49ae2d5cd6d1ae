"""From the log-odds of a point strategy's answers to point and label probabilities.

Arrays of log-odds have the shape (pairs, questions). Every step is odd or even in the order of the events,
so with both orders asked, swapping the events mirrors the result exactly.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from llm_etre.algebra import POINTS, RELATIONS, PointRelation, Rules, point_distributions
from llm_etre.prompting.questions import Question

Numbers = Mapping[str, float]
NEVER = -1e9  # a logit
_UNKNOWN = np.array([0.0, 0.0, 0.0, 1.0])


class Evidence:
    """`numbers` are a calibration's. Without them every answer counts as it is."""

    def __init__(self, asks: str, questions: Sequence[Question], rules: Rules) -> None:
        self._asks, self._rules = asks, rules
        self._questions = [question for question in questions if not question.swapped]
        self._is_two_sided = len(self._questions) < len(questions)
        asked = {question.point for question in self._questions}
        self.points = ("ss", "ee") if asks == "order" else tuple(p for p in POINTS if p in asked)

    def neutral_numbers(self) -> dict[str, float]:
        """`bias` favours the event that stands first in the text, and `vague` an unknown order.

        A question's `scale` weighs the difference between its two orders, and its `vague` their sum.
        """
        numbers = {"bias": 0.0} | ({} if self._asks == "points" else {"vague": 0.0})
        if self._asks != "order":
            return numbers | {"scale": 1.0}
        for question in self._questions:
            numbers |= {
                f"scale.{question.name}": float(question.point is not None),
                f"vague.{question.name}": 0.0,
            }
        return numbers

    def logits(self, log_odds: np.ndarray, text_order: np.ndarray, numbers: Numbers | None) -> np.ndarray:
        """(pairs, 4, 2): for each point pair, that the first event's is earlier, and that it is later."""
        numbers = numbers or {}
        count = len(self._questions)
        own, other = log_odds[:, :count], log_odds[:, count:]
        bias = numbers.get("bias", 0.0) * text_order
        logits = np.zeros((len(log_odds), len(POINTS), 2))
        if self._asks == "order":
            weights = self.neutral_numbers() | dict(numbers)
            scales, doubts = (
                [weights[f"{kind}.{q.name}"] for q in self._questions] for kind in ("scale", "vague")
            )
            lead = bias + ((own - other) * scales).sum(-1)
            vague = weights["vague"] + ((own + other) * doubts).sum(-1, keepdims=True)
            logits[:, :2] = (np.stack([lead, -lead], -1) / 2 - vague)[:, None]  # against "unknown"
            return logits
        places = {(q.point, q.means_before): i for i, q in enumerate(self._questions)}
        for (point, means_before), i in places.items():
            assert point
            value = own[:, i]
            if self._is_two_sided and self._asks == "points":  # there, event_1 is the other event
                value = (value - other[:, i]) / 2
            elif self._is_two_sided:
                value = (value + other[:, places[point[::-1], not means_before]]) / 2
            value = numbers.get("scale", 1.0) * value + numbers.get("vague", 0.0)
            logits[:, POINTS.index(point), int(not means_before)] = value + (bias if means_before else -bias)
        return logits

    def distributions(self, logits: np.ndarray, numbers: Numbers | None) -> np.ndarray:
        """(pairs, 4, 4). Points that were not asked about are unknown."""
        if self._asks == "order":
            every = np.concatenate(
                [logits, np.broadcast_to([NEVER, 0 if numbers else NEVER], logits.shape)], -1
            )
            mass = np.exp(every - every.max(-1, keepdims=True))
            spread = mass / mass.sum(-1, keepdims=True)
        else:
            spread = point_distributions((1 + np.tanh(logits / 2)) / 2)
            if self._asks == "points":  # Table 7: two answers that disagree are vague, never equal
                spread[..., 3] += spread[..., 2]
                spread[..., 2] = 0
        return np.where(np.isin(POINTS, self.points)[:, None], spread, _UNKNOWN)

    def probabilities(self, distributions: np.ndarray) -> np.ndarray:
        """(pairs, labels)"""
        if self._asks != "order":
            return np.asarray(self._rules.exact(distributions))
        # One answer stands for starts and ends, so the two are not independent.
        states = np.array([[relation, relation, _UNKNOWN, _UNKNOWN] for relation in np.eye(len(RELATIONS))])
        return np.asarray(distributions[:, 0] @ self._rules.exact(states))

    def relations(self, logits: np.ndarray) -> dict[str, PointRelation]:
        """One pair's point relations by the signs of its (4, 2) logits. A zero is the paper's φ."""
        relations = {}
        for point in self.points:
            own = logits[POINTS.index(point)]
            earlier, later = (own if self._asks == "order" else np.sign(own)).tolist()
            if self._asks == "could":  # what is not ruled out could be
                earlier, later = earlier >= 0, later >= 0
            if earlier != later:
                relations[point] = PointRelation.BEFORE if earlier > later else PointRelation.AFTER
            else:
                is_equal = self._asks == "could" and not earlier
                relations[point] = PointRelation.EQUAL if is_equal else PointRelation.VAGUE
        return relations
