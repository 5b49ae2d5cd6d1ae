"""details/CELL.jsonl: each prediction with its prompts and replies."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from llm_etre.predictions import Prediction, Result


def detail_lines(results: Sequence[Result]) -> str:
    return "".join(_line(prediction, gold) for prediction, gold, _ in results)


def _line(prediction: Prediction, gold: str | None) -> str:
    pair = prediction.pair
    passage, *events = pair.excerpt(prediction.context)
    record = {
        "doc_id": pair.document.id,
        "event1_id": pair.first.id,
        "event2_id": pair.second.id,
        "passage": passage,
        "events": events,
        "gold": gold,
        "label": prediction.label,
        "status": prediction.status,
        "reason": prediction.reason,
        "usage": asdict(prediction.usage),
        "exchanges": [{name: getattr(e, name) for name in e.__slots__} for e in prediction.exchanges],
    }
    return json.dumps(record) + "\n"
