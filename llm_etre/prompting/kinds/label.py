"""Classification: the model names the label."""

from collections.abc import Sequence
from functools import cached_property

from llm_etre.algebra import Scheme
from llm_etre.predictions import Status
from llm_etre.prompting.calibration import Calibration
from llm_etre.prompting.kinds.base import PairQuestions
from llm_etre.prompting.parsing import LabelParser
from llm_etre.prompting.questions import Case, Question
from llm_etre.prompting.verdicts import Answer, Verdict


class LabelQuestion(PairQuestions):
    keys = ("words", "shots", "rationale")
    learns_from_any_scheme = False

    @property
    def obstacle(self) -> None:
        return None

    def parse(self, question: Question, reply: str, first: str, second: str) -> str | None:
        return self._parser.parse(reply, first, second)

    def right_answer(self, question: Question, label: str, scheme: Scheme) -> str:
        return self.words[label]

    def _questions(self, with_cues: bool) -> list[Question]:
        return [Question("label", self.strategy.template)]

    def _verdicts(
        self,
        cases: Sequence[Case],
        answers: Sequence[Sequence[Answer]],
        is_sampled: bool,
        calibration: Calibration | None,
    ) -> list[Verdict]:
        return [
            Verdict(answer.value, Status.OK, "the model's answer", answer.probabilities or {})
            if answer.value
            else Verdict(None, answer.status, answer.problem)
            for [answer] in answers
        ]

    @cached_property
    def _parser(self) -> LabelParser:
        return LabelParser(self.scheme, self.words)
