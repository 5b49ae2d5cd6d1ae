"""The records of an INPUT, one at a time: a table's rows, or whole files."""

import hashlib
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, TypeAlias

from llm_etre._util.files import leaves, read_lines, read_text, refuse_larger
from llm_etre._util.progress import say
from llm_etre._util.tables import (
    MAX_CELL,
    SEPARATORS,
    SUFFIXES,
    TableReader,
    cell_text,
    column_name,
    header_of,
)
from llm_etre.corpora.markup import is_markup, read_markup
from llm_etre.corpora.rows import is_extra, offset_column, row_id
from llm_etre.corpora.timeml import TimeML, read_timeml
from llm_etre.documents import TAG, Corpus
from llm_etre.errors import InputError

if TYPE_CHECKING:
    import pandas

Input: TypeAlias = "str | Path | pandas.DataFrame | Corpus"
TIMEML, PLAIN = (".tml", ".xml"), (".txt", ".md")
MAX_DOCUMENT = 20  # megabytes
LONGEST_NAME = 8  # words; more with no full stop are a text
LISTED_FILES = 10


@dataclass(slots=True)
class Record:
    place: str  # for messages
    id: str
    row: Mapping[str, str]
    extra: Mapping[str, object] = field(default_factory=dict)
    timeml: TimeML | None = None
    number: int = 0  # its position in the table


class Source:
    """Can be read any number of times. What is no record comes as an error, so that reading can go on."""

    def __init__(self, source: Input, base: Path = Path()) -> None:
        if not (isinstance(source, str | Path) or hasattr(source, "itertuples")):
            raise InputError(f"cannot read a {type(source).__name__}; give a path, a text or a DataFrame")
        self._frame = None if isinstance(source, str | Path | Corpus) else source
        self._text = str(source) if self._frame is None else ""
        self.name = "text" if self._frame is None else "DataFrame"
        self.path: Path | None = None
        path = base / os.path.expanduser(self._text)  # noqa: PTH111
        if self._text in ("-", "/dev/stdin"):
            self._scratch = TemporaryDirectory()
            self.name, self.path = "stdin", _spool_stdin(Path(self._scratch.name))
        # Unlike pathlib, os.path does not raise on a sentence that is too long for a file name.
        elif self._text and os.path.exists(path):  # noqa: PTH110
            self.name, self.path = path.resolve().name if path.is_dir() else path.name, path
        elif self._frame is None and (isinstance(source, Path) or not _is_prose(self._text, path)):
            near = _nearest(path)
            hint = "; a text must end with a full stop" * (" " in self._text and not path.suffix)
            raise InputError(
                f"no such file or folder: {path}" + (f"; did you mean {near}?" if near else hint)
            )
        # Listed once, so that a file that arrives during a run is no part of it.
        self._files = _listed(self.path) if self.path and self.is_folder else list(filter(None, [self.path]))

    @property
    def is_folder(self) -> bool:
        return bool(self.path and self.path.is_dir())

    @property
    def is_json_lines(self) -> bool:
        return bool(self.path and self.path.suffix.lower() in (".jsonl", ".ndjson"))

    def __iter__(self) -> Iterator[Record | InputError]:
        if self._frame is not None:
            yield from _frame_records(self._frame)
        elif self.path is None:
            yield Record("", "text", {"text": self._text})
        elif not self.is_folder:
            yield from _file_records(
                self.path, "stdin" if self.name == "stdin" else self.path, self.path.stem, ""
            )
        else:
            for path in self._files:
                id = path.relative_to(self.path).with_suffix("").as_posix()
                try:
                    yield from _file_records(path, path, id, f"{id}:")
                except InputError as error:
                    yield error

    def stamp(self) -> str:
        """A hash of its files' names and content."""
        digest = hashlib.sha256(ascii(self._text).encode())
        for path in self._files:
            with suppress(OSError), path.open("rb") as file:  # one that cannot be read is reported elsewhere
                name = os.path.relpath(path, self.path)  # a document's id is its path
                digest.update(ascii(name).encode() + hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()


def _is_prose(text: str, path: Path) -> bool:
    """A mistyped name must not pass for a text, whose timeline would then replace the real one."""
    if TAG.search(text) or "\n" in text or not text.strip():
        return True
    if re.fullmatch(r".*\.\w{2,6}|[!-~]+", text) or _nearest(path):
        return False
    return bool(re.search(r"[.!?\u2026\u3002]\W*$", text)) or len(text.split()) > LONGEST_NAME


def _nearest(path: Path) -> Path | None:
    with suppress(OSError, ValueError):
        names = {each.name.lower(): each for each in path.parent.iterdir()}
        return next((names[name] for name in get_close_matches(path.name.lower(), names, 1, 0.85)), None)
    return None


def _listed(root: Path) -> list[Path]:
    """All that we can read, at any depth. The rest is named, but for hidden files and spreadsheets' locks."""
    files: list[Path] = []
    unread: dict[str, list[Path]] = {}
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        linked = [name for name in folders if Path(folder, name).is_symlink()]
        for path in (
            Path(folder, name) for name in sorted(names + linked) if not name.startswith((".", "~$"))
        ):
            if path.is_symlink() and (path.is_dir() or leaves(path, root)):
                unread.setdefault("a link to a folder, or out of this one", []).append(path)
            elif path.name.lower().endswith(SUFFIXES + TIMEML + PLAIN):
                files.append(path)
            else:
                unread.setdefault("not text (.txt, .md), a table or TimeML", []).append(path)
    for reason, paths in unread.items():
        more = f" and {len(paths) - LISTED_FILES} more" * (len(paths) > LISTED_FILES)
        say(f"skipped, as {reason}: {', '.join(map(str, paths[:LISTED_FILES]))}{more}", warn=True)
    return files


def _file_records(path: Path, name: object, id: str, prefix: str) -> Iterator[Record | InputError]:
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".docx", ".pdf", ".zip"):
        raise InputError(f"{name}: cannot read {suffix} files; save it as .xlsx, .csv or .txt")
    if suffix in PLAIN and is_markup(path):  # without its labels, which are for `score` and `train`
        refuse_larger(path, MAX_DOCUMENT, "split it into several files")
        for document in (text.document for text in read_markup(path)):
            cells = {"text": document.text, "date": document.date or ""}
            yield Record(f"{name}, document {document.id}", prefix + document.id, cells)
        return
    if suffix in TIMEML or (suffix not in SUFFIXES and not _is_table(path)):
        refuse_larger(path, MAX_DOCUMENT, "split it into documents")
        timeml = read_timeml(path, id) if suffix in TIMEML else None
        yield Record(
            str(name), id, {"text": timeml.document.text if timeml else read_text(path)}, timeml=timeml
        )
        return
    reader = TableReader(path, "text", name)
    for number, (line, row) in enumerate(reader):
        place = f"{name}, line {line}"
        if isinstance(row, InputError):
            yield InputError(f"{place}: {row}")
        else:
            extra = {reader.spellings[column]: value for column, value in row.items() if is_extra(column)}
            yield Record(place, row_id(row, f"{prefix}{number + 1}"), row, extra, number=number)


