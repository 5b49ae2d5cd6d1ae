"""CSV in and out. Text stays text, in a spreadsheet and when it is read back."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TextIO

from llm_etre.errors import InputError
from llm_etre.files import read_text

SEPARATORS = ",\t;|"
HEADER_WITHIN = 30  # lines
MAX_CELL = 10_000_000  # characters

# Leading apostrophes count, so that text which already looks escaped also reads back unchanged.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")


def escape(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_table(file: TextIO, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    plain = csv.writer(file, lineterminator="\n")
    quoted = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
    plain.writerow(map(escape, columns))
    for row in rows:
        cells = [escape(row.get(column)) for column in columns]
        # Unquoted, a carriage return splits the row (Python 3.11), and the reader skips a leading space.
        fragile = any(isinstance(cell, str) and ("\r" in cell or cell[:1] == " ") for cell in cells)
        (quoted if fragile else plain).writerow(cells)


def column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", unescape(cell).strip().lower())


def read_table(path: Path, required: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield (line, row) below the first line that names the `required` column. Names are in lower case."""
    csv.field_size_limit(MAX_CELL)
    lines = list(io.StringIO(read_text(path), newline=""))
    start, separator, header = _find_header(path, lines, required)
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(
                    f"{path}, line {line}: {len(cells)} cells under {len(header)} columns; "
                    f"put text that contains {separator!r} in double quotes"
                )
            if any(cell.strip() for cell in cells) and [column_name(cell) for cell in cells] != header:
                cells += [""] * (len(header) - len(cells))
                yield line, {name: unescape(cell) for name, cell in zip(header, cells, strict=False) if name}
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: {error}; a cell that starts with a double quote must end with one, "
            "and double those inside it"
        ) from None


def header_of(path: Path, required: str) -> set[str]:
    """The columns' names, or none if the file has no `required` column."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        try:
            return set(_find_header(path, list(islice(file, HEADER_WITHIN)), required)[2])
        except InputError:
            return set()


def _find_header(path: Path, lines: list[str], required: str) -> tuple[int, str, list[str]]:
    # A header of one column fits every separator, so the file's ending goes first.
    separators = "\t" + SEPARATORS if path.suffix.lower() == ".tsv" else SEPARATORS
    for number, line in enumerate(lines[:HEADER_WITHIN], 1):
        for separator in separators:
            cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
            header = [column_name(cell) for cell in cells]
            if required in header:
                if twice := [name for name in header if name and header.count(name) > 1]:
                    raise InputError(f"{path}, line {number}: two columns are named {twice[0]!r}; rename one")
                return number, separator, header
    raise InputError(f"{path}: no header row with a {required!r} column in the first {HEADER_WITHIN} lines")
