"""A timeline as one HTML file that works offline, and the index of a collection's pages."""

from functools import cache
from itertools import pairwise
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from llm_etre.algebra import VAGUE
from llm_etre.documents import Pair
from llm_etre.timeline.chronology.result import Chronology
from llm_etre.timeline.result import Timeline


def page(timeline: Timeline) -> str:
    """The text goes in as pieces, since JavaScript counts characters otherwise than Python does."""
    document, text = timeline.document, timeline.document.text
    numbers = {each.event: number for number, each in enumerate(timeline.events)}
    cuts = {0, len(text), *document.sentence_starts, *(at for event in document.events for at in event.span)}
    cuts |= {at for each in timeline.events for at in each.time.span or ()}
    offsets = sorted(cuts)
    piece = {offset: number for number, offset in enumerate(offsets)}
    events = [
        {
            **{key: row[key] for key in ("event_id", "event", "date", "date_text", "factuality", "phrase")},
            "bar": (each.rank, each.lasts_to, each.earliest, each.latest),
            "pieces": [piece[at] for at in each.event.span],
            "date_pieces": each.time.span and [piece[at] for at in each.time.span],
        }
        for each, row in zip(timeline.events, timeline.event_rows(), strict=True)
    ]
    relations = [
        {
            "events": (numbers[r.first], numbers[r.second]),
            "label": r.label,
            "confidence": r.confidence and round(r.confidence, 2),
            "source": r.source,
            "reason": r.reason if r.source != "model" else "",
            "direct": r.is_direct,
            "evidence": [[piece[at] for at in span] for span in Pair(document, r.first, r.second).window(0)],
        }
        for r in timeline.judged
        if r.label not in (None, VAGUE) or r.source != "model"
    ]
    pieces = [text[start:end] for start, end in pairwise(offsets)]
    data = {
        "pieces": pieces,
        "events": events,
        "relations": relations,
        "starts": timeline.scheme.rules.points == ("ss",),
    }
    return _template("timeline.html").render(
        title=document.id,
        unanswered=timeline.unanswered,
        date=timeline.date,
        model_card=timeline.model_card,
        data=data,
    )


def index(title: str, chronology: Chronology) -> str:
    return _template("index.html").render(
        title=title, model_card=chronology.model_card, chronology=chronology
    )


@cache
def _template(name: str) -> Template:
    loader = FileSystemLoader(Path(__file__).with_name("page_files"))
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, keep_trailing_newline=True
    )
    return environment.get_template(name)
