"""Where timelines go. Each output is some files that grow by a piece for every document."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from llm_etre._util.tables import unclashing, write_table
from llm_etre.corpora.export import safe_name
from llm_etre.errors import InputError
from llm_etre.model_card import ModelCard
from llm_etre.timeline import formats, page
from llm_etre.timeline.result import EVENT_COLUMNS, RELATION_COLUMNS, Relation, Row, Timeline

_KINDS = {
    ".csv": "events",
    ".json": "json",
    ".jsonl": "jsonl",
    ".html": "page",
    ".htm": "page",
    ".tml": "timeml",
}


@dataclass(frozen=True)
class Outputs:
    """`output` is a file, a folder, or None for the terminal view."""

    output: Path | None
    relations: Path | None
    name: str
    is_collection: bool
    columns: Sequence[str]  # the user's own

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
        if len({path.resolve() for path in self.paths}) < len(self.paths):
            raise InputError(f"{self.relations} would be written twice; give the relations another file")

    @property
    def folder(self) -> Path | None:
        return self.output if self.output and (self.output.is_dir() or not self.output.suffix) else None

    @property
    def files(self) -> list[tuple[str, Path]]:
        """Each with its kind."""
        files = [("relations", self.relations)] if self.relations else []
        if folder := self.folder:
            named = {"events": "events.csv", "relations": "relations.csv", "index": "index.html"}
            return [(kind, folder / name) for kind, name in named.items()] + files
        return [(_KINDS[self.output.suffix.lower()], self.output), *files] if self.output else files

    @property
    def paths(self) -> list[Path]:
        return [path for _, path in self.files]

    def heads(self, model_card: ModelCard) -> list[str]:
        heads = {"events": self._events([], True), "relations": _table(RELATION_COLUMNS, [], True)}
        heads |= {"index": page.index_head(self.name, model_card), "json": "[\n" * self.is_collection}
        return [heads.get(kind, "") for kind, _ in self.files]

    def pieces(self, timeline: Timeline, asked: Sequence[Relation], number: int) -> list[str]:
        return [self._piece(kind, timeline, asked, number) for kind, _ in self.files]

    def feet(self) -> list[str]:
        feet = {"index": page.INDEX_FOOT, "json": "\n]\n" if self.is_collection else "\n"}
        return [feet.get(kind, "") for kind, _ in self.files]

    def joints(self) -> list[str]:
        """What stands between two documents' pieces."""
        return [",\n" * (kind == "json") for kind, _ in self.files]

    def own_files(self, timeline: Timeline, number: int) -> dict[Path, str]:
        if not (folder := self.folder):
            return {}
        path = folder / _page_name(timeline, number)
        return {path: page.page(timeline), path.with_suffix(".tml"): formats.as_timeml(timeline)}

    def _piece(self, kind: str, timeline: Timeline, asked: Sequence[Relation], number: int) -> str:
        match kind:
            case "events":
                return self._events(timeline.event_rows(), False)
            case "relations":
                return _table(RELATION_COLUMNS, timeline.relation_rows([*timeline.relations, *asked]), False)
            case "index":
                return page.index_row(timeline, _page_name(timeline, number))
            case "json":
                return formats.as_json(timeline, asked, indent=1)
            case "jsonl":
                return formats.as_json(timeline, asked) + "\n"
        return page.page(timeline) if kind == "page" else formats.as_timeml(timeline)

    def _events(self, rows: Sequence[Row], header: bool) -> str:
        return _table([*EVENT_COLUMNS, *unclashing(self.columns, EVENT_COLUMNS).values()], rows, header)


def _page_name(timeline: Timeline, number: int) -> str:
    """The number parts documents that share an id."""
    return f"documents/{number + 1}-{safe_name(timeline.document.id)}.html"


def _table(columns: Sequence[str], rows: Sequence[Row], header: bool) -> str:
    write_table(text := io.StringIO(), columns, rows, header)
    return text.getvalue()
