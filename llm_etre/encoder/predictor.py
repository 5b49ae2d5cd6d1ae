"""A trained encoder as a Predictor."""

import hashlib
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from llm_etre._util.progress import progress as show_progress
from llm_etre._util.settings import Settings, validate
from llm_etre.algebra import POINTS, RELATIONS, Scheme, load_scheme
from llm_etre.annotations import Annotation, Annotator
from llm_etre.corpora.benchmarks import benchmark_named
from llm_etre.documents import Document, Pair, Span, chunks
from llm_etre.encoder.checkpoint import ADAPTER, WEIGHTS, checkpoint_folder, read_checkpoint
from llm_etre.encoder.decoding import Decoder, Decoding, point_marginals
from llm_etre.encoder.recipe import GENERAL
from llm_etre.errors import InputError
from llm_etre.leaks import trained_on
from llm_etre.model_card import CHECK, ON_NEWS, ModelCard
from llm_etre.predictions import Prediction, Status, Usage
from llm_etre.runtime.hardware import choose_device, choose_dtype
from llm_etre.runtime.source import require_torch

if TYPE_CHECKING:
    from llm_etre.encoder.network import Network

PAIRS_AT_ONCE = 20_000  # bounds memory
_GENERAL_SCORE = "It learnt from model-labelled text; docs/model-card.md has its scores and limits."


class EncoderSettings(Settings):
    decoding: Decoding = "auto"
    mapping: dict[str, str] = {}  # noqa: RUF012 - pydantic copies it
    device: str = "auto"
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"

    def chosen_dtype(self) -> str:
        return choose_dtype(self.device) if self.dtype == "auto" else self.dtype


