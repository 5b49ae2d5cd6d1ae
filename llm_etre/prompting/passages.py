"""One request a passage: the model puts all its events on one time line, and every pair follows from that."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from llm_etre.algebra import POINTS, PointRelation
from llm_etre.documents import Document, Event, Pair, Span, joined
from llm_etre.prompting.parsing import without_thoughts

TOKENS_AN_EVENT = 24

Interval = tuple[float, float]
_NUMBER = r"\"?(-?\d+(?:\.\d+)?)\"?"
# Besides JSON, the ways in which models without structured output write it: `e3: [1, 2]`, `e3 (left): 1-2`.
_ENTRY = re.compile(
    r"\be(\d{1,4})\b[\"'*]*(?:\s*\([^()\n]{0,80}\))?\s*[:=]\s*(?:(null|none|unknown)\b|[\[{(]?\s*"
    rf"(?:\"?(start|end)\"?\s*[:=]?\s*)?{_NUMBER}\s*(?:,|-|to)\s*(?:\"?(?:start|end)\"?\s*[:=]?\s*)?{_NUMBER}"
    r"(?=\s*[\]}),;]|\.?\s))",
    re.IGNORECASE,
)


@dataclass
class Passage:
    document: Document
    spans: tuple[Span, ...] = ()
    places: set[Span] = field(default_factory=set)  # of its events
    pairs: list[int] = field(default_factory=list)  # indices into the input

    @cached_property
    def names(self) -> dict[Span, str]:
        return {place: f"e{number}" for number, place in enumerate(sorted(self.places), 1)}

    def name(self, event: Event) -> str:
        return self.names[event.span]

    def variables(self) -> dict[str, object]:
        marks = [(place, f"<{name}>", f"</{name}>") for place, name in self.names.items()]
        return {"text": self.document.marked(self.spans, marks), "events": list(self.names.values())}

    def schema(self) -> str:
        """The reply's JSON Schema."""

        def table(properties: dict[str, object]) -> dict[str, object]:
            closed = {"required": list(properties), "additionalProperties": False}
            return {"type": "object", "properties": properties, **closed}

        interval = table(dict.fromkeys(("start", "end"), {"type": "integer"}))  # noqa: RUF024
        return json.dumps(
            table({name: {"anyOf": [interval, {"type": "null"}]} for name in self.names.values()})
        )


def passages_of(pairs: Sequence[Pair], context: int, most_events: int) -> Iterator[Passage]:
    """Few passages that hold every pair. They overlap where a pair reaches from one into the next."""
    by_text: dict[str, list[int]] = {}
    for index, pair in enumerate(pairs):
        by_text.setdefault(pair.document.text, []).append(index)
    for indices in by_text.values():
        passage = Passage(pairs[indices[0]].document)
        for spans, own, index in sorted((pairs[i].window(context), _places(pairs[i]), i) for i in indices):
            if passage.pairs and len(passage.places | set(own)) > most_events:
                yield passage
                passage = Passage(passage.document)
            passage.spans = joined([*passage.spans, *spans])
            passage.places.update(own)
            passage.pairs.append(index)
        yield passage


def read_intervals(reply: str, is_whole: bool) -> dict[str, Interval | None]:
    """By event; None for one that the model cannot place. One that ends before it starts is left out."""
    intervals: dict[str, Interval | None] = {}
    # A reply that was cut short may end in the middle of a number.
    for match in _ENTRY.finditer(without_thoughts(reply) + "\n" * is_whole):
        number, unknown, opening, one, other = match.groups()
        name = f"e{int(number)}"
        if unknown:
            intervals[name] = None
            continue
        start, end = (other, one) if (opening or "").lower() == "end" else (one, other)
        if float(start) <= float(end):
            intervals[name] = float(start), float(end)
        else:
            intervals.pop(name, None)
    return intervals


def point_relations(first: Interval | None, second: Interval | None) -> dict[str, PointRelation]:
    if first is None or second is None:
        return dict.fromkeys(POINTS, PointRelation.VAGUE)
    times = {point: (first["se".index(point[0])], second["se".index(point[1])]) for point in POINTS}
    return {
        point: PointRelation.BEFORE if a < b else PointRelation.AFTER if a > b else PointRelation.EQUAL
        for point, (a, b) in times.items()
    }


def _places(pair: Pair) -> list[Span]:
    return sorted((pair.first.span, pair.second.span))
