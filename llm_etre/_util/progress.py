"""Messages, which go through `logging`, and progress: a bar in a terminal or notebook, or else messages."""

import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LOG_SECONDS = 30
LOGGER = logging.getLogger("llm_etre")


def printable(text: str) -> str:
    """Control characters in a user's text or a model's reply would otherwise drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text)


def plural(count: int, noun: str) -> str:
    """Such as "1 reply" and "2 replies", for nouns with a regular plural."""
    return f"{count} {noun if count == 1 else re.sub('(?<=[^aeiou])y$', 'ie', noun) + 's'}"


def say(message: str, *, warn: bool = False) -> None:
    """The command line shows every message. Python shows warnings, until `logging` is told otherwise."""
    LOGGER.log(logging.WARNING if warn else logging.INFO, "%s", printable(message))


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
