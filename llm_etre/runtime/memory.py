"""Memory: work that may not fit a GPU's, and the reuse of a CPU's."""

import ctypes
import gc
import os
import platform
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import torch

from llm_etre.errors import RunStopped

Item = TypeVar("Item")
Result = TypeVar("Result")
M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3  # malloc.h
# torch and oneDNN each keep a kernel for 1,024 shapes, which comes to over 1 GB. Few outlive their pass.
KERNEL_CACHES = {"LRU_CACHE_CAPACITY": "16", "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64"}


def slices_within(lengths: Sequence[int], tokens: int) -> Iterator[slice]:
    """Runs of rows that come to at most so many tokens when padded, or one row. The longest stand first."""
    start = 0
    while start < len(lengths):
        yield slice(start, start := start + max(1, tokens // lengths[start]))


class Halving:
    """Halves a batch that runs out of memory, and later ones before they do."""

    def __init__(self) -> None:
        self._most: int | None = None

    def run(
        self, work: Callable[[Sequence[Item]], Result], batch: Sequence[Item]
    ) -> Iterator[tuple[Sequence[Item], Result]]:
        """Yield each part with its result."""
        start = 0
        while part := batch[start : start + (self._most or len(batch))]:
            try:
                result = work(part)
            except torch.OutOfMemoryError:
                self._most = len(part) // 2
            else:
                start += len(part)
                yield part, result
                continue
            # Only now has the error let go of the failed pass's tensors.
            gc.collect()
            torch.cuda.empty_cache()
            if not self._most:
                raise RunStopped(
                    "one input alone does not fit the GPU's memory; use a smaller model or --device cpu"
                )


def prepare_cpu() -> None:
    """Call it before the first matrix product, at which the caches take their sizes."""
    for name, size in KERNEL_CACHES.items():
        os.environ.setdefault(name, size)
    # Left alone, glibc hands freed memory back, and faulting it in again takes a tenth of a pass.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_TRIM_THRESHOLD, 1 << 30)
        mallopt(M_TOP_PAD, 64 << 20)  # or a lane's heaps, of this size, go whenever they are empty
        mallopt(M_MMAP_THRESHOLD, 32 << 20)  # the most that it allows


def placement(device: torch.device, weights: int) -> torch.device | dict[int, int]:
    """The device, or each card's room if the model, of so many bytes, needs several and no card was named."""
    if device.type != "cuda" or device.index is not None:
        return device
    # A quarter of each card stays free for batches.
    rooms = {card: torch.cuda.mem_get_info(card)[0] * 3 // 4 for card in range(torch.cuda.device_count())}
    return rooms if len(rooms) > 1 and weights > rooms[0] else device
