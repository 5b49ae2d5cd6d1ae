"""A seeded sample of a timeline's pairs, for the user to label and `score` to read."""

from collections.abc import Iterable
from heapq import nsmallest
from pathlib import Path

from llm_etre._util.files import replacing
from llm_etre._util.hashing import derive_seed
from llm_etre._util.tables import read_table, table_writer
from llm_etre.errors import InputError
from llm_etre.timeline.result import Row, Timeline

COLUMNS = (
    "doc_id",
    "event1_id",
    "event2_id",
    "text",
    "event1",
    "event2",
    "gold",
    "choices",
    "label",
    "scheme",
)
Drawn = tuple[int, Row]  # with its place in the random order


def draw(timelines: Iterable[Timeline], size: int, seed: int) -> list[Drawn]:
    """From every pair that the model was asked, Vague ones too, or the score would flatter it."""
    candidates = (
        (derive_seed(seed, timeline.document.fingerprint, r.first.span, r.second.span), timeline, r)
        for timeline in timelines
        for r in timeline.judged
        if r.source != "pin"
    )
    return [
        (
            key,
            {
                **(row := timeline.relation_rows([relation])[0]),
                "text": row["evidence"],
                "choices": " / ".join(timeline.scheme.labels),
            },
        )
        for key, timeline, relation in nsmallest(size, candidates, key=lambda candidate: candidate[0])
    ]


def merged(drawn: Iterable[Drawn], size: int) -> list[Drawn]:
    return nsmallest(size, drawn, key=lambda each: each[0])


def refuse_labelled(path: Path) -> None:
    """A sheet that someone has begun is work that cannot be made again."""
    table_writer(path)
    if (
        path.is_file()
        and path.stat().st_size
        and any(row.get("gold", "").strip() for _, row in read_table(path, "gold"))
    ):
        raise InputError(f"{path} already holds labels; give the new sheet another name")


def write_sheet(path: Path, drawn: Iterable[Drawn]) -> None:
    refuse_labelled(path)
    with replacing(path) as file:
        table_writer(path)(file, COLUMNS, (row for _, row in drawn))
