"""Closed questions about start and end points, whose answers a scheme's rules turn into a label."""

from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import TYPE_CHECKING, ClassVar

from llm_etre.algebra import POINTS, PointRelation, Rules, Scheme, load_scheme
from llm_etre.algebra.points import TABLE_1
from llm_etre.prompting.calibration import Calibration
from llm_etre.prompting.evidence import CouldEvidence, Evidence, OrderEvidence, PointEvidence
from llm_etre.prompting.judging import PointDecoder
from llm_etre.prompting.kinds.base import PairQuestions
from llm_etre.prompting.parsing import EventParser, LabelParser, parse_choice
from llm_etre.prompting.questions import EVENTS, Case, Question
from llm_etre.prompting.verdicts import Answer, Verdict

if TYPE_CHECKING:
    from llm_etre.prompting.strategies import Strategy

_BEFORE_OR_AFTER = ("before", "after")


class PointQuestions(PairQuestions):
    """Points that the scheme never reads are not asked about. Only these kinds can be calibrated."""

    evidence: ClassVar[type[Evidence]]

    @property
    def rules(self) -> Rules:
        """Table 8, for a kind that knows only starts and ends and cannot say "equal"."""
        return self.scheme.rules if self.evidence.is_complete else self.scheme.prompt_rules

    @property
    def obstacle(self) -> str | None:
        if not self.evidence.is_complete and not set(self.rules.points) <= {"ss", "ee"}:
            return (
                f"the scheme {self.scheme.name} compares a start with an end, which this strategy does not "
                "ask about; use table-1, passage or classification"
            )
        return super().obstacle

    def decoder(
        self, questions: Sequence[Question], is_sampled: bool, calibration: Calibration | None
    ) -> PointDecoder:
        return PointDecoder(self.evidence, questions, self.rules, calibration, is_sampled)

    def parse(self, question: Question, reply: str, first: str, second: str) -> str | None:
        if question.choices != _BEFORE_OR_AFTER:
            return parse_choice(reply, question.choices)
        found = (_order_parser().parse(reply, first, second) or "").lower()  # it may be said in reverse
        return found if found in question.choices else None

    def right_answer(self, question: Question, label: str, scheme: Scheme) -> str | None:
        points = [point for point in self._points_of(question) if point in scheme.rules.points]
        relations = {state[POINTS.index(point)] for point in points for state in scheme.rules.states(label)}
        if not self.evidence.is_complete and relations - {PointRelation.BEFORE, PointRelation.AFTER}:
            return None
        says_yes = {TABLE_1[relation][not question.means_before] for relation in relations}
        return question.choices[says_yes.pop() - 1] if len(says_yes) == 1 else None

    def _points_of(self, question: Question) -> tuple[str, ...]:
        return (question.point,) if question.point else ()

    def _verdicts(
        self,
        cases: Sequence[Case],
        answers: Sequence[Sequence[Answer]],
        is_sampled: bool,
        calibration: Calibration | None,
    ) -> list[Verdict]:
        decoder = self.decoder([prompt.question for prompt in cases[0].prompts], is_sampled, calibration)
        return decoder.verdicts([(case.pair, own) for case, own in zip(cases, answers, strict=True)])


class WhichEventQuestions(PointQuestions):
    """Table 7's Pi and Pj: which event starts, or ends, first, and which later?"""

    keys = ("both_orders", "shots", "rationale")
    needed_variables = ("text", "point", "order")
    evidence = PointEvidence

    def parse(self, question: Question, reply: str, first: str, second: str) -> str | None:
        return EventParser(**dict(question.variables)).parse(reply, first, second)

    def _questions(self, with_cues: bool) -> list[Question]:
        verbs = {"ss": "starts", "ee": "ends"}
        return [
            Question(
                f"{verbs[point]} {order}",
                self.strategy.template,
                EVENTS,
                (("point", verbs[point]), ("order", order)),
                point,
                order == "first",
            )
            for point, order in product(self.rules.points, ("first", "later"))
        ]


class CouldQuestions(PointQuestions):
    """Table 1's Q1 and Q2: could the one point be earlier than the other, and could it be later?"""

    keys = ("both_orders", "choices", "shots", "rationale")
    needed_variables = ("text", "point1", "point2", "order")
    evidence = CouldEvidence

    def _questions(self, with_cues: bool) -> list[Question]:
        nouns, points = {"s": "start", "e": "end"}, self.rules.points
        needed = {*points, *(point[::-1] for point in points if self.strategy.both_orders)}
        return [
            Question(
                f"{point} {order}",
                self.strategy.template,
                self.strategy.choices or ("yes", "no"),
                (("point1", nouns[point[0]]), ("point2", nouns[point[1]]), ("order", order)),
                point,
                order == "earlier",
            )
            for point, order in product(sorted(needed), ("earlier", "later"))
        ]


class OrderQuestion(PointQuestions):
    """Before or after? It is asked in both orders, and the answer stands for starts and ends."""

    keys = ("both_orders", "choices", "cues", "shots", "rationale")
    defaults = {"both_orders": True}  # noqa: RUF012 - never changed
    evidence = OrderEvidence

    @classmethod
    def conflict(cls, strategy: "Strategy") -> str | None:
        if not strategy.both_orders or "order" in strategy.cues:
            return "a strategy that asks for the order does so in both, and no cue has that name"
        return None

    def _questions(self, with_cues: bool) -> list[Question]:
        strategy = self.strategy
        cues = strategy.cues.items() if with_cues else ()
        return [
            Question("order", strategy.template, strategy.choices or _BEFORE_OR_AFTER, point="ss"),
            *(Question(name, cue.template, cue.choices) for name, cue in cues),
        ]

    def _points_of(self, question: Question) -> tuple[str, ...]:
        return ("ss", "ee") if question.point else ()


@cache
def _order_parser() -> LabelParser:
    scheme = load_scheme("matres")
    return LabelParser(scheme, scheme.words)
