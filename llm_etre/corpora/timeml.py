"""TimeML documents, in their TempEval-3 form."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from lxml import etree

from llm_etre.algebra import load_scheme
from llm_etre.documents import Corpus, Document, Event, Pair, Span
from llm_etre.errors import InputError, unknown

# TimeML's relations under the paper's TB-Dense rules. TempEval-3 reads DURING as simultaneous.
RELATION_TYPES = {
    **dict.fromkeys(("BEFORE", "IBEFORE"), "BEFORE"),
    **dict.fromkeys(("AFTER", "IAFTER"), "AFTER"),
    **dict.fromkeys(("INCLUDES", "BEGUN_BY", "ENDED_BY"), "INCLUDES"),
    **dict.fromkeys(("IS_INCLUDED", "BEGINS", "ENDS"), "IS_INCLUDED"),
    **dict.fromkeys(("SIMULTANEOUS", "IDENTITY", "DURING", "DURING_INV"), "SIMULTANEOUS"),
    **dict.fromkeys(("VAGUE", "NONE", "UNKNOWN"), "VAGUE"),
}


@dataclass(frozen=True)
class TimeML:
    document: Document
    events: Mapping[str, Event]  # by eid; only those inside <TEXT>
    instances: Mapping[str, Event]  # by eiid
    links: tuple[tuple[Event, Event, str], ...]  # event-event TLINKs, with TimeML's own relType


def read_timeml(path: Path) -> TimeML:
    try:
        parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True)
        root = etree.fromstring(path.read_bytes(), parser)
    except etree.XMLSyntaxError as error:
        raise InputError(f"{path}: not valid XML: {error.msg}") from None
    if (body := root.find(".//TEXT")) is None:
        raise InputError(f"{path}: not TimeML: it has no <TEXT> element")

    text, spans = _flatten(body)
    events = {eid: event for eid, span in spans.items() if (event := Event.at(eid, text, *span)).text}
    instances = {
        instance.get("eiid", ""): events[eid]
        for instance in root.iter("MAKEINSTANCE")
        if (eid := instance.get("eventID", "")) in events
    }
    links = tuple(
        (instances[source], instances[target], link.get("relType", "").upper())
        for link in root.iter("TLINK")
        if (source := link.get("eventInstanceID", "")) in instances
        and (target := link.get("relatedToEventInstance", "")) in instances
    )
    return TimeML(Document(path.stem, text, tuple(events.values()), True), events, instances, links)


def load_timeml(path: Path) -> Corpus:
    """A file's own event-event links, as TB-Dense labels."""
    rows = list(native_links(read_timeml(path)))
    return Corpus(path.name, load_scheme("tbdense"), [pair for pair, _ in rows], [label for _, label in rows])


def native_links(timeml: TimeML) -> Iterator[tuple[Pair, str]]:
    """Each link once, whichever way round it is written, and no event with itself."""
    mirrors = load_scheme("tbdense").mirrors
    seen = set()
    for first, second, relation in timeml.links:
        if relation not in RELATION_TYPES:
            raise InputError(f"{timeml.document.id}: {unknown('relType', relation, RELATION_TYPES)}")
        label = RELATION_TYPES[relation]
        if first != second and (first, second, label) not in seen:
            seen |= {(first, second, label), (second, first, mirrors[label])}
            yield Pair(timeml.document, first, second), label


def _flatten(body: etree._Element) -> tuple[str, dict[str, Span]]:
    """The parsed text, and each event's offsets in it."""
    pieces: list[str] = []
    spans: dict[str, Span] = {}
    length = 0

    def add(piece: str | None) -> None:
        nonlocal length
        pieces.append(piece or "")
        length += len(pieces[-1])

    def visit(element: etree._Element) -> None:
        start = length
        add(element.text)
        for child in element:
            visit(child)
            add(child.tail)
        if element.tag == "EVENT":
            spans[element.get("eid", "")] = (start, length)

    visit(body)
    return "".join(pieces), spans
