"""Text for the terminal."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from llm_etre._util.progress import printable

if TYPE_CHECKING:
    from llm_etre.evaluation.markup import Table


def print_table(columns: Sequence[str], rows: Sequence[Mapping[str, object]]) -> None:
    def cell(value: object) -> str:
        return "" if value is None else f"{value:.1f}" if isinstance(value, float) else printable(str(value))

    lines = [list(columns), *([cell(row.get(column)) for column in columns] for row in rows)]
    numeric = [any(isinstance(row.get(column), int | float) for row in rows) for column in columns]
    _print_aligned(lines, numeric)


def print_titled(table: "Table") -> None:
    """One of a report's tables, with its notes."""
    print(printable(table.title))
    _print_aligned([table.columns, *([*map(printable, row)] for row in table.cells)], table.is_numeric)
    print(*map(printable, table.notes), sep="\n")


def _print_aligned(lines: Sequence[Sequence[str]], numeric: Sequence[bool]) -> None:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (c.rjust(w) if n else c.ljust(w) for c, w, n in zip(line, widths, numeric, strict=True))
        print("  ".join(cells).rstrip())


def is_stdout(path: Path | None) -> bool:
    return path is None or str(path) in ("-", "/dev/stdout")
