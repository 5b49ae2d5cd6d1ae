"""What the benchmarks share."""

import os
import subprocess
import sys
import time
from pathlib import Path

from llm_etre import tune_process

tune_process()  # as the command line does
sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for the tiny models and the mock server


def timed(work):
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def measured(*arguments, codes=(0,), **environment):
    """Run Python in a process of its own. Returns its last line of output, its seconds and its peak MB."""
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | environment,
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in codes:
        sys.exit(output[-2000:])
    return output.strip().rpartition("\n")[2], time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6
