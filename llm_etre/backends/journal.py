"""A running process's file in the store: the keys that it has claimed, then its replies as they come.

Appending a line takes microseconds and outlives a kill; a safe SQLite commit takes milliseconds, which
each request would wait for. The operating system drops the file's lock when its process dies.
"""

import json
import os
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

Row = tuple[str, str, str]  # key, model, reply


class JournalError(Exception):
    """The journal cannot be written."""


class Journal:
    def __init__(self, folder: Path, keys: Sequence[str]) -> None:
        self._path = folder / f"{uuid.uuid4().hex}.jsonl"
        self._lock = FileLock(self._path.with_suffix(".lock"), mode=0o600, thread_local=False)
        try:
            self._lock.acquire()
            self._file = os.fdopen(os.open(self._path, os.O_CREAT | os.O_WRONLY, 0o600), "wb", buffering=0)
        except OSError as error:
            raise JournalError(error.strerror) from None
        self.append(keys)

    def append(self, values: Sequence[object]) -> None:
        line = memoryview(json.dumps(values).encode() + b"\n")
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            raise JournalError(error.strerror) from None

    def delete(self) -> None:
        self.__exit__()
        delete_journal(self._path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
        self._lock.release()


def read_journals(folder: Path) -> Iterator[tuple[Path, bool, list[str], list[Row]]]:
    """Yield each journal, whether its process lives, its claim and, if it does not, its replies."""
    for path in list(folder.glob("*.jsonl")):
        try:
            with FileLock(path.with_suffix(".lock"), timeout=0, mode=0o600):
                is_alive = False
        except Timeout:
            is_alive = True
        with path.open("rb") as file:
            lines = [file.readline()] if is_alive else file.readlines()
        whole = []
        for line in lines:
            try:
                whole.append(json.loads(line))
            except ValueError:
                break  # torn by the kill
        yield path, is_alive, whole[0] if whole else [], [row for rows in whole[1:] for row in rows]


def delete_journal(path: Path) -> None:
    path.unlink(missing_ok=True)
    path.with_suffix(".lock").unlink(missing_ok=True)
