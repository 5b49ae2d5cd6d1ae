"""Output that grows under the name FILE.partial, goes on after a kill, and takes its place at the end."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from llm_etre._util.files import refuse_links, replacing
from llm_etre._util.ownership import Owner, Recogniser
from llm_etre._util.progress import say
from llm_etre.errors import InputError
from llm_etre.pipeline.jobs import ChunkResult
from llm_etre.pipeline.tally import Tally

FORMAT_VERSION = 1  # of the notes


@dataclass(frozen=True)
class Target:
    """A file to write. One that grows is its head, its pieces with the joint between them, and its foot."""

    path: Path | None  # None is standard output
    is_ours: Recogniser = lambda _: False
    head: str = ""
    joint: str = ""
    foot: str = ""
    unanswered: Callable[[Path], int] = lambda _: 0  # in an earlier file that no manifest lists
    is_scratch: bool = False  # it only ever has its partial name, for `finish` to read


@dataclass(frozen=True)
class Destination:
    """Where a job's results go. With the defaults, nothing is written and the driver keeps their values."""

    growing: Sequence[Target] = ()  # one for each list of a chunk's `pieces`
    whole: Callable[[], Iterable[Target]] = tuple  # the files of the chunks, and those of `finish`
    folder: Path | None = None  # it gets a manifest of the files in it
    # The files of an earlier output in the folder, which go unless they are written again.
    earlier: Callable[[Owner], Iterable[Path]] = lambda _: ()
    was_ours: Recogniser = lambda _: False
    keep: Callable[[list[Any]], list[Any]] = lambda values: values  # JSON, if any file grows
    finish: Callable[[list[Any]], Mapping[Path, str | bytes]] = (
        lambda _: {}
    )  # files made from the kept values
    overwrite: bool = False
    kind: str = "predictions"  # these two are as in Owner
    is_bare: bool = False

    def claim(self) -> None:
        """Refuse what cannot be written or is not ours."""
        shared = self.folder_owner()
        for targets in (self.growing, self.whole()):
            for target in targets:
                if target.path:
                    self.owner(target.path, shared).claim(target.path, target.is_ours)

    def folder_owner(self) -> Owner | None:
        return Owner.of_folder(self.folder, self.overwrite, self.is_bare) if self.folder else None

    def owner(self, path: Path, shared: Owner | None) -> Owner:
        return (
            shared
            if shared and path.is_relative_to(shared.root)
            else Owner.of_file(path, self.kind, self.overwrite)
        )


def partial_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.partial")


