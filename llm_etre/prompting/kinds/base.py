"""What every kind of question has, and what the kinds that ask about one pair at a time share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from llm_etre.algebra import Rules, Scheme
from llm_etre.algebra.scheme import spelling
from llm_etre.documents import Pair
from llm_etre.errors import InputError
from llm_etre.prompting.calibration import Calibration
from llm_etre.prompting.questions import Case, Prompt, Question
from llm_etre.prompting.verdicts import Answer, Verdict

if TYPE_CHECKING:
    from llm_etre.prompting.examples import Example
    from llm_etre.prompting.reading import Reader
    from llm_etre.prompting.rendering import Renderer
    from llm_etre.prompting.strategies import Strategy

Judged = tuple[list[Answer], Verdict]  # one sample's answers, by prompt, and what follows from them


class QuestionKind(ABC):
    keys: ClassVar[tuple[str, ...]]  # a strategy's keys that mean something to only some kinds
    defaults: ClassVar[Mapping[str, object]] = {}
    needed_variables: ClassVar[tuple[str, ...]] = ("text",)  # or every pair or point would be asked the same
    can_be_scored: ClassVar[bool] = True
    learns_from_any_scheme: ClassVar[bool] = True  # any scheme's labels say something about points

    def __init__(self, strategy: "Strategy", scheme: Scheme) -> None:
        self.strategy, self.scheme = strategy, scheme
        self.words = scheme.words | {scheme.label(label): word for label, word in strategy.words.items()}
        if len({spelling(word) for word in self.words.values()} - {""}) < len(self.words):
            raise InputError(f"each label needs a word of its own, but they are {list(self.words.values())}")

    @classmethod
    def conflict(cls, strategy: "Strategy") -> str | None:
        """Why this kind cannot follow the strategy's settings."""
        return None

    @property
    def rules(self) -> Rules:
        return self.scheme.rules

    @property
    def obstacle(self) -> str | None:
        """Why its answers cannot give this scheme's labels."""
        if not self.rules.conditions:
            return f"the labels of {self.scheme.name} have no rules on points; use classification or cot"
        return None

    def questions(self, with_cues: bool) -> list[Question]:
        """The swapped questions come last."""
        if self.obstacle:
            raise InputError(self.obstacle)
        questions = self._questions(with_cues)
        return questions + [replace(q, swapped=True) for q in questions if self.strategy.both_orders]

    @abstractmethod
    def _questions(self, with_cues: bool) -> list[Question]: ...

    @abstractmethod
    def cases(self, pairs: Sequence[Pair], questions: Sequence[Question], renderer: "Renderer") -> list[Case]:
        """Each pair with its prompts."""

    @abstractmethod
    def judge(
        self, samples: Sequence[tuple[Case, int]], reader: "Reader", calibration: Calibration | None
    ) -> list[Judged]:
        """`samples` holds cases, each with the number of a sample whose replies have arrived."""

    @abstractmethod
    def right_replies(
        self, examples: Sequence["Example"], renderer: "Renderer"
    ) -> Iterator[tuple[Prompt, str]]:
        """Each prompt that the examples' labels settle, with the reply that a model should give."""

    def right_answer(self, question: Question, label: str, scheme: Scheme) -> str | None:
        """None where the label, which is one of `scheme`, leaves the question open."""
        return None


class PairQuestions(QuestionKind):
    """Each pair has prompts of its own, and each reply is one of a few choices."""

    def cases(self, pairs: Sequence[Pair], questions: Sequence[Question], renderer: "Renderer") -> list[Case]:
        choices = [dict(zip(q.choices, q.choices, strict=True)) or self.words for q in questions]
        cases, template = [], self.strategy.template  # a cue has another, and gets no examples
        for pair in pairs:
            sides = [pair, pair.swapped()] if self.strategy.both_orders else [pair]
            about = [(renderer.variables(side), side.fingerprint) for side in sides]
            examples = [renderer.example_turns(side) for side in sides]
            prompts = [
                Prompt(q, *about[q.swapped], own, examples[q.swapped] if q.template == template else ())
                for q, own in zip(questions, choices, strict=True)
            ]
            cases.append(Case(pair, prompts))
        return cases

    def judge(
        self, samples: Sequence[tuple[Case, int]], reader: "Reader", calibration: Calibration | None
    ) -> list[Judged]:
        answers = [
            [reader.read(prompt, sample, case.pair, self.parse) for prompt in case.prompts]
            for case, sample in samples
        ]
        verdicts = self._verdicts([case for case, _ in samples], answers, reader.is_sampled, calibration)
        return list(zip(answers, verdicts, strict=True))

    def right_replies(
        self, examples: Sequence["Example"], renderer: "Renderer"
    ) -> Iterator[tuple[Prompt, str]]:
        questions = self.questions(with_cues=False)
        for example in examples:
            for prompt in self.cases([example.pair], questions, renderer)[0].prompts:
                side = example.swapped() if prompt.question.swapped else example
                if side and (reply := renderer.right_reply(side, prompt.question)):
                    yield prompt, reply

    @abstractmethod
    def parse(self, question: Question, reply: str, first: str, second: str) -> str | None:
        """The choice that a reply makes. `first` and `second` are the events' words, as they were asked."""

    @abstractmethod
    def _verdicts(
        self,
        cases: Sequence[Case],
        answers: Sequence[Sequence[Answer]],
        is_sampled: bool,
        calibration: Calibration | None,
    ) -> list[Verdict]: ...
