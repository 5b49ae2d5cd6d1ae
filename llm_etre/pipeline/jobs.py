"""What every kind of streamed work shares: a model that each process opens for itself."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import TypeVar

from llm_etre.documents import Pair
from llm_etre.errors import InputError, RunStopped
from llm_etre.pipeline.workers import Cluster
from llm_etre.predictions import Prediction
from llm_etre.predictors.factory import ModelSpec
from llm_etre.predictors.protocol import FullPredictor

T = TypeVar("T")
# Pairs in a chunk. A server needs many requests in flight; a local model should show its work soon.
LOCAL_CHUNK, SERVER_CHUNK = 512, 10_000


class ModelJob:
    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec

    @property
    def predictor(self) -> FullPredictor:
        return self.spec.predictor

    @property
    def is_served(self) -> bool:
        return self.predictor.pricing is not None

    @property
    def chunk_size(self) -> int:
        return SERVER_CHUNK if self.is_served else LOCAL_CHUNK

    def prepare(self, pairs: Iterable[Pair], cluster: Cluster | None) -> None:
        """A paid run is approved as a whole, before its first chunk."""
        if cluster and self.is_served:
            raise InputError("--workers is for local models; for a server, raise --concurrency")
        if (pricing := self.predictor.pricing) and pricing.needs_approval:
            pricing.budget.approve([self.predictor.estimate(pairs)], for_good=True)
        self.predictor.submit(pairs)

    def predict(self, pairs: list[Pair]) -> tuple[list[Prediction], str]:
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
