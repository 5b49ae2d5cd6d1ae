"""The predictor that a model's name stands for."""

from pathlib import Path
from typing import Any

from llm_etre.algebra import Scheme
from llm_etre.backends.settings import DEFAULT_MODEL, is_encoder
from llm_etre.corpora import Collection
from llm_etre.encoder.checkpoint import checkpoint_folder, read_checkpoint
from llm_etre.encoder.predictor import EncoderPredictor
from llm_etre.predictions import Predictor
from llm_etre.prompting.predictor import PromptPredictor


def open_predictor(
    model: str = DEFAULT_MODEL, scheme: str | Path | Scheme | None = None, **settings: Any
) -> Predictor:
    """Without a scheme, an encoder answers in its own and a prompt in TB-Dense's."""
    if is_encoder(model):
        return EncoderPredictor(model, scheme=scheme, **settings)
    return PromptPredictor(model, scheme=scheme or "tbdense", **settings)


def known_schemes(model: str | None) -> list[Scheme]:
    """Those that an encoder was trained on, in which a user's labels may be."""
    if not (model and is_encoder(model)):
        return []
    return [scheme.build() for scheme in read_checkpoint(checkpoint_folder(model)).schemes]


def scheme_for(collection: Collection, model: str | None, wanted: object) -> Scheme | None:
    """With no gold labels to match, an encoder answers in the scheme that it was trained on."""
    return collection.scheme if wanted or collection.is_labelled or not is_encoder(model) else None
