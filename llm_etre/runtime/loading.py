"""What every load of a Hugging Face model has in common."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import transformers

from llm_etre.errors import InputError, first_line
from llm_etre.runtime.memory import is_out_of_memory
from llm_etre.runtime.remote_code import no_remote_code

NO_LIMIT = 10**9


def context_limit(config: Any, tokenizer: Any) -> int:
    """Multimodal models nest theirs in `text_config`."""
    names = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
    stated = [getattr(part, name, None) for part in (config.get_text_config(), config) for name in names]
    return int(next(filter(None, stated), min(tokenizer.model_max_length, NO_LIMIT)))


@contextmanager
def loading(name: str) -> Iterator[None]:
    """No remote code runs, and a model that cannot be read takes one line.

    The library's notes are noise, as are its bars in a log.
    """
    verbosity = transformers.logging.get_verbosity()
    if verbosity == logging.WARNING:  # its default
        transformers.logging.set_verbosity_error()
    had_bars = transformers.logging.is_progress_bar_enabled() and not sys.stderr.isatty()
    if had_bars:
        transformers.logging.disable_progress_bar()
    try:
        with no_remote_code():
            yield
    except Exception as error:  # transformers, its quantisers and its tokenizers share no narrower class
        raise InputError(f"cannot load the model {name}: {_cause(error)}") from None
    finally:
        transformers.logging.set_verbosity(verbosity)
        if had_bars:
            transformers.logging.enable_progress_bar()


def _cause(error: Exception) -> str:
    if is_out_of_memory(error):
        return "it does not fit the GPU's memory; use --device cpu"
    # transformers tries a SentencePiece file as tiktoken's next, and reports only that failure.
    if ("tiktoken" in str(error) or str(error).endswith(".model")) and not find_spec("sentencepiece"):
        return "its tokenizer needs sentencepiece; run pip install sentencepiece protobuf"
    if "ignore_mismatched_sizes" in str(error):  # it points to a report that is not shown
        return "its weights do not have the shapes that its config.json gives"
    return first_line(error)
