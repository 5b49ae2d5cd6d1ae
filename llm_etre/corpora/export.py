"""A corpus as a table or as TimeML, both of which `load_corpus` reads back."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from llm_etre._util.ownership import Owner, has_columns, opening
from llm_etre._util.tables import column_name, read_table, table_writer
from llm_etre.corpora.rows import offset_column
from llm_etre.corpora.sources import TIMEML
from llm_etre.corpora.timeml_writer import timeml_text
from llm_etre.documents import TAGS, Corpus, Pair
from llm_etre.errors import InputError

_COLUMNS = ("id", "event1_id", "event2_id", "text", "label")


def is_timeml_target(path: Path) -> bool:
    """A .tml file, or a folder for them."""
    return path.suffix.lower() in TIMEML or path.is_dir()


def export_table(file: TextIO, corpus: Corpus, context: int | None, path: Path | None) -> None:
    """`path` decides between CSV and JSON Lines. Markers take the place of offsets."""

    def rows() -> Iterator[dict[str, object]]:
        for index, (pair, label) in enumerate(zip(corpus.pairs, corpus.labels, strict=True)):
            # Ids that are also the markers' names select their markers.
            tags = (*TAGS[2:], *TAGS[:2]) if (pair.first.id, pair.second.id) == ("e2", "e1") else TAGS
            yield {
                "date": pair.document.date,
                **corpus.extra(index),
                "id": pair.document.id,
                "event1_id": pair.first.id,
                "event2_id": pair.second.id,
                "text": pair.marked(tags, context),
                "label": label,
            }

    extra = [column for column in corpus.columns if not offset_column(column_name(column))]
    if "date" not in map(column_name, extra) and any(pair.document.date for pair in corpus.pairs):
        extra.append("date")
    table_writer(path)(file, [*_COLUMNS, *extra], rows())


def is_our_export(path: Path, corpus: Corpus) -> bool:
    """Whether a file is an exported table that has no column or label beyond those of the corpus."""
    if not has_columns(path, _COLUMNS, [*corpus.columns, "date"]):
        return False
    own = {
        (p.document.id, p.first.id, p.second.id, x) for p, x in zip(corpus.pairs, corpus.labels, strict=True)
    }
    rows = (row for _, row in read_table(path, "text") if row["label"])
    return all((row["id"], row["event1_id"], row["event2_id"], row["label"]) in own for row in rows)


def is_our_timeml(path: Path) -> bool:
    return opening(path).startswith('<?xml version="1.0" encoding="UTF-8"?>\n<TimeML comment="scheme=')


class TimeMLExport:
    """One document goes to `path`. More go to the folder of that name, without its ending."""

    def __init__(self, path: Path, pairs: Sequence[Pair]) -> None:
        self._rows: dict[tuple[str, str], list[int]] = {}
        for index, pair in enumerate(pairs):
            self._rows.setdefault((pair.document.id, pair.document.text), []).append(index)
        self.folder: Path | None = None
        self.paths, self.others = [path], list[Path]()  # `others` are of an earlier export
        if len(self._rows) > 1 or path.is_dir():
            self.folder, names = path if path.is_dir() else path.with_suffix(""), FileNames()
            self.paths = [self.folder / f"{names.of(id)}.tml" for id, _ in self._rows]
            self.others = sorted({*self.folder.glob("*.tml")} - {*self.paths})
            if foreign := {*self.others} - {*Owner.of_folder(self.folder, is_bare=True).files}:
                raise InputError(f"{min(foreign)} would pass for part of this export; choose an empty folder")

    def texts(self, corpus: Corpus) -> dict[Path, str]:
        """`corpus` has the same pairs, with the labels to write."""
        return {
            path: _timeml([(corpus.pairs[i], corpus.labels[i]) for i in rows], corpus)
            for path, rows in zip(self.paths, self._rows.values(), strict=True)
        }


def export_timeml(path: Path, corpus: Corpus, overwrite: bool = False) -> Path:
    """Returns where it went."""
    export = TimeMLExport(path, corpus.pairs)
    folder = export.folder
    owner = Owner.of_folder(folder, overwrite, True) if folder else Owner.of_file(path, "export", overwrite)
    for each in export.paths:
        owner.claim(each, is_our_timeml)
    owner.write(export.texts(corpus))
    owner.remove(export.others, is_our_timeml)
    return export.folder or path


class FileNames:
    """A safe name for each id, and another for each repeat of it."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def of(self, id: str) -> str:
        name = safe_name(id)
        count = self._counts[name.lower()] = self._counts.get(name.lower(), 0) + 1
        return name if count == 1 else f"{name}~{count}"


def safe_name(id: str) -> str:
    return re.sub(r"[^\w.-]+", "_", id).lstrip(".-")[:60] or "_"


def _timeml(rows: list[tuple[Pair, str | None]], corpus: Corpus) -> str:
    first = rows[0][0].document
    documents = {id(pair.document): pair.document for pair, _ in rows}.values()
    events = tuple(event for document in documents for event in document.events)
    events += tuple(event for pair, _ in rows for event in (pair.first, pair.second))
    merged = replace(first, events=events)
    return timeml_text(
        merged,
        [(pair.first, pair.second, label) for pair, label in rows if label],
        corpus.scheme,
        created=first.date,
    )