def _is_table(path: Path) -> bool:
    """A spreadsheet saves tab-separated text as .txt, and prose may have the word "text" between commas."""
    header = header_of(path, "text")
    if not header or header & {"id", "doc_id", "label"}:
        return bool(header)
    names = set(
        map(column_name, re.split(f"[{SEPARATORS}]", next(read_lines(path, MAX_CELL)).replace('"', "")))
    )
    return names >= header and not any("_" in name and not offset_column(name) for name in names)


def _frame_records(frame: "pandas.DataFrame") -> Iterator[Record]:
    names = [column_name(str(column)) for column in frame.columns]
    if names.count("text") != 1:
        raise InputError(f"the DataFrame needs one 'text' column, and has {', '.join(names) or 'none'}")
    for number, cells in enumerate(frame.astype(object).where(frame.notna(), None).itertuples(index=False)):
        row = dict(zip(names, map(cell_text, cells), strict=True))
        extra = {
            str(c): cell for c, name, cell in zip(frame.columns, names, cells, strict=True) if is_extra(name)
        }
        yield Record(f"row {number + 1}", row_id(row, str(number + 1)), row, extra, number=number)


def _spool_stdin(folder: Path) -> Path:
    """As a file with the ending that its first bytes call for, since it is read more than once."""
    with (path := folder / "stdin").open("w+b") as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
        file.seek(0)
        start = file.read(200).removeprefix(b"\xef\xbb\xbf").lstrip()
    endings = {
        b"{": ".jsonl",
        b"[{": ".json",
        b"[\n": ".json",
        b"<?xml": ".tml",
        b"<TimeML": ".tml",
        b"PK\x03": ".xlsx",
    }
    return path.rename(
        path.with_suffix(next((s for sign, s in endings.items() if start.startswith(sign)), ""))
    )
