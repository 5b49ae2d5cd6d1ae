"""The job of labelling pairs, and the files that its predictions go to."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from llm_etre._util.hashing import fingerprint
from llm_etre._util.progress import printable
from llm_etre._util.tables import table_writer
from llm_etre.algebra import Scheme
from llm_etre.corpora import Collection
from llm_etre.corpora.collection import HELD_PAIRS
from llm_etre.corpora.export import TimeMLExport, is_our_timeml
from llm_etre.corpora.rows import Entry
from llm_etre.documents import Corpus, Pair
from llm_etre.metrics import refuse_leak
from llm_etre.pipeline.jobs import ChunkResult, Job, in_chunks, predict_all
from llm_etre.pipeline.tally import Tally
from llm_etre.pipeline.writing import Destination, Target
from llm_etre.predictions import Labelled, Prediction, Result, is_our_table, prediction_table, unanswered_in
from llm_etre.predictors.consistency import make_consistent
from llm_etre.predictors.factory import ModelSpec
from llm_etre.prompting.explaining import explain

Format = Callable[[Sequence[Result]], str]  # a chunk's piece of one file


class PairJob(Job[Entry]):
    """If it `keeps` its results, they are a chunk's values. `size` is the pairs in a chunk."""

    unit = "pairs"

    def __init__(
        self,
        spec: ModelSpec,
        formats: Sequence[Format] = (),
        *,
        keeps: bool = False,
        consistent: bool = False,
        explains: bool = False,
        size: int | None = None,
    ) -> None:
        super().__init__(spec)
        self._formats, self._keeps, self._size = formats, keeps, size
        self._consistent, self._explains = consistent, explains

    def __call__(self, chunk: list[Entry]) -> ChunkResult:
        predictions, stopped = predict_all(self.predictor, [entry.pair for entry in chunk])
        predictions = make_consistent(predictions) if self._consistent else predictions
        results = [(p, entry.label or None, entry.extra) for p, entry in zip(predictions, chunk, strict=True)]
        tally = Tally(items=len(chunk), problem=stopped, stopped=stopped)
        for prediction, gold, _ in results:
            tally.count(prediction, gold)
        return ChunkResult(
            tally,
            [[format(results)] for format in self._formats],
            shown="".join(printable(explain(p, gold)) + "\n" for p, gold, _ in results if self._explains),
            values=results if self._keeps else [],
        )

    def chunks(self, items: Iterable[Entry]) -> Iterator[list[Entry]]:
        # A repair needs all of a document's rows, and a table need not keep them together.
        size = self._size or (HELD_PAIRS if self._consistent else self.chunk_size)
        most = None if self._consistent else max(size, HELD_PAIRS)
        return in_chunks(((entry.pair.document.text, 1, entry) for entry in items), size, most)

    def pairs(self, items: Iterable[Entry]) -> Iterator[Pair]:
        return (entry.pair for entry in items)

    def identity(self, stamp: str) -> str:
        run = fingerprint(stamp, self.predictor.describe(), self.predictor.scheme.describe())
        return f"{run} {self._consistent}" + f" {self._size}" * bool(self._size)

    def predictions_in(self, values: Sequence[Result]) -> list[Prediction]:
        return [prediction for prediction, _, _ in values]

    def shows_progress(self, items: int) -> bool:
        return items > (self._size or self.chunk_size)

    def refuse_leak(self, collection: Collection) -> None:
        chunks = self.chunks(collection) if collection.is_labelled else ()
        seen = (zip(c, self.predictor.trained_on([e.pair for e in c]), strict=True) for c in chunks)
        refuse_leak(collection.name, ((e.label or None, is_seen) for part in seen for e, is_seen in part))


@dataclass(frozen=True)
class TableFormat:
    """The prediction CSV, or JSON Lines, by the ending of `path`."""

    path: Path | None
    scheme: Scheme
    columns: Sequence[str]  # the user's own

    def __call__(self, results: Sequence[Result], header: bool = False) -> str:
        write = table_writer(self.path)
        write(text := io.StringIO(), *prediction_table(self.scheme, results, self.columns), header)
        return text.getvalue()

    def target(self, labelled: Labelled) -> Target:
        is_ours = partial(is_our_table, extra=self.columns, labelled=labelled)
        return Target(self.path, is_ours, self([], header=True), unanswered=unanswered_in)


def timeml_destination(path: Path, collection: Collection, scheme: Scheme, overwrite: bool) -> Destination:
    """For a job that keeps its results: a document's rows may lie anywhere in a table."""
    pairs = [entry.pair for entry in collection]
    export = TimeMLExport(path, pairs)
    export.texts(Corpus(collection.name, scheme, pairs, [None] * len(pairs)))  # what TimeML cannot hold

    def finish(results: list[Result]) -> dict[Path, str]:
        return export.texts(Corpus(collection.name, scheme, pairs, [p.label for p, _, _ in results]))

    return Destination(
        whole=lambda: [Target(each, is_our_timeml) for each in export.paths],
        folder=export.folder,
        earlier=lambda _: export.others,
        finish=finish,
        overwrite=overwrite,
        kind="export",
        is_bare=True,
    )
