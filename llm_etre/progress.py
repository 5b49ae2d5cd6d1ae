"""Progress on stderr: a bar in a terminal or notebook, a line every so often in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LOG_SECONDS = 30


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress(title: str | None, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished work. Without a title nothing is shown."""
    if title is None or not total:
        yield lambda _: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    name = TextColumn("{task.description}", markup=False)
    live = console.is_terminal or console.is_jupyter
    columns = (name, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console, transient=True, disable=not live, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total)
        logged = time.monotonic()

        def advance(count: int) -> None:
            nonlocal logged
            bar.advance(task, count)
            if not live and time.monotonic() - logged > LOG_SECONDS:
                logged = time.monotonic()
                say(f"{title}: {bar.tasks[0].completed:.0f}/{total}")

        yield advance
