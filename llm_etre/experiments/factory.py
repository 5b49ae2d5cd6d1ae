"""What each cell tells the predictors' factory. Cells share backends, examples, members and encoders."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from llm_etre._util.files import refuse_links, replacing
from llm_etre._util.hashing import fingerprint
from llm_etre._util.settings import given, validate
from llm_etre.algebra import Scheme
from llm_etre.backends import Access, Backend, ModelSettings, adopt_backend, open_backend
from llm_etre.backends.money import Budget
from llm_etre.backends.store import Store
from llm_etre.documents import Pair
from llm_etre.encoder.checkpoint import DESCRIPTION, read_checkpoint
from llm_etre.encoder.decoding import Decoder
from llm_etre.encoder.predictor import EncoderSettings
from llm_etre.encoder.recipe import Recipe
from llm_etre.experiments.cells import Cell
from llm_etre.experiments.grid import Experiment
from llm_etre.experiments.keys import (
    COMBINING_KEYS,
    TRAINING_KEYS,
    CascadeEntry,
    CodeEntry,
    EncoderEntry,
    EnsembleEntry,
)
from llm_etre.experiments.training import Training
from llm_etre.leaks import trained_on
from llm_etre.predictions import Prediction, Status
from llm_etre.predictors.cascade import Cascade
from llm_etre.predictors.ensemble import Ensemble
from llm_etre.predictors.factory import ModelSpec
from llm_etre.predictors.protocol import FullPredictor
from llm_etre.prompting.examples import ExampleSource
from llm_etre.prompting.predictor import PromptSettings


class CellFactory:
    def __init__(
        self,
        experiment: Experiment,
        store: Store | None,
        budget: Budget,
        allow_hosts: Sequence[str] | None,
        batch: bool,
    ) -> None:
        self._experiment, self._store, self._batch = experiment, store, batch
        self._access = Access(budget, store.folder if store else None, None, allow_hosts)
        self._backends: dict[str, Backend] = {}
        self._trainings: dict[str, Training] = {}
        self._own: dict[tuple[str, str], ModelSpec] = {}
        self._members: dict[str, FullPredictor] = {}
        self._examples, self._remembering = cache(ExampleSource), cache(_Remembering)
        self._prompts = experiment.prompts

    def spec(self, cell: Cell, scheme: Scheme) -> ModelSpec:
        entry = cell.model
        if isinstance(entry, EnsembleEntry | CascadeEntry):
            return self._combined(cell, entry, scheme)
        if isinstance(entry, EncoderEntry):
            return self._encoder(cell, entry, scheme)
        if isinstance(entry, CodeEntry) and not entry.is_backend:
            spec = ModelSpec(entry.model, {}, scheme, base=self._experiment.path.parent)
            return self._own.setdefault((entry.model, scheme.fingerprint), spec)
        return self._prompted(cell, entry, scheme)

    def member(self, cell: Cell, scheme: Scheme) -> FullPredictor:
        """Shared, so that a grid over weights and thresholds asks it once."""
        key = fingerprint(repr(cell), scheme.fingerprint)
        if key not in self._members:
            self._members[key] = self.spec(cell, scheme).predictor
        return self._members[key]

    def for_workers(self, cell: Cell, spec: ModelSpec) -> ModelSpec:
        """The same in a form that other processes can open. An encoder is trained here first."""
        if isinstance(spec.model, _TrainedOnUse):
            return spec.model.trained
        return replace(spec, model=cell.model.model) if isinstance(cell.model, CodeEntry) else spec

    def _combined(self, cell: Cell, entry: EnsembleEntry | CascadeEntry, scheme: Scheme) -> ModelSpec:
        names = [member.name for member in cell.members]
        members = {
            f"{member.name} {number}" if names.count(member.name) > 1 else member.name: self._remembering(
                self.member(member, scheme)
            )
            for number, member in enumerate(cell.members, 1)
        }
        settings = entry.model_dump(exclude={"ensemble", "cascade"})
        settings |= cell.settings.model_dump(include=COMBINING_KEYS, exclude_unset=True)
        kind = Ensemble if isinstance(entry, EnsembleEntry) else Cascade
        return ModelSpec(kind(members, scheme=scheme, **settings))

    def _prompted(self, cell: Cell, entry: ModelSettings | CodeEntry, scheme: Scheme) -> ModelSpec:
        experiment, name, base = self._experiment, cell.settings.model, self._experiment.path.parent
        if name not in self._backends and isinstance(entry, CodeEntry):
            own = ModelSpec(entry.model, base=base).instance()
            self._backends[name] = adopt_backend(own, self._access, {})  # under the run's budget
        elif name not in self._backends and isinstance(entry, ModelSettings):
            entry = entry.model_copy(update={"batch": True}) if self._batch else entry
            self._backends[name] = open_backend(entry, self._access, base)
        settings = cell.settings.model_dump(include=set(PromptSettings.model_fields))
        for key in ("examples", "calibration"):
            if settings[key] and experiment.exists(settings[key]):
                settings[key] = experiment.resolve(settings[key])
        settings |= {
            "examples": settings["examples"] and self._examples(settings["examples"]),
            "overrides": cell.overrides,
            "prompts": self._prompts,
            "store": self._store or False,
            "progress": cell.name,
            "max_tokens": entry.max_tokens,
        }
        return ModelSpec(self._backends[name], settings, scheme, base=base)

    def _encoder(self, cell: Cell, entry: EncoderEntry, scheme: Scheme) -> ModelSpec:
        experiment, base = self._experiment, self._experiment.path.parent
        settings = entry.model_dump(include=set(EncoderSettings.model_fields))
        settings |= given(decoding=cell.settings.decoding)
        spec = ModelSpec(entry.model, settings | {"progress": cell.name}, scheme, base=base)
        if entry.model:
            return spec
        varied = cell.settings.model_dump(include=TRAINING_KEYS, exclude_unset=True)
        recipe = validate(
            Recipe, entry.recipe | varied, f"{experiment.path}: models.{cell.settings.model}.recipe"
        )
        own = scheme if cell.settings.scheme else None
        key = fingerprint(entry.train, entry.dev, recipe.model_dump(), own and (own.name, own.fingerprint))
        if key not in self._trainings:
            for name in (*entry.train, *entry.dev):
                experiment.resolve(name)  # refuses a link out of the folder
            self._trainings[key] = Training(entry.train, entry.dev, recipe, own, base)
        checkpoints = experiment.resolve(experiment.file.checkpoints)
        return ModelSpec(_TrainedOnUse(self._trainings[key], checkpoints, spec, EncoderSettings(**settings)))


class _Remembering(FullPredictor):
    """Keeps its answers to the last pairs. They are kept as a whole, since pairs share prompts and passes."""

    def __init__(self, predictor: FullPredictor) -> None:
        super().__init__(predictor, predictor.name)
        self._last: tuple[list[Pair], list[Prediction]] = [], []

    def predict(self, pairs: Sequence[Pair]) -> list[Prediction]:
        asked, answers = self._last
        if asked != list(pairs) or any(answer.status is Status.ERROR for answer in answers):
            self._last = list(pairs), super().predict(pairs)
        return self._last[1]


class _TrainedOnUse:
    """An encoder that is trained when first asked. Its folder's name follows from its recipe and data."""

    def __init__(
        self, training: Training, checkpoints: Path, spec: ModelSpec, settings: EncoderSettings
    ) -> None:
        assert isinstance(spec.scheme, Scheme)
        self.scheme, self._training, self._settings = spec.scheme, training, settings
        recipe = training.checkpoint.recipe
        base = recipe.base.rpartition("/")[2].removeprefix("encoder:")
        name = f"{base}-{recipe.encoding}-{recipe.head}-{training.checkpoint.run[:8]}"
        refuse_links(folder := checkpoints / name, checkpoints)
        self._folder, self._spec = folder, replace(spec, model=f"encoder:{folder}", base=Path())
        # A scheme that the checkpoint will not know should show before the training, not after it.
        Decoder(training.checkpoint, self.scheme, "argmax", settings.mapping)

    @cached_property
    def trained(self) -> ModelSpec:
        with replacing(self._folder / ".gitignore") as ignore:
            ignore.write("*\n")
        self._training.run(self._folder, self._settings)
        return self._spec

    def predict(self, pairs: Sequence[Pair]) -> Iterable[Prediction]:
        return self.trained.predictor.predict(pairs)

    def trained_on(self, pairs: Sequence[Pair]) -> list[bool]:
        return trained_on(pairs, set(self._training.checkpoint.documents))

    def release(self) -> None:
        self.trained.predictor.release()

    def describe(self) -> dict[str, object]:
        known = {
            "run": self._training.checkpoint.run,
            "decoding": self._settings.decoding,
            "mapping": self._settings.mapping,
        }
        # A checkpoint that was trained anew outdates the results of the one before.
        is_trained = (self._folder / DESCRIPTION).is_file() and read_checkpoint(self._folder).is_finished
        return known | (self._spec.predictor.describe() if is_trained else {})
