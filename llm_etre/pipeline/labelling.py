"""A predictor over a collection of pairs, written out as it goes."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from llm_etre._util.hashing import fingerprint
from llm_etre._util.progress import progress, say
from llm_etre._util.tables import table_writer
from llm_etre.corpora import Collection
from llm_etre.corpora.collection import HELD_PAIRS
from llm_etre.corpora.rows import Entry
from llm_etre.errors import RunStopped
from llm_etre.metrics import refuse_leak
from llm_etre.pipeline.jobs import ModelJob, in_chunks
from llm_etre.pipeline.partial import partial_files
from llm_etre.pipeline.tally import Tally
from llm_etre.pipeline.workers import Cluster, work_through
from llm_etre.predictions import Prediction, Status, write_rows
from llm_etre.predictors.consistency import make_consistent
from llm_etre.predictors.factory import ModelSpec
from llm_etre.prompting.explaining import explain


@dataclass(frozen=True)
class Labelled:
    """One chunk's result."""

    rows: str
    explanation: str
    tally: Tally
    stopped: str


class Labelling(ModelJob):
    def __init__(
        self,
        spec: ModelSpec,
        columns: list[str],
        output: Path | None,
        *,
        consistent: bool = False,
        explains: bool = False,
    ) -> None:
        super().__init__(spec)
        self._columns, self._output, self._write = columns, output, table_writer(output)
        self._consistent, self._explains = consistent, explains

    def __call__(self, work: tuple[int, list[Entry]]) -> Labelled:
        number, entries = work
        predictions, stopped = self.label(entries)
        rows = [(p, entry.label or None, entry.extra) for p, entry in zip(predictions, entries, strict=True)]
        tally, text = Tally(problem=stopped), io.StringIO()
        for prediction, gold, _ in rows:
            tally.count(prediction, gold)
        write_rows(text, self.predictor.scheme, rows, self._columns, self._write, header=not number)
        explanation = "\n".join(explain(p, gold) for p, gold, _ in rows if self._explains)
        return Labelled(text.getvalue(), explanation, tally, stopped)

    def label(self, entries: list[Entry]) -> tuple[list[Prediction], str]:
        predictions, stopped = self.predict([entry.pair for entry in entries])
        return make_consistent(predictions) if self._consistent else predictions, stopped

    def chunks(self, collection: Collection) -> Iterator[list[Entry]]:
        # A repair needs all of a document's rows, and a table need not keep them together.
        size, most = (HELD_PAIRS, None) if self._consistent else (self.chunk_size, HELD_PAIRS)
        return in_chunks(((entry.pair.document.text, 1, entry) for entry in collection), size, most)

    def refuse_leak(self, collection: Collection) -> None:
        chunks = self.chunks(collection) if collection.is_labelled else ()
        seen = (zip(c, self.predictor.trained_on([e.pair for e in c]), strict=True) for c in chunks)
        refuse_leak(collection.name, ((e.label or None, is_seen) for part in seen for e, is_seen in part))

    def run(self, collection: Collection, cluster: Cluster | None, show: Callable[[str], None]) -> Tally:
        """`show` gets the explanations. Without an output file, the rows go to standard output."""
        self.prepare(collection.pairs, cluster)
        outputs = partial_files([self._output], self._identity(collection)) if self._output else nullcontext()
        with (
            outputs as files,
            progress("pairs", len(collection) * (len(collection) > self.chunk_size)) as advance,
        ):
            tally = Tally.load(files.state if files else {})
            if tally.pairs:
                say(f"resuming after {tally.pairs} pairs")
                advance(tally.pairs)
            chunks = islice(enumerate(self.chunks(collection)), files.done if files else 0, None)
            for done in work_through(self, chunks, cluster):
                tally.add(done.tally)
                # Rows of nothing but errors, or a part of the rows, must not replace an earlier result.
                if done.stopped and not tally.statuses[Status.ERROR] < tally.pairs == len(collection):
                    kept = f"; the finished rows are in {files.growing[0]}" if files and files.done else ""
                    raise RunStopped(done.stopped + kept)
                if self._explains:
                    show(done.explanation)
                if files:
                    files.append([done.rows], tally.dump())
                elif not self._explains:
                    sys.stdout.write(done.rows)
                    sys.stdout.flush()
                advance(done.tally.pairs)
        return tally

    def _identity(self, collection: Collection) -> str:
        """It hashes the whole input, so it is asked for only where there is a file to resume."""
        run = fingerprint(collection.stamp(), self.predictor.describe(), self.predictor.scheme.describe())
        return f"{run} {self._consistent}"
