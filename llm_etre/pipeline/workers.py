"""Chunks of work, done here or by Ray workers. Their results come back in order either way."""

import logging
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import cycle
from typing import Any, TypeVar
from unittest.mock import patch

from llm_etre.errors import InputError, RunStopped, first_line
from llm_etre.runtime.process import tune_process

Chunk = TypeVar("Chunk")
Result = TypeVar("Result")

RESTARTS = 3  # of a worker that dies
# Our own Ray stays on this machine, and reports to nobody.
PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
API_SERVER = "ray._private.node.Node.start_api_server"
BEYOND_LOOPBACK = (
    "ray._private.ray_constants.ENABLE_RAY_CLUSTER"  # read from PRIVATE only when Ray is imported
)


@dataclass(frozen=True)
class Cluster:
    workers: int
    address: str | None = None  # of a running Ray; without one, we start our own


def cluster_of(workers: int | None, address: str | None) -> Cluster | None:
    if (address and not workers) or (workers or 0) < 0:
        raise InputError("--ray-address needs --workers N" if address else "workers must be 1 or more")
    return Cluster(workers, address) if workers else None


def work_through(
    work: Callable[[Chunk], Result], chunks: Iterable[Chunk], cluster: Cluster | None
) -> Generator[Result, None, None]:
    """Each worker gets its own copy of `work`, which loads its model on the first chunk."""
    if cluster is None:
        yield from map(work, chunks)
        return
    with _ray(cluster.address) as ray:
        yield from _on_ray(ray, work, chunks, cluster.workers)


class _Worker:
    def __init__(self, work: Callable[[Any], Any], folder: str) -> None:
        tune_process()  # this process is ours
        self._work = work
        if os.path.isdir(folder):  # noqa: PTH112 - so that a model's relative path means the same here
            os.chdir(folder)

    def do(self, chunk: Any) -> Any:
        return self._work(chunk)


@contextmanager
def _ray(address: str | None) -> Iterator[Any]:
    """A Ray that the host program has started is used, and left running."""
    with patch.dict(os.environ, {} if address else PRIVATE):
        try:
            import ray
        except ImportError:
            raise InputError('--workers needs Ray; in the clone, run pip install ".[ray]"') from None
        if ray.is_initialized():
            yield ray
            return
        options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
        try:
            if address:
                ray.init(address, **options)
            else:
                with _kept_private(ray.__version__):
                    ray.init("local", include_dashboard=False, **options)
        except InputError:
            raise
        except (ConnectionError, ValueError) as error:
            raise InputError(f"cannot reach Ray at {address}: {first_line(error)}") from None
        try:
            yield ray
        finally:
            ray.shutdown()


@contextmanager
def _kept_private(version: str) -> Iterator[None]:
    """Even with the dashboard and statistics off, its API server asks the clouds' metadata addresses."""
    with ExitStack() as stack:
        try:
            stack.enter_context(patch(API_SERVER))
            stack.enter_context(patch(BEYOND_LOOPBACK, False))
        except (ImportError, AttributeError):
            raise InputError(
                f"Ray {version} cannot be started on loopback with its API server off; leave out --workers, "
                "or start Ray yourself and give --ray-address"
            ) from None
        yield


def _on_ray(
    ray: Any, work: Callable[[Chunk], Result], chunks: Iterable[Chunk], count: int
) -> Iterator[Result]:
    try:
        cpus, gpus = _shares([node["Resources"] for node in ray.nodes() if node["Alive"]], count)
        kind: Any = ray.remote(num_cpus=cpus, num_gpus=gpus, max_restarts=RESTARTS, max_task_retries=RESTARTS)
        workers = [kind(_Worker).remote(work, os.getcwd()) for _ in range(count)]  # noqa: PTH109
        waiting: deque[Any] = deque()
        for worker, chunk in zip(cycle(workers), chunks):
            waiting.append(worker.do.remote(chunk))
            if len(waiting) >= 3 * len(workers):  # enough to keep all busy, and it bounds memory
                yield ray.get(waiting.popleft())
        while waiting:
            yield ray.get(waiting.popleft())
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except ray.exceptions.RayError as error:
        raise RunStopped(f"a worker failed for good: {first_line(error)}") from None


def _shares(nodes: list[dict[str, float]], workers: int) -> tuple[int, float]:
    """The most CPUs, and the largest part of a GPU, that each worker can have so that all find a node."""

    def room(cpus: int, sharing: int) -> float:
        return sum(
            min(n.get("CPU", 0) // cpus, n.get("GPU", 0) * sharing if sharing else workers) for n in nodes
        )

    most = int(max(node.get("CPU", 0) for node in nodes))
    for sharing in (*range(1, workers + 1), 0):  # workers on one card
        if cpus := next((cpus for cpus in range(most, 0, -1) if room(cpus, sharing) >= workers), 0):
            return cpus, sharing and 10_000 // sharing / 10_000  # Ray counts in ten-thousandths
    raise InputError(f"Ray has {room(1, 0):.0f} CPUs, too few for {workers} workers")
