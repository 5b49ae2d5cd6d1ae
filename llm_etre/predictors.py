"""The predictor that a model's name stands for."""

from pathlib import Path
from typing import Any

from llm_etre.algebra import Scheme
from llm_etre.backends.settings import DEFAULT_MODEL
from llm_etre.encoder.predictor import EncoderPredictor
from llm_etre.predictions import Predictor
from llm_etre.prompting.predictor import PromptPredictor


def open_predictor(
    model: str = DEFAULT_MODEL, scheme: str | Path | Scheme | None = None, **settings: Any
) -> Predictor:
    """Without a scheme, an encoder answers in its own and a prompt in TB-Dense's."""
    if model.startswith("encoder:"):
        return EncoderPredictor(model, scheme=scheme, **settings)
    return PromptPredictor(model, scheme=scheme or "tbdense", **settings)
