"""Every setting of a training run."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from llm_etre._util.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]

# Appendix D's best settings for BERT-base.
PAPER = {
    "base": "google-bert/bert-base-uncased",
    "context": 1,
    "epochs": 1,
    "batch_size": 16,
    "learning_rate": 2e-5,
    "head_learning_rate": None,
    "frozen": 0,
}


class Recipe(Settings):
    """The defaults are those of the window encoding; `encoding = "pair"` brings the paper's."""

    base: str = "FacebookAI/roberta-large"
    encoding: Literal["window", "pair"] = "window"
    head: Literal["unified", "classifier"] = "unified"
    context: NonNegativeInt = 0  # sentences on each side of the events' own
    epochs: PositiveInt | None = None  # None: four, or more where the data is small
    patience: PositiveInt = 3  # epochs without a better dev score, after which training stops
    batch_size: PositiveInt = 8  # windows, or pairs
    learning_rate: PositiveFloat = 3e-5
    head_learning_rate: PositiveFloat | None = 5e-4  # None: the encoder's
    warmup: Share = 0.1
    frozen: Share = 0.5  # the share of layers, from the bottom, that stay as they are, with the embeddings
    tau: PositiveFloat = 10  # equation 4's temperature; the pair encoding's unified head alone has one
    fraction: Annotated[float, Field(gt=0, le=1)] = 1  # of the training pairs (Table 3)
    seed: int = 0

    @model_validator(mode="before")
    @classmethod
    def _papers_defaults(cls, data: Any) -> Any:
        return PAPER | data if isinstance(data, dict) and data.get("encoding") == "pair" else data
