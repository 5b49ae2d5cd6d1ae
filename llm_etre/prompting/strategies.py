"""A strategy is data: templates and a few settings, in a folder's strategies.toml."""

from pathlib import Path
from typing import Literal, Self

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from llm_etre.errors import InputError, unknown
from llm_etre.files import bundled
from llm_etre.settings import Settings, read_toml, validate

DEFAULT_STRATEGY = "unified"


class Strategy(Settings):
    description: str = ""
    template: str  # the question whose reply is read
    system: str | None = None
    earlier_turns: tuple[str, ...] = ()  # asked first; their replies stay in the conversation
    asks: Literal["label", "points"] = "label"
    free_text: bool = False  # the reply reasons, so it cannot be scored
    label_order: Literal["shuffled", "scheme", "reversed"] = "shuffled"
    words: dict[str, str] = {}  # noqa: RUF012 - pydantic copies it
    markers: tuple[str, str, str, str] = ("###", "", "***", "")
    context: NonNegativeInt = 1
    samples: PositiveInt = 1
    temperature: NonNegativeFloat | None = None
    max_tokens: PositiveInt | None = None

    @model_validator(mode="after")
    def _words_are_for_labels(self) -> Self:
        if self.words and self.asks != "label":
            raise ValueError('`words` names labels, so it needs asks = "label"')
        return self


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
        used = {name for s in strategies.values() for name in (s.template, s.system, *s.earlier_turns)}
        for template in sorted(folder.glob("[!_.]*.jinja")):
            if template.name not in used:
                strategies[template.stem] = Strategy(template=template.name)
    return strategies


def load_strategy(name: str, prompts: str | Path | None = None) -> Strategy:
    strategies = load_strategies(prompts)
    if name not in strategies:
        raise InputError(unknown("strategy", name, strategies))
    return strategies[name]
