"""One row of a user's table as pairs: marked text, or text and offsets."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from unicodedata import normalize

from llm_etre.documents import TAG, Document, Event, Pair, nearby_pairs, strip_tags
from llm_etre.errors import InputError

_OFFSET = re.compile(r"(?:e|event)_?([12])_?(start|end)|(start|end)_?(?:e|event)?_?([12])")
_IN_A_WORD = re.compile(r"[^\W_\u0e00-\U0010ffff]{2}")  # scripts from Thai on may have no spaces
_NUMBER = re.compile(r"\+?\d{1,9}(?:[.,]\d{0,2}|(?:[.,]\d+)?[eE]\+?\d\d?)?")  # 1,000 could be either of two
_OWN = {"text", "id", "doc_id", "label", "event1_id", "event2_id"}


@dataclass(slots=True)
class Entry:
    pair: Pair
    label: str = ""  # as the file writes it
    place: str = ""  # for messages
    extra: Mapping[str, object] = field(default_factory=dict)  # the user's other columns
    scheme: str = ""  # the one that the label is in, where the file says so
    row: int = 0  # its row's position in the table


@cache
def offset_column(name: str) -> str | None:
    """`start1` for `e1_start`, `event1_start`, `start_1` and the like."""
    match = _OFFSET.fullmatch(name)
    return match and f"{match[2] or match[3]}{match[1] or match[4]}"


def is_extra(name: str) -> bool:
    return name not in _OWN


def row_id(row: Mapping[str, str], default: str) -> str:
    return row.get("id", "").strip() or row.get("doc_id", "").strip() or default


def iso_day(text: str | None) -> str | None:
    """The day of an ISO date or time. Other spellings can be ambiguous, and give none."""
    match = re.match(r"\s*(\d{4}-\d\d-\d\d)(?!\d)", text or "")
    return match[1] if match else None


def row_pairs(row: Mapping[str, str], id: str) -> list[Pair]:
    """Two events give their pair. More give all nearby pairs, or the one that the id columns name."""
    offsets = {key: value.strip() for name, value in row.items() if (key := offset_column(name))}
    has_offsets, text = any(offsets.values()), row.get("text", "")
    if has_offsets and TAG.search(text):
        raise InputError("the row has both markers and offsets; keep one of them")
    text, events = _at_offsets(text, offsets, row) if has_offsets else strip_tags(normalize("NFC", text))
    if len(events) < 2:
        missing = " or ".join(f"<{name}>" for name in ("e1", "e2") if name not in events)
        raise InputError(
            f"no {missing} marker; mark two events or more, as in 'She <e1>packed</e1>, then <e2>left</e2>.'"
            + "; `llm-etre timeline` finds them for you" * (not events)
        )

    names = [row.get(f"event{number}_id", "").strip() for number in "12"]
    document = partial(Document, id, text, date=iso_day(row.get("date")))
    is_named = all(names) and names[0] != names[1]
    if is_named and not has_offsets and all(name.lower() in events for name in names):
        first, second = (events[name.lower()] for name in names)
        return [Pair(document(tuple(events.values())), first, second)]
    if len(events) == 2:
        first, second = sorted(events.values(), key=lambda event: (len(event.id), event.id))
        if is_named:
            first, second = replace(first, id=names[0]), replace(second, id=names[1])
        return [Pair(document((first, second)), first, second)]
    if any(names) or row.get("label", "").strip():
        raise InputError(
            f"the text marks {len(events)} events; name the row's pair in the columns event1_id and "
            f"event2_id, with two of {', '.join(list(events)[:5])}"
        )
    if not (pairs := nearby_pairs(document(tuple(events.values())))):
        raise InputError(
            "no two events are in one sentence or in two in a row; mark just the two that you want"
        )
    return pairs


def _at_offsets(
    text: str, offsets: Mapping[str, str], row: Mapping[str, str]
) -> tuple[str, dict[str, Event]]:
    try:
        events = {f"e{number}": _event_at(text, offsets, number, row) for number in "12"}
    except InputError:
        if text == text.lstrip():
            raise
        return _at_offsets(text.lstrip(), offsets, row)  # the cell was padded after they were counted
    if events["e1"].span == events["e2"].span:
        raise InputError("the offsets of the two events are the same")
    return text, events


def _event_at(text: str, offsets: Mapping[str, str], number: str, row: Mapping[str, str]) -> Event:
    """Offsets that are off by one would silently name other words, so they are checked where they can be."""
    rule = "offsets count characters from 0, and the end is the first one past the event"
    cells = [offsets.get(f"{side}{number}", "") for side in ("start", "end")]
    values = [float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else 0.5 for cell in cells]
    if not all(value.is_integer() for value in values):
        raise InputError(
            f"start{number} and end{number} must be whole numbers, not {cells[0]!r} and {cells[1]!r}"
        )
    start, end = map(int, values)
    event = Event.at(f"e{number}", text, start, end)
    if end > len(text) or not event.text:
        raise InputError(
            f"the offsets {start} to {end} name no word in a text of {len(text)} characters; {rule}"
        )
    word = " ".join(row.get(f"event{number}", "").split())
    if word and word.lower() != event.text.lower():
        raise InputError(
            f"the offsets {start} to {end} give {event.text!r}, but event{number} is {word!r}; {rule}"
        )
    if not word and any(_IN_A_WORD.fullmatch(text[max(0, at - 1) : at + 1]) for at in (start, end)):
        raise InputError(f"the offsets {start} to {end} give {event.text!r}, which is part of a word; {rule}")
    return event
