"""What every load of a Hugging Face model has in common."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import safetensors
import torch
import transformers

from llm_etre.errors import InputError, first_line

NO_LIMIT = 10**9


def context_limit(config: Any, tokenizer: Any) -> int:
    """Multimodal models nest theirs in `text_config`."""
    names = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
    stated = [getattr(part, name, None) for part in (config.get_text_config(), config) for name in names]
    return int(next(filter(None, stated), min(tokenizer.model_max_length, NO_LIMIT)))


@contextmanager
def loading(name: str) -> Iterator[None]:
    """A model that cannot be read takes one line. The library's notes are noise, as are its bars in a log."""
    verbosity = transformers.logging.get_verbosity()
    if verbosity == logging.WARNING:  # its default
        transformers.logging.set_verbosity_error()
    had_bars = transformers.logging.is_progress_bar_enabled() and not sys.stderr.isatty()
    if had_bars:
        transformers.logging.disable_progress_bar()
    try:
        yield
    except torch.OutOfMemoryError:
        raise InputError(f"the model {name} does not fit the GPU's memory; use --device cpu") from None
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise InputError(f"cannot load the model {name}: {first_line(error)}") from None
    finally:
        transformers.logging.set_verbosity(verbosity)
        if had_bars:
            transformers.logging.enable_progress_bar()
