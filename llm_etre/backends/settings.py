"""The settings of one model, the same on the command line, in Python and in an experiment file."""

from typing import Literal

from pydantic import PositiveInt, field_validator

from llm_etre.settings import Settings

DEFAULT_MODEL = "hf:flan-t5-base"
KINDS = ("hf",)


class ModelSettings(Settings):
    model: str = DEFAULT_MODEL
    max_tokens: PositiveInt | None = None  # replaces the strategy's limit
    revision: str | None = None
    device: str = "auto"
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    batch_tokens: PositiveInt | None = None

    @field_validator("model")
    @classmethod
    def _has_kind(cls, model: str) -> str:
        kind, _, name = model.partition(":")
        if kind not in KINDS or not name:
            raise ValueError(f"unknown model {model!r}; write hf:ID, hf:PRESET or hf:PATH")
        return model

    @property
    def name(self) -> str:
        return self.model.partition(":")[2]
