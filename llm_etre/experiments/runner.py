"""Run an experiment file. Resuming is running it again: finished replies come from the store."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from llm_etre._util.files import refuse_overwriting
from llm_etre._util.hashing import fingerprint
from llm_etre._util.progress import say
from llm_etre.backends.money import Budget, Estimate
from llm_etre.backends.store import open_store
from llm_etre.corpora import load_corpus
from llm_etre.documents import Corpus, Pair
from llm_etre.errors import InputError
from llm_etre.experiments.factory import CellFactory
from llm_etre.experiments.folder import RunFolder
from llm_etre.experiments.grid import Cell, EncoderEntry, load_experiment, select
from llm_etre.experiments.recording import Outcome
from llm_etre.experiments.summary import COLUMNS, Row, baseline_row, pending_row, result_row
from llm_etre.metrics import refuse_leak
from llm_etre.predictors.protocol import Predictor
from llm_etre.prompting.predictor import PromptPredictor

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class Run:
    folder: Path
    rows: Sequence[Row]
    complete: bool  # every pair of every chosen cell got an answer

    @property
    def summary(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(self.rows, columns=[str(column) for column in COLUMNS])


def run_experiment(path: str | Path, output: str | Path | None = None, **options: Any) -> Run:
    """Run an experiment's cells and write the run's folder. `options` are those of Runner."""
    return Runner(path, output, **options).run()


class Runner:
    """Making one checks every chosen cell, so that a mistake in the last shows before the first is run."""

    def __init__(
        self,
        path: str | Path,
        output: str | Path | None = None,
        *,
        limit: int | None = None,
        only: str | Sequence[str] = (),
        store: bool | str | Path = True,
        max_cost: float | None = None,
        confirm: bool | Callable[[str], bool] = False,
        allow_hosts: Sequence[str] | None = (),
        batch: bool = False,
        allow_leak: bool = False,
    ) -> None:
        if limit is not None and limit < 1:
            raise InputError(f"the limit must be at least 1, not {limit}")
        self.experiment = experiment = load_experiment(path)
        self.limit = limit or experiment.file.limit
        self._budget = Budget(max_cost, confirm)
        self._makers = CellFactory(experiment, open_store(store), self._budget, allow_hosts, batch)
        self._corpora = cache(self._load_corpus)
        self.cells = select(experiment.cells, [only] if isinstance(only, str) else only)
        self._predictors = {cell.name: self._predictor(cell) for cell in self.cells}
        for cell in () if allow_leak else self.cells:
            corpus = self.corpus(cell)
            refuse_leak(
                corpus.name,
                zip(corpus.labels, self._predictors[cell.name].trained_on(corpus.pairs), strict=True),
            )

        file = experiment.path
        default = file.parent if file.name == "experiment.toml" else file.with_suffix("")
        self.folder = RunFolder(Path(output) if output else default)
        if self.limit and ((limit and not output) or self.folder.holds_more_than(self.limit)):
            self.folder = RunFolder(self.folder.path / f"limit-{self.limit}")
        inputs = {experiment.resolve(cell.settings.input) for cell in experiment.cells}
        for written in (self.folder.summary, *(self.folder.predictions(cell.name) for cell in self.cells)):
            refuse_overwriting(written, inputs)

    def estimate(self) -> dict[str, Estimate]:
        counted: set[str] = set()
        return {name: predictor.estimate(pairs, counted) for name, predictor, pairs in self._prompted()}

    def finished(self) -> list[tuple[Cell, Predictor, dict[str, Any]]]:
        """The chosen cells whose result in the folder is current, with their manifest entries."""
        return [(c, self._predictors[c.name], entry) for c in self.cells if (entry := self._current(c))]

    def run(self) -> Run:
        entries = {cell.name: entry for cell in self.experiment.cells if (entry := self._current(cell))}
        complete = True
        self._prepare_paid_cells()
        for cell, following in zip(self.cells, [*self.cells[1:], None], strict=True):
            predictor, outcome = self._predictors[cell.name], Outcome(self.corpus(cell))
            # An encoder's answers are in no store: its files are what is kept.
            if isinstance(cell.model, EncoderEntry) and self.folder.is_whole(entries.get(cell.name)):
                rows = self._write(entries)
                continue
            self.folder.record(cell.name, predictor, outcome)
            entries[cell.name] = self._describe(cell, predictor) | {
                "summary": result_row(cell, predictor.describe(), outcome)
            }
            rows = self._write(entries)
            scores = outcome.scores
            say(f"{cell.name}: {outcome.warning or (f'F1 {scores.f1:.1f}' if scores else 'done')}")
            complete = complete and not outcome.unanswered
            if outcome.stopped:
                raise outcome.stopped
            shares_model = following and following.settings.model == cell.settings.model
            if not (shares_model and isinstance(predictor, PromptPredictor)):
                predictor.release()
        return Run(self.folder.path, rows, complete)

    def _prepare_paid_cells(self) -> None:
        """Ask once for the whole grid, then queue all its batches, so that they wait side by side."""
        work, counted = self._prompted(), set[str]()
        unapproved = [
            (p, pairs) for _, p, pairs in work if p.backend.pricing and p.backend.pricing.needs_approval
        ]
        if unapproved:
            self._budget.approve([p.estimate(pairs, counted) for p, pairs in unapproved], for_good=True)
        for _, predictor, pairs in work:
            predictor.submit(pairs)

    def _prompted(self) -> list[tuple[str, PromptPredictor, Sequence[Pair]]]:
        work = ((cell.name, self._predictors[cell.name], self.corpus(cell).pairs) for cell in self.cells)
        return [(name, p, pairs) for name, p, pairs in work if isinstance(p, PromptPredictor)]

    def _load_corpus(self, source: str, scheme: str | None, sample: int | None) -> Corpus:
        scheme_file = self.experiment.resolve(scheme) if scheme and scheme.lower().endswith(".toml") else None
        corpus = load_corpus(source, scheme_file or scheme, self.experiment.path.parent)
        return corpus.sample(sample).head(self.limit)

    def corpus(self, cell: Cell) -> Corpus:
        return self._corpora(cell.settings.input, cell.settings.scheme, cell.settings.sample)

    def _predictor(self, cell: Cell) -> Predictor:
        return self._makers.predictor(cell, self.corpus(cell).scheme)

    def _describe(self, cell: Cell, predictor: Predictor) -> dict[str, Any]:
        corpus = self.corpus(cell)
        source = {"input": cell.settings.input, "fingerprint": corpus.fingerprint, "pairs": len(corpus)}
        return {"corpus": source, "scheme": corpus.scheme.describe(), "predictor": predictor.describe()}

    def _current(self, cell: Cell) -> dict[str, Any] | None:
        """A cell's earlier result, unless something that it depends on has changed since."""
        if (earlier := self.folder.earlier(cell.name)) is None:
            return None
        try:
            now = self._describe(cell, self._predictors.get(cell.name) or self._predictor(cell))
        except InputError:
            return earlier  # left out by --only, and it cannot be run here: its result stands
        # An encoder whose checkpoint is gone knows its recipe and data, but not how its training went.
        then = {part: {key: earlier[part].get(key) for key in now[part]} for part in now}
        return earlier if fingerprint(now) == fingerprint(then) else None

    def _write(self, entries: dict[str, Any]) -> list[Row]:
        cells = self.experiment.cells
        ordered = {cell.name: entries[cell.name] for cell in cells if cell.name in entries}
        rows = [ordered[c.name]["summary"] if c.name in ordered else pending_row(c) for c in cells]
        for source, *more in dict.fromkeys(
            (c.settings.input, c.settings.scheme, c.settings.sample) for c in cells if c.name in ordered
        ):
            with suppress(InputError):  # an earlier cell's corpus may not be on this machine
                rows += filter(None, [baseline_row(source, self._corpora(source, *more))])
        self.folder.write(self.limit, ordered, rows)
        return rows
