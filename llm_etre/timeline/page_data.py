"""What the pages know of a document: its events as quotes, who decided their order, and its corrections."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from llm_etre.algebra import VAGUE, PointRelation
from llm_etre.algebra.order import start
from llm_etre.dates.periods import CALENDAR, period
from llm_etre.documents import Event, Span
from llm_etre.timeline.anchors import anchors_of
from llm_etre.timeline.correcting import Located
from llm_etre.timeline.reading import is_ahead
from llm_etre.timeline.result import Timeline

PATIENCE = 200  # points that a search for an inferred order may see, or a long text would take quadratic time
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
    judged = {frozenset((r.first, r.second)): r for r in timeline.judged}
    keys = [frozenset((a.event, b.event)) for a, b in pairwise(timeline.events)]
    keys += [key for key, r in judged.items() if r.is_direct or r.source == "pin"]
    points = {event: start(number) for number, event in enumerate(timeline.document.events)}
    compares_ends = timeline.scheme.rules.points != ("ss",)

    def follows(one: Event, other: Event, strict: int) -> bool:
        return timeline.order.implies((points[one], points[other], strict), PATIENCE)

    for key in (key for key in dict.fromkeys(keys) if len(key) == 2):  # a pin may name one event twice
        said = judged.get(key)
        first, second = sorted(key, key=lambda event: numbers[event.span])
        starts, source, label = None, "inferred", None
        if said and "ss" in said.points:
            first, second, starts, source = said.first, said.second, said.points["ss"], said.source
            label = said.label if compares_ends and said.label != VAGUE else None
        if source != "pin" and timeline.are_dated_apart(first, second):
            starts, source = starts or PointRelation.BEFORE, "dates"
        elif not starts and follows(first, second, 1):
            starts = PointRelation.BEFORE
        elif not starts and follows(second, first, 0) and follows(first, second, 0):
            starts = PointRelation.EQUAL
        yield (
            numbers[first.span],
            numbers[second.span],
            starts and str(starts),
            source,
            round(100 * said.confidence) if said and said.confidence and source == "model" else None,
            bool(said and said.source == "repaired"),
            label,
        )
