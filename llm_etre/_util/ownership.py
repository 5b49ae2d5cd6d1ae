"""Which files are ours. We replace or delete only those, and no write follows a link."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, TextIO

from filelock import FileLock

from llm_etre._util.files import refuse_links, replacing, user_folder
from llm_etre._util.hashing import file_hash, fingerprint
from llm_etre._util.progress import say
from llm_etre._util.tables import column_name, header_of
from llm_etre.errors import InputError

FORMAT_VERSION = 1
MANIFEST = ".llm-etre.json"
_PAGE = re.compile(r'<p id="trust">Model: |<meta name="generator" content="llm-etre">')
# Tells by its content whether a file is ours, where no manifest lists it: it was copied, or is an old one.
Recogniser = Callable[[Path], bool]


class Owner:
    """The files that we wrote below `root`. Its manifest holds their hashes, so that an edit shows."""

    def __init__(self, root: Path, manifest: Path, overwrite: bool) -> None:
        self.root, self._manifest, self._overwrite = root, manifest, overwrite
        self._writable: set[Path] = set()
        self._read()

    @classmethod
    def of_folder(cls, folder: Path, overwrite: bool = False, is_bare: bool = False) -> "Owner":
        """A bare one's manifest is in the user's data folder, since other programs read every file in it."""
        return cls(folder, _note_on(folder / MANIFEST, ".json") if is_bare else folder / MANIFEST, overwrite)

    @classmethod
    def of_file(cls, path: Path, kind: str, overwrite: bool = False) -> "Owner":
        """Its manifest is in the user's data folder. One `kind` of output does not replace another."""
        return cls(path.parent, _note_on(path, f".{kind}.json"), overwrite)

    @property
    def files(self) -> list[Path]:
        return [self.root / name for name in self._hashes]

    def unanswered(self, path: Path) -> int | None:
        """How many pairs had no answer when the file was written. None if it is not listed."""
        return self._unanswered.get(name, 0) if (name := self._name(path)) in self._hashes else None

    def claim(self, path: Path, is_ours: Recogniser) -> None:
        """Refuse a file that we may not or cannot replace. It writes nothing, so it can precede the work."""
        refuse_links(path.parent, self.root)
        try:
            if path.parent not in self._writable:
                TemporaryFile(dir=next(p for p in path.parents if p.exists())).close()
                self._writable.add(path.parent)
            if path.exists() and not path.is_file():
                raise InputError(f"cannot write {path}: it is not a regular file")
            if path.exists() and not os.access(path, os.W_OK):
                raise InputError(f"cannot write {path}: it is read-only")
            problem = "" if self._overwrite else self._objection(path, is_ours)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None
        if problem:
            raise InputError(f"{path} {problem}; write elsewhere, or add --overwrite (overwrite=True)")

    def move(self, finished: Mapping[Path, Path], unanswered: int = 0) -> None:
        """Give finished files the names that were claimed for them, which are the keys."""
        hashes = {self._name(path): file_hash(source) for path, source in finished.items()}
        with locked(self._manifest):
            self._read()  # another process may have added to it
            self._move(finished, hashes, unanswered)

    def _move(self, finished: Mapping[Path, Path], hashes: Mapping[str, str], unanswered: int) -> None:
        # Both hashes count until all are moved, so that a kill leaves no file disowned.
        self._hashes |= {name: f"{self._hashes.get(name, '')} {new}" for name, new in hashes.items()}
        self._save()
        for path, source in finished.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_file() and not path.is_symlink():
                source.chmod(path.stat().st_mode)
            source.replace(path)
        self._hashes |= hashes
        self._unanswered |= dict.fromkeys(hashes, unanswered)
        self._save()

    @contextmanager
    def writing(self, path: Path, unanswered: int = 0) -> Iterator[TextIO]:
        """For a path that was claimed."""
        finished = path.with_name(f".{fingerprint(path.name, os.getpid())}.tmp")
        try:
            with replacing(finished) as file:
                yield file
            self.move({path: finished}, unanswered)
        finally:
            finished.unlink(missing_ok=True)

    def write(self, texts: Mapping[Path, str | bytes], unanswered: int = 0) -> None:
        """Several claimed files at once."""
        self.root.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=self.root) as scratch:
            finished = {path: Path(scratch, str(number)) for number, path in enumerate(texts)}
            for path, text in texts.items():
                finished[path].write_bytes(text.encode() if isinstance(text, str) else text)
            self.move(finished, unanswered)

    def remove(self, paths: Iterable[Path], is_ours: Recogniser) -> None:
        """Delete those that are ours. Even --overwrite deletes no other."""
        for path in paths:
            is_inside = path.resolve().is_relative_to(self.root.resolve())
            if is_inside and path.is_file() and path.stat().st_size:
                if not self._objection(path, is_ours):
                    path.unlink()
                elif self._name(path) in self._hashes:
                    say(f"{path} is of an earlier output, and stays because it was edited", warn=True)
                    continue
            self._hashes.pop(self._name(path), None)
        self._save()

    def _objection(self, path: Path, is_ours: Recogniser) -> str:
        if path.is_symlink():
            return "is a link, and no write follows one"
        if not path.exists() or not path.stat().st_size:
            return ""
        if hashes := self._hashes.get(self._name(path)):
            return (
                ""
                if file_hash(path) in hashes
                else "was edited after llm-etre wrote it, and may hold labels or other work"
            )
        with suppress(InputError):  # what we cannot read, we did not write
            if is_ours(path):
                return ""
        return "exists, and is not such an output of llm-etre, or has labels or columns of your own"

    def _name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def _read(self) -> None:
        self._hashes: dict[str, str] = {}
        self._unanswered: dict[str, int] = {}
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):  # then content decides
            data: dict[str, Any] = json.loads(self._manifest.read_bytes())
            files = data["files"].items()
            self._hashes = {name: str(each) for name, each in files if not Path(name).is_absolute()}
            self._unanswered = {name: int(count) for name, count in data["unanswered"].items()}

    def _save(self) -> None:
        unanswered = {name: n for name, n in self._unanswered.items() if n and name in self._hashes}
        data = {"format": FORMAT_VERSION, "files": self._hashes, "unanswered": unanswered}
        with suppress(InputError), replacing(self._manifest) as file:  # as on a read-only home folder
            file.write(json.dumps(data, indent=1, sort_keys=True) + "\n")


@contextmanager
def writing_file(path: Path, kind: str, is_ours: Recogniser, overwrite: bool = False) -> Iterator[TextIO]:
    """Write a lone file at once."""
    (owner := Owner.of_file(path, kind, overwrite)).claim(path, is_ours)
    with owner.writing(path) as file:
        yield file


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Processes take turns to read, change and write a file."""
    with ExitStack() as stack:
        with suppress(OSError):  # as on a read-only home folder
            (lock := _note_on(path, ".lock")).parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(lock))
        yield


def _note_on(path: Path, suffix: str) -> Path:
    name = fingerprint(os.path.realpath(path.parent), path.name)
    return user_folder("LLM_ETRE_OUTPUTS", "outputs") / f"{name}{suffix}"


def has_columns(path: Path, needed: Collection[str], allowed: Iterable[str]) -> bool:
    """Whether a table has the `needed` columns, and no others than the `allowed` ones."""
    header = header_of(path, min(needed))
    return set(needed) <= header <= {*needed, *map(column_name, allowed)}


def is_our_page(path: Path) -> bool:
    return bool(_PAGE.search(opening(path)))


def opening(path: Path) -> str:
    """Enough of a file's start to know it by."""
    with path.open("rb") as file:
        return file.read(20_000).decode(errors="replace")
