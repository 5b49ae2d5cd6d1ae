"""The two ways in which a command fails."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class InputError(ValueError):
    """The user's input is wrong (exit 2). The message names the input and the fix."""


class RunStopped(RuntimeError):
    """A run cannot go on (exit 1). `predictions` holds a row for every pair, finished or not."""

    def __init__(self, message: str, predictions: Iterable[Any] = ()) -> None:
        super().__init__(message)
        self.predictions = list(predictions)


def unknown(kind: str, value: str, choices: Iterable[str]) -> str:
    """Say that `value` is not one of `choices`, and suggest the nearest."""
    by_lower = {choice.lower(): choice for choice in choices}
    near = get_close_matches(value.lower(), by_lower, n=1)
    hint = f"did you mean {by_lower[near[0]]!r}?" if near else f"choose from {', '.join(by_lower.values())}"
    return f"unknown {kind} {value!r}; {hint}"


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
