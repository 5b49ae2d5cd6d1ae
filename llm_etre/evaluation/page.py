"""The report as one HTML file that works offline."""

import base64
import json
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TextIO

from llm_etre._util.pages import page_templates
from llm_etre._util.settings import read_toml
from llm_etre.algebra import POINTS
from llm_etre.documents import Span
from llm_etre.evaluation.explanations import answer_in_words, clashes, points_in_words, rule_in_words
from llm_etre.evaluation.markup import Table
from llm_etre.evaluation.passages import find_pairs
from llm_etre.evaluation.runs import Comparison, Key, Run, keyed
from llm_etre.predictions import Status

MOST_RUNS = 200  # whose pairs are shown. With all of a large grid's replies, the page would not open.
FILES = Path(__file__).with_name("page_files")
# In a stored prompt, these stand for the passage's five pieces: before, an event, between, an event, after.
SLOTS = "\ufdd0\ufdd1\ufdd2\ufdd3\ufdd4"
_SLOTS_AS_TEXT = dict.fromkeys(map(ord, SLOTS), "\ufffd")
Passage = tuple[int | None, Span, Span]  # its text's number, and its first and second event
Section = tuple[Comparison, Mapping[str, Table], Sequence[Path]]  # with its tables by name, and figures


class _Texts:
    """Every text once. A prompt is kept without its passage, so that most prompts are the same text."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}

    def number(self, text: str | None) -> int | None:
        return None if text is None else self.numbers.setdefault(text, len(self.numbers))


def write_page(
    file: TextIO, folder: Path, sections: Sequence[Section], source: str | Path | None = None
) -> None:
    """`source` is the runs' input, for those whose folder does not name it."""
    texts, glossary, sets = _Texts(), read_toml(FILES / "glossary.toml"), []
    for comparison, tables, pictures in sections:
        passages: dict[int, Passage] = {}
        models = sorted((run for run in comparison.runs if not run.is_baseline), key=lambda r: -r.scores.f1)
        runs = [_run(run, texts, passages) for run in models[:MOST_RUNS]]
        if len(passages) < len(comparison.fullest.keys):
            for index, pair in find_pairs(comparison, folder, source).items():
                text, first, second = pair.excerpt()
                passages.setdefault(index, (texts.number(text), first, second))
        sets.append(
            {
                "name": comparison.name,
                "finding": tables["leaderboard"].opening,
                "tables": [_table(name, table, comparison.name, glossary) for name, table in tables.items()],
                "figures": [_figure(path, glossary["figures"]) for path in pictures],
                "pairs": _pairs(comparison.fullest, passages),
                "runs": runs,
            }
        )
    data = {"sets": sets, "texts": list(texts.numbers), "statuses": glossary["statuses"]}
    template = page_templates(FILES).get_template("report.html")
    file.writelines(template.generate(title=f"llm-etre: {folder.resolve().name}", data=data))


def _table(table_name: str, table: Table, set_name: str, glossary: Mapping[str, Any]) -> dict[str, object]:
    own = glossary["tables"].get(table_name, {})
    known = glossary["columns"] | own.get("columns", {})
    columns = []
    for name, is_numeric in zip(table.columns, table.is_numeric, strict=True):
        heading, meaning = known.get(name) or (name, glossary["statuses"].get(name) or own.get("other", ""))
        columns.append({"name": name, "heading": heading, "meaning": meaning, "numeric": is_numeric})
    # What a reader needs first comes first, since a phone shows only three columns at a time.
    leading = [table.columns.index(name) for name in own.get("leading", ()) if name in table.columns]
    order = list(dict.fromkeys([*leading, *range(len(columns))]))
    return {
        "name": table_name,
        "title": own.get("title") or table.title.removesuffix(f": {set_name}"),
        "columns": [columns[index] for index in order],
        "cells": [[row[index] for index in order] for row in table.cells],
        "notes": table.notes,
    }


def _figure(path: Path, captions: Mapping[str, str]) -> dict[str, str]:
    name = re.sub(r"-\d+$", "", path.stem)
    png = base64.b64encode(path.read_bytes()).decode()
    return {"name": name, "caption": captions.get(name, name), "png": png}


def _pairs(run: Run, passages: Mapping[int, Passage]) -> list[tuple[object, ...]]:
    rows = zip(run.keys, run.column("event1"), run.column("event2"), run.gold, strict=True)
    return [(*row[0], *row[1:], passages.get(index)) for index, row in enumerate(rows)]


def _run(run: Run, texts: _Texts, passages: dict[int, Passage]) -> dict[str, object]:
    """Adds the passages that its details hold."""
    indices, reasons = {key: index for index, key in enumerate(run.keys)}, [""] * len(run.keys)
    details: dict[Key, object] = {}
    if run.details:
        with run.details.open(encoding="utf-8") as file:
            for key, record in keyed(map(json.loads, file)):
                if (index := indices.get(key)) is not None:
                    first, second = record["events"]
                    passage = (texts.number(record["passage"]), first, second)
                    details[key], reasons[index] = (passage, _exchanges(record, texts)), record["reason"]
                    passages.setdefault(index, passage)
    statuses, points = run.column("status"), list(zip(*map(run.column, POINTS), strict=True))
    rows = zip(run.labels, statuses, points, run.column("votes"), reasons, strict=True)
    return {
        "name": run.name,
        "labels": [texts.number(label or "none") for label in run.labels],
        "statuses": [texts.number(status) for status in statuses],
        "confidences": run.column("confidence"),
        "points": [texts.number("\n".join(each)) for each in map(points_in_words, points, statuses)],
        "rules": [texts.number(rule_in_words(run.scheme, *row)) for row in rows],
        "details": [details.get(key) for key in run.keys] if details else [],
    }


def _exchanges(record: Any, texts: _Texts) -> list[tuple[object, ...]]:
    passage, exchanges = record["passage"], record["exchanges"]
    (a, b), (c, d) = sorted(record["events"])
    pieces = (passage[:a], passage[a:b], passage[b:c], passage[c:d], passage[d:])
    order = sorted(range(len(pieces)), key=lambda slot: -len(pieces[slot]))

    @cache
    def stencil(text: str) -> int | None:
        text = text if text.isascii() else text.translate(_SLOTS_AS_TEXT)
        for slot in order:
            if len(pieces[slot]) > 1:
                text = text.replace(pieces[slot], SLOTS[slot])
        return texts.number(text)

    groups = clashes(exchanges) if record["status"] == Status.CONTRADICTORY else ()
    clash = {index: number for number, group in enumerate(groups, 1) for index in group}
    is_sampled = any(exchange["sample"] for exchange in exchanges)
    return [
        (
            texts.number(each["question"] + f", sample {each['sample'] + 1}" * is_sampled),
            [(texts.number(role), stencil(text)) for role, text in each["messages"]],
            texts.number(each["reply"]),
            texts.number(answer_in_words(each)),
            each["probabilities"] and round(each["probabilities"].get(each["answer"], 0), 3),
            clash.get(index, 0),
        )
        for index, each in enumerate(exchanges)
    ]
