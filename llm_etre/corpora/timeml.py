"""TimeML documents, in their TempEval-3 form."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lxml import etree

from llm_etre.algebra import load_scheme
from llm_etre.corpora.rows import iso_day
from llm_etre.documents import Document, Event, Pair, Span, nearby_pairs
from llm_etre.errors import InputError, unknown

# TimeML's relations under the paper's TB-Dense rules. TempEval-3 reads DURING as simultaneous.
RELATION_TYPES = {
    **dict.fromkeys(("BEFORE", "IBEFORE"), "BEFORE"),
    **dict.fromkeys(("AFTER", "IAFTER"), "AFTER"),
    **dict.fromkeys(("INCLUDES", "BEGUN_BY", "ENDED_BY"), "INCLUDES"),
    **dict.fromkeys(("IS_INCLUDED", "BEGINS", "ENDS"), "IS_INCLUDED"),
    **dict.fromkeys(("SIMULTANEOUS", "IDENTITY", "DURING", "DURING_INV"), "SIMULTANEOUS"),
    **dict.fromkeys(("VAGUE", "NONE", "UNKNOWN", "OVERLAP"), "VAGUE"),
}


@dataclass(frozen=True)
class TimeML:
    document: Document
    events: Mapping[str, Event]  # by eid; only those inside <TEXT>
    instances: Mapping[str, Event]  # by eiid
    links: tuple[tuple[Event, Event, str], ...]  # event-event TLINKs, with TimeML's own relType
    scheme: str
    is_ours: bool  # then the links have the scheme's own labels
    created: str | None  # the document's date


def read_timeml(path: Path, id: str | None = None) -> TimeML:
    try:
        parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True)
        root = etree.fromstring(path.read_bytes(), parser)
    except etree.XMLSyntaxError as error:
        raise InputError(f"{path}: not valid XML: {error.msg}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if (body := root.find(".//TEXT")) is None:
        raise InputError(f"{path}: not TimeML: it has no <TEXT> element")

    text, spans = _flatten(body)
    events = {eid: event for eid, span in spans.items() if (event := Event.at(eid, text, *span)).text}
    instances = {
        instance.get("eiid", ""): events[eid]
        for instance in root.iter("MAKEINSTANCE")
        if (eid := instance.get("eventID", "")) in events
    }
    ours = re.fullmatch(r"scheme=(.+?)(; some events)?", root.get("comment", ""))
    links = tuple(
        (
            instances[source],
            instances[target],
            (ours and link.get("comment")) or link.get("relType", "").upper(),
        )
        for link in root.iter("TLINK")
        if (source := link.get("eventInstanceID", "")) in instances
        and (target := link.get("relatedToEventInstance", "")) in instances
    )
    name = (root.findtext("DOCID") if ours else None) or id or path.stem
    creation = root.find(".//TIMEX3[@functionInDocument='CREATION_TIME']")
    created = None if creation is None else creation.get("value")
    is_whole = not (ours and ours[2])
    document = Document(name, text, tuple(events.values()), has_all_events=is_whole, date=iso_day(created))
    return TimeML(document, events, instances, links, ours[1] if ours else "tbdense", bool(ours), created)


def timeml_pairs(timeml: TimeML) -> list[tuple[Pair, str]]:
    """Each link once, whichever way round it is written. A file without links gives all nearby pairs."""
    mirrors = load_scheme("tbdense").mirrors
    seen, rows = set(), []
    for first, second, label in timeml.links:
        if timeml.is_ours:
            reverse = None
        elif label in RELATION_TYPES:
            label, reverse = RELATION_TYPES[label], mirrors[RELATION_TYPES[label]]
        else:
            raise InputError(unknown("relType", label, RELATION_TYPES))
        if first != second and (first, second, label) not in seen:
            seen |= {(first, second, label), (second, first, reverse)}
            rows.append((Pair(timeml.document, first, second), label))
    return rows or [(pair, "") for pair in nearby_pairs(timeml.document)]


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
