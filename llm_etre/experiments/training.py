"""Train an encoder on named corpora and files."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import TypeAlias, Unpack

from filelock import FileLock, Timeout

from llm_etre._util.hashing import derive_seed, fingerprint
from llm_etre._util.progress import plural, say
from llm_etre._util.settings import validate
from llm_etre.algebra import Scheme, load_scheme
from llm_etre.algebra.scheme import SCHEMES
from llm_etre.corpora import Input
from llm_etre.corpora.markup import LabelledText
from llm_etre.encoder import splits
from llm_etre.encoder.checkpoint import (
    DESCRIPTION,
    PROGRESS,
    Checkpoint,
    Origin,
    TrainedScheme,
    checkpoint_folder,
    read_checkpoint,
)
from llm_etre.encoder.predictor import EncoderPredictor, EncoderSettings
from llm_etre.encoder.recipe import SCHEDULE, Recipe, RecipeKeys
from llm_etre.errors import InputError
from llm_etre.experiments.training_data import gather
from llm_etre.leaks import fingerprints
from llm_etre.runtime.hardware import choose_device
from llm_etre.runtime.source import resolve

Sources: TypeAlias = "Input | Sequence[Input]"
_SHAPE = {"rank", "frozen", "passage_tokens"}  # what an adapter hands on to its next training
_NEW_KEYS = {
    "rank",
    "passage_tokens",
    "batch_tokens",
}  # without them, a run of format 1 keeps its fingerprint


def train_encoder(
    corpora: Sources,
    output: str | Path,
    *,
    dev: Sources = (),
    scheme: str | Path | Scheme | None = None,
    overwrite: bool = False,
    device: str = "auto",
    dtype: str = "auto",
    **recipe: Unpack[RecipeKeys],
) -> EncoderPredictor:
    """Train, resume, or find the work already done. `recipe` holds the keys of Recipe.

    `scheme` is that of the tables among `corpora`.
    """
    hardware = validate(EncoderSettings, {"device": device, "dtype": dtype})
    training = Training(corpora, dev, validate(Recipe, recipe), scheme)
    training.run(Path(output), hardware, overwrite)
    return EncoderPredictor(Path(output), device=device, dtype=dtype)


class Training:
    """Making one reads and checks the data, and loads no model. Paths start at `base`."""

    def __init__(
        self,
        corpora: Sources,
        dev: Sources,
        recipe: Recipe,
        scheme: str | Path | Scheme | None = None,
        base: Path = Path(),
    ) -> None:
        data, self._left_out = gather(_listed(corpora), _listed(dev), scheme, base)
        texts = sorted(data.texts, key=lambda text: derive_seed(recipe.seed, text.document.fingerprint))
        self._data = splits.TrainingData(
            [c.sample(max(1, round(recipe.fraction * len(c))), recipe.seed) for c in data.train],
            data.dev,
            texts[: max(1, round(recipe.fraction * len(texts)))],
        )
        self._origin = origin = _origin(recipe.base, base)
        if origin.checkpoint and origin.checkpoint.base_model and recipe.encoding == "passage":
            inherited = origin.checkpoint.recipe.model_dump(include=_SHAPE - recipe.model_fields_set)
            recipe = recipe.model_copy(update=inherited)
        self._recipe = recipe
        names = sorted({corpus.scheme.name for corpus in self._data.train})
        if recipe.head == "classifier" and len(names) > 1:
            raise InputError(
                f"a classifier knows one scheme, not {' and '.join(names)}; use the unified head"
            )
        plain = [corpus.scheme.name for corpus in self._data.train if not corpus.scheme.rules.conditions]
        if plain and recipe.head != "classifier":
            raise InputError(
                f"the {recipe.head} head learns points, and the labels {plain[0]} have no rules on points; "
                "give each a rule in a scheme file, or use the classifier head"
            )
        has_markup = any(isinstance(text, LabelledText) for text in texts)
        if texts and not (has_markup or (origin.checkpoint and origin.checkpoint.annotates)):
            raise InputError(f"{recipe.base} finds no events, and corrections cannot teach that; add markup")
        if texts and not recipe.is_joint:
            raise InputError(
                "only the passage encoding with the unified head learns from the timeline markup"
            )

    @cached_property
    def checkpoint(self) -> Checkpoint:
        """What is known before training."""
        data, source, earlier = self._data, self._origin.source, self._origin.checkpoint
        name = f"encoder:{self._origin.folder.name}" if earlier or not source else source.name
        recipe = self._recipe.model_copy(update={"base": name})
        schemes = [
            *(corpus.scheme for corpus in data.train),
            *map(load_scheme, SCHEMES if data.texts else ()),
        ]
        trained = {s.fingerprint: TrainedScheme(name=s.name, labels=s.definitions) for s in schemes}
        if (
            earlier
            and (earlier.recipe.encoding, earlier.recipe.head) == (recipe.encoding, recipe.head)
            and recipe.head == "unified"
        ):
            trained |= {own.build().fingerprint: own for own in earlier.schemes}
        taught = {corpus.scheme.fingerprint for corpus in data.train}
        if recipe.is_joint and (len(taught) > 1 or self._origin.distils(recipe)):
            trained |= {key: trained[key].model_copy(update={"has_offsets": True}) for key in taught}
        fits = not earlier or all(
            getattr(earlier.recipe, key) == getattr(recipe, key) for key in ("rank", "frozen")
        )
        is_adapter = source and not source.is_folder and recipe.rank and recipe.encoding != "pair" and fits
        documents = [*splits.documents_of(data.train), *(text.document for text in data.texts)]
        revision = source.revision if source else ""
        settings = recipe.model_dump(
            exclude=None if recipe.encoding == "passage" or recipe.rank else _NEW_KEYS
        )
        if not self._origin.distils(recipe):
            del settings["distillation"]
        if recipe.encoding == "passage":  # a release that changes these trains anew
            settings["schedule"] = SCHEDULE
        return Checkpoint(
            run=fingerprint(settings, earlier.run if earlier else revision, data.fingerprint),
            recipe=recipe,
            base_model=source.name if source and is_adapter else None,
            base_revision=revision,
            corpora={corpus.name: len(corpus) for corpus in data.train}
            | ({"timelines": len(data.texts)} if data.texts else {}),
            schemes=list(trained.values()),
            documents=sorted(fingerprints(documents).union(earlier.documents if earlier else ())),
            annotates=bool(data.texts),
        )

    def run(self, folder: Path, hardware: EncoderSettings, overwrite: bool = False) -> None:
        if (
            not (folder / DESCRIPTION).exists()
            and folder.exists()
            and (folder.is_file() or any(folder.glob("[!.]*")))
        ):
            raise InputError(f"{folder} is not empty, and is no checkpoint; choose another folder")
        if self._origin.checkpoint and folder.resolve() == self._origin.folder.resolve():
            raise InputError(f"{folder} is the base of this training; choose another folder")
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot write {folder}: {error.strerror}") from None
        try:
            with FileLock(folder / ".lock", timeout=0) if is_first_process() else nullcontext():
                self._run(folder, hardware, overwrite)
        except Timeout:
            raise InputError(f"another process is training into {folder}") from None

    def _run(self, folder: Path, hardware: EncoderSettings, overwrite: bool) -> None:
        earlier = read_checkpoint(folder) if (folder / DESCRIPTION).exists() and not overwrite else None
        if earlier and earlier.run != self.checkpoint.run:
            raise InputError(
                f"{folder} was made with other data or settings; choose another, or add --overwrite"
            )
        if earlier and earlier.is_finished:
            return
        for corpus in self._data.train if is_first_process() else ():
            count = self._left_out.get(corpus.name)
            say(
                f"{corpus.name}: {plural(len(corpus), 'pair')}"
                + (f", without {count} in dev or test documents" if count else "")
            )
        if self._data.texts and is_first_process():
            say(f"timelines: {plural(len(self._data.texts), 'document')}")

        from llm_etre.encoder.training import Trainer

        dtype = hardware.chosen_dtype()
        trainer = Trainer(self.checkpoint, self._data, self._origin, choose_device(hardware.device), dtype)
        # Only now, so that a mistake in the command has cost no checkpoint.
        if earlier is None and is_first_process():
            (folder / PROGRESS).unlink(missing_ok=True)
            self.checkpoint.save(folder)
        trainer.run(folder)


def _origin(name: str, base: Path) -> Origin:
    folder = base / checkpoint_folder(name)
    if not (name.startswith("encoder:") or (base / name / DESCRIPTION).is_file()):
        return Origin(resolve(name.removeprefix("hf:"), base=base))
    folder = folder if name.startswith("encoder:") else base / name
    if not (checkpoint := read_checkpoint(folder)).is_finished:
        raise InputError(f"the training of {folder} has not finished; run its command again")
    return Origin(checkpoint.base_source(), checkpoint, folder)


def is_first_process() -> bool:
    """Of those that `accelerate launch` started."""
    return os.environ.get("RANK", "0") == "0" or "LOCAL_RANK" not in os.environ


def _listed(sources: Sources) -> list[Input]:
    return list(sources) if isinstance(sources, Sequence) and not isinstance(sources, str) else [sources]
