"""Models behind one protocol."""

from collections.abc import Mapping
from pathlib import Path

from llm_etre._util.settings import validate
from llm_etre.backends.protocol import Backend, FullBackend, Reply, Request
from llm_etre.backends.settings import Access, ModelSettings
from llm_etre.errors import InputError

__all__ = [
    "Access",
    "Backend",
    "FullBackend",
    "ModelSettings",
    "Reply",
    "Request",
    "adopt_backend",
    "open_backend",
]


def open_backend(settings: ModelSettings, access: Access, base: Path = Path()) -> FullBackend:
    """Check the model's settings, without loading or calling it. A model's folder starts at `base`."""
    if settings.kind == "openai":
        from llm_etre.backends.api.backend import ApiBackend

        return ApiBackend(settings, access)
    from llm_etre.backends.local.backend import LocalBackend

    return LocalBackend(settings, base)


def adopt_backend(backend: Backend, access: Access, settings: Mapping[str, object]) -> FullBackend:
    """Give a user's backend its defaults. A setting that would not reach it is refused, not dropped."""
    from llm_etre.backends.api.backend import ApiBackend
    from llm_etre.backends.local.backend import LocalBackend
    from llm_etre.backends.own import OwnBackend, OwnSettings

    given = {**settings, "api_key": access.api_key, "max_cost": access.budget.max_cost}
    given = {key: value for key, value in given.items() if value is not None}
    opened = backend if isinstance(backend, ApiBackend | LocalBackend | OwnBackend) else None
    if foreign := given.keys() - ({"max_tokens"} if opened else {*OwnSettings.model_fields, "max_cost"}):
        raise InputError(
            f"the backend {type(backend).__name__} has its own settings, and takes no {min(foreign)}"
        )
    given.pop("max_cost", None)
    own = validate(OwnSettings, given)
    return opened or OwnBackend(backend, access, own)
