"""A checkpoint's description. Beside it lies an adapter, or a whole model with its tokenizer: no pickle."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from llm_etre._util.files import PACKAGE, read_text, replacing
from llm_etre._util.settings import Settings, validate
from llm_etre.algebra import Scheme
from llm_etre.algebra.scheme import Label
from llm_etre.encoder.recipe import GENERAL, Recipe
from llm_etre.errors import InputError
from llm_etre.runtime.source import Source, require_torch, resolve

FORMAT_VERSION = 2
DESCRIPTION, WEIGHTS, PROGRESS = "encoder.json", "model.safetensors", "progress.safetensors"
ADAPTER = "adapter.safetensors"


class TrainedScheme(Settings):
    name: str
    labels: dict[str, Label]
    threshold: float | None = None
    equal_threshold: float = 0  # what a label that is its own mirror needs
    has_offsets: bool = False  # whether the unified head has some weights for this scheme alone

    def build(self) -> Scheme:
        return Scheme(self.name, self.labels)


class Checkpoint(Settings):
    format: int = FORMAT_VERSION
    run: str  # a fingerprint of the recipe, the base model and the data
    recipe: Recipe
    base_model: str | None = None  # the hub model that the adapter goes on; None if the whole model is here
    base_revision: str
    corpora: dict[str, int]  # with their training pairs; `timelines` counts the documents in the markup
    schemes: list[TrainedScheme]
    annotates: bool = False  # whether it learnt events, time expressions and links from the markup
    finds_events: bool = False  # whether it has the tagging head of format 1
    is_finished: bool = False
    epoch: int = 0  # the one that was kept
    history: list[dict[str, Any]] = []  # noqa: RUF012 - pydantic copies it
    documents: list[str]  # hashes of the training documents and their sentences

    def base_source(self) -> Source | None:
        if self.base_model is None:
            return None
        with fetching_base(self):
            return resolve(self.base_model, self.base_revision)

    def save(self, folder: Path) -> None:
        with replacing(folder / DESCRIPTION) as file:
            file.write(self.model_dump_json(indent=1) + "\n")


@dataclass(frozen=True)
class Origin:
    """What training starts from: a bare model, a checkpoint's whole model, or a base with an adapter."""

    source: Source | None
    checkpoint: Checkpoint | None = None
    folder: Path = Path()

    def distils(self, recipe: Recipe) -> bool:
        """Whether training goes on with this checkpoint's head, and keeps its answers."""
        return bool(
            self.checkpoint and self.checkpoint.recipe.is_joint and recipe.is_joint and recipe.distillation
        )


@contextmanager
def fetching_base(checkpoint: Checkpoint) -> Iterator[None]:
    require_torch()
    try:
        yield
    except InputError as error:
        name, revision = checkpoint.base_model, checkpoint.base_revision
        raise InputError(
            f"this model is an adapter on {name}, which is fetched from huggingface.co on first use. "
            f"Without a network, run `hf download {name} --revision {revision}` elsewhere, and copy the "
            f"Hugging Face cache here. The cause: {error}"
        ) from None


def checkpoint_folder(model: str | Path) -> Path:
    """The name `general` is the bundled model. A folder of that name is written ./general."""
    if isinstance(model, str) and GENERAL in (model, f"encoder:{model}"):
        return PACKAGE / "encoder" / "general"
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
