"""A trained encoder as a Predictor."""

import gc
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from llm_etre._util.garbage import few_collections
from llm_etre._util.progress import progress as show_progress
from llm_etre._util.settings import Settings, validate
from llm_etre.algebra import POINTS, RELATIONS, Scheme, load_scheme, point_distributions
from llm_etre.corpora.benchmarks import benchmark_named
from llm_etre.documents import Document, Pair, Span, chunks
from llm_etre.encoder.checkpoint import checkpoint_folder, read_checkpoint
from llm_etre.encoder.decoding import Decoder, Decoding
from llm_etre.errors import InputError
from llm_etre.leaks import trained_on
from llm_etre.model_card import CHECK, ON_NEWS, ModelCard
from llm_etre.predictions import Prediction, Status, Usage
from llm_etre.runtime.hardware import choose_device, choose_dtype

if TYPE_CHECKING:
    from llm_etre.encoder.network import Network

PAIRS_AT_ONCE = 20_000  # bounds memory


class EncoderSettings(Settings):
    decoding: Decoding = "auto"
    mapping: dict[str, str] = {}  # noqa: RUF012 - a classifier's labels as another scheme's (Table 4)
    device: str = "auto"
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"

    def chosen_dtype(self) -> str:
        return choose_dtype(self.device) if self.dtype == "auto" else self.dtype


class EncoderPredictor:
    """Label pairs with a checkpoint of `train_encoder`. `settings` are the keys of EncoderSettings.

    The scheme defaults to the first that the checkpoint was trained on.
    """

    def __init__(
        self,
        path: str | Path,
        *,
        scheme: str | Path | Scheme | None = None,
        progress: bool | str = True,
        **settings: Any,
    ) -> None:
        self.folder = checkpoint_folder(path)
        self.checkpoint = read_checkpoint(self.folder)
        if not self.checkpoint.is_finished:
            raise InputError(f"the training of {self.folder} has not finished; run its command again")
        self._settings = asked = validate(EncoderSettings, settings)
        self.scheme = self.checkpoint.schemes[0].build() if scheme is None else load_scheme(scheme)
        self._decoder = Decoder(self.checkpoint, self.scheme, asked.decoding, asked.mapping)
        self._dtype = asked.chosen_dtype()
        self._known = set(self.checkpoint.documents)
        self._title = progress if isinstance(progress, str) else "encoder" if progress else None

    @cached_property
    @few_collections()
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
            gc.collect()

    def predict(self, pairs: Iterable[Pair]) -> list[Prediction]:
        return list(self.stream(pairs))

    def stream(self, pairs: Iterable[Pair]) -> Iterator[Prediction]:
        for chunk in chunks(pairs, PAIRS_AT_ONCE):
            yield from self._predict(chunk)

    @property
    def detector(self) -> Callable[[Document], list[Span]] | None:
        return self.find_events if self.checkpoint.finds_events else None

    def find_events(self, document: Document) -> list[Span]:
        """By the tagging head, which a checkpoint has if `checkpoint.finds_events`."""
        if not self.checkpoint.finds_events:
            raise InputError(f"{self.folder} has no tagging head; train the window encoding on TimeML events")
        examples = self.network.inputs.stretches(document)
        words = {id(example): places for example, places in examples}
        tagged = self.network.tag([example for example, _ in examples])
        return sorted(
            {place for example, tokens in tagged for i in tokens if (place := words[id(example)][i])}
        )

    def trained_on(self, pairs: Sequence[Pair]) -> list[bool]:
        return trained_on(pairs, self._known)

    def model_card(self) -> ModelCard:
        checkpoint = self.checkpoint
        scores = checkpoint.history[checkpoint.epoch - 1]["dev"]
        said = " and ".join(f"{f1['threshold']:.1f} on {name}" for name, f1 in scores.items())
        is_news = all(benchmark_named(name.split()[0]) for name in scores)
        return ModelCard(
            f"encoder:{self.folder.name} ({checkpoint.recipe.base})",
            f"It scored F1 {said}" + (f". {ON_NEWS}" if is_news else "."),
            f"{CHECK} To train a better one: llm-etre train tbdense matres YOURS.csv -o local_models/mine",
        )

    def describe(self) -> dict[str, object]:
        checkpoint = self.checkpoint
        return {
            **checkpoint.model_dump(
                mode="json", include={"run", "recipe", "base_revision", "corpora", "epoch", "history"}
            ),
            "dtype": self._dtype,
            "method": self._decoder.decoding,
            "threshold": self._decoder.threshold,
            "mapping": self._settings.mapping,
        }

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
            for indices, outputs in network.answer(encoded.examples):
                probabilities = decoder.probabilities(outputs)
                labels = decoder.labels(outputs, probabilities)
                distributions = point_distributions(outputs).tolist() if decoder.has_points else None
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
