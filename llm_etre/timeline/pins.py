"""Relations that the user sets. They outrank the dates and the model."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from llm_etre._util.tables import read_table
from llm_etre.algebra import VAGUE, Scheme, load_scheme
from llm_etre.algebra.order import Edge, PointOrder, edges_of, signs_of
from llm_etre.corpora.corrections import Anchor
from llm_etre.documents import GAP, Document, Event, Span, strip_tags
from llm_etre.errors import InputError, unknown
from llm_etre.timeline.anchors import AnchorSearch


@dataclass(frozen=True)
class Pin:
    """Events go by their ids or by their words."""

    first: str
    label: str
    second: str
    document: str = ""  # its id; empty where there is only one
    words: tuple[str, str] = ("", "")  # those that the ids had when the pin was made
    evidence: str = ""  # their sentences then, with the two marked

    @classmethod
    def parse(cls, text: str) -> "Pin":
        first, *label, second = text.split() if len(text.split()) > 2 else ("", "")
        if not label:
            raise InputError(f"cannot read the pin {text!r}; write it as 'e3 before e7'")
        return cls(first, " ".join(label), second)

    def __str__(self) -> str:
        return f"{self.first} {self.label} {self.second}"


@dataclass(frozen=True)
class Pinned:
    first: Event
    second: Event
    label: str
    edges: Sequence[Edge]
    pin: Pin


def read_pins(path: Path) -> list[Pin]:
    """From a table with event1_id, event2_id and label, and doc_id. Rows without a label pin nothing."""
    pins = []
    for line, row in read_table(path, "label"):
        first, second, label = (row.get(key, "").strip() for key in ("event1_id", "event2_id", "label"))
        if label and not (first and second):
            raise InputError(f"{path}, line {line}: a pin needs the columns event1_id and event2_id")
        if label:
            document = row.get("doc_id", row.get("id", "")).strip()
            words = row.get("event1", "").strip(), row.get("event2", "").strip()
            pins.append(Pin(first, label, second, document, words, row.get("evidence", row.get("text", ""))))
    return pins


def find_event(document: Document, name: str) -> Event:
    found = [event for event in document.events if event.id.lower() == name.lower()]
    found = found or [event for event in document.events if event.text.lower() == name.lower()]
    if len(found) > 1:
        raise InputError(f"{name!r} names several events; use one of {', '.join(e.id for e in found[:10])}")
    if not found:
        raise InputError(
            unknown("event", name, [word for e in document.events[:50] for word in (e.id, e.text)])
        )
    return found[0]


def place_pins(
    pins: Iterable[Pin], document: Document, numbers: Mapping[Span, int], scheme: Scheme
) -> list[Pinned]:
    """A label that the scheme lacks is read as TB-Dense's or Allen's. Pins that contradict are named."""
    placed: list[Pinned] = []
    order, search = PointOrder(len(numbers)), AnchorSearch(document.text)
    for pin in pins:
        first, second = _events_of(pin, document, search)
        own = next(
            (s for s in (scheme, *map(load_scheme, ("tbdense", "allen"))) if s.find(pin.label)), scheme
        )
        label = own.label(pin.label)
        signs = {} if label == VAGUE else signs_of(own.rules, label)
        placed.append(
            Pinned(first, second, label, edges_of(numbers[first.span], numbers[second.span], signs), pin)
        )
        if not order.add(placed[-1].edges):
            names = "; ".join(str(each.pin) for each in _fewest_contradicting(placed, len(numbers)))
            raise InputError(f"these pins contradict each other: {names}")
    return placed


def _events_of(pin: Pin, document: Document, search: AnchorSearch) -> tuple[Event, Event]:
    """An edit of the text renumbers its events, so the words outrank the ids."""
    options = [
        [event for event in document.events if event.text.lower() == word.lower()]
        if word
        else [find_event(document, name)]
        for name, word in zip((pin.first, pin.second), pin.words, strict=True)
    ]
    for side, anchor in enumerate(_anchors_in(pin.evidence)):
        if len(options[side]) > 1:
            best = search.best(anchor, [event.span for event in options[side]])
            options[side] = [event for event in options[side] if event.span in best]
    found = []
    for events, name, word in zip(options, (pin.first, pin.second), pin.words, strict=True):
        events = [event for event in events if event.id.lower() == name.lower()] or events
        if len(events) != 1:
            raise InputError(
                f"the pin '{pin}' was made for {word!r}, which is no longer {name}; "
                "the text has changed, so pin it again"
            )
        found += events
    return found[0], found[1]


def _anchors_in(evidence: str) -> list[Anchor]:
    """Of the events that it marks as e1 and e2, if it does."""
    anchors = {}
    for part in evidence.split(GAP):
        with suppress(InputError):
            text, events = strip_tags(part)
            for name, e in events.items():
                anchors[name] = Anchor.model_construct(
                    prefix=text[: e.start], exact=e.text, suffix=text[e.end :]
                )
    return [anchors["e1"], anchors["e2"]] if anchors.keys() == {"e1", "e2"} else []


def _fewest_contradicting(pins: list[Pinned], events: int) -> list[Pinned]:
    for pin in pins[:-1]:
        rest = [other for other in pins if other is not pin]
        if not PointOrder(events).add(edge for other in rest for edge in other.edges):
            pins = rest
    return pins
