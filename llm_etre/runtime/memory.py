"""Work that may not fit a GPU's memory."""

import gc
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import torch

from llm_etre.errors import RunStopped

Item = TypeVar("Item")
Result = TypeVar("Result")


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
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                self._most = len(part) // 2
            else:
                start += len(part)
                yield part, result
                continue
            # Only now has the error let go of the failed pass's tensors.
            free_memory()
            if not self._most:
                raise RunStopped(
                    "one input alone does not fit the GPU's memory; use a smaller model or --device cpu"
                )


def is_out_of_memory(error: Exception) -> bool:
    """MPS and cuBLAS raise a plain RuntimeError."""
    signs = ("out of memory", "Invalid buffer size", "CUBLAS_STATUS_ALLOC_FAILED")
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


def free_memory() -> None:
    """Give the GPU back what torch keeps of tensors that nothing uses."""
    gc.collect()  # a network's hooks form cycles
    torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()


def placement(device: torch.device, weights: int) -> torch.device | dict[int, int]:
    """The device, or each card's room if the model, of so many bytes, needs several and no card was named."""
    if device.type != "cuda" or device.index is not None:
        return device
    # A quarter of each card stays free for batches.
    rooms = {card: torch.cuda.mem_get_info(card)[0] * 3 // 4 for card in range(torch.cuda.device_count())}
    return rooms if len(rooms) > 1 and weights > rooms[0] else device
