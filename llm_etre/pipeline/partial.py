"""Output that grows under the name FILE.partial, and goes on after a kill."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from llm_etre._util.files import replacing
from llm_etre.errors import InputError

FORMAT_VERSION = 1


class PartialFiles:
    """`done` chunks are in the files, and `state` is what the caller noted with the last of them."""

    def __init__(self, paths: Sequence[Path], run: str) -> None:
        self._paths, self._run = [path.resolve() for path in paths], run  # through a link, not over it
        self.growing = [path.with_name(f"{path.name}.partial") for path in self._paths]
        self.notes = self._paths[0].with_name(f".{self._paths[0].name}.progress")
        self.done, self.state = 0, dict[str, Any]()

    def resume(self) -> None:
        """Whatever was written after the last note is dropped. So is the work of other settings or input."""
        sizes = [0] * len(self.growing)
        notes = json.loads(self.notes.read_bytes()) if self.notes.is_file() else {}
        if (notes.get("format"), notes.get("run")) == (FORMAT_VERSION, self._run) and all(
            path.is_file() and path.stat().st_size >= size
            for path, size in zip(self.growing, notes["sizes"], strict=True)
        ):
            self.done, self.state, sizes = notes["done"], notes["state"], notes["sizes"]
        for final, path, size in zip(self._paths, self.growing, sizes, strict=True):
            path.touch()
            if final.exists():
                shutil.copymode(final, path)
            os.truncate(path, size)

    def append(self, texts: Sequence[str], state: dict[str, Any]) -> None:
        for path, text in zip(self.growing, texts, strict=True):
            with path.open("ab") as file:
                file.write(text.encode())
        self.done, self.state = self.done + 1, state
        notes = {"format": FORMAT_VERSION, "run": self._run, "done": self.done, "state": state}
        with replacing(self.notes) as file:
            json.dump(notes | {"sizes": [path.stat().st_size for path in self.growing]}, file)

    def finish(self) -> None:
        for final, path in zip(self._paths, self.growing, strict=True):
            path.replace(final)
        self.discard()

    def discard(self) -> None:
        for path in (*self.growing, self.notes):
            path.unlink(missing_ok=True)


@contextmanager
def partial_files(paths: Sequence[Path], run: str) -> Iterator[PartialFiles]:
    """The files get their own names when the block ends well. `run` stands for all that they depend on."""
    if odd := [path for path in paths if path.exists() and not path.is_file()]:
        raise InputError(f"cannot write {odd[0]}: it is not a regular file")
    files = PartialFiles(paths, run)
    lock = files.notes.with_suffix(".lock")
    with ExitStack() as stack:
        try:
            lock.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(lock, timeout=0))
            stack.callback(lock.unlink, missing_ok=True)
            files.resume()
        except Timeout:
            raise InputError(f"another process is writing {paths[0]}") from None
        except OSError as error:
            raise InputError(f"cannot write {paths[0]}: {error.strerror}") from None
        try:
            yield files
        except BaseException:
            if not files.done:
                files.discard()
            raise
        files.finish()
