"""Settings of the whole process, which only the program that owns it may change. Imports no torch."""

import atexit
import ctypes
import gc
import os
import platform
from functools import cache

ALLOCATIONS = 100_000  # between two searches for reference cycles
M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3  # malloc.h
ENVIRONMENT = {
    # torch and oneDNN each keep a kernel for 1,024 shapes, which comes to over 1 GB. Few outlive their pass.
    "LRU_CACHE_CAPACITY": "16",
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64",
    "TRANSFORMERS_VERBOSITY": "error",
}


@cache
def tune_process() -> None:
    """Tune the allocator, the garbage collector and torch's kernel caches, as the command line does.

    Call it before torch's first matrix product, at which the caches take their sizes. No answer changes.
    """
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    # Where many lasting objects are made, as in importing torch, searches take up to a third of the time.
    gc.set_threshold(ALLOCATIONS)
    atexit.register(gc.freeze)  # a last search through torch's objects would take half a second
    # Left alone, glibc hands freed memory back, and faulting it in again takes a tenth of a pass.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_TRIM_THRESHOLD, 1 << 30)
        mallopt(M_TOP_PAD, 64 << 20)  # or a lane's heaps, of this size, go whenever they are empty
        mallopt(M_MMAP_THRESHOLD, 32 << 20)  # the most that it allows
