"""Two halves of a batch at once, each on half of a CPU's threads.

Python's work for one half then hides behind the other's arithmetic, and threads wait less for each other.
Only a batch's content decides how it is split, so its numbers are the same in every run.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from itertools import accumulate
from typing import TypeVar

import torch
from torch import nn

Item = TypeVar("Item")
Result = TypeVar("Result")

LEAST_TOKENS = 256  # in each half. With fewer, reading the weights twice costs more than it saves.
WAKE_SECONDS = 0.1  # an endless wait can miss Ctrl-C


class Lanes:
    def __init__(self, network: nn.Module, device: torch.device) -> None:
        self._on_cpu = device.type == "cpu"
        self._pool = ThreadPoolExecutor(2)
        self._stop = threading.Event()
        for module in network.modules():
            if isinstance(module, nn.Embedding):  # every pass starts here
                module.register_forward_pre_hook(self._check)

    def run(
        self, work: Callable[[Sequence[Item]], Result], batch: Sequence[Item], tokens: Sequence[int] | None
    ) -> list[Result]:
        """The results of the batch's parts, in order. `tokens` is the work that each item adds.

        Without it, the batch stays whole.
        """
        self._stop.clear()
        if tokens is None or not self._on_cpu:
            return [work(batch)]
        sums = list(accumulate(tokens))
        middle = min(range(len(sums)), key=lambda place: abs(2 * sums[place] - sums[-1]))
        first, second = sums[middle], sums[-1] - sums[middle]
        if min(first, second) < max(LEAST_TOKENS, 0.4 * sums[-1]):
            return [work(batch)]
        halves = batch[: middle + 1], batch[middle + 1 :]
        threads = torch.get_num_threads()
        if threads % 2:  # one would idle
            return list(map(work, halves))
        futures: list[Future[Result]] = []
        try:
            futures.extend(self._pool.submit(_with_threads, threads // 2, work, half) for half in halves)
            while wait(futures, WAKE_SECONDS).not_done:
                pass
            return [future.result() for future in futures]
        except KeyboardInterrupt:
            self._stop.set()
            wait(futures)
            raise
        finally:
            torch.set_num_threads(threads)  # the lanes' count is the default for new threads too

    def _check(self, *_: object) -> None:
        if self._stop.is_set():
            raise CancelledError


def _with_threads(count: int, work: Callable[[Sequence[Item]], Result], half: Sequence[Item]) -> Result:
    torch.get_num_threads()  # a thread's first call would reset its count
    torch.set_num_threads(count)
    return work(half)