class Writer:
    """`done` chunks are written; `tally` and `kept` are theirs. `run` stands for all that they depend on."""

    def __init__(self, destination: Destination, run: str) -> None:
        self._destination, self._run = destination, run
        self.done, self.tally, self.kept = 0, Tally(), list[Any]()
        self._partial = {t.path: partial_path(t.path) for t in destination.growing if t.path}
        first = next(iter(self._partial), None)
        self._notes = first and first.with_name(f".{first.name}.progress")
        self._staged = first and first.with_name(f".{first.name}.staged")  # the chunks' whole files

    @property
    def whereabouts(self) -> str:
        return f"; the finished rows are in {next(iter(self._partial.values()))}" if self._notes else ""

    @contextmanager
    def opened(self) -> Iterator[None]:
        self._destination.claim()
        with ExitStack() as stack:
            if self._notes:
                lock, name = self._notes.with_suffix(".lock"), next(iter(self._partial))
                try:
                    lock.parent.mkdir(parents=True, exist_ok=True)
                    refuse_links(lock, lock.parent)
                    stack.enter_context(FileLock(lock, timeout=0))
                    stack.callback(lock.unlink, missing_ok=True)
                    self._resume(self._notes)
                except Timeout:
                    raise InputError(f"another process is writing {name}") from None
                except OSError as error:
                    raise InputError(f"cannot write {error.filename or name}: {error.strerror}") from None
            try:
                yield
            finally:
                if not self.done:
                    self.discard()

    def add(self, result: ChunkResult) -> None:
        destination, has_pieces = self._destination, self.tally.items > self.tally.left_out
        sys.stdout.write(result.shown)
        for target, pieces in zip(destination.growing, result.pieces, strict=True):
            joint = target.joint if pieces and has_pieces else ""
            self._append(target, target.head * (not self.done) + joint + target.joint.join(pieces))
        sys.stdout.flush()
        for path, text in result.files.items():
            assert self._staged and destination.folder
            staged = self._staged / path.relative_to(destination.folder)
            staged.parent.mkdir(parents=True, exist_ok=True)
            staged.write_bytes(text.encode())
        self.done += 1
        self.tally.add(result.tally)
        self.kept = destination.keep([*self.kept, *result.values])
        self._note(self._run)

    def finish(self) -> bool:
        """Put the files in place, unless an earlier result is more complete. Returns whether it did."""
        destination, unanswered = self._destination, self.tally.unanswered
        for target in destination.growing:
            self._append(target, target.foot)
        destination.claim()  # again, since a run can take days
        shared = destination.folder_owner()
        last = destination.finish(self.kept)
        if better := unanswered and self._more_complete(
            shared, [*destination.growing[:1], *map(Target, last)]
        ):
            self._note("")  # so that the next run asks again
            say(f"{better} stays as it is, since it is more complete{self.whereabouts}", warn=True)
            return False

        finished = {t.path: self._partial[t.path] for t in destination.growing if t.path and not t.is_scratch}
        if shared and self._staged:
            staged = (path for path in self._staged.rglob("*") if path.is_file())
            finished |= {shared.root / path.relative_to(self._staged): path for path in staged}
        if shared:
            earlier = set(destination.earlier(shared)) - finished.keys() - last.keys()
            shared.move(
                {p: finished.pop(p) for p in list(finished) if p.is_relative_to(shared.root)}, unanswered
            )
            if earlier:
                shared.remove(sorted(earlier), destination.was_ours)
        for path, source in finished.items():
            destination.owner(path, None).move({path: source}, unanswered)
        for owner, texts in _by_owner(last, destination, shared):
            owner.write(texts, unanswered)
        self.discard()
        return True

    def _more_complete(self, shared: Owner | None, targets: Sequence[Target]) -> Path | None:
        for target in targets[:1] if self._partial else targets:
            if (path := target.path) and path.is_file() and path.stat().st_size:
                listed = self._destination.owner(path, shared).unanswered(path)
                if (target.unanswered(path) if listed is None else listed) < self.tally.unanswered:
                    return path
        return None

    def _append(self, target: Target, text: str) -> None:
        if target.path is None:
            sys.stdout.write(text)
            return
        with self._partial[target.path].open("ab") as file:
            file.write(text.encode())

    def _resume(self, path: Path) -> None:
        """Whatever was written after the last note is dropped. So is the work of other settings or input."""
        assert self._staged
        partial, sizes, notes = list(self._partial.values()), [0] * len(self._partial), {}
        for each in (*partial, self._staged, *self._staged.rglob("*")):
            refuse_links(each, each.parent)
        if not (path.exists() or self._destination.overwrite):
            for each in partial:
                Owner.of_file(each, "partial").claim(each, lambda _: False)
        with suppress(OSError, ValueError):
            notes = json.loads(path.read_bytes())
        if (notes.get("format"), notes.get("run")) == (FORMAT_VERSION, self._run) and all(
            each.is_file() and each.stat().st_size >= size
            for each, size in zip(partial, notes["sizes"], strict=True)
        ):
            self.done, self.kept, sizes = notes["done"], notes.get("kept", []), notes["sizes"]
            self.tally = Tally.load(notes["state"])
        else:
            shutil.rmtree(self._staged, ignore_errors=True)
        for (final, each), size in zip(self._partial.items(), sizes, strict=True):
            each.parent.mkdir(parents=True, exist_ok=True)
            each.touch()
            if final.exists():
                shutil.copymode(final, each)
            os.truncate(each, size)
        self._note(self._run)

    def _note(self, run: str) -> None:
        if self._notes:
            notes = {"format": FORMAT_VERSION, "run": run, "done": self.done, "state": self.tally.dump()}
            sizes = [path.stat().st_size for path in self._partial.values()]
            with replacing(self._notes) as file:
                json.dump(notes | {"kept": self.kept, "sizes": sizes}, file)

    def discard(self) -> None:
        if self._notes and self._staged:
            for path in (*self._partial.values(), self._notes):
                path.unlink(missing_ok=True)
            shutil.rmtree(self._staged, ignore_errors=True)


def _by_owner(
    texts: Mapping[Path, str | bytes], destination: Destination, shared: Owner | None
) -> Iterable[tuple[Owner, dict[Path, str | bytes]]]:
    groups: dict[Owner, dict[Path, str | bytes]] = {}
    for path, text in texts.items():
        groups.setdefault(destination.owner(path, shared), {})[path] = text
    return groups.items()


def write_at_once(destination: Destination, result: ChunkResult) -> None:
    """For results that are already in memory."""
    with (writer := Writer(destination, os.urandom(8).hex())).opened():
        writer.add(result)
        writer.finish()
