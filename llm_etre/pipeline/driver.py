"""The one way from an input to an output: claim the files, approve the cost, chunk, resume, stop, tally."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any, Generic, Protocol, TypeVar

from llm_etre._util.progress import progress, say
from llm_etre.backends.money import Budget, Estimate, Pricing
from llm_etre.backends.served import refuse_mixed
from llm_etre.errors import InputError, RunStopped
from llm_etre.pipeline.jobs import ChunkResult, Items, Job
from llm_etre.pipeline.tally import Tally
from llm_etre.pipeline.workers import Cluster, work_through
from llm_etre.pipeline.writing import Destination, Writer
from llm_etre.predictions import Status

T = TypeVar("T")


class Payable(Protocol):
    """A predictor, whose work is pairs, or a job, whose work is its items."""

    @property
    def pricing(self) -> Pricing | None: ...

    def estimate(self, work: Any, counted: set[str], /) -> Estimate: ...

    def submit(self, work: Any, /) -> None: ...


class Driver(Generic[T]):
    def __init__(
        self,
        job: Job[T],
        items: Items[T],
        destination: Destination | None = None,
        cluster: Cluster | None = None,
        allow_mixed: bool = True,
    ) -> None:
        """A backend refuses a second model behind its name. `allow_mixed` is about resumed chunks."""
        if cluster and job.predictor.pricing:
            raise InputError("--workers is for local models; for a server, raise --concurrency")
        self._job, self._items, self._cluster = job, items, cluster
        self._destination = destination or Destination()
        self._allow_mixed, self.tally = allow_mixed, Tally()
        self.values: list[Any] = []  # those that the destination keeps
        self.is_written = False  # it stays False where an earlier result is more complete

    def estimate(self) -> Estimate:
        return self._job.estimate(self._items, set())

    def run(self) -> Tally:
        """A stop in the last chunk shows as `tally.stopped`. Any other raises."""
        for _ in self.results():
            pass
        return self.tally

    def results(self) -> Iterator[ChunkResult]:
        """Each chunk's result, once it is written."""
        job, items, total = self._job, self._items, len(self._items)
        can_resume = any(target.path for target in self._destination.growing)
        writer = Writer(self._destination, job.identity(items.stamp()) if can_resume else "")
        with (
            writer.opened(),
            approved([(job, items)]),
            progress(job.unit, total * job.shows_progress(total)) as advance,
            closing(
                work_through(job, islice(job.chunks(items), writer.done, None), self._cluster)
            ) as results,
        ):
            self.tally = writer.tally
            if writer.done:
                say(f"resuming after {self.tally.items} {job.unit}")
                advance(self.tally.items)
            for result in results:
                self._refuse_stopped(result, writer)
                if not self._allow_mixed:
                    refuse_mixed(model for model, _ in (*self.tally.served, *result.tally.served))
                for problem in result.problems:
                    say(f"left out: {problem}", warn=True)
                writer.add(result)
                advance(result.tally.items)
                yield result
            if self.tally.items != total:
                writer.discard()
                raise RunStopped("the input changed while it was read; run the command again")
            if self.tally.left_out == total:
                writer.discard()
                raise InputError(f"all the {job.unit} were left out")
            self.values, self.is_written = writer.kept, writer.finish()

    def _refuse_stopped(self, result: ChunkResult, writer: Writer) -> None:
        """A part of the rows, or rows of nothing but errors, are no result."""
        last = result.tally
        answered = sum(
            each.pairs - each.statuses[Status.ERROR] + each.passages - each.unread
            for each in (self.tally, last)
        )
        if last.stopped and not (answered and self.tally.items + last.items == len(self._items)):
            predictions = self._job.predictions_in([*writer.kept, *result.values])
            raise RunStopped(last.stopped + writer.whereabouts * bool(writer.done), predictions)


@contextmanager
def approved(work: Sequence[tuple[Payable, Iterable[Any]]]) -> Iterator[None]:
    """Ask once for all the work, then hand in its batches, so that they wait side by side."""
    estimates: dict[Budget, list[Estimate]] = {}
    counted: set[str] = set()
    for payable, items in work:
        if payable.pricing and payable.pricing.needs_approval:
            estimates.setdefault(payable.pricing.budget, []).append(payable.estimate(items, counted))
    try:
        for budget, own in estimates.items():
            budget.approve(own, for_good=True)
        for payable, items in work:
            payable.submit(items)
        yield
    finally:
        for budget in estimates:
            budget.is_approved = False  # a user's predictor may go on to other work
