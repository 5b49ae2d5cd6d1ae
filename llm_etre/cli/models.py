"""The options that choose a model, for every command that takes one."""

import json
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from llm_etre.cli import options
from llm_etre.cli.prompts import Overrides
from llm_etre.errors import InputError

if TYPE_CHECKING:
    from llm_etre.predictors.factory import ModelSpec


@dataclass(frozen=True)
class ModelChoice:
    model: Annotated[
        str | None,
        Option("--model", "-m", help="openai:NAME, hf:ID|PRESET|PATH, encoder:PATH or py:MODULE:NAME."),
    ] = None
    strategy: Annotated[str | None, Option("--strategy", "-s", help="See `prompts list`.")] = None
    samples: Annotated[int | None, Option(metavar="N", help="Vote over N sampled answers.")] = None
    vote: Annotated[str | None, Option(help="majority, or confidence.")] = None
    early_stop: Annotated[bool | None, Option(help="Stop sampling once the vote is settled.")] = None
    temperature: Annotated[float | None, Option(help="Default: 0, or 0.7 with several samples.")] = None
    seed: Annotated[int | None, Option(help="For shuffles, samples and examples. Default: 0.")] = None
    method: Annotated[str | None, Option(help="auto, score (the choices) or generate.")] = None
    context: Annotated[int | None, Option(metavar="N", help="Sentences on each side.")] = None
    both_orders: Annotated[bool | None, Option(help="Also ask with the events swapped.")] = None
    examples: Annotated[str | None, Option(metavar="INPUT", help="Labelled pairs for few-shot prompts.")] = (
        None
    )
    shots: Annotated[int | None, Option(metavar="N", help="How many of them. Default: 6.")] = None
    selection: Annotated[str | None, Option(help="Of those: balanced, scheme, fixed or similar.")] = None
    calibration: Annotated[str | None, Option(metavar="FILE", help="Or auto (the default), or none.")] = None
    overrides: Overrides = None
    prompts: options.Prompts = None
    no_store: options.NoStore = False
    max_tokens: Annotated[int | None, Option(metavar="N", help="The longest reply.")] = None
    device: Annotated[str | None, Option(help="auto, cuda, cuda:N, mps or cpu.")] = None
    dtype: Annotated[str | None, Option(help="auto, float32, bfloat16 or float16.")] = None
    revision: Annotated[str | None, Option(help="A hub model's branch, tag or commit.")] = None
    batch_tokens: Annotated[int | None, Option(metavar="N", help="Lower it to save memory.")] = None
    reasoning: Annotated[bool | None, Option(help="Whether the model thinks first. Default: found out.")] = (
        None
    )
    base_url: Annotated[str | None, Option(metavar="URL", help="An OpenAI-compatible server.")] = None
    api_key_env: Annotated[
        str | None, Option(metavar="NAME", help="The variable with that server's key.")
    ] = None
    concurrency: Annotated[int | None, Option(metavar="N", help="Requests in flight. Default: 16.")] = None
    timeout: Annotated[float | None, Option(metavar="SECONDS", help="For one reply. Default: 300.")] = None
    max_wait: Annotated[
        float | None, Option(metavar="SECONDS", help="The longest pause between attempts.")
    ] = None
    extra: Annotated[str | None, Option(metavar="JSON", help="More request fields.")] = None
    price: Annotated[str | None, Option(metavar="IN,OUT", help="Dollars for a million tokens.")] = None
    max_cost: options.MaxCost = None
    yes: options.Yes = False
    batch: options.Batch = False
    allow_mixed_models: Annotated[
        bool | None,
        Option("--allow-mixed-models", help="Go on if the server changes the model behind the name."),
    ] = None
    decoding: Annotated[
        str | None, Option(help="An encoder's: auto, threshold, argmax, hard or definite.")
    ] = None

    @property
    def is_encoder(self) -> bool:
        from llm_etre.backends.settings import is_encoder

        return is_encoder(self.model)

    @property
    def files(self) -> list[str]:
        """What it reads, and so no output may replace."""
        return list(filter(None, (self.examples, self.calibration)))

    def settings(self) -> dict[str, Any]:
        """The arguments of `open_predictor`."""
        from llm_etre._util.settings import given
        from llm_etre.cli.estimates import ask
        from llm_etre.prompting.strategies import parse_overrides

        values: dict[str, Any] = asdict(self) | {"batch": self.batch or None}
        no_store, yes, key = (values.pop(name) for name in ("no_store", "yes", "api_key_env"))
        values |= {"extra": self.extra and _json(self.extra), "price": self.price and _price(self.price)}
        values["overrides"] = parse_overrides(self.overrides) if self.overrides else None
        return given(**values, api_key=_key(key), store=not no_store, confirm=yes or ask)

    def spec(self) -> "ModelSpec":
        from llm_etre.predictors.factory import ModelSpec

        settings = self.settings()
        return ModelSpec(settings.pop("model", None), settings)


def takes_model(command: Callable[..., None]) -> Callable[..., None]:
    """Show the command's parameter `choice` as the options of ModelChoice."""
    shared = signature(ModelChoice).parameters
    parameters = [
        each.replace(kind=Parameter.KEYWORD_ONLY)
        for own in signature(command).parameters.values()
        for each in (shared.values() if own.name == "choice" else [own])
    ]

    @wraps(command)
    def run(**values: Any) -> None:
        command(choice=ModelChoice(**{name: values.pop(name) for name in shared}), **values)

    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _json(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError as error:
        raise InputError(f"""--extra takes a JSON object, such as '{{"top_p": 0.9}}': {error}""") from None


def _price(text: str) -> dict[str, str]:
    if text.count(",") not in (1, 2):
        raise InputError("--price takes INPUT,OUTPUT or INPUT,OUTPUT,CACHED, such as 0.75,4.5")
    return dict(zip(("input", "output", "cached_input"), text.split(","), strict=False))


def _key(variable: str | None) -> str | None:
    if variable is not None and not os.environ.get(variable):
        # The name is not repeated, in case it is the key itself.
        raise InputError(
            "--api-key-env takes the name of a variable that holds the key, and that one is not set"
        )
    return variable and os.environ[variable]
