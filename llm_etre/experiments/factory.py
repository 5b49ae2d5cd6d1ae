"""The predictor of each cell. Cells share their backends and their trained encoders."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from llm_etre._util.files import replacing
from llm_etre._util.hashing import fingerprint
from llm_etre._util.settings import given, validate
from llm_etre.algebra import Scheme
from llm_etre.backends import Access, Backend, ModelSettings, open_backend
from llm_etre.backends.money import Budget
from llm_etre.backends.store import Store
from llm_etre.documents import Pair
from llm_etre.encoder.checkpoint import DESCRIPTION, read_checkpoint
from llm_etre.encoder.decoding import Decoder
from llm_etre.encoder.predictor import EncoderPredictor, EncoderSettings
from llm_etre.encoder.recipe import Recipe
from llm_etre.experiments.grid import TRAINING_KEYS, Cell, EncoderEntry, Experiment
from llm_etre.experiments.training import Training
from llm_etre.leaks import trained_on
from llm_etre.predictions import Prediction
from llm_etre.predictors.protocol import Predictor
from llm_etre.prompting.predictor import PromptPredictor, PromptSettings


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

    def predictor(self, cell: Cell, scheme: Scheme) -> Predictor:
        if isinstance(cell.model, EncoderEntry):
            return self._encoder(cell, cell.model, scheme)
        return self._prompted(cell, cell.model, scheme)

    def _prompted(self, cell: Cell, model: ModelSettings, scheme: Scheme) -> Predictor:
        experiment, name = self._experiment, cell.settings.model
        if name not in self._backends:
            model = model.model_copy(update={"batch": True}) if self._batch else model
            self._backends[name] = open_backend(model, self._access, experiment.path.parent)
        settings = cell.settings.model_dump(include=set(PromptSettings.model_fields))
        for key in ("examples", "calibration"):
            if settings[key] and experiment.is_file(settings[key]):
                settings[key] = experiment.resolve(settings[key])
        return PromptPredictor(
            self._backends[name],
            scheme=scheme,
            prompts=experiment.resolve(experiment.file.prompts) if experiment.file.prompts else None,
            store=self._store or False,
            progress=cell.name,
            max_tokens=model.max_tokens,
            **settings,
        )

    def _encoder(self, cell: Cell, entry: EncoderEntry, scheme: Scheme) -> Predictor:
        experiment = self._experiment
        settings = entry.model_dump(include=set(EncoderSettings.model_fields)) | given(
            decoding=cell.settings.decoding
        )
        if entry.model:
            folder = experiment.resolve(entry.model.removeprefix("encoder:"))
            return EncoderPredictor(folder, scheme=scheme, progress=cell.name, **settings)
        varied = cell.settings.model_dump(include=TRAINING_KEYS, exclude_unset=True)
        recipe = validate(
            Recipe, entry.recipe | varied, f"{experiment.path}: models.{cell.settings.model}.recipe"
        )
        key = fingerprint(entry.train, entry.dev, recipe.model_dump())
        if key not in self._trainings:
            own = cell.settings.scheme and scheme
            self._trainings[key] = Training(
                entry.train, entry.dev, recipe, own or None, experiment.path.parent
            )
        checkpoints = experiment.resolve(experiment.file.checkpoints)
        return _TrainedOnUse(
            self._trainings[key], checkpoints, scheme, EncoderSettings(**settings), cell.name
        )


class _TrainedOnUse:
    """An encoder that is trained when first asked. Its folder's name follows from its recipe and data."""

    def __init__(
        self, training: Training, checkpoints: Path, scheme: Scheme, settings: EncoderSettings, title: str
    ) -> None:
        self.scheme, self._training, self._settings, self._title = scheme, training, settings, title
        recipe = training.checkpoint.recipe
        name = (
            f"{recipe.base.rpartition('/')[2]}-{recipe.encoding}-{recipe.head}-{training.checkpoint.run[:8]}"
        )
        self._folder = checkpoints / name
        # A scheme that the checkpoint will not know should show before the training, not after it.
        Decoder(training.checkpoint, scheme, "argmax", settings.mapping)

    @cached_property
    def _predictor(self) -> EncoderPredictor:
        with replacing(self._folder / ".gitignore") as ignore:
            ignore.write("*\n")
        self._training.run(self._folder, self._settings)
        return EncoderPredictor(
            self._folder, scheme=self.scheme, progress=self._title, **self._settings.model_dump()
        )

    def predict(self, pairs: Iterable[Pair]) -> list[Prediction]:
        return self._predictor.predict(pairs)

    def stream(self, pairs: Iterable[Pair]) -> Iterator[Prediction]:
        return self._predictor.stream(pairs)

    def trained_on(self, pairs: Sequence[Pair]) -> list[bool]:
        return trained_on(pairs, set(self._training.checkpoint.documents))

    def release(self) -> None:
        self._predictor.release()

    def describe(self) -> dict[str, object]:
        known = {
            "run": self._training.checkpoint.run,
            "decoding": self._settings.decoding,
            "mapping": self._settings.mapping,
        }
        # A checkpoint that was trained anew outdates the results of the one before.
        is_trained = (self._folder / DESCRIPTION).is_file() and read_checkpoint(self._folder).is_finished
        return known | (self._predictor.describe() if is_trained else {})
