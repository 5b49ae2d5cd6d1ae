"""The keys of an experiment file."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from llm_etre._util.settings import Settings
from llm_etre.backends.settings import DEFAULT_MODEL, ModelSettings
from llm_etre.encoder.decoding import Decoding
from llm_etre.encoder.predictor import EncoderSettings
from llm_etre.errors import InputError, unknown
from llm_etre.evaluation.published import PublishedFigure
from llm_etre.predictors.cascade import CascadeSettings
from llm_etre.predictors.ensemble import EnsembleSettings, Probability
from llm_etre.prompting.predictor import PromptSettings
from llm_etre.prompting.strategies import Strategy


class CellSettings(PromptSettings):
    """The keys that a grid can vary, besides the other keys of a strategy."""

    input: str
    sample: PositiveInt | None = None  # so many of the input's pairs, drawn at random
    scheme: str | None = None
    model: str = DEFAULT_MODEL
    head: str | None = None
    fraction: float | None = None
    decoding: Decoding | None = None
    weights: tuple[PositiveFloat, ...] | None = None
    threshold: Probability | None = None
    min_confidence: Probability | None = None


class EncoderEntry(EncoderSettings):
    """A checkpoint, or the corpora and recipe from which to train one."""

    model: str | None = None
    input: str | None = None  # in place of the experiment's
    train: tuple[str, ...] = ()
    dev: tuple[str, ...] = ()
    recipe: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies it


class CodeEntry(Settings):
    """A user's own predictor or backend."""

    model: str
    max_tokens: PositiveInt | None = None
    is_backend: bool = False  # found out from the code


Member = str | dict[str, Any]  # a model's name, or a table of it and the keys that the member has of its own


class EnsembleEntry(EnsembleSettings):
    ensemble: list[Member] = Field(min_length=2)


class CascadeEntry(CascadeSettings):
    cascade: list[Member] = Field(min_length=2)


Entry = ModelSettings | EncoderEntry | CodeEntry | EnsembleEntry | CascadeEntry


class ExperimentFile(Settings):
    """What stands at the top besides the cells' keys."""

    description: str = ""
    prompts: str | None = None
    limit: PositiveInt | None = None
    checkpoints: str = "checkpoints"  # the folder for encoders that are trained here
    design: Literal["factorial", "one-at-a-time"] = "factorial"
    models: dict[str, dict[str, Any]] = {}  # noqa: RUF012 - pydantic copies it
    grid: dict[str, Any] = {}  # noqa: RUF012
    variants: dict[str, dict[str, Any]] = {}  # noqa: RUF012 - named sets of keys, each crossed with the grid
    base: dict[str, Any] = {}  # noqa: RUF012 - reference levels, where they are not the first
    exclude: list[dict[str, Any]] = []  # noqa: RUF012
    published: list[PublishedFigure] = []  # noqa: RUF012

    @model_validator(mode="after")
    def _is_outside_the_grid(self) -> Self:
        if misplaced := self.grid.keys() & {"design", "base", "exclude"}:
            raise ValueError(
                f"{min(misplaced)} is no factor; move it above [grid], or into a table of its own"
            )
        return self


CELL_KEYS = [*dict.fromkeys([*CellSettings.model_fields, *Strategy.model_fields])]
CELL_KEYS.remove("description")
TABLE_KEYS = ("vars", "words", "cues")  # their entries are keys too, as in vars.NAME
LIST_KEYS = ("markers", "choices", "earlier_turns", "weights")  # one value of these is a list
TRAINING_KEYS = {"head", "fraction", "seed"}
COMBINING_KEYS = {"weights", "threshold", "min_confidence"}


def flattened(table: Mapping[str, Any], source: object, known: list[str] = CELL_KEYS) -> dict[str, Any]:
    """With `vars = {a = 1}` as `vars.a = 1`, and with every key checked."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if key not in known and key.partition(".")[0] not in TABLE_KEYS:
            raise InputError(f"{source}: {unknown('key', key, known)}")
        is_table = key in TABLE_KEYS and isinstance(value, Mapping) and value
        flat |= {f"{key}.{name}": entry for name, entry in value.items()} if is_table else {key: value}
    return flat
