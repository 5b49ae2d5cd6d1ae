"""Fewer searches for reference cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

ALLOCATIONS = 100_000  # between two searches


@contextmanager
def few_collections() -> Iterator[None]:
    """Around work that makes many lasting objects, of whose time the searches would take up to a third."""
    before = gc.get_threshold()
    if not 0 < before[0] < ALLOCATIONS:  # as the program, an outer call or another thread set it
        yield
        return
    gc.set_threshold(ALLOCATIONS)
    try:
        yield
    finally:
        gc.set_threshold(*before)
