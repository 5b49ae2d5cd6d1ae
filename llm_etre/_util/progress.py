"""Progress on stderr: a bar in a terminal or notebook, a line every so often in a log."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LOG_SECONDS = 30


def printable(text: str) -> str:
    """Control characters in a user's text or a model's reply would otherwise drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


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
