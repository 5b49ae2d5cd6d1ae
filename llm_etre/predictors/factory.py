"""The one place where a model's name, or a user's object, becomes a predictor."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias, Unpack

from llm_etre.algebra import Scheme, load_scheme
from llm_etre.backends import Backend
from llm_etre.backends.settings import DEFAULT_MODEL, is_encoder
from llm_etre.encoder.checkpoint import checkpoint_folder, read_checkpoint
from llm_etre.encoder.predictor import EncoderPredictor, EncoderSettings
from llm_etre.encoder.recipe import GENERAL
from llm_etre.errors import InputError
from llm_etre.predictors.options import ModelOptions, spelled_out
from llm_etre.predictors.plugins import is_code, load_code
from llm_etre.predictors.protocol import FullPredictor, Predictor
from llm_etre.prompting.predictor import PromptPredictor

Model: TypeAlias = str | Predictor | Backend
SchemeName: TypeAlias = str | Path | Sequence[str] | Scheme


def default_model(settings: Iterable[str]) -> str:
    """The model of `predict` and `timeline` where none is named. A prompt's setting asks for a prompt."""
    return GENERAL if set(settings) <= set(EncoderSettings.model_fields) else DEFAULT_MODEL


@dataclass(frozen=True)
class ModelSpec:
    """How to open a predictor. Unlike the predictor, it is small enough to send to another process.

    The predictor must answer in `scheme`. Without one it answers in `preferred` if it knows that, and
    otherwise in its own. Paths start at `base`.
    """

    model: Model | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    scheme: SchemeName | None = None
    preferred: SchemeName | None = None
    base: Path = Path()
    # A command gives these settings whatever its model is. One that has no use for them goes without.
    optional: tuple[str, ...] = ("store", "confirm", "progress")

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "predictor"}

    @property
    def chosen(self) -> Model:
        return default_model(self.settings.keys() - set(self.optional)) if self.model is None else self.model

    def known_schemes(self) -> list[Scheme]:
        """Those that it was made for, in which a user's labels may be. A prompt has none, and takes any."""
        model = self.chosen
        if is_encoder(model):
            return [each.build() for each in read_checkpoint(self._checkpoint).schemes]
        own = getattr(load_code(str(model), self.base) if is_code(model) else model, "scheme", None)
        return [load_scheme(own)] if isinstance(own, str | Path | list | tuple | Scheme) else []

    def for_input(self, scheme: Scheme, is_binding: bool) -> "ModelSpec":
        """An input's scheme binds if the user named it, or if there are gold labels in it."""
        return replace(self, scheme=scheme) if is_binding else replace(self, preferred=scheme)

    @cached_property
    def predictor(self) -> FullPredictor:
        """Opened on first use. That checks the settings, and loads no weights of ours."""
        model: Any = self.chosen
        name = model if is_code(model) else None
        needed = {key: value for key, value in self.settings.items() if key not in self.optional}
        if name:
            model = self.instance()
        if is_encoder(model):
            progress = self.settings.get("progress", True)
            model = EncoderPredictor(self._checkpoint, scheme=self._scheme(), progress=progress, **needed)
        elif isinstance(model, str) or is_backend(model):
            model = PromptPredictor(model, scheme=self._scheme() or "tbdense", **self.settings)
        elif needed:
            raise InputError(f"{name or 'a predictor'} has its own settings, and takes no {min(needed)}")
        predictor = model if isinstance(model, FullPredictor) else FullPredictor(model, name)
        if self.scheme and (wanted := load_scheme(self.scheme)).labels != predictor.scheme.labels:
            raise InputError(
                f"{predictor.name} answers in the scheme {predictor.scheme.name}, and not in {wanted.name}; "
                f"use --scheme {predictor.scheme.name}, or give it a `scheme` parameter"
            )
        return predictor

    @property
    def _checkpoint(self) -> Path:
        return self.base / checkpoint_folder(str(self.chosen))

    def _scheme(self) -> Scheme | None:
        if self.scheme or not self.preferred:
            return load_scheme(self.scheme) if self.scheme else None
        known, preferred = [scheme.name for scheme in self.known_schemes()], load_scheme(self.preferred)
        return preferred if not known or preferred.name in known else None

    def instance(self) -> Any:
        """The object that py:module:name stands for. A class or function is called, with any `scheme`."""
        code = load_code(str(self.chosen), self.base)
        if not (inspect.isclass(code) or inspect.isfunction(code)):
            return code
        signature, scheme = inspect.signature(code), self._scheme()
        arguments = {}
        if (parameter := signature.parameters.get("scheme")) and (
            scheme or parameter.default is parameter.empty
        ):
            arguments["scheme"] = load_scheme(scheme or "tbdense")
        try:
            signature.bind(**arguments)
        except TypeError as error:
            raise InputError(f"cannot call {self.model}: {error}; name an object that is ready") from None
        return code(**arguments)


def is_backend(model: object) -> bool:
    return hasattr(model, "complete") and not hasattr(model, "predict")


@spelled_out
def open_predictor(
    model: Model | None = None, scheme: SchemeName | None = None, **options: Unpack[ModelOptions]
) -> FullPredictor:
    """Without a scheme, a prompt answers in TB-Dense's, and any other predictor in its own."""
    return ModelSpec(model, options, scheme).predictor
