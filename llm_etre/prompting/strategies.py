"""A strategy is data: templates and a few settings, in a folder's strategies.toml."""

import tomllib
from collections.abc import Iterable, Mapping
from datetime import date, time
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    model_validator,
)

from llm_etre._util.files import bundled, leaves, read_text
from llm_etre._util.settings import Settings, read_toml, validate
from llm_etre.algebra import Scheme
from llm_etre.errors import InputError, unknown
from llm_etre.prompting.kinds import KINDS, QuestionKind

DEFAULT_STRATEGY = "cues"
Selection = Literal["balanced", "scheme", "fixed", "similar"]
Vote = Literal["majority", "confidence"]

_OWN_VARIABLES = {
    "text",
    "date",
    "event1",
    "event2",
    "name1",
    "name2",
    "sentence",
    "phrase",
    "labels",
    "vars",
}
_OWN_VARIABLES |= {"replies", "point", "point1", "point2", "order", "events", "answer", "points"}
_KIND_KEYS = sorted({key for kind in KINDS.values() for key in kind.keys})
# Recorded only where they are set, so that a run without them has the description that format 1 gave it.
_OPTIONAL_IN_RECORDS = ("vars", "whole_document", "ranges", "rationale", "vote")


class IncoherentStrategy(InputError):
    """Each key is valid, but together they mean nothing. A grid skips such a cell."""


class Cue(Settings):
    """A further question, often about the first event alone. A calibration gives it its weight."""

    template: str
    choices: Annotated[tuple[str, ...], Field(min_length=2)]


class Strategy(Settings):
    description: str = ""
    template: str  # the question whose reply is read
    system: str | None = None
    earlier_turns: tuple[str, ...] = ()  # asked first; their replies stay in the conversation
    vars: dict[str, JsonValue] = {}  # noqa: RUF012 - pydantic copies it
    asks: Literal["label", "points", "could", "order", "passage"] = "label"
    both_orders: bool = False
    choices: tuple[str, str] | None = None  # in place of before and after, or of yes and no
    cues: dict[str, Cue] = {}  # noqa: RUF012
    passage_events: Annotated[int, Field(ge=2)] = 16
    ranges: bool = False  # a passage's positions may be ranges
    free_text: bool = False  # the reply reasons, so it cannot be scored
    label_order: Literal["shuffled", "scheme", "reversed"] = "shuffled"
    words: dict[str, str] = {}  # noqa: RUF012
    markers: tuple[str, str, str, str] = ("###", "", "***", "")
    context: NonNegativeInt = 1
    whole_document: bool = False
    samples: PositiveInt = 1
    temperature: NonNegativeFloat | None = None
    vote: Vote = "majority"
    early_stop: bool = False
    shots: NonNegativeInt = 0
    selection: Selection = "balanced"
    rationale: str | None = None  # a template that reasons for an example with no rationale of its own
    max_tokens: PositiveInt | None = None

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_its_kind(cls, data: Any) -> Any:
        kind = KINDS.get(str(data.get("asks"))) if isinstance(data, dict) else None
        return {**kind.defaults, **data} if kind else data

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        for key in _KIND_KEYS:
            if getattr(self, key) and key not in KINDS[self.asks].keys:
                kinds = " or ".join(asks for asks, kind in KINDS.items() if key in kind.keys)
                raise IncoherentStrategy(f"`{key}` needs a strategy that asks for {kinds}")
        if problem := KINDS[self.asks].conflict(self):
            raise IncoherentStrategy(problem)
        if self.earlier_turns and (self.shots or self.cues):
            raise IncoherentStrategy("`earlier_turns` cannot be combined with `shots` or `cues`")
        if self.samples > 1 and self.temperature == 0:
            raise IncoherentStrategy(
                f"{self.samples} samples at temperature 0 would all be the same; raise it"
            )
        if self.early_stop and self.vote == "confidence":
            raise IncoherentStrategy(
                "`early_stop` counts whole votes, and cannot be combined with a weighted vote"
            )
        if taken := self.vars.keys() & _OWN_VARIABLES:
            raise ValueError(f"vars.{min(taken)}: templates have a variable of that name already; rename it")
        return self

    @property
    def templates(self) -> list[str]:
        cues = (cue.template for cue in self.cues.values())
        return list(filter(None, (self.system, *self.earlier_turns, self.template, *cues, self.rationale)))

    @property
    def sentences(self) -> int:
        """How many show on each side of the events."""
        return 10**9 if self.whole_document else self.context

    def kind(self, scheme: Scheme) -> QuestionKind:
        return KINDS[self.asks](self, scheme)

    def changed(self, overrides: Mapping[str, Any], source: object = "") -> "Strategy":
        """`vars`, `words` and `cues` change entry by entry, also as `vars.NAME`; an empty table clears."""
        settings = self.model_dump(exclude_unset=True)
        for dotted, value in overrides.items():
            key, _, entry = dotted.partition(".")
            value = {entry: value} if entry else value
            is_merged = value and isinstance(value, Mapping) and isinstance(settings.get(key), dict)
            settings[key] = {**settings[key], **value} if is_merged else value
        try:
            return validate(Strategy, settings, source)
        except InputError as error:  # pydantic has wrapped the cause
            cause = error.__context__
            inner = (
                cause.errors()[0].get("ctx", {}).get("error") if isinstance(cause, ValidationError) else None
            )
            raise (
                IncoherentStrategy(str(error)) if isinstance(inner, IncoherentStrategy) else error
            ) from None

    def record(self) -> dict[str, Any]:
        """As plain data, which `from_record` reads."""
        left_out = {"description", *(_OPTIONAL_IN_RECORDS - self.model_dump(exclude_defaults=True).keys())}
        if not self.shots or self.selection == "scheme":
            left_out.add("selection")
        return self.model_dump(mode="json", exclude=left_out)

    @classmethod
    def from_record(cls, record: Mapping[str, Any], source: object = "") -> "Strategy":
        return validate(cls, {"selection": "scheme", **record}, source)


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """From KEY=VALUE, as on a command line. A value is TOML, or else plain text."""
    overrides = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, such as label_order=reversed, and not {assignment!r}")
        try:
            parsed = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            parsed = value
        overrides[key.strip()] = value if isinstance(parsed, date | time) else parsed
    return overrides


