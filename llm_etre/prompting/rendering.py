"""A strategy's templates, filled in for one pair."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from llm_etre._util.hashing import derive_seed, fingerprint
from llm_etre._util.progress import say
from llm_etre.algebra import VAGUE, Scheme
from llm_etre.algebra.order import SIGN, signs_of
from llm_etre.backends.protocol import Message
from llm_etre.documents import Pair
from llm_etre.errors import InputError
from llm_etre.prompting import naming
from llm_etre.prompting.examples import Example, Examples, FewShot
from llm_etre.prompting.questions import Prompt, Question
from llm_etre.prompting.strategies import Strategy
from llm_etre.prompting.templates import Templates

SAMPLE_PAIR = Pair.from_marked("She <e1>packed</e1>, then <e2>left</e2>.")
_UNKNOWN_REPLY = "(the model's reply)"


@dataclass(frozen=True, slots=True)
class RenderedPrompt:
    """What a model would be sent. A stand-in takes the place of its replies to earlier turns."""

    pair: Pair  # the first of those that share it
    question: str
    messages: tuple[Message, ...]


class Renderer:
    """Reads and tries every template at once, so that a broken one fails before any model loads."""

    def __init__(
        self,
        strategy: Strategy,
        scheme: Scheme,
        seed: int,
        prompts: str | Path | None,
        examples: "Examples | None" = None,
    ) -> None:
        kind, self.seed = strategy.kind(scheme), seed
        self._templates = Templates(prompts)
        for name in strategy.templates:
            self._templates.read(name)

        if strategy.shots and examples is None:
            raise InputError("few-shot prompts need examples: a training split or a labelled table")
        self.few_shot = None
        wants_examples = strategy.shots or ("shots" in kind.keys and "shots" not in strategy.model_fields_set)
        if examples is not None and wants_examples:
            self.few_shot = FewShot(examples, kind, seed)
            strategy = strategy.changed({"shots": self.few_shot.shots, "selection": self.few_shot.selection})
        self.strategy, self.kind = strategy, strategy.kind(scheme)
        self._shared_turns: Sequence[Message] | None = None
        if not (self.few_shot and self.few_shot.is_retrieved):
            self._shared_turns = self.example_turns(SAMPLE_PAIR)

        self.preview()
        for needed in kind.needed_variables:
            if needed not in self._templates.variables:
                raise InputError(f"template {strategy.template} never uses {{{{ {needed} }}}}; add it")
        for name in self.unused_vars:
            _warn_once(f"no template of {strategy.template} uses the variable {name}, so it changes nothing")

    @property
    def sources(self) -> Mapping[str, str]:
        """The templates, by file name."""
        return self._templates.sources

    @property
    def unused_vars(self) -> list[str]:
        used = self._templates.variables
        return [name for name in self.strategy.vars if name not in used and "vars" not in used]

    @property
    def fingerprint(self) -> str:
        if self.few_shot and self.few_shot.is_retrieved:
            return fingerprint(self.sources, self.few_shot.pool.fingerprint)
        return fingerprint(self.sources, *self._shared_turns or ())

    def preview(self) -> list[RenderedPrompt]:
        """Every prompt about one pair."""
        return list(self.prompts([SAMPLE_PAIR], self.kind.questions(with_cues=True)))

    def prompts(self, pairs: Iterable[Pair], questions: Sequence[Question]) -> Iterator[RenderedPrompt]:
        replies, seen = [_UNKNOWN_REPLY] * len(self.strategy.earlier_turns), set()
        for case in self.kind.cases(list(pairs), questions, self):
            for prompt in case.prompts:
                if (messages := self.messages(prompt, replies)) not in seen:
                    seen.add(messages)
                    yield RenderedPrompt(case.pair, str(prompt.question), messages)

    def variables(self, pair: Pair) -> dict[str, object]:
        """The dearer ones only if a template uses them."""
        document, first, strategy, uses = pair.document, pair.first, self.strategy, self._templates.may_use
        labels = list(self.kind.words.values())
        if strategy.label_order == "reversed":
            labels.reverse()
        elif strategy.label_order == "shuffled" and uses("labels"):
            random.Random(derive_seed(self.seed, pair.fingerprint)).shuffle(labels)
        variables: dict[str, object] = {
            "text": pair.marked(strategy.markers, strategy.sentences),
            "date": document.date or "",
            "event1": first.text,
            "event2": pair.second.text,
            "labels": labels,
            "phrase": partial(naming.phrase, document, first),
        }
        if uses("name1") or uses("name2"):
            variables["name1"], variables["name2"] = naming.names(pair, strategy.sentences)
        if uses("sentence"):
            variables["sentence"] = document.excerpt([naming.sentence_of(document, first)])
        return variables

    def messages(self, prompt: Prompt, replies: Sequence[str]) -> tuple[Message, ...]:
        """The conversation up to the turn that follows `replies`."""
        question, system = prompt.question, self.strategy.system
        messages = [("system", self._render(system, prompt.variables, question))] if system else []
        messages += prompt.examples
        for turn, name in enumerate((*self.strategy.earlier_turns, question.template)[: len(replies) + 1]):
            messages.append(("user", self._render(name, prompt.variables, question, replies[:turn])))
            messages += [("assistant", reply) for reply in replies[turn : turn + 1]]
        return tuple(messages)

    def example_turns(self, pair: Pair) -> Sequence[Message]:
        """The few-shot examples that go before a question about the pair."""
        if self._shared_turns is not None:
            return self._shared_turns
        turns: list[Message] = []
        for example, question in self.few_shot.before(pair) if self.few_shot else ():
            text = self._render(question.template, self.variables(example.pair), question)
            turns += [("user", text), ("assistant", str(self.right_reply(example, question)))]
        return turns

    def right_reply(self, example: Example, question: Question) -> str | None:
        """What a model should say, after a rationale where the strategy reasons. None if it is open."""
        answer = self.kind.right_answer(question, example.label, example.scheme)
        if answer is None or not self.strategy.free_text:
            return answer
        rationale = example.rationale
        if not rationale and self.strategy.rationale:
            variables = self.variables(example.pair) | {"answer": answer, "points": _points(example)}
            rationale = self._render(self.strategy.rationale, variables, question)
        if not rationale:
            _warn_once(
                "some examples show a bare answer where the strategy asks for reasoning; give them a "
                "`rationale` column, or use a strategy with a `rationale` template, such as cot-rationales"
            )
        return f"{rationale}\nAnswer: {answer}" if rationale else answer

    def _render(
        self, name: str, variables: Mapping[str, object], question: Question, replies: Sequence[str] = ()
    ) -> str:
        own = self.strategy.vars
        return self._templates.render(
            name, {**variables, **dict(question.variables), "replies": list(replies), **own, "vars": own}
        )


def _points(example: Example) -> dict[str, str]:
    """The point relations that the example's label settles."""
    rules = example.scheme.rules
    signs = signs_of(rules, example.label) if rules.conditions and example.label != VAGUE else {}
    return {point: str(r) for point, own in signs.items() for r, sign in SIGN.items() if own == {sign}}


@cache  # a grid builds a renderer for each cell
def _warn_once(message: str) -> None:
    say(message, warn=True)
