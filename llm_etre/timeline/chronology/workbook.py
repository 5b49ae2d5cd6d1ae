"""A chronology as an Excel workbook, for people to read."""

import io
import re
from datetime import datetime
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from llm_etre.timeline.chronology.result import Chronology

MOST_ROWS = 1_048_575  # that Excel takes on a sheet, below its header
# The columns that a reader needs come first, with their widths.
_FIRST = {
    "position": 9,
    "date": 17,
    "end_date": 12,
    "event": 16,
    "quote": 70,
    "speaker": 18,
    "factuality": 12,
}
_FIRST |= {"sources": 40, "disagreement": 40, "earliest_date": 14, "latest_date": 14}
_MENTIONS = {"position": 9, "file": 30, "location": 14, "event_id": 9, "date": 17, "event": 16, "quote": 70}
_MENTIONS |= {"speaker": 18, "factuality": 12, "doc_id": 20}
_AUTHOR = "llm-etre"


def workbook(chronology: Chronology) -> bytes:
    """One sheet of entries, and one of all their mentions. Dates stay text, since many are no single day."""
    from xlsxwriter import Workbook

    mentions = [
        {**mention.row, "position": position}
        for position, entry in enumerate(chronology.entries, 1)
        for mention in entry.mentions
    ]
    widths = _FIRST | {column: 14 for column in chronology.columns if column not in _FIRST}
    with Workbook(data := io.BytesIO(), {"constant_memory": True}) as book:
        # With no time of writing in it, the same chronology gives the same bytes.
        book.set_properties({"author": _AUTHOR, "created": datetime(2000, 1, 1)})
        for name, columns, rows in (
            ("Chronology", widths, chronology.rows()),
            ("Mentions", _MENTIONS, mentions),
        ):
            for part, start in enumerate(range(0, len(rows) or 1, MOST_ROWS), 1):
                _add_sheet(
                    book, f"{name} {part}" if start else name, columns, rows[start : start + MOST_ROWS]
                )
    return data.getvalue()


def _add_sheet(book: Any, name: str, widths: dict[str, int], rows: list[dict[str, object]]) -> None:
    sheet = book.add_worksheet(name)
    bold, top = book.add_format({"bold": True, "bottom": 1}), book.add_format({"valign": "top"})
    wrapped = book.add_format({"valign": "top", "text_wrap": True})
    for number, (column, width) in enumerate(widths.items()):
        sheet.set_column(number, number, width, wrapped if width >= 30 else top)
        sheet.write_string(0, number, column, bold)
    for line, row in enumerate(rows, 1):
        for number, value in enumerate(map(row.get, widths)):
            if type(value) is int:
                sheet.write_number(line, number, value)
            elif (
                value is not None
            ):  # never as a formula or a link; XlsxWriter takes <r>...</r> for its own XML
                sheet.write_string(line, number, re.sub(r"^<r>", " <r>", str(value)))
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(rows), len(widths) - 1)
    sheet.set_landscape()
    sheet.repeat_rows(0)


def is_our_workbook(path: Path) -> bool:
    """A program that saves it again puts its own user's name there."""
    try:
        with ZipFile(path) as archive, archive.open("docProps/core.xml") as file:
            properties = file.read(10_000)
    except (BadZipFile, KeyError):
        return False
    return f"lastModifiedBy>{_AUTHOR}<".encode() in properties and properties.count(b">2000-01-01T") == 2
