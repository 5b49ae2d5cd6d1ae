"""A strategy is data: templates and a few settings, in a folder's strategies.toml."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from llm_etre._util.files import bundled
from llm_etre._util.settings import Settings, read_toml, validate
from llm_etre.errors import InputError, unknown

DEFAULT_STRATEGY = "cues"
_KINDS_BY_KEY = {
    "words": ("label",),
    "both_orders": ("points", "could", "order"),
    "choices": ("could", "order"),
    "cues": ("order",),
    "shots": ("label", "points", "could", "order"),
}


class Cue(Settings):
    """A further question, often about the first event alone. A calibration gives it its weight."""

    template: str
    choices: Annotated[tuple[str, ...], Field(min_length=2)]


class Strategy(Settings):
    description: str = ""
    template: str  # the question whose reply is read
    system: str | None = None
    earlier_turns: tuple[str, ...] = ()  # asked first; their replies stay in the conversation
    asks: Literal["label", "points", "could", "order", "passage"] = "label"
    both_orders: bool = False
    choices: tuple[str, str] | None = None  # in place of before and after, or of yes and no
    cues: dict[str, Cue] = {}  # noqa: RUF012 - pydantic copies it
    passage_events: Annotated[int, Field(ge=2)] = 16
    free_text: bool = False  # the reply reasons, so it cannot be scored
    label_order: Literal["shuffled", "scheme", "reversed"] = "shuffled"
    words: dict[str, str] = {}  # noqa: RUF012 - pydantic copies it
    markers: tuple[str, str, str, str] = ("###", "", "***", "")
    context: NonNegativeInt = 1
    samples: PositiveInt = 1
    temperature: NonNegativeFloat | None = None
    early_stop: bool = False
    shots: NonNegativeInt = 0
    max_tokens: PositiveInt | None = None

    @model_validator(mode="before")
    @classmethod
    def _order_is_asked_both_ways(cls, data: Any) -> Any:
        return (
            {"both_orders": True} | data if isinstance(data, dict) and data.get("asks") == "order" else data
        )

    @model_validator(mode="after")
    def _suits_what_it_asks(self) -> Self:
        for key, kinds in _KINDS_BY_KEY.items():
            if getattr(self, key) and self.asks not in kinds:
                raise ValueError(f"`{key}` needs a strategy that asks for {' or '.join(kinds)}")
        if self.asks == "order" and (not self.both_orders or "order" in self.cues):
            raise ValueError("a strategy that asks for the order does so in both, and no cue has that name")
        if self.earlier_turns and (self.shots or self.cues):
            raise ValueError("`earlier_turns` cannot be combined with `shots` or `cues`")
        return self

    @property
    def templates(self) -> list[str]:
        cues = (cue.template for cue in self.cues.values())
        return list(filter(None, (self.system, *self.earlier_turns, self.template, *cues)))


def prompt_folders(prompts: str | Path | None = None) -> list[Path]:
    """The user's folder goes first, so that its files replace bundled ones of the same name."""
    if prompts is not None and not Path(prompts).is_dir():
        raise InputError(f"no such prompts folder: {prompts}")
    return [*([] if prompts is None else [Path(prompts)]), bundled("prompts")]


def load_strategies(prompts: str | Path | None = None) -> dict[str, Strategy]:
    """A template that no strategy names, and that starts with no underscore, is a strategy of its own."""
    strategies: dict[str, Strategy] = {}
    for folder in reversed(prompt_folders(prompts)):
        path = folder / "strategies.toml"
        for name, table in read_toml(path).items() if path.exists() else ():
            strategies[name] = validate(Strategy, table, f"{path}: [{name}]")
        used = {name for s in strategies.values() for name in s.templates}
        for template in sorted(folder.glob("[!_.]*.jinja")):
            if template.name not in used:
                strategies[template.stem] = Strategy(template=template.name)
    return strategies


def load_strategy(name: str, prompts: str | Path | None = None) -> Strategy:
    strategies = load_strategies(prompts)
    if name not in strategies:
        raise InputError(unknown("strategy", name, strategies))
    return strategies[name]
