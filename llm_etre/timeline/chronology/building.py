"""From the documents' timelines to their chronology."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from llm_etre.dates.periods import CALENDAR
from llm_etre.model_card import ModelCard
from llm_etre.timeline.chronology.merging import merge
from llm_etre.timeline.chronology.placing import place
from llm_etre.timeline.chronology.result import Chronology, DocumentSummary, Mention
from llm_etre.timeline.result import Timeline


def summary_record(timeline: Timeline, link: str = "") -> dict[str, Any]:
    """A DocumentSummary as JSON, so that a run need hold no timeline, and can resume."""
    numbers = {each.event: number for number, each in enumerate(timeline.events)}
    times = (each.time for each in sorted(timeline.events, key=lambda each: each.event.start))
    periods = (p for time in times for p in (time.start, time.end, time.before, time.after) if p)
    quotes = (timeline.quoter.quote(each.event) for each in timeline.events)
    near, sentence_at = _dates_by_sentence(timeline), timeline.document.sentence_at
    return {
        "id": timeline.document.id,
        "file": timeline.file,
        "link": link,
        "date": timeline.date,
        "opening": " ".join(timeline.document.text[:200].split())[:100],
        "relations": len(timeline.relations),
        "unanswered": timeline.unanswered,
        "zone": next((p.zone for p in periods if p.scale == CALENDAR and p.zone is not None), None),
        "same_events": [(numbers[a], numbers[b], p) for a, b, p in timeline.same_events],
        "mentions": [
            (row, quote.span, quote.times, each.bounds, near.get(sentence_at(each.event.start), ""))
            for each, row, quote in zip(timeline.events, timeline.event_rows(), quotes, strict=True)
        ],
    }


def _dates_by_sentence(timeline: Timeline) -> dict[int, str]:
    """From the start of a sentence's earliest date to the end of its latest."""
    dates = defaultdict(list)
    for timex in timeline.times:
        if timex.value and timex.value.scale == CALENDAR:
            dates[timeline.document.sentence_at(timex.span[0])].append(timex.value)
    ends = {
        number: (min(own, key=lambda p: p.start).first.value, max(own, key=lambda p: p.end).last.value)
        for number, own in dates.items()
    }
    return {number: "/".join(dict.fromkeys(own)) for number, own in ends.items()}


def build_chronology(records: Iterable[Mapping[str, Any]], card: ModelCard) -> Chronology:
    documents = []
    for number, record in enumerate(records):
        mentions = [
            Mention(number, row, tuple(span), tuple(map(tuple, times)), tuple(bounds), near)
            for row, span, times, bounds, near in record["mentions"]
        ]
        documents.append(DocumentSummary(**{**record, "mentions": mentions}))
    return Chronology(documents, place(documents, merge(documents)), card)
