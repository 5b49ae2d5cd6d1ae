"""The real command in its own process."""

import subprocess
import sys
import time


def start(*args):
    command = [sys.executable, "-m", "llm_etre", *map(str, args)]
    return subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def wait_until(condition, process, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def heavy_imports(*args):
    """The heavy libraries that a command imports."""
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "llm_etre", *map(str, args)],
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr[-2000:]
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    return imported & {"torch", "transformers", "openai", "pandas"}
