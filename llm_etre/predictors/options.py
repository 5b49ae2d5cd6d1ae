"""The settings of a model as keyword arguments, for every function that takes a model's name."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar, get_args

from llm_etre.backends.store import Store
from llm_etre.corpora import Input
from llm_etre.prompting.calibration import Calibration
from llm_etre.prompting.strategies import Strategy

F = TypeVar("F", bound=Callable[..., Any])


class ModelOptions(TypedDict, total=False):
    """Each is the option of that name in `llm-etre predict --help`, or a key of an experiment's model."""

    progress: bool | str
    # A prompt
    strategy: str | Strategy
    prompts: str | Path
    overrides: Mapping[str, Any]
    vars: Mapping[str, Any]
    samples: int
    vote: Literal["majority", "confidence"]
    early_stop: bool
    temperature: float
    seed: int
    method: Literal["auto", "score", "generate"]
    context: int
    both_orders: bool
    examples: Input
    shots: int
    selection: Literal["balanced", "scheme", "fixed", "similar"]
    calibration: str | Path | Calibration
    store: bool | str | Path | Store
    max_tokens: int
    reasoning: bool
    # A model in this process
    device: str
    dtype: str
    revision: str
    batch_tokens: int
    # A server
    base_url: str
    api_key: str
    concurrency: int
    timeout: float
    max_wait: float
    price: Mapping[str, float]
    max_cost: float
    confirm: bool | Callable[[str], bool]
    batch: bool
    extra: Mapping[str, object]
    omit: Sequence[str]
    token_field: Literal["max_tokens", "max_completion_tokens"]
    cache_breakpoint: bool
    allow_mixed_models: bool
    # An encoder
    decoding: str
    mapping: Mapping[str, str]


def spelled_out(function: F) -> F:
    """Show `**options: Unpack[...]` as its keywords in help() and in a notebook's completion."""
    signature = inspect.signature(function)
    *own, rest = signature.parameters.values()
    keywords = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=..., annotation=kind)
        for name, kind in get_args(rest.annotation)[0].__annotations__.items()
    ]
    function.__signature__ = signature.replace(parameters=[*own, *keywords])  # type: ignore[attr-defined]
    return function
