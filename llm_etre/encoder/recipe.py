"""Every setting of a training run."""

from typing import Annotated, Any, Literal, TypedDict

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from llm_etre._util.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]

GENERAL = "encoder:general"
MAX_REPEATS = 2  # of a small corpus in an epoch of windows or pairs
LEAST_STEPS, LEAST_EPOCHS, MOST_EPOCHS = 240, 4, 20  # where `epochs` is not given
MOST_PAIRS = 80  # that a sequence counts for: its pairs are far from independent
AVERAGED = 1 / 3  # the share of a run's steps that the moving average of its weights spans
SCHEDULE = (LEAST_STEPS, LEAST_EPOCHS, MOST_EPOCHS, MOST_PAIRS, AVERAGED)
# What the other encodings change. The pair encoding's are Appendix D's best settings for BERT-base.
_DEFAULTS = {
    "pair": {
        "base": "google-bert/bert-base-uncased",
        "rank": 0,
        "context": 1,
        "epochs": 1,
        "batch_size": 16,
        "learning_rate": 2e-5,
    },
    "window": {
        "base": "FacebookAI/roberta-large",
        "rank": 0,
        "batch_size": 8,
        "learning_rate": 3e-5,
        "head_learning_rate": 5e-4,
        "frozen": 0.5,
    },
}


class Recipe(Settings):
    """The defaults are those of the passage encoding; another `encoding` brings its own."""

    base: str = GENERAL  # a checkpoint to go on from, or a bare model
    encoding: Literal["passage", "window", "pair"] = "passage"
    head: Literal["unified", "classifier", "soft-logic"] = "unified"  # the last is the paper's own
    rank: NonNegativeInt = 16  # of the LoRA adapter; with 0, the model's own weights are trained
    passage_tokens: Annotated[int, Field(ge=16)] = 384
    context: NonNegativeInt = 0  # sentences on each side of the events' own, where no passage holds both
    epochs: PositiveInt | None = None  # None: four, or more where the data is small
    patience: PositiveInt = 3  # epochs without a better dev score, after which training stops
    batch_size: PositiveInt | None = None  # sequences; None: as many as fit `batch_tokens`
    batch_tokens: PositiveInt = 768
    learning_rate: PositiveFloat = 7e-4
    head_learning_rate: PositiveFloat | None = None  # None: the encoder's
    warmup: Share = 0.1
    frozen: Share = 0  # the share of layers, from the bottom, that stay as they are
    tau: PositiveFloat = 10  # equation 4's temperature, for the paper's head alone
    distillation: NonNegativeFloat = 0.5  # the weight of a starting checkpoint's own answers
    fraction: Annotated[float, Field(gt=0, le=1)] = 1  # of the training pairs (Table 3), or of the texts
    seed: int = 0

    @model_validator(mode="before")
    @classmethod
    def _defaults(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        own: dict[str, Any] = _DEFAULTS.get(str(data.get("encoding")), {})
        if not own and data.get("rank") == 0:
            own = {"learning_rate": 3e-5, "head_learning_rate": 5e-4}
        elif not own and str(data.get("base", GENERAL)).startswith("encoder:"):
            own = {"learning_rate": 3e-4}  # so that little data does not undo what it knows
        return own | data

    @property
    def is_joint(self) -> bool:
        """Whether the head gives one distribution over all four point pairs, as the bundled model's does."""
        return (self.encoding, self.head) == ("passage", "unified")

    @property
    def is_symmetric(self) -> bool:
        """Whether swapping the events mirrors the answer by construction. If not, training must teach it."""
        return self.encoding != "pair" and self.head != "soft-logic"


class RecipeKeys(TypedDict, total=False):
    """Recipe's keys as a function's signature."""

    base: str
    encoding: str
    head: str
    rank: int
    passage_tokens: int
    context: int
    epochs: int
    patience: int
    batch_size: int
    batch_tokens: int
    learning_rate: float
    head_learning_rate: float
    warmup: float
    frozen: float
    tau: float
    distillation: float
    fraction: float
    seed: int
