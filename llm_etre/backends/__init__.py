"""Models behind one protocol."""

from pathlib import Path

from llm_etre.backends.protocol import Backend, Reply, Request
from llm_etre.backends.settings import ModelSettings

__all__ = ["Backend", "ModelSettings", "Reply", "Request", "open_backend"]


def open_backend(settings: ModelSettings, base: Path = Path()) -> Backend:
    """Check that the model exists, without loading it. A model's folder starts at `base`."""
    from llm_etre.backends.local.backend import LocalBackend

    return LocalBackend(settings, base)
