"""A seeded sample of a timeline's pairs, for the user to label and `score` to read."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from heapq import nsmallest
from pathlib import Path

from llm_etre._util.hashing import derive_seed
from llm_etre._util.ownership import has_columns
from llm_etre._util.tables import read_table, table_writer
from llm_etre.documents import Pair
from llm_etre.timeline.result import Row, Timeline

COLUMNS = (
    *("doc_id", "event1_id", "event2_id", "text", "event1", "event2"),
    *("gold", "choices", "label", "scheme"),
)
Drawn = tuple[int, Row]  # with its place in the random order


@dataclass(frozen=True)
class Sheet:
    path: Path
    size: int = 50
    seed: int = 0

    def __post_init__(self) -> None:
        table_writer(self.path)  # refuses an ending that cannot be written

    def draw(self, timelines: Iterable[Timeline]) -> list[Drawn]:
        """From all pairs within a sentence or two, Vague ones too, or the score would flatter it."""
        candidates = (
            (derive_seed(self.seed, timeline.document.fingerprint, r.first.span, r.second.span), timeline, r)
            for timeline in timelines
            for r in timeline.judged
            if r.source != "pin" and len(Pair(timeline.document, r.first, r.second).window(0)) == 1
        )
        drawn = []
        for key, timeline, relation in nsmallest(self.size, candidates, key=lambda each: each[0]):
            [row] = timeline.relation_rows([relation])
            drawn.append(
                (key, row | {"text": row["evidence"], "choices": " / ".join(timeline.scheme.labels)})
            )
        return drawn

    def merged(self, drawn: Iterable[Drawn]) -> list[Drawn]:
        return nsmallest(self.size, drawn, key=lambda each: each[0])

    def text(self, drawn: Iterable[Drawn]) -> str:
        table_writer(self.path)(text := io.StringIO(), COLUMNS, (row for _, row in drawn))
        return text.getvalue()


def is_blank(path: Path) -> bool:
    """A sheet that someone has begun is work that cannot be made again."""
    is_sheet = has_columns(path, ("choices", "gold"), COLUMNS)
    return is_sheet and not any(row["gold"].strip() for _, row in read_table(path, "gold"))
