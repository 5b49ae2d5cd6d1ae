"""Where files live, and how they are read and written without loss."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryFile
from typing import TextIO

from platformdirs import user_config_path, user_data_path

from llm_etre.errors import InputError

PACKAGE = Path(__file__).parents[1]


def bundled(name: str) -> Path:
    """A data folder that sits in the package of a wheel, and beside the package in a checkout."""
    return PACKAGE / name if (PACKAGE / name).exists() else PACKAGE.parent / name


def user_folder(variable: str, name: str) -> Path:
    return Path(os.environ.get(variable) or user_data_path("llm-etre") / name).expanduser()


def config_file(name: str) -> Path:
    """One of the user's own settings files, which no experiment can replace."""
    return Path(os.environ.get("LLM_ETRE_CONFIG") or user_config_path("llm-etre")).expanduser() / name


def read_lines(path: Path, longest: int) -> Iterator[str]:
    """With their line ends, one at a time."""
    number = 0
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            while line := file.readline(longest):
                number += 1
                if len(line) == longest:
                    raise InputError(f"{path}, line {number}: over {longest:,} characters; split it")
                line.encode()  # the reader decodes ahead, so its own error would not know the line
                yield line
    except UnicodeEncodeError:
        raise InputError(f"{path}, line {number}: not UTF-8 text; save the file as UTF-8") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def refuse_larger(path: Path, megabytes: int, fix: str) -> None:
    if path.is_file() and path.stat().st_size > megabytes * 10**6:
        raise InputError(f"{path} is larger than {megabytes:,} MB; {fix}")


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def read_text(path: Path) -> str:
    return decoded(read_bytes(path), f"{path}, ")


def decoded(data: bytes, prefix: str = "") -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{prefix}line {line}: not UTF-8 text; save the file as UTF-8") from None


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """Write under a temporary name, then rename: a reader sees the old file or the whole new one.

    Until the block ends the text is in a nameless file, so a killed run leaves nothing behind. A link is
    replaced, and never followed.
    """
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file")
    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            spool = stack.enter_context(TemporaryFile("w+", encoding="utf-8", newline="", dir=path.parent))
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None
        yield spool
        temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
        stack.callback(temporary.unlink, missing_ok=True)
        spool.seek(0)
        with temporary.open("w", encoding="utf-8", newline="") as file:
            if path.exists() and not path.is_symlink():
                shutil.copymode(path, temporary)
            shutil.copyfileobj(spool, file)
        temporary.replace(path)


def details_folder(parent: Path) -> Path:
    """The folder for whatever quotes a passage, which git ignores."""
    refuse_links(folder := parent / "details", parent)
    if not os.path.lexists(folder / ".gitignore"):
        with replacing(folder / ".gitignore") as ignore:
            ignore.write("# These files quote passages.\n*\n")
    return folder


def refuse_links(path: Path, root: Path) -> None:
    """Refuse a link anywhere on the way from `root`, which the user chose, down to `path`."""
    for step in takewhile(root.__ne__, (path, *path.parents)):
        if os.path.islink(step):  # noqa: PTH114 - pathlib raises on a name that is too long
            raise InputError(f"{step} is a link, and no write follows one; remove it, or write elsewhere")


def leaves(path: Path, folder: Path) -> bool:
    """Whether a link takes a path that is written as inside the folder out of it."""
    is_inside = Path(os.path.abspath(path)).is_relative_to(os.path.abspath(folder))  # noqa: PTH100
    return is_inside and not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def refuse_overwriting(output: Path, inputs: Iterable[str | Path]) -> None:
    try:
        output.exists()
    except OSError as error:
        raise InputError(f"cannot write {output}: {error.strerror}") from None
    for source in inputs:
        if os.path.isdir(source) and output.resolve().is_relative_to(Path(source).resolve()):  # noqa: PTH112
            raise InputError(
                f"{output} is in the input folder, and would be read next time; write it elsewhere"
            )
        if os.path.isfile(source) and output.exists() and output.samefile(source):  # noqa: PTH113
            raise InputError(f"{output} is also an input; write the output somewhere else")
