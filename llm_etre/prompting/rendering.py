"""A strategy's templates, filled in for one pair."""

import random
import traceback
from collections.abc import Sequence
from pathlib import Path

from jinja2 import FileSystemLoader, StrictUndefined, TemplateNotFound, TemplateSyntaxError, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from llm_etre.algebra import Scheme
from llm_etre.algebra.scheme import spelling
from llm_etre.backends.protocol import Message
from llm_etre.documents import Pair
from llm_etre.errors import InputError, first_line, unknown
from llm_etre.hashing import derive_seed, fingerprint
from llm_etre.prompting.questions import PointQuestion, questions_for
from llm_etre.prompting.strategies import Strategy, prompt_folders

_EXAMPLE = Pair.from_marked("She <e1>packed</e1>, then <e2>left</e2>.")


class Renderer:
    """Reads and tries every template at once, so that a broken one fails before any model loads."""

    def __init__(self, strategy: Strategy, scheme: Scheme, seed: int, prompts: str | Path | None) -> None:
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
        variables: set[str] = set()
        for name in filter(None, (strategy.system, *self.turns)):
            variables |= self._read(name)
        self.questions = questions_for(strategy.asks, scheme)
        self.examples()
        for needed in ("text", *(("point", "order") if strategy.asks == "points" else ())):
            if needed not in variables:
                raise InputError(f"template {strategy.template} never uses {{{{ {needed} }}}}; add it")

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.sources)

    def examples(self) -> list[tuple[Message, ...]]:
        replies = ["(the model's reply)"] * len(self.strategy.earlier_turns)
        return [self.messages(self.variables(_EXAMPLE), question, replies) for question in self.questions]

    def variables(self, pair: Pair) -> dict[str, object]:
        labels = list(self.words.values())
        if self.strategy.label_order == "reversed":
            labels.reverse()
        elif self.strategy.label_order == "shuffled":
            random.Random(derive_seed(self.seed, pair.fingerprint)).shuffle(labels)
        text = pair.marked(self.strategy.markers, self.strategy.context)
        return {"text": text, "event1": pair.first.text, "event2": pair.second.text, "labels": labels}

    def messages(
        self, variables: dict[str, object], question: PointQuestion | None, replies: Sequence[str]
    ) -> tuple[Message, ...]:
        """The conversation up to the turn that follows `replies`."""
        if question:
            variables = variables | {"point": question.point, "order": question.order}
        system = self.strategy.system
        messages = [("system", self._render(system, variables, ()))] if system else []
        for turn, name in enumerate(self.turns[: len(replies) + 1]):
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

    def _render(self, name: str, variables: dict[str, object], replies: Sequence[str]) -> str:
        try:
            return self._environment.get_template(name).render(variables, replies=list(replies)).strip()
        except Exception as error:  # a template can raise anything, by dividing by zero for one
            frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename.endswith(".jinja")]
            place = f"{Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else name
            known = ", ".join([*variables, "replies"])
            raise InputError(f"template {place}: {first_line(error)}; its variables are {known}") from None
