"""Tables in and out: CSV, xlsx, JSON Lines and Parquet. Text stays text, in a spreadsheet and read back."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from llm_etre._util.files import read_bytes, read_lines, refuse_larger
from llm_etre.errors import InputError, first_line

SEPARATORS = ",\t;|"
HEADER_WITHIN = 30  # lines
MAX_CELL = 10_000_000  # characters
MAX_WHOLE = 1000  # megabytes of what is read whole: an unpacked workbook, or a JSON array
SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".ndjson", ".json", ".parquet")

Row = dict[str, str]

# Leading apostrophes count, so that text which already looks escaped also reads back unchanged.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")
_NO_ROW = re.compile(r"\s*+(?:```\w*\s*)?")  # empty, or the fence of a table that was pasted from a chat
_NUMBER = re.compile(r"-\d+(?:[.,]\d+)?(?:[eE][+-]?\d+)?")


def escape(cell: object) -> object:
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_table(
    file: TextIO,
    columns: Sequence[str],
    rows: Iterable[Mapping[str, object]],
    header: bool = True,
    separator: str = ",",
) -> None:
    plain = csv.writer(file, delimiter=separator, lineterminator="\n")
    quoted = csv.writer(file, delimiter=separator, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for row in chain([dict(zip(columns, columns, strict=True))] * header, rows):
        cells = [escape(row.get(column)) for column in columns]
        # Unquoted, a carriage return splits the row (Python 3.11), and the reader skips a leading space.
        fragile = any(isinstance(cell, str) and ("\r" in cell or cell[:1] == " ") for cell in cells)
        (quoted if fragile else plain).writerow(cells)


def write_jsonl(
    file: TextIO, columns: Sequence[str], rows: Iterable[Mapping[str, object]], header: bool = True
) -> None:
    """Takes the arguments of `write_table`. JSON Lines have no header."""
    for row in rows:
        file.write(json.dumps({column: row.get(column) for column in columns}, ensure_ascii=False) + "\n")


def table_writer(path: Path | None) -> Callable[..., None]:
    """By the file's ending; CSV by default."""
    suffix = path.suffix.lower() if path else ""
    if suffix in (".xlsx", ".xls", ".json", ".parquet"):
        raise InputError(f"cannot write {path}: tables are written as .csv, .tsv or .jsonl")
    if suffix == ".tsv":
        return partial(write_table, separator="\t")
    return write_jsonl if suffix in (".jsonl", ".ndjson") else write_table


@lru_cache(4096)
def column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", unescape(cell).strip().lower())


def unclashing(columns: Sequence[str], taken: Sequence[str]) -> dict[str, str]:
    """Names for a user's columns beside ours: `status` becomes `input_status`."""
    used, names = set(map(column_name, taken)), {}
    for column in columns:
        name = column
        while column_name(name) in used:
            name = f"input_{name}"
        names[column] = name
        used.add(column_name(name))
    return names


def cell_text(value: Any) -> str:
    """A spreadsheet keeps the id 7 as 7.0."""
    if isinstance(value, float):
        return "" if value != value else str(int(value)) if value.is_integer() else str(value)
    return "" if value is None else str(value)


def read_table(path: Path, required: str) -> Iterator[tuple[int, Row]]:
    """Yield (line, row) below the first line that names the `required` column. Names are in lower case."""
    for line, row in TableReader(path, required):
        if isinstance(row, InputError):
            raise InputError(f"{path}, line {line}: {row}")
        yield line, row


def read_columns(path: Path, required: str) -> tuple[Sequence[int], dict[str, tuple[str, ...]]]:
    """The rows' lines, and a CSV by column."""
    if columns := _plain_columns(path, required):
        return range(2, 2 + len(columns[required])), columns
    numbered = list(read_table(path, required))
    names = numbered[0][1] if numbered else ()
    return [line for line, _ in numbered], {name: tuple(row[name] for _, row in numbered) for name in names}


def _plain_columns(path: Path, required: str) -> dict[str, tuple[str, ...]] | None:
    """Much faster than by rows, for a file as we write it: one header, and a full row on each line."""
    with suppress(csv.Error, ValueError, KeyError):
        text = read_bytes(path).decode("utf-8-sig")
        header, *rows = csv.reader(io.StringIO(text, ""), skipinitialspace=True, strict=True)
        columns = dict(zip(map(column_name, header), zip(*rows, strict=True), strict=True))
        has_odd_row = required in map(column_name, set(columns[required])) or "\n," in text
        if len(columns) == len(header) and text.count("\n") == 1 + len(rows) and not has_odd_row:
            return {name: tuple(map(unescape, c)) if "'" in "".join(c) else c for name, c in columns.items()}
    return None


def header_of(path: Path, required: str) -> set[str]:
    """The columns' names, or none if the file has no `required` column."""
    reader = TableReader(path, required)
    try:
        next(iter(reader), None)
    except InputError:
        if required in reader.spellings:
            raise
    return set(reader.spellings)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


