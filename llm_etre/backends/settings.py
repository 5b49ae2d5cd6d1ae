"""The settings of one model, the same on the command line, in Python and in an experiment file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

from pydantic import JsonValue, PositiveFloat, PositiveInt, model_validator

from llm_etre._util.settings import Settings
from llm_etre.backends.money import Budget, Price

DEFAULT_MODEL = "hf:flan-t5-base"
THINKING_TOKENS = 4096  # on top of a reply's limit, for a model that reasons first

_KEYS_BY_KIND = {
    "hf": {"revision", "device", "dtype", "batch_tokens"},
    "openai": {"base_url", "concurrency", "timeout", "max_wait", "price", "batch", "extra", "omit"}
    | {"token_field", "cache_breakpoint", "allow_mixed_models"},
}
# Request fields that change what is asked or what it can cost, and so have settings of their own.
_RESERVED = {"model", "messages", "stream", "n", "temperature", "seed", "max_tokens", "max_completion_tokens"}


def is_encoder(model: object) -> bool:
    return str(model).startswith("encoder:")


class ModelSettings(Settings):
    model: str = DEFAULT_MODEL
    max_tokens: PositiveInt | None = None  # replaces the strategy's limit
    reasoning: bool | None = None  # whether it thinks first; by default, as its template or replies show

    revision: str | None = None
    device: str = "auto"
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    batch_tokens: PositiveInt | None = None

    base_url: str | None = None
    concurrency: PositiveInt = 16
    timeout: PositiveFloat = 300  # for a whole reply
    max_wait: PositiveFloat | None = None  # between attempts, unless the server asks for more
    price: Price | None = None
    batch: bool = False
    extra: dict[str, JsonValue] = {}  # noqa: RUF012 - pydantic copies it
    omit: tuple[Literal["n", "temperature", "seed", "logprobs", "response_format"], ...] = ()
    token_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    cache_breakpoint: bool | None = None
    allow_mixed_models: bool = False  # go on if the server changes the model behind the name

    @model_validator(mode="after")
    def _suits_its_kind(self) -> Self:
        if self.kind not in _KEYS_BY_KIND or not self.name:
            raise ValueError(
                f"unknown model {self.model!r}; write openai:NAME, hf:ID|PRESET|PATH or encoder:PATH"
            )
        for kind, keys in _KEYS_BY_KIND.items():
            if kind != self.kind and (foreign := keys & self.model_fields_set):
                raise ValueError(f"{min(foreign)} is a setting of {kind}: models, and not of {self.model}")
        if reserved := _RESERVED & self.extra.keys():
            raise ValueError(f"extra cannot set {min(reserved)}; use the setting for it")
        return self

    @property
    def kind(self) -> str:
        return self.model.partition(":")[0]

    @property
    def name(self) -> str:
        return self.model.partition(":")[2]


@dataclass(frozen=True)
class Access:
    """What the user grants a model. None of it can come from an experiment file."""

    budget: Budget = field(default_factory=Budget)
    store: Path | None = None  # the store's folder, where batches are tracked
    api_key: str | None = field(default=None, repr=False)
    allowed_hosts: Sequence[str] | None = None  # None where the user wrote the URL themselves

    @property
    def is_for_file(self) -> bool:
        """Whether the model's settings come from an experiment file, which someone else may have written."""
        return self.allowed_hosts is not None
