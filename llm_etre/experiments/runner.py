"""Run an experiment file. Resuming is running it again: finished replies come from the store."""

import time
from collections.abc import Callable, Iterator, Sequence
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
from llm_etre.experiments.cells import Cell
from llm_etre.experiments.estimates import SampledCost, share_to_estimate
from llm_etre.experiments.factory import CellFactory
from llm_etre.experiments.folder import RunFolder
from llm_etre.experiments.freshness import (
    Sources,
    code_fingerprint,
    describe_cell,
    has_own_templates,
    is_current,
)
from llm_etre.experiments.grid import load_experiment, select
from llm_etre.experiments.keys import CodeEntry
from llm_etre.experiments.summary import Row, baseline_row, columns_of, level_columns, pending_row, result_row
from llm_etre.metrics import refuse_leak
from llm_etre.pipeline.driver import approved
from llm_etre.pipeline.workers import cluster_of
from llm_etre.predictions import lost_replies
from llm_etre.predictors.factory import ModelSpec
from llm_etre.predictors.options import spelled_out
from llm_etre.predictors.protocol import FullPredictor
from llm_etre.prompting.rendering import RenderedPrompt

if TYPE_CHECKING:
    import pandas

# The manifest and the summary grow with the grid, so a large one does not rewrite them after each cell.
LARGE_GRID, SAVE_SECONDS = 50, 30