class TableReader:
    """Yields (line, row), or the error of a line that is no row. It holds one row at a time, but for xlsx."""

    def __init__(self, path: Path, required: str, name: object = None) -> None:
        self._path, self._required, self._name = path, required, name or path
        self.spellings: dict[str, str] = {}  # each column so far, as the file writes it

    def __iter__(self) -> Iterator[tuple[int, Row | InputError]]:
        suffix = self._path.suffix.lower()
        if suffix in (".jsonl", ".ndjson", ".json"):
            return self._json()
        if suffix == ".parquet":
            return self._parquet()
        return self._xlsx() if suffix == ".xlsx" else self._csv()

    def _csv(self) -> Iterator[tuple[int, Row | InputError]]:
        lines = read_lines(self._path, 2 * MAX_CELL)
        # A header of one column fits every separator, so the file's ending goes first.
        separators = "\t" + SEPARATORS if self._path.suffix.lower() == ".tsv" else SEPARATORS
        candidates = (
            (
                number,
                separator,
                next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), []),
            )
            for number, line in enumerate(islice(lines, HEADER_WITHIN), 1)
            for separator in separators
        )
        start, separator, cells = next((c for c in candidates if self._is_header(c[2])), (0, "", []))
        header = self._header(start, cells)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        while True:
            line = start + reader.line_num + 1
            limit = csv.field_size_limit(MAX_CELL)  # it holds for the whole process, so it is put back
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                fix = "a cell that starts with a double quote must end with one, and double those inside it"
                yield line, InputError(f"{error}; {fix}")
                continue
            finally:
                csv.field_size_limit(limit)
            if "".join(cells[len(header) :]).strip():
                fix = f"put text that contains {separator!r} in double quotes"
                yield line, InputError(f"{len(cells)} cells under {len(header)} columns; {fix}")
            elif row := self._row(header, [unescape(cell) for cell in cells]):
                yield line, row

    def _xlsx(self) -> Iterator[tuple[int, Row | InputError]]:
        from python_calamine import CalamineError, CalamineWorkbook

        try:
            with zipfile.ZipFile(self._path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_WHOLE * 10**6:
                    raise InputError(f"{self._name} unpacks to over {MAX_WHOLE:,} MB; save it as CSV")
            with CalamineWorkbook.from_path(self._path) as book:
                sheets = {
                    n: book.get_sheet_by_name(n, load_merged_cells=False).to_python(skip_empty_area=False)
                    for n in book.sheet_names
                }
        except (OSError, zipfile.BadZipFile, CalamineError) as error:
            raise InputError(f"cannot read {self._name} as a workbook: {first_line(error)}") from None
        starts = {
            name: number
            for name, rows in sheets.items()
            for number, cells in reversed(list(enumerate(rows[:HEADER_WITHIN], 1)))
            if self._is_header(map(cell_text, cells))
        }
        if len(starts) > 1:
            raise InputError(
                f"{self._name}: the sheets {' and '.join(starts)} each have a {self._required!r} column; "
                "save the one that you want as a file of its own"
            )
        rows, start = next(((sheets[name], start) for name, start in starts.items()), ([[]], 0))
        header = self._header(start, [cell_text(cell) for cell in rows[start - 1]])
        for line, cells in enumerate(rows[start:], start + 1):
            if row := self._row(header, [cell_text(cell) for cell in cells]):
                yield line, row

    def _parquet(self) -> Iterator[tuple[int, Row | InputError]]:
        """A row's number stands for its line."""
        from llm_etre._util.parquet import read_parquet

        columns, rows = read_parquet(self._path, self._name, MAX_WHOLE)
        if not self._is_header(columns):
            raise InputError(f"{self._name} has no {self._required!r} column, but {', '.join(columns)}")
        header = self._header(1, columns)
        for number, values in enumerate(rows, 1):
            cells = [
                json.dumps(value, ensure_ascii=False, default=str)
                if isinstance(value, list | dict)
                else cell_text(value)
                for value in values
            ]
            if max(map(len, cells)) > MAX_CELL:
                yield number, InputError(f"a cell has over {MAX_CELL:,} characters; split it")
            elif row := self._row(header, cells):
                yield number, row

    def _json(self) -> Iterator[tuple[int, Row | InputError]]:
        for number, value in self._json_values():
            try:
                items = value.items()
                json.dumps(value, ensure_ascii=False).encode()  # half a character has no UTF-8
            except (ValueError, AttributeError):
                yield number, InputError("expected one JSON object on each line")
                continue
            row = {}
            for key, value in items:
                self.spellings.setdefault(name := column_name(key), key)
                is_text = value is None or isinstance(value, str)
                row[name] = value or "" if is_text else json.dumps(value, ensure_ascii=False)
            yield number, row

    def _json_values(self) -> Iterator[tuple[int, Any]]:
        """One for each line, or None for a bad one. An array is read whole, and its items are counted."""
        lines = enumerate(read_lines(self._path, 2 * MAX_CELL), 1)
        for count, (number, line) in enumerate((n, line) for n, line in lines if not _NO_ROW.fullmatch(line)):
            if not count and line.lstrip().startswith("["):
                refuse_larger(self._path, MAX_WHOLE, "save it with one object on each line")
                yield from enumerate(_parsed(line + "".join(line for _, line in lines)) or [None], 1)
                return
            yield number, _parsed(line.rstrip().removesuffix(","))

    def _is_header(self, cells: Iterable[str]) -> bool:
        return self._required in map(column_name, cells)

    def _header(self, line: int, cells: list[str]) -> list[str]:
        if not line:
            raise InputError(
                f"{self._name}: no header row with a {self._required!r} column "
                f"in the first {HEADER_WITHIN} lines"
            )
        header = [column_name(cell) for cell in cells]
        self.spellings = {
            name: unescape(cell).strip() for name, cell in zip(header, cells, strict=True) if name
        }
        if len(self.spellings) < sum(map(bool, header)):
            twice = next(name for name in header if name and header.count(name) > 1)
            raise InputError(f"{self._name}, line {line}: two columns are named {twice!r}; rename one")
        return header

    def _row(self, header: list[str], cells: list[str]) -> Row | None:
        """None for an empty row, and for the header again, as where files were joined."""
        cells += [""] * (len(header) - len(cells))
        row = dict(zip(header, cells, strict=False))
        if _NO_ROW.fullmatch("".join(cells)) or row[self._required].strip().lower() == self._required:
            return None
        row.pop("", None)
        return row
