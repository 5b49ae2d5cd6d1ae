"""Answers, each sample's verdict, and the vote over them."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from llm_etre.algebra import RELATIONS, VAGUE, PointRelation
from llm_etre.predictions import UNANSWERED, Status

LEAST_WEIGHT = 1e-6  # so that samples which all state no confidence still vote


@dataclass(frozen=True, slots=True)
class Answer:
    """One reply as it was read: a label, an event or another choice, or None."""

    value: str | None
    status: Status = Status.OK
    probabilities: Mapping[str, float] | None = None
    problem: str = ""
    confidence: float | None = None  # in `value`, for a weighted vote


@dataclass(frozen=True, slots=True)
class Verdict:
    label: str | None
    status: Status
    reason: str
    probabilities: Mapping[str, float] = field(default_factory=dict)
    relations: Mapping[str, PointRelation] = field(default_factory=dict)
    points: Mapping[str, Sequence[float]] = field(default_factory=dict)

    @property
    def vote(self) -> str | None:
        return None if self.status is Status.UNPARSED else self.label


def vote(verdicts: Sequence[Verdict], labels: Sequence[str], weights: Sequence[float] = ()) -> Verdict:
    """Self-consistency. A sample that decides nothing abstains; one that never arrived voids the vote."""
    if len(verdicts) == 1:
        return verdicts[0]
    if missing := [verdict for verdict in verdicts if verdict.status in UNANSWERED]:
        return missing[0]
    voters = [
        (v, weight) for v, weight in zip(verdicts, weights or [1] * len(verdicts), strict=True) if v.vote
    ]
    if not voters:
        return _commonest_status(verdicts)

    totals = {label: math.fsum(weight for v, weight in voters if v.label == label) for label in labels}
    winners = [label for label, own in totals.items() if math.isclose(own, max(totals.values()))]
    tally = ", ".join(f"{label} {round(own, 2):g}" for label, own in totals.items() if own)
    abstained, total = len(verdicts) - len(voters), sum(totals.values())
    reason = f"{'weighted ' * bool(weights)}votes: {tally}" + f", no answer {abstained}" * bool(abstained)
    # Points are shares of the votes too.
    points = {
        point: [sum(w for v, w in voters if v.relations[point] is relation) / total for relation in RELATIONS]
        for point in voters[0][0].points
    }
    shares = {label: own / total for label, own in totals.items()}
    if len(winners) > 1:
        return Verdict(VAGUE, Status.TIE, reason, shares, dict.fromkeys(points, PointRelation.VAGUE), points)
    leader = _commonest_status([verdict for verdict, _ in voters if verdict.label == winners[0]])
    return replace(leader, reason=reason, probabilities=shares, points=points)


def confidences(samples: Sequence[Sequence[Answer]]) -> list[float]:
    """Each sample's mean over its answers. One with none gets the others' mean. Empty if none has any."""
    known = [[a.confidence for a in answers if a.confidence is not None] for answers in samples]
    means = [fmean(own) for own in known if own]
    return [max(fmean(own or means), LEAST_WEIGHT) for own in known] if means else []


def _commonest_status(verdicts: Sequence[Verdict]) -> Verdict:
    counts = Counter(verdict.status for verdict in verdicts)
    return max(verdicts, key=lambda verdict: (counts[verdict.status], verdict.status))
