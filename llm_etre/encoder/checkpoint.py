"""A checkpoint's description. With it lie model.safetensors, config.json and the tokenizer: no pickle."""

import json
from pathlib import Path
from typing import Any

from llm_etre._util.files import read_text, replacing
from llm_etre._util.settings import Settings, validate
from llm_etre.algebra import Scheme
from llm_etre.algebra.scheme import Label
from llm_etre.encoder.recipe import Recipe
from llm_etre.errors import InputError

FORMAT_VERSION = 1
DESCRIPTION, WEIGHTS, PROGRESS = "encoder.json", "model.safetensors", "progress.safetensors"


class TrainedScheme(Settings):
    name: str
    labels: dict[str, Label]
    threshold: float | None = None

    def build(self) -> Scheme:
        return Scheme(self.name, self.labels)


class Checkpoint(Settings):
    format: int = FORMAT_VERSION
    run: str  # a fingerprint of the recipe, the base model and the data
    recipe: Recipe
    base_revision: str
    corpora: dict[str, int]  # with their training pairs
    schemes: list[TrainedScheme]
    finds_events: bool = False  # whether it has a tagging head
    is_finished: bool = False
    epoch: int = 0  # the one that was kept
    history: list[dict[str, Any]] = []  # noqa: RUF012 - pydantic copies it
    documents: list[str]  # hashes of the training documents and their sentences

    def save(self, folder: Path) -> None:
        with replacing(folder / DESCRIPTION) as file:
            file.write(self.model_dump_json(indent=1) + "\n")


def checkpoint_folder(model: str | Path) -> Path:
    return Path(str(model).removeprefix("encoder:")).expanduser()


def read_checkpoint(folder: Path) -> Checkpoint:
    path = folder / DESCRIPTION
    if not path.is_file():
        raise InputError(
            f"{folder} is not a checkpoint: it has no {DESCRIPTION}; make one with `llm-etre train`"
        )
    try:
        data = json.loads(read_text(path))
        is_newer = data["format"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged") from None
    if is_newer:
        raise InputError(f"{folder} has format {data['format']}; upgrade llm-etre")
    return validate(Checkpoint, data, path)
