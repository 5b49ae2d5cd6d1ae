"""A corpus as a table or as TimeML, both of which `load_corpus` reads back."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from llm_etre._util.files import replacing
from llm_etre._util.tables import column_name, table_writer
from llm_etre.corpora.rows import offset_column
from llm_etre.corpora.sources import TIMEML
from llm_etre.corpora.timeml_writer import timeml_text
from llm_etre.documents import TAGS, Corpus, Document, Pair
from llm_etre.errors import InputError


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
                **corpus.extra(index),
                "id": pair.document.id,
                "event1_id": pair.first.id,
                "event2_id": pair.second.id,
                "text": pair.marked(tags, context),
                "label": label,
            }

    extra = [column for column in corpus.columns if not offset_column(column_name(column))]
    table_writer(path)(file, ["id", "event1_id", "event2_id", "text", "label", *extra], rows())


def export_timeml(path: Path, corpus: Corpus) -> Path:
    """One document goes to `path`. More go to the folder of that name, without its ending. Returns where."""
    documents: dict[tuple[str, str], list[tuple[Pair, str | None]]] = {}
    for pair, label in zip(corpus.pairs, corpus.labels, strict=True):
        documents.setdefault((pair.document.id, pair.document.text), []).append((pair, label))
    texts = [_timeml(rows, corpus) for rows in documents.values()]
    if len(texts) == 1 and not path.is_dir():
        targets = [path]
    else:
        path = path if path.is_dir() else path.with_suffix("")
        names = FileNames()
        targets = [path / f"{names.of(id)}.tml" for id, _ in documents]
        if path.is_dir() and (other := {*path.glob("*.tml")} - {*targets}):
            raise InputError(f"{min(other)} would pass for part of this export; choose an empty folder")
    for target, text in zip(targets, texts, strict=True):
        with replacing(target) as file:
            file.write(text)
    return path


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
    merged = Document(first.id, first.text, events, first.has_all_events)
    return timeml_text(
        merged, [(pair.first, pair.second, label) for pair, label in rows if label], corpus.scheme
    )
