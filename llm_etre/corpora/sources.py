"""The records of an INPUT, one at a time: a table's rows, or whole files."""

import hashlib
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, TypeAlias

from llm_etre._util.files import leaves, read_lines, read_text, refuse_larger
from llm_etre._util.ownership import is_our_page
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
from llm_etre.corpora import extraction
from llm_etre.corpora.corrections import is_corrections
from llm_etre.corpora.markup import is_markup, read_markup
from llm_etre.corpora.rows import is_extra, offset_column, row_id
from llm_etre.corpora.timeml import TimeML, read_timeml
from llm_etre.documents import TAG, Corpus
from llm_etre.errors import InputError

if TYPE_CHECKING:
    import pandas

Input: TypeAlias = "str | Path | pandas.DataFrame | Corpus"
TIMEML, PLAIN = (".tml", ".xml"), (".txt", ".md")
# Formats that are not read, each with one that its programs can save.
_SAVE_AS = dict.fromkeys((".xls", ".ods"), ".xlsx or .csv") | dict.fromkeys((".doc", ".odt", ".rtf"), ".docx")
_SAVE_AS |= {".msg": ".eml", ".zip": "a folder"}
MAX_DOCUMENT = 20  # megabytes
LONGEST_NAME = 8  # words; more with no full stop are a text
LISTED_FILES = 10
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")  # a terminal's, as in a saved log


@dataclass(slots=True)
class Record:
    place: str  # for messages
    id: str
    row: Mapping[str, str]
    extra: Mapping[str, object] = field(default_factory=dict)
    timeml: TimeML | None = None
    number: int = 0  # its position in the table
    file: str = ""  # its path within the input; an attachment's goes on from its mail's


class Source:
    """Can be read any number of times. What is no record comes as an error, so that reading can go on.

    Word, PDF, HTML, mail and a folder's logs hold no marked pairs, so they are read only if it `extracts`.
    """

    def __init__(self, source: Input, base: Path = Path(), extracts: bool = False) -> None:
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
        self._files = list(filter(None, [self.path]))
        if self.path and self.is_folder:
            self._files = _listed(
                self.path, SUFFIXES + TIMEML + PLAIN + (".log", *extraction.SUFFIXES) * extracts
            )
        self._extracts = extracts
        self._extracted: dict[Path, list[Record] | InputError] = {}  # slow to read again, and small as text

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
            is_piped = self.name == "stdin"
            for record in self._records(self.path, "stdin" if is_piped else self.path, self.path.stem, ""):
                yield record if is_piped else _in_file(record, self.name)
        else:
            for path in self._files:
                id = (relative := path.relative_to(self.path)).with_suffix("").as_posix()
                try:
                    for record in self._records(path, path, id, f"{id}:"):
                        yield _in_file(record, relative.as_posix())
                except InputError as error:
                    yield error

    def _records(self, path: Path, name: object, id: str, prefix: str) -> Iterable[Record | InputError]:
        if not (self._extracts and path.suffix.lower() in extraction.SUFFIXES):
            return _file_records(path, name, id, prefix)
        if path not in self._extracted:
            try:
                self._extracted[path] = list(_extracted_records(path, name, id))
            except InputError as error:
                self._extracted[path] = InputError(str(error))  # without the traceback, which holds the file
        if isinstance(records := self._extracted[path], InputError):
            raise records
        return records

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


def _listed(root: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """All that we can read, at any depth. The rest is named, but for hidden files and spreadsheets' locks."""
    files: list[Path] = []
    unread: dict[str, list[Path]] = {}
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        linked = [name for name in folders if Path(folder, name).is_symlink()]
        names = [name for name in names if not is_corrections(Path(name))]  # kept beside documents
        for path in (
            Path(folder, name) for name in sorted(names + linked) if not name.startswith((".", "~$"))
        ):
            if path.is_symlink() and (path.is_dir() or leaves(path, root)):
                unread.setdefault("a link to a folder, or out of this one", []).append(path)
            elif path.suffix.lower() in (".html", ".htm") and os.access(path, os.R_OK) and is_our_page(path):
                unread.setdefault("a page that llm-etre wrote", []).append(path)
            elif path.name.lower().endswith(suffixes):
                files.append(path)
            else:
                unread.setdefault(f"not one of {' '.join(suffixes)}", []).append(path)
    for reason, paths in unread.items():
        more = f" and {len(paths) - LISTED_FILES} more" * (len(paths) > LISTED_FILES)
        say(f"skipped, as {reason}: {', '.join(map(str, paths[:LISTED_FILES]))}{more}", warn=True)
    return files


def _in_file(record: Record | InputError, file: str) -> Record | InputError:
    return record if isinstance(record, InputError) else replace(record, file=file + record.file)


def _extracted_records(path: Path, name: object, id: str) -> Iterator[Record]:
    for part, found in extraction.extract(path):
        for warning in found.warnings:
            say(f"{name}{part}: {warning}", warn=True)
        row = {"text": found.text, "date": found.date or ""}
        yield Record(f"{name}{part}", id + os.path.splitext(part)[0], row, file=part)  # noqa: PTH122


def _file_records(path: Path, name: object, id: str, prefix: str) -> Iterator[Record | InputError]:
    suffix = path.suffix.lower()
    if suffix in _SAVE_AS:
        raise InputError(f"{name}: cannot read {suffix} files; save it as {_SAVE_AS[suffix]}")
    if is_corrections(path):
        raise InputError(f"{name} holds corrections; give it to `train`, or to `timeline` as --corrections")
    if suffix in (".docx", ".pdf"):
        raise InputError(f"{name}: only `timeline` reads {suffix} files; save it as .xlsx, .csv or .txt")
    if suffix in PLAIN and is_markup(path):  # without its labels, which are for `score` and `train`
        refuse_larger(path, MAX_DOCUMENT, "split it into several files")
        for document in (text.document for text in read_markup(path)):
            cells = {"text": document.text, "date": document.date or ""}
            yield Record(f"{name}, document {document.id}", prefix + document.id, cells)
        return
    if suffix in TIMEML or (suffix not in SUFFIXES and not _is_table(path)):
        refuse_larger(path, MAX_DOCUMENT, "split it into documents")
        timeml = read_timeml(path, id) if suffix in TIMEML else None
        text = timeml.document.text if timeml else _COLOUR.sub("", read_text(path))
        yield Record(str(name), id, {"text": text}, timeml=timeml)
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
        b"PAR1": ".parquet",
        b"%PDF-": ".pdf",
    }
    return path.rename(
        path.with_suffix(next((s for sign, s in endings.items() if start.startswith(sign)), ""))
    )
