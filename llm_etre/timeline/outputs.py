"""Where timelines go. Each output is some files that grow by a piece for every document."""

import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from llm_etre._util.tables import unclashing, write_table
from llm_etre.corpora.export import safe_name
from llm_etre.errors import InputError
from llm_etre.model_card import ModelCard
from llm_etre.pipeline.jobs import ChunkResult
from llm_etre.pipeline.writing import Destination, Target, partial_path
from llm_etre.timeline import formats, page
from llm_etre.timeline.chronology.building import build_chronology, summary_record
from llm_etre.timeline.chronology.workbook import workbook
from llm_etre.timeline.correcting import Located
from llm_etre.timeline.page_data import Data, document_data
from llm_etre.timeline.recognising import earlier_documents, is_our_document, is_ours
from llm_etre.timeline.result import EVENT_COLUMNS, RELATION_COLUMNS, Relation, Row, Timeline
from llm_etre.timeline.sheet import Sheet, is_blank

_KINDS = {
    ".csv": "events",
    ".json": "json",
    ".jsonl": "jsonl",
    ".html": "page",
    ".htm": "page",
    ".tml": "timeml",
}
_SUMMARIES = ".summaries.jsonl"  # all that the files below are made from, once every document is in it
_OF_ALL = {"chronology": "chronology.csv", "workbook": "chronology.xlsx", "index": "index.html"}


@dataclass(frozen=True)
class Outputs:
    """`output` is a file, a folder, or None for the terminal view."""

    output: Path | None
    relations: Path | None
    name: str
    is_collection: bool
    columns: Sequence[str]  # the user's own
    sheet: Sheet | None = None
    strays: Sequence[Located] = ()  # corrections of no document, which the index keeps

    def __post_init__(self) -> None:
        suffix = self.output.suffix.lower() if self.output and not self.output.is_dir() else ""
        if suffix and suffix not in _KINDS:
            raise InputError(
                f"cannot write {self.output}: end it in .html, .json, .csv or .tml, or name a folder"
            )
        if self.is_collection and _KINDS.get(suffix) in ("page", "timeml"):
            raise InputError(
                f"{self.name} holds several documents, and {self.output} only one; name a folder"
            )
        places = [path.resolve() for path in self.paths]
        if twice := [path for n, path in enumerate(self.paths) if places[n] in places[:n]]:
            raise InputError(f"{twice[0]} would be written twice; give each output a file of its own")

    @property
    def folder(self) -> Path | None:
        return self.output if self.output and (self.output.is_dir() or not self.output.suffix) else None

    @property
    def files(self) -> list[tuple[str, Path]]:
        """Each with its kind."""
        files = [("relations", self.relations)] if self.relations else []
        if folder := self.folder:
            named = {"events": "events.csv", "relations": "relations.csv", "summaries": _SUMMARIES}
            return [(kind, folder / name) for kind, name in named.items()] + files
        return [(_KINDS[self.output.suffix.lower()], self.output), *files] if self.output else files

    @property
    def paths(self) -> list[Path]:
        of_all = [self.folder / name for name in _OF_ALL.values()] if self.folder else []
        return [path for _, path in self.files] + of_all + ([self.sheet.path] if self.sheet else [])

    def destination(self, ids: Callable[[], Iterable[str]], card: ModelCard, overwrite: bool) -> Destination:
        """`ids` gives those of the documents."""
        heads = {"events": self._events([], True), "relations": _table(RELATION_COLUMNS, [], True)}
        heads |= {"json": "[\n" * self.is_collection}
        feet = {"json": "\n]\n" if self.is_collection else "\n"}
        folder, sheet = self.folder, self.sheet

        def whole() -> Iterator[Target]:
            if folder:
                for kind, name in _OF_ALL.items():
                    yield Target(folder / name, partial(is_ours, kind, self.columns))
                for number, id in enumerate(ids()):
                    path = folder / _page_name(id, number)
                    yield from (Target(each, is_our_document) for each in (path, path.with_suffix(".tml")))
            if sheet:
                yield Target(sheet.path, is_blank)

        def finish(drawn: list[Any]) -> dict[Path, str | bytes]:
            files = self._of_all(folder, card) if folder else {}
            return files | ({sheet.path: sheet.text(drawn)} if sheet else {})

        return Destination(
            [
                Target(
                    path,
                    partial(is_ours, kind, self.columns),
                    heads.get(kind, ""),
                    ",\n" * (kind == "json"),
                    feet.get(kind, ""),
                    is_scratch=kind == "summaries",
                )
                for kind, path in self.files
            ],
            whole,
            folder,
            earlier_documents,
            is_our_document,
            keep=lambda drawn: sheet.merged(drawn) if sheet else [],
            finish=finish,
            overwrite=overwrite,
            kind="timeline",
        )

    def add(
        self, result: ChunkResult, timeline: Timeline, number: int, asked: Sequence[Relation] = ()
    ) -> None:
        """Add a document's part of every file to its chunk's result. If one fails, none is added."""
        data = cache(partial(document_data, timeline))
        pieces = [self._piece(kind, timeline, asked, number, data) for kind, _ in self.files]
        if folder := self.folder:
            path = folder / _page_name(timeline.document.id, number)
            own_page = page.page(timeline, data(), self.name, path.relative_to(folder).as_posix())
            result.files |= {path: own_page, path.with_suffix(".tml"): formats.as_timeml(timeline)}
        for own, piece in zip(result.pieces, pieces, strict=True):
            own.append(piece)
        result.values += self.sheet.draw([timeline]) if self.sheet else []

    def _piece(
        self, kind: str, timeline: Timeline, asked: Sequence[Relation], number: int, data: Callable[[], Data]
    ) -> str:
        match kind:
            case "events":
                return self._events(timeline.event_rows(), False)
            case "relations":
                return _table(RELATION_COLUMNS, timeline.relation_rows([*timeline.relations, *asked]), False)
            case "summaries":
                record = summary_record(timeline, _page_name(timeline.document.id, number))
                return json.dumps([record, data()], default=str) + "\n"
            case "json":
                return formats.as_json(timeline, asked, indent=1)
            case "jsonl":
                return formats.as_json(timeline, asked) + "\n"
        return page.page(timeline, data()) if kind == "page" else formats.as_timeml(timeline)

    def _of_all(self, folder: Path, card: ModelCard) -> dict[Path, str | bytes]:
        with partial_path(folder / _SUMMARIES).open("rb") as file:
            records, documents = zip(*map(json.loads, file), strict=True)
        chronology = build_chronology(records, card)
        files: dict[str, str | bytes] = {
            "chronology": _table(chronology.columns, chronology.rows(), True),
            "workbook": workbook(chronology),
            "index": page.index(self.name, chronology, documents, self.strays),
        }
        return {folder / _OF_ALL[kind]: content for kind, content in files.items()}

    def _events(self, rows: Sequence[Row], header: bool) -> str:
        return _table([*EVENT_COLUMNS, *unclashing(self.columns, EVENT_COLUMNS).values()], rows, header)


def _page_name(id: str, number: int) -> str:
    """The number parts documents that share an id."""
    return f"documents/{number + 1}-{safe_name(id)}.html"


def _table(columns: Sequence[str], rows: Sequence[Row], header: bool) -> str:
    write_table(text := io.StringIO(), columns, rows, header)
    return text.getvalue()