def prompt_folders(prompts: str | Path | None = None) -> list[Path]:
    """The user's folder goes first, so that its files replace bundled ones of the same name."""
    if prompts is not None and not Path(prompts).is_dir():
        raise InputError(f"no such prompts folder: {prompts}")
    return [*([] if prompts is None else [Path(prompts)]), bundled("prompts")]


def refuse_outside(path: Path, folder: Path) -> None:
    """Someone else's folder must not put this machine's files into a prompt."""
    if leaves(path, folder):
        raise InputError(f"{path} is a link that leads outside {folder}; copy the file into the folder")


def load_strategies(prompts: str | Path | None = None) -> dict[str, Strategy]:
    """A template that no strategy names, and that starts with no underscore, is a strategy of its own."""
    if prompts is not None:
        refuse_outside(Path(prompts, "strategies.toml"), Path(prompts))
    contents = []
    for folder in reversed(prompt_folders(prompts)):
        path = folder / "strategies.toml"
        names = tuple(sorted(template.name for template in folder.glob("[!_.]*.jinja")))
        contents.append((path, read_text(path) if path.exists() else "", names))
    return dict(_strategies(*contents))


def load_strategy(
    name: str, prompts: str | Path | None = None, overrides: Mapping[str, Any] | None = None
) -> Strategy:
    strategies = load_strategies(prompts)
    if name not in strategies:
        raise InputError(unknown("strategy", name, strategies))
    return strategies[name].changed(overrides, name) if overrides else strategies[name]


def resolve_strategy(
    strategy: str | Strategy | None, scheme: Scheme, prompts: str | Path | None, overrides: Mapping[str, Any]
) -> tuple[str, Strategy]:
    """With its name. Without one, the default, or classification where that cannot answer in the scheme."""
    if isinstance(strategy, Strategy):
        return strategy.template, strategy.changed(overrides, strategy.template)
    if strategy is None:
        obstacle = load_strategy(DEFAULT_STRATEGY, prompts).kind(scheme).obstacle
        strategy = "classification" if obstacle else DEFAULT_STRATEGY
    return strategy, load_strategy(strategy, prompts, overrides)


@lru_cache(16)  # by content, so the cells of a grid share the work and an edited file is never stale
def _strategies(*folders: tuple[Path, str, tuple[str, ...]]) -> dict[str, Strategy]:
    """Each folder is its strategies.toml, that file's text, and the names of its templates."""
    strategies: dict[str, Strategy] = {}
    for path, text, templates in folders:
        try:
            tables = tomllib.loads(text)
        except tomllib.TOMLDecodeError:
            tables = read_toml(path)  # which words the error
        known = {Path(name).stem: Strategy(template=name) for name in templates} | strategies
        strategies |= {name: _built((name,), tables, known, path) for name in tables}
        used = {name for strategy in strategies.values() for name in strategy.templates}
        strategies |= {Path(name).stem: Strategy(template=name) for name in templates if name not in used}
    return strategies


def _built(
    chain: tuple[str, ...], tables: Mapping[str, Any], known: Mapping[str, Strategy], path: Path
) -> Strategy:
    """The last of `chain`, in which each extends the next. One that extends its own name takes `known`'s."""
    table, source = tables[chain[-1]], f"{path}: [{chain[-1]}]"
    if isinstance(table, dict) and "extends" in table:
        raise InputError(f"{source}: {unknown('key', 'extends', ['extend'])}")
    if not isinstance(table, dict) or "extend" not in table:
        return validate(Strategy, table, source)
    name = str(table["extend"])
    if name in chain[:-1]:
        raise InputError(f"{path}: {' extends '.join((*chain, name))}, which is a circle")
    if name in tables and name != chain[-1]:
        base = _built((*chain, name), tables, known, path)
    elif name in known:
        base = known[name]
    else:
        raise InputError(f"{source}: extend: {unknown('strategy', name, {*known, *tables} - {name})}")
    return base.changed({"description": ""} | {k: v for k, v in table.items() if k != "extend"}, source)
