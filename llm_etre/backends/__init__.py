"""Models behind one protocol."""

from pathlib import Path

from llm_etre.backends.protocol import Backend, Reply, Request
from llm_etre.backends.settings import Access, ModelSettings

__all__ = ["Access", "Backend", "ModelSettings", "Reply", "Request", "open_backend"]


def open_backend(settings: ModelSettings, access: Access, base: Path = Path()) -> Backend:
    """Check the model's settings, without loading or calling it. A model's folder starts at `base`."""
    if settings.kind == "openai":
        from llm_etre.backends.api.backend import ApiBackend

        return ApiBackend(settings, access)
    from llm_etre.backends.local.backend import LocalBackend

    return LocalBackend(settings, base)
