"""The reply store: raw replies by key, in one SQLite file."""

import json
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import fields
from pathlib import Path

from filelock import BaseFileLock, FileLock

from llm_etre._util.files import user_folder
from llm_etre.backends.journal import Journal, JournalError, Row, delete_journal, read_journals
from llm_etre.backends.protocol import DEFAULT_TEMPERATURE_NOTE, Reply
from llm_etre.errors import InputError, RunStopped
from llm_etre.predictions import Status

FORMAT_VERSION = 2  # format 1 lacks some of a reply's fields, and has the same keys
FLUSH_SECONDS = 5.0
_SERVED = "coalesce(json_extract(reply, '$.served_model'), '')"
_DEFAULTS = {field.name: field.default for field in fields(Reply)}


def open_store(store: "bool | str | Path | Store") -> "Store | None":
    """True is the user's own store, and False none."""
    if isinstance(store, Store):
        return store
    return Store(None if store is True else store) if store else None


class Store:
    """Opens a connection for each use, so that any thread or process may call it."""

    def __init__(self, folder: str | Path | None = None) -> None:
        self.folder = Path(folder) if folder else user_folder("LLM_ETRE_STORE", "store")
        self.path = self.folder / "replies.sqlite"
        self._pending = self.folder / "pending"
        try:
            # Replies may quote private text.
            for each in (self.folder, self._pending):
                each.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.path.exists():
                os.close(os.open(self.path, os.O_CREAT | os.O_RDWR, 0o600))
        except OSError as error:
            raise InputError(self._problem(error)) from None
        with self._transaction(InputError) as db:
            db.execute("BEGIN IMMEDIATE")
            version = db.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT_VERSION:
                raise InputError(f"the reply store {self.path} has format {version}; upgrade llm-etre")
            db.execute("CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, model TEXT, reply TEXT)")
            # Writing the version each time proves that the store is writable before anything is asked.
            db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        with self._turn():
            self._sweep()

    def get(self, keys: Sequence[str]) -> dict[str, Reply]:
        with self._transaction(RunStopped) as db:
            query = "SELECT key, reply FROM replies WHERE key IN (SELECT value FROM json_each(?))"
            return {key: _decode(text) for key, text in db.execute(query, [json.dumps(keys)])}

    @contextmanager
    def claim(self, model: str, keys: Sequence[str]) -> Iterator["Claim"]:
        """Take those of `keys` that are neither stored nor being asked by a living process."""
        try:
            with ExitStack() as stack:
                with self._turn():
                    # Claims before replies: a process stores its replies before it gives up its claim.
                    taken = self._sweep()
                    found = self.get(keys)
                    free = [key for key in keys if key not in found and key not in taken]
                    journal = stack.enter_context(Journal(self._pending, free))
                claim = Claim(self, journal, model, free, found)
                try:
                    yield claim
                finally:
                    claim.flush()
                    with self._turn():
                        journal.delete()
        except JournalError as error:
            raise RunStopped(self._problem(error)) from None

    def insert(self, rows: Sequence[Row]) -> None:
        if rows:
            with self._transaction(RunStopped) as db:
                db.executemany("INSERT OR IGNORE INTO replies VALUES (?, ?, ?)", rows)

    def _turn(self) -> BaseFileLock:
        return FileLock(self.folder / "pending.lock", mode=0o600)

    def _sweep(self) -> set[str]:
        """Take in what killed processes left, and return the keys that living ones have claimed."""
        taken: set[str] = set()
        for path, is_alive, keys, rows in read_journals(self._pending):
            if is_alive:
                taken.update(keys)
            else:
                self.insert(rows)
                delete_journal(path)
        return taken

    def stats(self) -> list[dict[str, object]]:
        """A row for each model that was asked for, and each name under which its server answered."""
        totals = ("prompt_tokens", "completion_tokens", "seconds")
        sums = ", ".join(f"total(json_extract(reply, '$.{name}'))" for name in totals)
        with self._transaction(InputError) as db:
            rows = db.execute(
                f"SELECT model, {_SERVED}, count(*), {sums} FROM replies GROUP BY 1, 2"
            ).fetchall()
        return [
            {
                "model": model,
                "served": served,
                **dict(zip(("replies", *totals), map(round, row), strict=True)),
            }
            for model, served, *row in rows
        ]

    def clear(self, model: str | None = None, served: str | None = None) -> int:
        with self._transaction(InputError) as db:
            query = f"DELETE FROM replies WHERE ? IN (model, '') AND ? IN ({_SERVED}, '')"
            count = db.execute(query, [model or "", served or ""]).rowcount
            db.commit()
            db.execute("VACUUM")  # deleted text would otherwise stay in the file
        return count

    @contextmanager
    def _transaction(self, failure: type[Exception]) -> Iterator[sqlite3.Connection]:
        # The default rollback journal, because WAL is unsafe on a network home.
        try:
            with closing(sqlite3.connect(self.path, timeout=120)) as db, db:
                yield db
        except sqlite3.Error as error:
            raise failure(self._problem(error)) from None

    def _problem(self, error: Exception) -> str:
        return (
            f"cannot use the reply store {self.path}: {getattr(error, 'strerror', None) or error}; "
            "it was left as it is: repair it, or set LLM_ETRE_STORE to another folder"
        )


class Claim:
    """The `keys` that this process is to ask, and the replies `found` in the store meanwhile."""

    def __init__(
        self, store: Store, journal: Journal, model: str, keys: list[str], found: dict[str, Reply]
    ) -> None:
        self.keys, self.found = keys, found
        self._store, self._journal, self._model = store, journal, model
        self._rows: list[Row] = []
        self._flushed = time.monotonic()

    def put(self, replies: Iterable[tuple[str, Reply]]) -> None:
        """Once this returns, all of them outlive a kill; before, none."""
        rows = [(key, self._model, encode_reply(reply)) for key, reply in replies if reply.cacheable]
        self._rows += rows
        self._journal.append(rows)
        if time.monotonic() - self._flushed > FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        self._store.insert(self._rows)
        self._rows, self._flushed = [], time.monotonic()


def encode_reply(reply: Reply) -> str:
    return json.dumps(
        {name: v for name, default in _DEFAULTS.items() if (v := getattr(reply, name)) != default}
    )


def _decode(text: str) -> Reply:
    values = json.loads(text)
    if values.pop("note", "") == DEFAULT_TEMPERATURE_NOTE:  # format 1
        values["default_temperature"] = True
    return Reply(Status(values.pop("status", Status.OK)), **values)