@dataclass(frozen=True)
class Run:
    folder: Path
    rows: Sequence[Row]
    complete: bool  # every pair of every chosen cell got an answer

    @property
    def summary(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(self.rows, columns=columns_of(self.rows))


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
        self._unsaved: dict[str, dict[str, Any]] = {}  # the entries of cells that have just run
        self._served: dict[str, set[str]] = {}  # by model, the names that a server gave
        self._notes: set[str] = set()  # those that have been shown
        self._is_partial: dict[int, bool] = {}  # by the id of a corpus that `_corpora` keeps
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
        self._files = Sources(experiment, folder)
        inputs = set(map(experiment.resolve, {cell.settings.input for cell in experiment.cells}))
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
        asking = [c for c in self.cells if any(predictor.has_replies for _, predictor in self._leaves(c))]
        if (share := share_to_estimate([len(self.corpus(cell)) for cell in asking])) < 1:
            say(
                f"estimating from {100 * share:.2g}% of the pairs; for exact counts, choose cells with --only"
            )
        return {
            cell.name: SampledCost(self.predictor(cell), share).estimate(self.corpus(cell).pairs, counted)
            for cell in asking
        }

    def prompts(self) -> Iterator[tuple[str, RenderedPrompt]]:
        """With their cells' names. It asks nothing."""
        for cell in self.cells:
            for prompt in self.predictor(cell).render(self.corpus(cell).pairs):
                yield cell.name, prompt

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
        for cell in self.cells:
            self._sources(cell)
        paid = [cell for cell in self.cells if self.predictor(cell).pricing]
        share = share_to_estimate([len(self.corpus(cell)) for cell in paid])
        try:
            with approved(
                [(SampledCost(self.predictor(c), share), self.corpus(c).pairs) for c in self.cells]
            ):
                complete = self._run_all()
        except BaseException:
            if self._unsaved:
                self._write()
            raise
        return Run(self.folder.path, self._write(), complete)

    def _run_all(self) -> bool:
        complete, saved_at = True, time.monotonic()
        for cell, following in zip(self.cells, [*self.cells[1:], None], strict=True):
            is_done = self._is_done(cell)
            complete &= is_done or self._run(cell)
            shares_model = following and following.settings.model == cell.settings.model
            keeps_model = shares_model and (cell.members or self.predictor(cell).has_replies)
            if not keeps_model and (cell.members or not is_done):
                self.predictor(cell).release()
            is_due = len(self.experiment.cells) <= LARGE_GRID or time.monotonic() > saved_at + SAVE_SECONDS
            if self._unsaved and is_due:
                self._write()
                saved_at = time.monotonic()
        return complete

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
        cluster = None if predictor.pricing or cell.members else self._cluster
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
            self._unsaved[cell.name] = now | facts | {"summary": summary}
        outcome = tally.warning or (f"F1 {scores.f1:.1f}" if scores else "done")
        say(f"{cell.name}: {outcome}", warn=bool(tally.warning))
        if lost := lost_replies(tally.statuses):
            say(f"{cell.name}: {lost}", warn=True)
        if tally.note and (note := f"{cell.settings.model}: {tally.note}") not in self._notes:
            self._notes.add(note)
            say(note, warn=True)
        if tally.stopped:
            raise RunStopped(tally.stopped)
        self._refuse_mixed(cell)
        return not tally.unanswered

    def _refuse_mixed(self, cell: Cell) -> None:
        """One model's cells may have been run on different days, which no one backend has seen."""
        if isinstance(cell.model, ModelSettings) and not cell.model.allow_mixed_models:
            if (model := cell.settings.model) not in self._served:
                chosen = {each.name for each in self.cells}  # their earlier results are about to be replaced
                cells = (each for each in self.experiment.cells if each.settings.model == model)
                self._served[model] = {
                    name for each in cells if each.name not in chosen for name in _served(self.current(each))
                }
            self._served[model] |= _served(self._unsaved.get(cell.name) or self.current(cell))
            refuse_mixed(sorted(self._served[model]))

    def _load_corpus(self, source: str, scheme: str | None, sample: int | None, code: str | None) -> Corpus:
        experiment, base = self.experiment, self.experiment.path.parent
        scheme_file = experiment.resolve(scheme) if scheme and scheme.lower().endswith(".toml") else None
        experiment.resolve(source)  # refuses a link out of the folder
        known = ModelSpec(code, base=base).known_schemes() if code else []
        whole = load_corpus(source, scheme_file or scheme, base, known=known)
        corpus = whole.sample(sample).head(self.limit)
        self._is_partial[id(corpus)] = len(corpus) < len(whole)
        return corpus

    def _described(self, cell: Cell) -> dict[str, Any] | None:
        if cell.name not in self._now:
            self._now[cell.name] = None
            with suppress(InputError):
                self._now[cell.name] = describe_cell(cell, self.corpus(cell), self.predictor(cell))
        return self._now[cell.name]

    def _write(self) -> list[Row]:
        """Merged with the manifest as it is now, since another process may run other cells."""
        entries, rows, baselines = {}, [], {}
        finished, self._unsaved = self._unsaved, {}
        with self.folder.updating():
            for cell in self.experiment.cells:
                entry = finished.get(cell.name) or self.current(cell)
                rows.append(entry["summary"] | level_columns(cell) if entry else pending_row(cell))
                if entry:
                    entry = entry | self._for_reports(cell) | {"summary": rows[-1]}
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

    def _for_reports(self, cell: Cell) -> dict[str, Any]:
        """What the experiment file now says of a cell. None of it can outdate a result."""
        facts: dict[str, Any] = {
            "levels": {key: [level.rank, level.label] for key, level in cell.levels.items()},
            "examples": cell.settings.examples,
            "published": [figure.model_dump() for figure in self.experiment.file.published],
        }
        if self._described(cell):
            facts |= {"sources": self._sources(cell), "is_partial": self._is_partial[id(self.corpus(cell))]}
        return facts

    def _sources(self, cell: Cell) -> dict[str, str | None]:
        if cell.name not in self._read:
            self._read[cell.name] = self._files.of(self._leaves(cell))
        return self._read[cell.name]

    def _leaves(self, cell: Cell) -> list[tuple[Cell, FullPredictor]]:
        if not cell.members:
            return [(cell, self.predictor(cell))]
        return [(leaf, self._factory.member(leaf, self.corpus(cell).scheme)) for leaf in cell.leaves]


def _served(entry: dict[str, Any] | None) -> set[str]:
    return {served["model"] for served in (entry or {}).get("served", ())}
