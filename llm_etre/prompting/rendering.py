"""A strategy's templates, filled in for one pair."""

import random
import traceback
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from jinja2 import FileSystemLoader, StrictUndefined, TemplateNotFound, TemplateSyntaxError, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from llm_etre._util.hashing import derive_seed, fingerprint
from llm_etre.algebra import Scheme
from llm_etre.algebra.scheme import spelling
from llm_etre.backends.protocol import Message
from llm_etre.documents import Pair
from llm_etre.errors import InputError, first_line, unknown
from llm_etre.prompting import naming
from llm_etre.prompting.examples import choose_examples
from llm_etre.prompting.passages import passages_of
from llm_etre.prompting.questions import Question, questions_for
from llm_etre.prompting.strategies import Strategy, prompt_folders

_EXAMPLE = Pair.from_marked("She <e1>packed</e1>, then <e2>left</e2>.")
# What a template must use, or it would ask the same about every pair or point.
_NEEDED = {"points": ("point", "order"), "could": ("point1", "point2", "order")}


class Renderer:
    """Reads and tries every template at once, so that a broken one fails before any model loads."""

    def __init__(
        self,
        strategy: Strategy,
        scheme: Scheme,
        seed: int,
        prompts: str | Path | None,
        examples: str | Path | None = None,
    ) -> None:
        self.strategy, self.seed = strategy, seed
        self.words = scheme.words | {scheme.label(label): word for label, word in strategy.words.items()}
        if len({spelling(word) for word in self.words.values()} - {""}) < len(self.words):
            raise InputError(f"each label needs a word of its own, but they are {list(self.words.values())}")
        self.turns = (*strategy.earlier_turns, strategy.template)
        self._loader = FileSystemLoader(prompt_folders(prompts), encoding="utf-8-sig")
        self._environment = ImmutableSandboxedEnvironment(
            loader=self._loader,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            auto_reload=False,
        )
        self._environment.globals.clear()  # copied for every include, and of no use to a prompt
        self.sources: dict[str, str] = {}
        self._used = set[str]().union(*map(self._read, strategy.templates))
        self._questions = questions_for(strategy, scheme, with_cues=True)

        if strategy.shots and not examples:
            raise InputError("few-shot prompts need examples: a training split or a labelled table")
        self.examples_name = Path(examples or "").name
        self.shots = (
            choose_examples(examples, strategy.shots, seed, scheme, strategy.asks, self._questions)
            if examples and strategy.shots
            else []
        )
        self._shown: list[Message] = []
        for pair, question, answer in self.shots:
            text = self._render(question.template, self.variables(pair) | dict(question.variables), ())
            self._shown += [("user", text), ("assistant", answer if question.choices else self.words[answer])]

        self.preview()
        for needed in ("text", *_NEEDED.get(strategy.asks, ())):
            if needed not in self._used:
                raise InputError(f"template {strategy.template} never uses {{{{ {needed} }}}}; add it")

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.sources, *self._shown)

    def preview(self) -> list[tuple[Message, ...]]:
        """Every prompt about one pair."""
        replies = ["(the model's reply)"] * len(self.strategy.earlier_turns)
        if self.strategy.asks == "passage":
            variables = [next(passages_of([_EXAMPLE], 0, 2)).variables()]
        else:
            variables = [self.variables(pair) for pair in (_EXAMPLE, _EXAMPLE.swapped())]
        return [self.messages(variables[q.swapped], q, replies) for q in self._questions]

    def variables(self, pair: Pair) -> dict[str, object]:
        """The dearer ones only if a template uses them."""
        document, first, strategy = pair.document, pair.first, self.strategy
        labels = list(self.words.values())
        if strategy.label_order == "reversed":
            labels.reverse()
        elif strategy.label_order == "shuffled" and "labels" in self._used:
            random.Random(derive_seed(self.seed, pair.fingerprint)).shuffle(labels)
        variables: dict[str, object] = {
            "text": pair.marked(strategy.markers, strategy.context),
            "event1": first.text,
            "event2": pair.second.text,
            "labels": labels,
            "phrase": partial(naming.phrase, document, first),
        }
        if self._used & {"name1", "name2"}:
            variables["name1"], variables["name2"] = naming.names(pair, strategy.context)
        if "sentence" in self._used:
            variables["sentence"] = document.excerpt([naming.sentence_of(document, first)])
        return variables

    def messages(
        self, variables: Mapping[str, object], question: Question, replies: Sequence[str]
    ) -> tuple[Message, ...]:
        """The conversation up to the turn that follows `replies`."""
        variables = {**variables, **dict(question.variables)}
        system = self.strategy.system
        messages = [("system", self._render(system, variables, ()))] if system else []
        messages += self._shown if question.template == self.strategy.template else ()
        for turn, name in enumerate((*self.strategy.earlier_turns, question.template)[: len(replies) + 1]):
            messages.append(("user", self._render(name, variables, replies[:turn])))
            messages += [("assistant", reply) for reply in replies[turn : turn + 1]]
        return tuple(messages)

    def _read(self, name: str) -> set[str]:
        """Load a template and those that it includes; return the variables that they use."""
        if name in self.sources:
            return set()
        try:
            self.sources[name] = self._loader.get_source(self._environment, name)[0]
            tree = self._environment.parse(self.sources[name])
            variables = meta.find_undeclared_variables(tree)
        except TemplateNotFound:
            known = (each for each in self._loader.list_templates() if each.endswith(".jinja"))
            raise InputError(unknown("template", name, known)) from None
        except TemplateSyntaxError as error:
            raise InputError(f"template {name}, line {error.lineno}: {error.message}") from None
        except UnicodeDecodeError:
            raise InputError(f"template {name}: not UTF-8 text; save the file as UTF-8") from None
        return variables.union(*map(self._read, filter(None, meta.find_referenced_templates(tree))))

    def _render(self, name: str, variables: Mapping[str, object], replies: Sequence[str]) -> str:
        try:
            return self._environment.get_template(name).render(variables, replies=list(replies)).strip()
        except Exception as error:  # a template can raise anything, by dividing by zero for one
            frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename.endswith(".jinja")]
            place = f"{Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else name
            known = ", ".join([*variables, "replies"])
            raise InputError(f"template {place}: {first_line(error)}; its variables are {known}") from None
