"""Our timeline files, known by their content where no manifest lists them. Any format's files pass."""

import re
from collections.abc import Sequence
from pathlib import Path

from llm_etre._util.ownership import Owner, has_columns, is_our_page, opening
from llm_etre._util.tables import unclashing
from llm_etre.corpora.export import is_our_timeml
from llm_etre.timeline.chronology.result import OWN_COLUMNS
from llm_etre.timeline.chronology.workbook import is_our_workbook
from llm_etre.timeline.result import EVENT_COLUMNS, RELATION_COLUMNS

# By kind of table: the columns that every format has, today's, and those of format 1.
_TABLES = {
    "events": (
        ("doc_id", "event_id", "rank"),
        EVENT_COLUMNS,
        "event offset date factuality date_text lasts_to_rank earliest_rank latest_rank phrase",
    ),
    "chronology": (("doc_id", "event_id", "sources"), (*EVENT_COLUMNS, *OWN_COLUMNS), ""),
    "relations": (
        ("doc_id", "event1_id", "event2_id", "source"),
        RELATION_COLUMNS,
        "event1 event2 label confidence ss ee se es scheme evidence",
    ),
}
_JSON = re.compile(r'\[?\s*\{\s*"format": \d+,\s*"doc_id": ')


def is_ours(kind: str, extra: Sequence[str], path: Path) -> bool:
    """`extra` are the input's other columns, which come through to the events."""
    if kind in _TABLES:
        needed, columns, first = _TABLES[kind]
        return has_columns(
            path, needed, [*columns, *first.split(), *extra, *unclashing(extra, columns).values()]
        )
    if kind == "workbook":
        return is_our_workbook(path)
    if kind in ("json", "jsonl"):
        return bool(_JSON.match(opening(path)))
    return is_our_timeml(path) if kind == "timeml" else is_our_page(path)


def is_our_document(path: Path) -> bool:
    return is_ours("timeml" if path.suffix == ".tml" else "page", (), path)


def earlier_documents(owner: Owner) -> list[Path]:
    """The pages and TimeML files in a folder. One of format 1 has no manifest, so their names decide."""
    folder = owner.root / "documents"
    if owner.files:
        return [path for path in owner.files if path.parent == folder]
    return [path for path in folder.glob("*") if re.fullmatch(r"\d+-.+\.(html|tml)", path.name)]
