"""Train an encoder on named corpora and files."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from filelock import FileLock, Timeout

from llm_etre._util.hashing import fingerprint
from llm_etre._util.progress import say
from llm_etre._util.settings import validate
from llm_etre.algebra import Scheme
from llm_etre.corpora import BENCHMARKS, Input, load_corpus
from llm_etre.corpora.benchmarks import benchmark_named
from llm_etre.corpora.held_out import refuse_tests, without_held_out
from llm_etre.documents import Corpus
from llm_etre.encoder import splits
from llm_etre.encoder.checkpoint import DESCRIPTION, PROGRESS, Checkpoint, TrainedScheme, read_checkpoint
from llm_etre.encoder.predictor import EncoderPredictor, EncoderSettings
from llm_etre.encoder.recipe import Recipe
from llm_etre.errors import InputError
from llm_etre.leaks import fingerprints, trained_on, without
from llm_etre.runtime.hardware import choose_device
from llm_etre.runtime.source import resolve

Sources: TypeAlias = "Input | Sequence[Input]"


def train_encoder(
    corpora: Sources,
    output: str | Path,
    *,
    dev: Sources = (),
    scheme: str | Path | Scheme | None = None,
    overwrite: bool = False,
    device: str = "auto",
    dtype: str = "auto",
    **recipe: Any,
) -> EncoderPredictor:
    """Train, resume, or find the work already done. `recipe` holds the keys of Recipe.

    `scheme` is that of the tables among `corpora`.
    """
    hardware = validate(EncoderSettings, {"device": device, "dtype": dtype})
    training = Training(corpora, dev, validate(Recipe, recipe), scheme)
    training.run(Path(output), hardware, overwrite)
    return EncoderPredictor(output, device=device, dtype=dtype)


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
        self._recipe = recipe
        data, self._left_out = _gather(_listed(corpora), _listed(dev), scheme, base)
        self._data = splits.TrainingData(
            [c.sample(max(1, round(recipe.fraction * len(c))), recipe.seed) for c in data.train], data.dev
        )
        self._source = resolve(recipe.base.removeprefix("hf:"), base=base)
        names = sorted({corpus.scheme.name for corpus in self._data.train})
        if recipe.head == "classifier" and len(names) > 1:
            raise InputError(
                f"a classifier knows one scheme, not {' and '.join(names)}; use the unified head"
            )

    @cached_property
    def checkpoint(self) -> Checkpoint:
        """What is known before training."""
        recipe, train = self._recipe.model_copy(update={"base": self._source.name}), self._data.train
        schemes = {corpus.scheme.fingerprint: corpus.scheme for corpus in train}.values()
        documents = splits.documents_of(train)
        return Checkpoint(
            run=fingerprint(recipe.model_dump(), self._source.revision, self._data.fingerprint),
            recipe=recipe,
            base_revision=self._source.revision,
            corpora={corpus.name: len(corpus) for corpus in train},
            schemes=[TrainedScheme(name=scheme.name, labels=scheme.definitions) for scheme in schemes],
            documents=sorted(fingerprints(documents)),
            # A share of the pairs must not bring all the events' labels with it.
            finds_events=(recipe.encoding, recipe.fraction) == ("window", 1)
            and any(d.has_all_events for d in documents),
        )

    def run(self, folder: Path, hardware: EncoderSettings, overwrite: bool = False) -> None:
        if (
            not (folder / DESCRIPTION).exists()
            and folder.exists()
            and (folder.is_file() or any(folder.glob("[!.]*")))
        ):
            raise InputError(f"{folder} is not empty, and is no checkpoint; choose another folder")
        folder.mkdir(parents=True, exist_ok=True)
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
                f"{corpus.name}: {len(corpus)} pairs"
                + (f", without {count} in dev or test documents" if count else "")
            )

        from llm_etre.encoder.training import Trainer

        dtype = hardware.chosen_dtype()
        trainer = Trainer(self.checkpoint, self._data, self._source, choose_device(hardware.device), dtype)
        # Only now, so that a mistake in the command has cost no checkpoint.
        if earlier is None and is_first_process():
            (folder / PROGRESS).unlink(missing_ok=True)
            self.checkpoint.save(folder)
        trainer.run(folder)


def is_first_process() -> bool:
    """Of those that `accelerate launch` started."""
    return os.environ.get("RANK", "0") == "0" or "LOCAL_RANK" not in os.environ


def _listed(sources: Sources) -> list[Input]:
    return list(sources) if isinstance(sources, Sequence) and not isinstance(sources, str) else [sources]


def _gather(
    sources: Sequence[Input], dev_sources: Sequence[Input], scheme: str | Path | Scheme | None, base: Path
) -> tuple[splits.TrainingData, dict[str, int]]:
    """The data, and how many pairs each corpus lost to dev and test documents."""

    def load(source: Input, split: str) -> tuple[Corpus, str | None]:
        if isinstance(source, str) and (named := benchmark_named(source, base)):
            return load_corpus(f"{named[0]}:{named[1] or split}"), named[0]
        return splits.labelled(load_corpus(source, scheme, base)), None

    train, dev = [], [load(source, "dev")[0] for source in dev_sources]
    for corpus in dev:
        refuse_tests(corpus)
    chosen_dev = fingerprints(splits.documents_of(dev))
    for source in sources:
        corpus, benchmark = load(source, "train")
        if benchmark and not corpus.name.endswith(":train"):
            raise InputError(f"training on {corpus.name} would leak; use {benchmark}:train")
        if not benchmark and (leaked := sum(trained_on(corpus.pairs, chosen_dev))):
            raise InputError(
                f"{leaked} pairs of {corpus.name} are in dev documents, which would leak; part them"
            )
        if not dev_sources:
            has_dev = benchmark and "dev" in BENCHMARKS[benchmark].splits
            corpus, held = (
                (corpus, load_corpus(f"{benchmark}:dev")) if has_dev else splits.split_off_dev(corpus)
            )
            dev.append(held)
        train.append(corpus)
    if not train:
        raise InputError("name a corpus or a labelled table to train on")

    clean = [without(without_held_out(corpus), fingerprints(splits.documents_of(dev))) for corpus in train]
    if empty := [corpus.name for corpus in clean if not corpus.pairs]:
        raise InputError(f"every pair of {empty[0]} is in a dev or test document, which would leak")
    left_out = {corpus.name: len(corpus) - len(kept) for corpus, kept in zip(train, clean, strict=True)}
    return splits.TrainingData(clean, dev), left_out
