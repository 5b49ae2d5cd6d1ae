"""A user's table: a `text` column with markers, and optional `id` and `label`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from llm_etre.algebra import Scheme, infer_scheme
from llm_etre.documents import Corpus, Pair
from llm_etre.errors import InputError
from llm_etre.files import read_text
from llm_etre.tables import column_name, read_table, write_table

LISTED_PROBLEMS = 20


def load_table(path: Path, scheme: Scheme | None = None) -> Corpus:
    rows = list(_read_jsonl(path) if path.suffix.lower() == ".jsonl" else read_table(path, "text"))
    scheme = scheme or infer_scheme({label for _, row in rows if (label := row.get("label", "").strip())})
    pairs, labels, problems = [], [], []
    for number, (line, row) in enumerate(rows, 1):
        try:
            pairs.append(Pair.from_marked(row.get("text", ""), row.get("id", "").strip() or str(number)))
            labels.append(scheme.label(label) if (label := row.get("label", "").strip()) else None)
        except InputError as error:
            problems.append(f"{path}, line {line}: {error}")
    if problems:
        more = len(problems) - LISTED_PROBLEMS
        raise InputError("\n".join(problems[:LISTED_PROBLEMS] + [f"and {more} more bad rows"] * (more > 0)))
    return Corpus(path.name, scheme, pairs, labels)


def export_table(file: TextIO, corpus: Corpus, context: int, jsonl: bool) -> None:
    """Write a corpus as a table that `load_table` reads."""
    rows = (
        {
            "id": pair.document.id,
            "event1_id": pair.first.id,
            "event2_id": pair.second.id,
            "text": pair.marked(context=context),
            "label": label,
        }
        for pair, label in zip(corpus.pairs, corpus.labels, strict=True)
    )
    if jsonl:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    else:
        write_table(file, ["id", "event1_id", "event2_id", "text", "label"], rows)


def _read_jsonl(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            try:
                row = json.loads(line, parse_int=str, parse_float=str).items()
            except (ValueError, AttributeError):
                raise InputError(f"{path}, line {number}: expected one JSON object on each line") from None
            yield number, {column_name(key): str(value) for key, value in row if value is not None}
