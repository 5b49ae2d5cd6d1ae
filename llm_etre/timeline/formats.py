"""A timeline as text: for a terminal, as JSON and as TimeML."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from llm_etre._util.progress import printable
from llm_etre.algebra import VAGUE
from llm_etre.annotations import Factuality
from llm_etre.corpora.timeml_writer import timeml_text
from llm_etre.documents import Event, Span
from llm_etre.timeline.result import Relation, Timeline

HAPPENED, NEGATED, PLANNED, HYPOTHETICAL = Factuality
FORMAT_VERSION = 2
BAR_WIDTH = 24
_MARKS = {HAPPENED: "#", NEGATED: "x", PLANNED: ">", HYPOTHETICAL: "?"}
LEGEND = "# happened   x negated   > planned   ? hypothetical   . where the text leaves its start open"
_ATTRIBUTES = {
    NEGATED: {"polarity": "NEG"},
    PLANNED: {"tense": "FUTURE"},
    HYPOTHETICAL: {"modality": "would"},
}


def terminal_view(timeline: Timeline) -> str:
    title = timeline.document.id + " (incomplete)" * bool(timeline.unanswered)
    if not timeline.events:
        return printable(f"{title}: no events found\n")
    ranks = max(each.lasts_to for each in timeline.events)
    width = min(ranks, BAR_WIDTH)
    lines = [["rank", "id", "event", "date", "", "", "in the text"]]
    for each, row in zip(timeline.events, timeline.event_rows(), strict=True):
        cells = [" "] * width
        for first, last, mark in (
            (each.earliest, each.latest, "."),
            (each.rank, each.lasts_to, _MARKS[each.factuality]),
        ):
            for column in range((first - 1) * width // ranks, (last - 1) * width // ranks + 1):
                cells[column] = mark
        when = each.date or (f"({row['date_text']})" if row["date_text"] else "")
        state = "" if each.factuality is HAPPENED else str(each.factuality)
        lines.append(
            [
                str(each.rank),
                each.event.id,
                each.event.text[:30],
                when,
                f"|{''.join(cells)}|",
                state,
                str(row["phrase"]),
            ]
        )
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = (
        "  ".join(cell.ljust(w) for cell, w in zip(line, widths, strict=True) if w).rstrip() for line in lines
    )
    return printable("\n".join([title, *table, ""]))


def answer_line(relation: Relation) -> str:
    first, second = (f'{event.id} "{event.text}"' for event in (relation.first, relation.second))
    sure = "" if relation.confidence is None else f", {relation.confidence:.2f}"
    return printable(f"{first} {relation.label or 'unanswered'} {second} ({relation.source}{sure})\n")


def as_json(timeline: Timeline, asked: Sequence[Relation] = (), indent: int | None = None) -> str:
    data = {
        "format": FORMAT_VERSION,
        "doc_id": timeline.document.id,
        "file": timeline.file or None,
        "date": timeline.date,
        "scheme": timeline.scheme.name,
        "model": asdict(timeline.model_card),
        "complete": not timeline.unanswered,
        "unanswered": timeline.unanswered,
        "text": timeline.document.text,
        "events": timeline.event_rows(),
        "relations": timeline.relation_rows([*timeline.relations, *asked]),
    }
    return json.dumps(data, ensure_ascii=False, indent=indent, default=str)


def as_timeml(timeline: Timeline) -> str:
    document = timeline.document
    times: dict[tuple[Span, str], list[Event]] = {}
    for each in timeline.events:
        if each.time.span and each.date and "/" not in each.date:
            times.setdefault((each.time.span, each.date), []).append(each.event)
    return timeml_text(
        document,
        [(r.first, r.second, r.label) for r in timeline.relations if r.label and r.label != VAGUE],
        timeline.scheme,
        created=timeline.date,
        attributes={each.event: _ATTRIBUTES.get(each.factuality, {}) for each in timeline.events},
        # A user's event may stand inside a date, and tags cannot overlap.
        times=[
            (span, value, events)
            for (span, value), events in times.items()
            if not _meets_an_event(timeline, span)
        ],
    )


def _meets_an_event(timeline: Timeline, span: Span) -> bool:
    document = timeline.document
    sentence = document.sentence_at(span[0])
    return any(
        event.end > span[0] for event in document.events_in((document.span(sentence, sentence)[0], span[1]))
    )
