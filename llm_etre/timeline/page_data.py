"""What the pages know of a document: its events as quotes, who decided their order, and its corrections."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from llm_etre.algebra import VAGUE
from llm_etre.dates.periods import CALENDAR, period
from llm_etre.documents import Span
from llm_etre.timeline.anchors import anchors_of
from llm_etre.timeline.correcting import Located
from llm_etre.timeline.reading import is_ahead
from llm_etre.timeline.result import Timeline

Data = dict[str, Any]


def document_data(timeline: Timeline) -> Data:
    """Events go by their place in `timeline.events`."""
    id, file = timeline.document.id, timeline.file
    numbers = {each.event.span: number for number, each in enumerate(timeline.events)}
    return {
        "id": id,
        "file": file,
        "name": file if file and Path(file).stem == Path(id).name else id,  # a table's row has only an id
        "date": timeline.date,
        "unanswered": timeline.unanswered,
        "events": list(_events(timeline)),
        "relations": list(_relations(timeline, numbers)),
        "corrections": [correction_data(each, numbers) for each in timeline.corrections],
    }


def correction_data(located: Located, numbers: Mapping[Span, int]) -> Data:
    events = [numbers[span] for span in located.spans if span in numbers]
    return {"record": located.correction.record(), "events": events, "problem": located.problem}


def _events(timeline: Timeline) -> Iterator[Data]:
    """Without their empty fields, since there may be tens of thousands."""
    text, quoter = timeline.document.text, timeline.quoter
    written = period(timeline.date) if timeline.date else None
    values: dict[str, set[str]] = defaultdict(set)  # by a time expression's words
    for timex in timeline.times:
        if timex.value and timex.value.scale == CALENDAR:
            values[" ".join(text[slice(*timex.span)].split())].add(timex.value.value)
    anchors = anchors_of(quoter, [each.event for each in timeline.events])
    for each, row, anchor in zip(timeline.events, timeline.event_rows(), anchors, strict=True):
        quote = quoter.quote(each.event)
        before, times = quote.text[: quote.span[0]], (quote.text[slice(*span)] for span in quote.times)
        data = {
            **{key: row[key] for key in ("date", "end_date", "date_text", "factuality", "speaker")},
            **{key: row[key] for key in ("location", "corrected", "offset")},
            "id": each.event.id,
            "quote": (before, anchor.exact, anchor.suffix),
            "prefix": anchor.prefix != before and anchor.prefix,
            "occurrence": anchor.occurrence,
            "times": [(words, *values[words]) for words in times if len(values[words]) == 1],
            "overruled": bool(each.time.span and not each.time.confidence),  # only its words were kept
            "ahead": is_ahead(each.time.start, written),
        }
        yield {key: value for key, value in data.items() if value or key == "offset"}


def _relations(timeline: Timeline, numbers: Mapping[Span, int]) -> Iterator[tuple[object, ...]]:
    """Of neighbours, and of pairs that are direct or pinned: how their starts stand, and who says so."""
    pairs = {frozenset((a.event, b.event)): (a.event, b.event) for a, b in pairwise(timeline.events)}
    pairs |= {
        frozenset((r.first, r.second)): (r.first, r.second)
        for r in timeline.judged
        if r.is_direct or r.source == "pin"
    }
    overruled = {frozenset((r.first, r.second)) for r in timeline.judged if r.source == "repaired"}
    compares_ends = timeline.scheme.rules.points != ("ss",)
    for key, (first, second) in pairs.items():
        relation = timeline.relation(first, second)
        starts, source = relation.points.get("ss"), relation.source
        if starts and source != "pin" and timeline.are_dated_apart(first, second):
            source = "dates"
        yield (
            numbers[first.span],
            numbers[second.span],
            starts and str(starts),
            source,
            round(100 * relation.confidence) if source == "model" and relation.confidence else None,
            key in overruled,
            relation.label if compares_ends and relation.label != VAGUE else None,
        )
