"""The reply to a passage: where each event starts and ends on one time line."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence

from llm_etre.algebra import VAGUE, Rules
from llm_etre.algebra.order import PointOrder, edges_of, end, signs_of, start
from llm_etre.algebra.ranges import ANYWHERE, Range
from llm_etre.prompting.parsing import without_thoughts

Position = tuple[Range, Range]  # of an event's start and end
NOWHERE: Position = (ANYWHERE, ANYWHERE)

_NUMBER = r"-?\d+(?:\.\d+)?"
# A quoted range may have any dash; without quotes, `1-2` is a start and an end.
_POINT = (
    rf"(?:\[\s*{_NUMBER}\s*,\s*{_NUMBER}\s*\]|\"{_NUMBER} ?(?:[-\u2013]|to) ?{_NUMBER}\""
    rf"|\"?{_NUMBER}(?: ?\.{{2,3}} ?{_NUMBER})?\"?|\"?\?\"?|null)"
)
# Besides JSON, the ways in which models without structured output write it: `e3: [1, 2]`, `e3 (left): 1-2`.
_ENTRY = re.compile(
    r"\be(\d{1,4})\b[\"'*]*(?:\s*\([^()\n]{0,80}\))?\s*[:=]\s*(?:\"?(null|none|unknown)\b|[\[{(]?\s*"
    rf"(?:\"?(start|end)\"?\s*[:=]?\s*)?({_POINT})\s*(?:,|-|to)\s*(?:\"?(?:start|end)\"?\s*[:=]?\s*)?({_POINT})"
    r"(?=\s*[\]}),;]|\.?\s))",
    re.IGNORECASE,
)


def reply_schema(names: Sequence[str], has_ranges: bool) -> str:
    """As a JSON Schema."""

    def table(properties: Mapping[str, object]) -> dict[str, object]:
        closed = {"required": list(properties), "additionalProperties": False}
        return {"type": "object", "properties": properties, **closed}

    number, ranged = {"type": "integer"}, {"type": "string", "pattern": r"^[0-9]+\.\.[0-9]+$"}
    point = {"anyOf": [number, ranged]} if has_ranges else number
    position = {"anyOf": [table({"start": point, "end": point}), {"type": "null"}]}
    return json.dumps(table(dict.fromkeys(names, position)))


def read_positions(reply: str, is_whole: bool) -> dict[str, Position]:
    """By event. One that ends before it starts is left out."""
    positions: dict[str, Position] = {}
    # A reply that was cut short may end in the middle of a number.
    for match in _ENTRY.finditer(without_thoughts(reply) + "\n" * is_whole):
        number, unknown, opening, one, other = match.groups()
        name = f"e{int(number)}"
        starts, ends = NOWHERE if unknown else (_range(one), _range(other))
        if (opening or "").lower() == "end":
            starts, ends = ends, starts
        if starts[0] <= ends[1]:
            positions[name] = starts, ends
        else:
            positions.pop(name, None)
    return positions


def write_positions(positions: Mapping[str, Position], has_ranges: bool) -> str:
    def point(low: float, high: float) -> object:
        return f"{low:.0f}..{high:.0f}" if has_ranges and low < high else int(low)

    return json.dumps(
        {
            name: None if own == NOWHERE else {"start": point(*own[0]), "end": point(*own[1])}
            for name, own in positions.items()
        }
    )


def gold_positions(
    names: Sequence[str], labels: Iterable[tuple[str, str, str]], rules: Rules
) -> dict[str, Position]:
    """Positions that give each definite label that fits the earlier ones. Other points get wide ranges."""
    order, placed, equal = PointOrder(len(names)), set(), set()
    for first, second, label in labels:
        # Ranges cannot say "earlier or equal".
        signs = {} if label == VAGUE else {p: s - {0} or s for p, s in signs_of(rules, label).items()}
        edges = edges_of(names.index(first), names.index(second), signs)
        if edges and order.add(edges):
            placed |= {first, second}
            equal |= {point for point, _, strict in edges if not strict}
    # Each point may lie anywhere from its earliest time up to the first point that must follow it.
    lows = [time + 1 for time in order.earliest()]

    def range_of(point: int) -> Range:
        own_end = point | 1  # an event may be a moment, so its own end does not bound its start
        later = (
            low for other, low in enumerate(lows) if other != own_end and order.implies((point, other, 1))
        )
        return lows[point], lows[point] if point in equal else min(later, default=max(lows) + 2) - 1

    return {
        name: (range_of(start(number)), range_of(end(number))) if name in placed else NOWHERE
        for number, name in enumerate(names)
    }


def _range(text: str) -> Range:
    numbers = [float(number) for number in re.findall(rf"(?<!\d)(?:(?<!\d )-)?{_NUMBER[2:]}", text)]
    return (min(numbers), max(numbers)) if numbers else ANYWHERE