class EncoderPredictor:
    """Label pairs with the bundled model, or with a checkpoint of `train_encoder`.

    The scheme defaults to the first that it was trained on. `mapping` gives a classifier's labels as
    another scheme's (Table 4).
    """

    def __init__(
        self,
        path: str | Path = GENERAL,
        *,
        scheme: str | Path | Sequence[str] | Scheme | None = None,
        decoding: Decoding = "auto",
        mapping: Mapping[str, str] | None = None,
        device: str = "auto",
        dtype: str = "auto",
        progress: bool | str = True,
    ) -> None:
        self.folder = checkpoint_folder(path)
        self.checkpoint = read_checkpoint(self.folder)
        if not self.checkpoint.is_finished:
            raise InputError(f"the training of {self.folder} has not finished; run its command again")
        settings = {"decoding": decoding, "mapping": mapping or {}, "device": device, "dtype": dtype}
        self._settings = asked = validate(EncoderSettings, settings)
        self.scheme = self.checkpoint.schemes[0].build() if scheme is None else load_scheme(scheme)
        self._decoder = Decoder(self.checkpoint, self.scheme, asked.decoding, asked.mapping)
        require_torch()
        self._dtype = asked.chosen_dtype()
        self._known = set(self.checkpoint.documents)
        self._title = progress if isinstance(progress, str) else "encoder" if progress else None

    @cached_property
    def network(self) -> "Network":
        import torch

        from llm_etre.encoder.weights import load_network
        from llm_etre.runtime.kernels import fuse

        device = choose_device(self._settings.device)
        network = load_network(self.checkpoint, self.folder, device, getattr(torch, self._dtype))
        network.use_cpu_kernels(self._dtype)
        fuse(network.encoder)
        return network

    def load(self) -> None:
        self.network  # noqa: B018 - a cached property

    def release(self) -> None:
        if vars(self).pop("network", None):
            from llm_etre.runtime.memory import free_memory

            free_memory()

    def predict(self, pairs: Iterable[Pair]) -> list[Prediction]:
        return list(self.stream(pairs))

    def stream(self, pairs: Iterable[Pair]) -> Iterator[Prediction]:
        for chunk in chunks(pairs, PAIRS_AT_ONCE):
            yield from self._predict(chunk)

    @property
    def annotator(self) -> Annotator | None:
        return self.annotate if self.checkpoint.annotates else None

    def annotate(self, documents: Sequence[Document], detect: Sequence[bool]) -> list[Annotation]:
        """A document's own events always count. `detect` says for which documents to find the others."""
        from llm_etre.encoder.annotator import annotate

        return list(annotate(self.network, self._decoder, documents, detect))

    @property
    def detector(self) -> Callable[[Document], list[Span]] | None:
        return self._tagged if self.checkpoint.finds_events else None

    def _tagged(self, document: Document) -> list[Span]:
        from llm_etre.encoder.annotator import tagged_events

        return tagged_events(self.network, document)

    def trained_on(self, pairs: Sequence[Pair]) -> list[bool]:
        return trained_on(pairs, self._known)

    def model_card(self) -> ModelCard:
        checkpoint = self.checkpoint
        scores = checkpoint.history[checkpoint.epoch - 1]["dev"]
        said = " and ".join(f"{f1['threshold']:.1f} on {name}" for name, f1 in scores.items())
        return ModelCard(
            f"encoder:{self.folder.name} ({checkpoint.base_model or checkpoint.recipe.base})",
            _GENERAL_SCORE
            if self.folder == checkpoint_folder(GENERAL)
            else f"It scored F1 {said}"
            + (f". {ON_NEWS}" if all(benchmark_named(name.split()[0]) for name in scores) else "."),
            f"{CHECK} To teach it your kind of text: llm-etre train YOURS.csv -o local_models/mine",
        )

    def describe(self) -> dict[str, object]:
        checkpoint = self.checkpoint
        return {
            **checkpoint.model_dump(
                mode="json", include={"run", "recipe", "base_revision", "corpora", "epoch", "history"}
            ),
            "weights": self._weights,
            "dtype": self._dtype,
            "method": self._decoder.decoding,
            "threshold": self._decoder.threshold,
            "equal_threshold": self._decoder.equal_threshold,
            "mapping": self._settings.mapping,
        }

    @cached_property
    def _weights(self) -> str:
        """By content, so that a copy is the same model and replaced weights are another."""
        path = self.folder / (ADAPTER if self.checkpoint.base_model else WEIGHTS)
        try:
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()[:16]
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None

    def _predict(self, pairs: Sequence[Pair]) -> list[Prediction]:
        network, decoder, scheme = self.network, self._decoder, self.scheme
        clock, seen = time.perf_counter(), self.trained_on(pairs)
        encoded = network.inputs.encode(pairs)
        tokens = {example.pairs[0]: len(example.tokens) for example in encoded.examples}
        fields: dict[int, dict[str, Any]] = {
            index: {
                "label": None,
                "status": Status.TOO_LONG,
                "reason": f"the events' sentences take {length} tokens, and the model {network.inputs.limit}",
            }
            for index, length in encoded.too_long.items()
        }
        with show_progress(self._title, len(pairs) - len(fields)) as advance:
            for indices, outputs in network.answer(encoded.examples, scheme):
                probabilities = decoder.probabilities(outputs)
                labels = decoder.labels(outputs, probabilities)
                distributions = point_marginals(outputs).tolist() if decoder.has_points else None
                seconds, clock = (time.perf_counter() - clock) / len(indices), time.perf_counter()
                for row, (index, label) in enumerate(zip(indices, labels, strict=True)):
                    points = (
                        {p: distributions[row][POINTS.index(p)] for p in decoder.points}
                        if distributions
                        else {}
                    )
                    fields[index] = {
                        "label": label,
                        "probabilities": dict(zip(scheme.labels, probabilities[row].tolist(), strict=True)),
                        "relations": {
                            p: RELATIONS[values.index(max(values))] for p, values in points.items()
                        },
                        "points": points,
                        "reason": decoder.reason(label),
                        "note": "some pairs fit the model only without their context"
                        * (index in encoded.narrowed),
                        "usage": Usage(int(index in tokens), tokens.get(index, 0), 0, seconds),
                    }
                advance(len(indices))
        shared: dict[str, Any] = {
            "method": decoder.decoding,
            "labelled_data": f"trained on {', '.join(self.checkpoint.corpora)}",
        }
        return [
            Prediction(pair, scheme, trained_on=seen[index], **shared | fields[index])
            for index, pair in enumerate(pairs)
        ]
