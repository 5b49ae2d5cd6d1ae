"""From the log-odds of a point strategy's answers to point and label probabilities.

Arrays of log-odds have the shape (pairs, questions). Every step is odd or even in the order of the events,
so with both orders asked, swapping the events mirrors the result exactly.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from llm_etre.algebra import POINTS, RELATIONS, PointRelation, Rules, point_distributions
from llm_etre.prompting.questions import Question

Numbers = Mapping[str, float]
NEVER = -1e9  # a logit
_UNKNOWN = np.array([0.0, 0.0, 0.0, 1.0])


class Evidence(ABC):
    """`numbers` are a calibration's. Without them every answer counts as it is."""

    is_complete = False  # whether the answers cover all four point pairs, and can say equal and unknown

    def __init__(self, questions: Sequence[Question], rules: Rules) -> None:
        self._questions, self._rules = [question for question in questions if not question.swapped], rules

    @property
    @abstractmethod
    def points(self) -> tuple[str, ...]:
        """Those that the answers speak of."""

    @abstractmethod
    def neutral_numbers(self) -> dict[str, float]:
        """`bias` favours the event that stands first in the text, and `vague` an unknown order."""

    @abstractmethod
    def logits(self, log_odds: np.ndarray, text_order: np.ndarray, numbers: Numbers | None) -> np.ndarray:
        """(pairs, 4, 2): for each point pair, that the first event's is earlier, and that it is later."""

    def distributions(self, logits: np.ndarray, numbers: Numbers | None) -> np.ndarray:
        """(pairs, 4, 4). Points that were not asked about are unknown."""
        return np.where(np.isin(POINTS, self.points)[:, None], self._spread(logits, numbers), _UNKNOWN)

    def probabilities(self, distributions: np.ndarray) -> np.ndarray:
        """(pairs, labels)"""
        return np.asarray(self._rules.exact(distributions))

    def relations(self, logits: np.ndarray) -> dict[str, PointRelation]:
        """One pair's point relations, from its (4, 2) logits."""
        return {point: self._relation(*logits[POINTS.index(point)].tolist()) for point in self.points}

    @abstractmethod
    def _spread(self, logits: np.ndarray, numbers: Numbers | None) -> np.ndarray: ...

    def _relation(self, earlier: float, later: float) -> PointRelation:
        if earlier == later:
            return PointRelation.VAGUE
        return PointRelation.BEFORE if earlier > later else PointRelation.AFTER


class OrderEvidence(Evidence):
    """Before or after, in both orders, and any cues. The one answer stands for starts and ends."""

    @property
    def points(self) -> tuple[str, ...]:
        return ("ss", "ee")

    def neutral_numbers(self) -> dict[str, float]:
        """A question's `scale` weighs the difference between its two orders, and its `vague` their sum."""
        numbers = {"bias": 0.0, "vague": 0.0}
        for question in self._questions:
            numbers[f"scale.{question.name}"] = float(question.point is not None)
            numbers[f"vague.{question.name}"] = 0.0
        return numbers

    def logits(self, log_odds: np.ndarray, text_order: np.ndarray, numbers: Numbers | None) -> np.ndarray:
        own, other = np.hsplit(log_odds, [len(self._questions)])
        weights = self.neutral_numbers() | dict(numbers or {})
        scales, doubts = (
            [weights[f"{kind}.{q.name}"] for q in self._questions] for kind in ("scale", "vague")
        )
        lead = weights["bias"] * text_order + ((own - other) * scales).sum(-1)
        vague = weights["vague"] + ((own + other) * doubts).sum(-1, keepdims=True)
        logits = np.zeros((len(log_odds), len(POINTS), 2))
        logits[:, :2] = (np.stack([lead, -lead], -1) / 2 - vague)[:, None]  # against "unknown"
        return logits

    def probabilities(self, distributions: np.ndarray) -> np.ndarray:
        # Starts and ends are not independent here.
        states = np.array([[relation, relation, _UNKNOWN, _UNKNOWN] for relation in np.eye(len(RELATIONS))])
        return np.asarray(distributions[:, 0] @ self._rules.exact(states))

    def _spread(self, logits: np.ndarray, numbers: Numbers | None) -> np.ndarray:
        every = np.concatenate([logits, np.broadcast_to([NEVER, 0 if numbers else NEVER], logits.shape)], -1)
        mass = np.exp(every - every.max(-1, keepdims=True))
        return np.asarray(mass / mass.sum(-1, keepdims=True))


class PointEvidence(Evidence):
    """The paper's Table 7: which event starts or ends first, and which later."""

    @property
    def points(self) -> tuple[str, ...]:
        return tuple(point for point in POINTS if any(q.point == point for q in self._questions))

    def neutral_numbers(self) -> dict[str, float]:
        return {"bias": 0.0, "scale": 1.0}

    def logits(self, log_odds: np.ndarray, text_order: np.ndarray, numbers: Numbers | None) -> np.ndarray:
        numbers = numbers or {}
        own, other = np.hsplit(log_odds, [len(self._questions)])
        values = (own + self._mirrored(other)) / 2 if other.shape[1] else own
        values = numbers.get("scale", 1.0) * values + numbers.get("vague", 0.0)
        bias = numbers.get("bias", 0.0) * text_order
        logits = np.zeros((len(log_odds), len(POINTS), 2))
        for question, value in zip(self._questions, values.T, strict=True):
            point, side = POINTS.index(str(question.point)), int(not question.means_before)
            logits[:, point, side] = value + (-bias if side else bias)
        return logits

    def _mirrored(self, swapped: np.ndarray) -> np.ndarray:
        """The swapped pair's answers as answers to this pair's questions."""
        return -swapped  # there, event_1 is the other event

    def _spread(self, logits: np.ndarray, numbers: Numbers | None) -> np.ndarray:
        spread = _independent(logits)
        spread[..., 3] += spread[..., 2]  # two answers that disagree are vague, never equal
        spread[..., 2] = 0
        return spread

    def _relation(self, earlier: float, later: float) -> PointRelation:
        """A zero is the paper's φ."""
        return super()._relation(np.sign(earlier), np.sign(later))


class CouldEvidence(PointEvidence):
    """The paper's Table 1: could the one point be earlier, and could it be later."""

    is_complete = True

    def neutral_numbers(self) -> dict[str, float]:
        return {"bias": 0.0, "vague": 0.0, "scale": 1.0}

    def _mirrored(self, swapped: np.ndarray) -> np.ndarray:
        asked = [(str(question.point), question.means_before) for question in self._questions]
        return swapped[:, [asked.index((point[::-1], not means_before)) for point, means_before in asked]]

    def _spread(self, logits: np.ndarray, numbers: Numbers | None) -> np.ndarray:
        return _independent(logits)

    def _relation(self, earlier: float, later: float) -> PointRelation:
        """What is not ruled out could be."""
        if earlier < 0 and later < 0:
            return PointRelation.EQUAL
        return super()._relation(float(earlier >= 0), float(later >= 0))


def _independent(logits: np.ndarray) -> np.ndarray:
    return np.asarray(point_distributions((1 + np.tanh(logits / 2)) / 2))
