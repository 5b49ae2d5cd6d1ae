"""Run an experiment file. Resuming is running it again: finished replies come from the store."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from llm_etre._util.files import refuse_links, refuse_overwriting
from llm_etre._util.progress import say
from llm_etre.backends.money import Budget, Estimate
from llm_etre.backends.served import refuse_mixed
from llm_etre.backends.settings import ModelSettings
from llm_etre.backends.store import open_store
from llm_etre.corpora import load_corpus
from llm_etre.documents import Corpus
from llm_etre.errors import InputError, RunStopped
from llm_etre.experiments.factory import CellFactory
from llm_etre.experiments.folder import RunFolder
from llm_etre.experiments.freshness import (
    code_fingerprint,
    describe_cell,
    has_own_templates,
    is_current,
    sources,
)
from llm_etre.experiments.grid import Cell, CodeEntry, load_experiment, select
from llm_etre.experiments.summary import COLUMNS, Row, baseline_row, pending_row, result_row
from llm_etre.metrics import refuse_leak
from llm_etre.pipeline.driver import approved
from llm_etre.pipeline.workers import cluster_of
from llm_etre.predictors.factory import ModelSpec
from llm_etre.predictors.options import spelled_out
from llm_etre.predictors.protocol import FullPredictor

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


class RunOptions(TypedDict, total=False):
    """Each is the option of that name in `llm-etre run --help`."""

    limit: int | None
    only: str | Sequence[str]
    store: bool | str | Path
    max_cost: float | None
    confirm: bool | Callable[[str], bool]
    batch: bool
    allow_hosts: Sequence[str] | None  # None allows any
    allow_code: bool
    allow_leak: bool
    overwrite: bool
    workers: int | None
    ray_address: str | None


@spelled_out
def run_experiment(path: str | Path, output: str | Path | None = None, **options: Unpack[RunOptions]) -> Run:
    """Run an experiment's cells and write the run's folder."""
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
        batch: bool = False,
        allow_hosts: Sequence[str] | None = (),
        allow_code: bool = False,
        allow_leak: bool = False,
        overwrite: bool = False,
        workers: int | None = None,
        ray_address: str | None = None,
    ) -> None:
        if limit is not None and limit < 1:
            raise InputError(f"the limit must be at least 1, not {limit}")
        self.experiment = experiment = load_experiment(path, allow_code)
        self.limit, self._cluster = limit or experiment.file.limit, cluster_of(workers, ray_address)
        budget = Budget(max_cost, confirm)
        self._factory = CellFactory(experiment, open_store(store), budget, allow_hosts, batch)
        self._corpora = cache(self._load_corpus)
        self._specs: dict[str, ModelSpec] = {}
        self._now: dict[str, dict[str, Any] | None] = {}  # by cell; None where it cannot be opened here
        self._read: dict[str, dict[str, str | None]] = {}
        self.cells = select(experiment.cells, [only] if isinstance(only, str) else only)
        for cell in self.cells:
            corpus, predictor = self.corpus(cell), self.predictor(cell)
            if not allow_leak:
                refuse_leak(corpus.name, zip(corpus.labels, predictor.trained_on(corpus.pairs), strict=True))

        file = experiment.path
        folder = (
            Path(output)
            if output
            else file.parent
            if file.name == "experiment.toml"
            else file.with_suffix("")
        )
        chosen = folder if output else file.parent
        if self.limit and (
            (limit and not output) or RunFolder(folder, overwrite).holds_more_than(self.limit)
        ):
            folder /= f"limit-{self.limit}"
        refuse_links(folder, chosen)
        self.folder = RunFolder(folder, overwrite)
        inputs = {experiment.resolve(cell.settings.input) for cell in experiment.cells}
        for written in (self.folder.summary, *(self.folder.predictions(cell.name) for cell in self.cells)):
            refuse_overwriting(written, inputs)

    def corpus(self, cell: Cell) -> Corpus:
        settings, code = cell.settings, cell.model.model if isinstance(cell.model, CodeEntry) else None
        return self._corpora(settings.input, settings.scheme, settings.sample, code)

    def predictor(self, cell: Cell) -> FullPredictor:
        if cell.name not in self._specs:
            self._specs[cell.name] = self._factory.spec(cell, self.corpus(cell).scheme)
        return self._specs[cell.name].predictor

    def estimate(self) -> dict[str, Estimate]:
        counted: set[str] = set()
        asking = (cell for cell in self.cells if self.predictor(cell).has_replies)
        return {c.name: self.predictor(c).estimate(self.corpus(c).pairs, counted) for c in asking}

    def current(self, cell: Cell) -> dict[str, Any] | None:
        """A cell's entry in the manifest, unless something that its result depends on has changed since."""
        if (earlier := self.folder.earlier(cell.name)) is None:
            return None
        if (now := self._described(cell)) is None:
            # Left out by --only, and it cannot be run here: its result stands.
            return None if earlier.get("outdated") else earlier
        stands = is_current(earlier, now, self.predictor(cell).has_replies)
        return {key: value for key, value in earlier.items() if key != "outdated"} if stands else None

    def run(self) -> Run:
        self.folder.claim({cell.name: self.corpus(cell) for cell in self.cells})
        complete = True
        for cell in self.cells:
            self._sources(cell)
        with approved([(self.predictor(cell), self.corpus(cell).pairs) for cell in self.cells]):
            for cell, following in zip(self.cells, [*self.cells[1:], None], strict=True):
                if self._is_done(cell):
                    continue
                complete &= self._run(cell)
                shares_model = following and following.settings.model == cell.settings.model
                if not (shares_model and self.predictor(cell).has_replies):
                    self.predictor(cell).release()
        return Run(self.folder.path, self._write({}), complete)

    def _is_done(self, cell: Cell) -> bool:
        """Replies are in the store, and cheap to read again. Other predictors' files are what is kept."""
        predictor = self.predictor(cell)
        self._now.pop(cell.name, None)  # an earlier cell may have trained its checkpoint
        if predictor.has_replies or not predictor.is_described or not (entry := self.current(cell)):
            return False
        return entry.get("code") == code_fingerprint() and self.folder.is_whole(entry)

    def _run(self, cell: Cell) -> bool:
        """Returns whether every pair got an answer."""
        predictor, corpus, spec = self.predictor(cell), self.corpus(cell), self._specs[cell.name]
        cluster = None if predictor.pricing else self._cluster
        spec = self._factory.for_workers(cell, spec) if cluster else spec
        driver = self.folder.record(cell.name, spec, corpus, cluster)
        tally, scores = driver.tally, driver.tally.scores
        if driver.is_written:
            self._now[cell.name] = now = describe_cell(cell, corpus, predictor)
            summary = result_row(cell, now["predictor"], tally, corpus.scheme.name)
            facts = {
                "code": code_fingerprint(),
                "own_templates": has_own_templates(predictor),
                "served": [
                    {"model": m, "fingerprint": f, "replies": n} for (m, f), n in sorted(tally.served.items())
                ],
                "default_temperature": tally.default_temperature,
            }
            self._write({cell.name: now | facts | {"summary": summary}})
        outcome = tally.warning or (f"F1 {scores.f1:.1f}" if scores else "done")
        say(f"{cell.name}: {outcome}", warn=bool(tally.warning))
        if tally.stopped:
            raise RunStopped(tally.stopped)
        self._refuse_mixed(cell)
        return not tally.unanswered

    def _refuse_mixed(self, cell: Cell) -> None:
        """One model's cells may have been run on different days, which no one backend has seen."""
        if isinstance(cell.model, ModelSettings) and not cell.model.allow_mixed_models:
            to_come = {each.name for each in self.cells[self.cells.index(cell) + 1 :]}  # each is replaced
            cells = (each for each in self.experiment.cells if each.settings.model == cell.settings.model)
            entries = filter(None, (self.current(each) for each in cells if each.name not in to_come))
            refuse_mixed(served["model"] for entry in entries for served in entry.get("served", ()))

    def _load_corpus(self, source: str, scheme: str | None, sample: int | None, code: str | None) -> Corpus:
        experiment, base = self.experiment, self.experiment.path.parent
        scheme_file = experiment.resolve(scheme) if scheme and scheme.lower().endswith(".toml") else None
        experiment.resolve(source)  # refuses a link out of the folder
        known = ModelSpec(code, base=base).known_schemes() if code else []
        return load_corpus(source, scheme_file or scheme, base, known=known).sample(sample).head(self.limit)

    def _described(self, cell: Cell) -> dict[str, Any] | None:
        if cell.name not in self._now:
            self._now[cell.name] = None
            with suppress(InputError):
                self._now[cell.name] = describe_cell(cell, self.corpus(cell), self.predictor(cell))
        return self._now[cell.name]

    def _write(self, finished: dict[str, Any]) -> list[Row]:
        """Merged with the manifest as it is now, since another process may run other cells."""
        entries, rows, baselines = {}, [], {}
        with self.folder.updating():
            for cell in self.experiment.cells:
                entry = finished.get(cell.name) or self.current(cell)
                rows.append(entry["summary"] if entry else pending_row(cell))
                if entry and self._described(cell):
                    entry = entry | {"sources": self._sources(cell)}
                if entry:
                    entries[cell.name] = entry
                    with suppress(InputError):  # an earlier cell's corpus may not be on this machine
                        corpus, source = self.corpus(cell), cell.settings.input
                        baselines[source, corpus.fingerprint, corpus.scheme.name] = source, corpus
                elif earlier := self.folder.earlier(cell.name):
                    entries[cell.name] = earlier | {"outdated": True}
            rows += filter(None, (baseline_row(*each) for each in baselines.values()))
            self.folder.write(self.limit, entries, rows)
        return rows

    def _sources(self, cell: Cell) -> dict[str, str | None]:
        """As they were when first seen, which is nearest to when they were read."""
        if cell.name not in self._read:
            self._read[cell.name] = sources(self.experiment, cell, self.predictor(cell), self.folder.path)
        return self._read[cell.name]
