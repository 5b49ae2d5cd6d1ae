"""What every kind of streamed work shares: a model that each process opens for itself."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby
from typing import Any, TypeVar

from llm_etre.documents import Pair
from llm_etre.errors import InputError, RunStopped
from llm_etre.pipeline.workers import Cluster
from llm_etre.predictions import Prediction, Predictor
from llm_etre.predictors.factory import open_predictor
from llm_etre.prompting.predictor import PromptPredictor

T = TypeVar("T")
# Pairs in a chunk. A server needs many requests in flight; a local model should show its work soon.
LOCAL_CHUNK, SERVER_CHUNK = 512, 10_000


class ModelJob:
    """`settings` are the arguments of `open_predictor`. A copy for another process has no model yet."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "predictor"}

    @cached_property
    def predictor(self) -> Predictor:
        return open_predictor(**self._settings)

    @property
    def is_served(self) -> bool:
        return isinstance(self.predictor, PromptPredictor) and self.predictor.backend.pricing is not None

    @property
    def chunk_size(self) -> int:
        return SERVER_CHUNK if self.is_served else LOCAL_CHUNK

    def prepare(self, pairs: Iterable[Pair], cluster: Cluster | None) -> None:
        """A paid run is approved as a whole, before its first chunk."""
        if cluster and self.is_served:
            raise InputError("--workers is for local models; for a server, raise --concurrency")
        if isinstance(self.predictor, PromptPredictor):
            self.predictor.prepare(pairs)

    def predict(self, pairs: Iterable[Pair]) -> tuple[list[Prediction], str]:
        """With the cause of a stop, if there was one. Every pair has its prediction even then."""
        try:
            return self.predictor.predict(pairs), ""
        except RunStopped as stop:
            if not stop.predictions:
                raise
            return stop.predictions, str(stop)


def in_chunks(weighed: Iterable[tuple[object, int, T]], size: int, most: int | None) -> Iterator[list[T]]:
    """Items come with their document and weight. A chunk ends between documents, or at `most`."""
    chunk: list[T] = []
    total = 0
    for _, group in groupby(weighed, key=lambda item: item[0]):
        for _, weight, item in group:
            if most and total >= most:
                yield chunk
                chunk, total = [], 0
            chunk.append(item)
            total += weight
        if total >= size:
            yield chunk
            chunk, total = [], 0
    if chunk:
        yield chunk
