"""The report as one HTML file that works offline."""

import base64
import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, TextIO

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from llm_etre.evaluation.markup import Table
from llm_etre.evaluation.runs import Comparison, Key, Run, keyed

# In a stored prompt, these stand for the passage's five pieces: before, an event, between, an event, after.
SLOTS = "\ufdd0\ufdd1\ufdd2\ufdd3\ufdd4"
_SLOTS_AS_TEXT = dict.fromkeys(map(ord, SLOTS), "\ufffd")


class _Texts:
    """Every text once. A prompt is kept without its passage, so that most prompts are the same text."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}

    def number(self, text: str | None) -> int | None:
        return None if text is None else self.numbers.setdefault(text, len(self.numbers))


def write_page(
    file: TextIO, title: str, sections: Sequence[tuple[Comparison, Sequence[Table], Sequence[Path]]]
) -> None:
    texts = _Texts()
    sets = [
        {
            "name": comparison.name,
            "tables": [
                {
                    "title": t.title,
                    "columns": t.columns,
                    "cells": t.cells,
                    "numeric": t.is_numeric,
                    "notes": t.notes,
                }
                for t in tables
            ],
            "figures": [[path.stem, base64.b64encode(path.read_bytes()).decode()] for path in pictures],
            "pairs": _pairs(comparison),
            "runs": [_run(run, texts) for run in comparison.runs if not run.is_baseline],
        }
        for comparison, tables, pictures in sections
    ]
    # No "<" is left, so no text can end the script element.
    data = json.dumps({"sets": sets, "texts": list(texts.numbers)}, separators=(",", ":")).replace(
        "<", "\\u003c"
    )
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("page_files")),
        autoescape=True,
        undefined=StrictUndefined,
    )
    file.writelines(environment.get_template("report.html").generate(title=title, data=data))


def _pairs(comparison: Comparison) -> list[tuple[str, ...]]:
    run = max(comparison.runs, key=lambda run: len(run.columns))
    rows = zip(run.keys, run.column("event1"), run.column("event2"), run.gold, strict=True)
    return [(key[0], first or key[1], second or key[2], gold) for key, first, second, gold in rows]


def _run(run: Run, texts: _Texts) -> dict[str, object]:
    details: dict[Key, object] = {}
    if run.details:
        with run.details.open(encoding="utf-8") as file:
            details = {key: _detail(record, texts) for key, record in keyed(map(json.loads, file))}
    return {
        "name": run.name,
        "labels": [texts.number(label or "none") for label in run.labels],
        "statuses": [texts.number(status) for status in run.column("status")],
        "confidences": run.column("confidence"),
        "details": [details.get(key) for key in run.keys],
    }


def _detail(record: Any, texts: _Texts) -> object:
    passage = record["passage"]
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

    exchanges = [
        (
            texts.number(exchange["question"]),
            [(texts.number(role), stencil(text)) for role, text in exchange["messages"]],
            texts.number(exchange["reply"]),
            texts.number(exchange["answer"] or f"none ({exchange['status']})"),
            exchange["probabilities"] and round(exchange["probabilities"].get(exchange["answer"], 0), 3),
        )
        for exchange in record["exchanges"]
    ]
    return texts.number(passage), record["events"], texts.number(record["reason"]), exchanges
