"""What the driver needs of a kind of work: pairs to label, or texts to turn into timelines."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from llm_etre.backends.money import Estimate, Pricing
from llm_etre.documents import Pair
from llm_etre.errors import RunStopped
from llm_etre.pipeline.tally import Tally
from llm_etre.predictions import Prediction
from llm_etre.predictors.factory import ModelSpec
from llm_etre.predictors.protocol import FullPredictor

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
# Pairs in a chunk. A server needs many requests in flight; a local model should show its work soon.
LOCAL_CHUNK, SERVER_CHUNK = 512, 10_000


class Items(Protocol[T_co]):
    """An input that can be read any number of times."""

    def __iter__(self) -> Iterator[T_co]: ...

    def __len__(self) -> int: ...

    def stamp(self) -> str:
        """Changes when the input does."""


@dataclass
class ChunkResult:
    tally: Tally
    pieces: list[list[str]] = field(default_factory=list)  # for each growing file
    files: dict[Path, str] = field(default_factory=dict)  # whole ones, in the output folder
    shown: str = ""  # on standard output
    values: list[Any] = field(default_factory=list)  # for Python, or for files that are made at the end
    problems: list[str] = field(default_factory=list)  # of the items that were left out


class Job(ABC, Generic[T]):
    """Each worker gets a copy, which opens its own predictor."""

    unit: str  # what its items are called

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec

    @property
    def predictor(self) -> FullPredictor:
        return self.spec.predictor

    @property
    def chunk_size(self) -> int:
        return SERVER_CHUNK if self.predictor.pricing else LOCAL_CHUNK

    @property
    def pricing(self) -> Pricing | None:
        return self.predictor.pricing

    def estimate(self, items: Items[T], counted: set[str]) -> Estimate:
        return self.predictor.estimate(_Pairs(self, items), counted)

    def submit(self, items: Items[T]) -> None:
        self.predictor.submit(_Pairs(self, items))

    def predictions_in(self, values: Sequence[Any]) -> list[Prediction]:
        """For RunStopped to hold."""
        return []

    @abstractmethod
    def chunks(self, items: Iterable[T]) -> Iterator[list[Any]]: ...

    @abstractmethod
    def pairs(self, items: Iterable[T]) -> Iterator[Pair]:
        """All that would be asked, for an estimate."""

    @abstractmethod
    def identity(self, stamp: str) -> str:
        """Of all that the output depends on, with the input's stamp."""

    @abstractmethod
    def shows_progress(self, items: int) -> bool:
        """Whether so many are worth a bar of their own, above the predictor's."""

    @abstractmethod
    def __call__(self, chunk: list[Any]) -> ChunkResult: ...


@dataclass(frozen=True)
class _Pairs(Generic[T]):
    """Unlike a generator, it can be read more than once."""

    job: Job[T]
    items: Items[T]

    def __iter__(self) -> Iterator[Pair]:
        return self.job.pairs(self.items)


def predict_all(predictor: FullPredictor, pairs: Sequence[Pair]) -> tuple[list[Prediction], str]:
    """With the cause of a stop, if there was one. Every pair has its prediction even then."""
    try:
        return predictor.predict(pairs), ""
    except RunStopped as stop:
        if len(stop.predictions) != len(pairs):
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
