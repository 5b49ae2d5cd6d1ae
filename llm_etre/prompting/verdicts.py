"""Answers, each sample's verdict, and the vote over them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from llm_etre.algebra import RELATIONS, VAGUE, PointRelation
from llm_etre.predictions import UNANSWERED, Status, majority


@dataclass(frozen=True, slots=True)
class Answer:
    """One reply as it was read: a label, an event or another choice, or None."""

    value: str | None
    status: Status = Status.OK
    probabilities: Mapping[str, float] | None = None
    problem: str = ""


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


def vote(verdicts: Sequence[Verdict], labels: Sequence[str]) -> Verdict:
    """Self-consistency. A sample that decides nothing abstains; one that never arrived voids the vote."""
    if len(verdicts) == 1:
        return verdicts[0]
    if missing := [verdict for verdict in verdicts if verdict.status in UNANSWERED]:
        return missing[0]
    voters = [verdict for verdict in verdicts if verdict.vote]
    if not voters:
        return _commonest_status(verdicts)

    counts = Counter(verdict.label for verdict in voters)
    winner = majority(verdict.vote for verdict in voters)
    tally = ", ".join(f"{label} {counts[label]}" for label in labels if counts[label])
    abstained = len(verdicts) - len(voters)
    reason = f"votes: {tally}" + (f", no answer {abstained}" if abstained else "")
    # Points are shares of the votes too.
    points = {
        point: [sum(v.relations[point] is relation for v in voters) / len(voters) for relation in RELATIONS]
        for point in voters[0].points
    }
    shares = {label: counts[label] / len(voters) for label in labels}
    if winner is None:
        return Verdict(VAGUE, Status.TIE, reason, shares, dict.fromkeys(points, PointRelation.VAGUE), points)
    leader = _commonest_status([verdict for verdict in voters if verdict.label == winner])
    return replace(leader, reason=reason, probabilities=shares, points=points)


def _commonest_status(verdicts: Sequence[Verdict]) -> Verdict:
    counts = Counter(verdict.status for verdict in verdicts)
    return max(verdicts, key=lambda verdict: (counts[verdict.status], verdict.status))
