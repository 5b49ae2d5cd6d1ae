"""One sample's answers about one pair's points as a verdict."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from llm_etre.algebra import POINTS, RELATIONS, VAGUE, LabelDecoder, PointRelation, Rules
from llm_etre.documents import Pair
from llm_etre.predictions import UNANSWERED, Status
from llm_etre.prompting.calibration import Calibration
from llm_etre.prompting.evidence import Evidence
from llm_etre.prompting.questions import Question
from llm_etre.prompting.verdicts import Answer, Verdict

LEAST_PROBABILITY = 1e-6  # for a choice that a server does not list among its alternatives
VOTE = math.log(3)  # the log-odds of a bare answer: one vote, with half a vote added on each side


def certain(relations: Mapping[str, PointRelation]) -> dict[str, list[float]]:
    return {point: [float(r is relation) for r in RELATIONS] for point, relation in relations.items()}


def failure(answers: Sequence[Answer]) -> Verdict | None:
    """Only a finished reply that decides nothing is φ; any other failure leaves no label."""
    if failed := [a for a in answers if a.status not in (Status.OK, Status.UNPARSED)]:
        worst = max(failed, key=lambda answer: answer.status in UNANSWERED)
        return Verdict(None, worst.status, worst.problem)
    return None


def text_order(pair: Pair) -> int:
    """1 if the first event also stands first in the text, and -1 if the second does."""
    first, second = pair.first.span, pair.second.span
    return (first < second) - (first > second)


class PointDecoder:
    """Point answers through the algebra: by their signs, or by a calibration's threshold."""

    def __init__(
        self,
        evidence: type[Evidence],
        questions: Sequence[Question],
        rules: Rules,
        calibration: Calibration | None,
        is_sampled: bool,
    ) -> None:
        self.evidence = evidence(questions, rules)
        self._questions, self._rules, self._calibration = questions, rules, calibration
        self._is_sampled = is_sampled

    def log_odds(self, answers: Sequence[Answer]) -> list[float]:
        values = []
        for question, answer in zip(self._questions, answers, strict=True):
            first, last = question.choices[0], question.choices[-1]
            if answer.probabilities and not self._is_sampled:
                for_it, against = (max(answer.probabilities[c], LEAST_PROBABILITY) for c in (first, last))
                values.append(math.log(for_it) - math.log(against))
            else:
                values.append(VOTE * ((answer.value == first) - (answer.value == last)))
        return values

    def verdicts(self, cases: Sequence[tuple[Pair, Sequence[Answer]]]) -> list[Verdict]:
        evidence, calibration, labels = self.evidence, self._calibration, self._rules.labels
        numbers = calibration.numbers if calibration else None
        log_odds = np.array([self.log_odds(answers) for _, answers in cases])
        logits = evidence.logits(log_odds, np.array([text_order(pair) for pair, _ in cases]), numbers)
        distributions = evidence.distributions(logits, numbers)
        probabilities = evidence.probabilities(distributions)
        decoder = LabelDecoder(labels, calibration.threshold if calibration else None)
        chosen = decoder.decode(probabilities)

        verdicts = []
        for row, (_, answers) in enumerate(cases):
            relations = evidence.relations(logits[row])
            label = self._rules.decode(relations)
            reason, status = f"{label}: {self._rules.describe(label)}", Status.OK
            is_open = PointRelation.VAGUE in (relations[point] for point in self._rules.points)
            is_unread = [a.value is None for q, a in zip(self._questions, answers, strict=True) if q.point]
            if calibration and log_odds[row].any() and (logits[row, :, 0] != logits[row, :, 1]).any():
                label, reason = chosen[row], decoder.reason
            elif all(is_unread) or (label == VAGUE and is_open and self._lacks_a_point(answers)):
                label, status = VAGUE, Status.UNPARSED
            elif label == VAGUE and is_open and not evidence.is_complete:  # that may say "unknown" outright
                status = Status.CONTRADICTORY

            # Bare answers say nothing about confidence, unless a calibration has weighed them.
            if calibration or any(answer.probabilities for answer in answers):
                points = {point: distributions[row, POINTS.index(point)].tolist() for point in relations}
                shares = dict(zip(labels, probabilities[row].tolist(), strict=True))
            else:
                points, shares = certain(relations), {}
            verdicts.append(failure(answers) or Verdict(label, status, reason, shares, relations, points))
        return verdicts

    def _lacks_a_point(self, answers: Sequence[Answer]) -> bool:
        """Whether no reply about some point decides anything."""
        heard = {q.point for q, answer in zip(self._questions, answers, strict=True) if answer.value}
        return any(question.point not in heard for question in self._questions if question.point)
