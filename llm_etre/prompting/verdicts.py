"""From a pair's answers to its prediction: one sample at a time, then the vote."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from llm_etre.algebra import RELATIONS, VAGUE, PointRelation, Rules
from llm_etre.predictions import UNANSWERED, Status, majority
from llm_etre.prompting.point_tables import point_distribution, point_relation
from llm_etre.prompting.questions import POINT_QUESTIONS, PointQuestion


@dataclass(frozen=True, slots=True)
class Answer:
    """One reply as it was read: a label or an event, or None."""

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


def label_verdict(answer: Answer) -> Verdict:
    if answer.value is None:
        return Verdict(None, answer.status, answer.problem)
    return Verdict(answer.value, Status.OK, "the model's answer", answer.probabilities or {})


def point_verdict(answers: Mapping[PointQuestion, Answer], rules: Rules) -> Verdict:
    """Tables 7 and 8. Only a finished reply that names no event is φ; any other failure leaves no label."""
    if failed := [a for a in answers.values() if a.status not in (Status.OK, Status.UNPARSED)]:
        worst = max(failed, key=lambda answer: answer.status in UNANSWERED)
        return Verdict(None, worst.status, worst.problem)

    relations, points, status = {}, {}, Status.OK
    for point, questions in POINT_QUESTIONS.items():
        if questions[0] in answers:
            first, later = (answers[question] for question in questions)
            relations[point] = point_relation(first.value, later.value)
            points[point] = point_distribution(_spread(first), _spread(later))
            if point in rules.points and relations[point] is PointRelation.VAGUE:
                unparsed = first.value is None or status is Status.UNPARSED
                status = Status.UNPARSED if unparsed else Status.CONTRADICTORY
    label = rules.decode(relations)
    # Answers without probabilities say nothing about confidence.
    graded = any(answer.probabilities for answer in answers.values())
    return Verdict(
        label,
        status if label == VAGUE else Status.OK,
        f"{label}: {rules.describe(label)}",
        rules.probabilities(points) if graded else {},
        relations,
        points,
    )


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


def _spread(answer: Answer) -> dict[str | None, float]:
    return {value: p for value, p in (answer.probabilities or {}).items()} or {answer.value: 1.0}  # noqa: C416
