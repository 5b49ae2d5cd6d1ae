"""A document as TimeML: TempEval-3's form, with the further attributes that tieval's readers need."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import pairwise

from lxml import etree

from llm_etre.algebra import Scheme, load_scheme
from llm_etre.documents import Document, Event, Span
from llm_etre.errors import InputError

_NO_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_ALLEN = {
    "MEETS": "IBEFORE",
    "MET_BY": "IAFTER",
    "STARTS": "BEGINS",
    "STARTED_BY": "BEGUN_BY",
    "FINISHES": "ENDS",
    "FINISHED_BY": "ENDED_BY",
}
_UNKNOWN = {"tense": "NONE", "aspect": "NONE", "polarity": "POS", "pos": "OTHER"}


def timeml_text(
    document: Document,
    links: Sequence[tuple[Event, Event, str]],
    scheme: Scheme,
    *,
    created: str | None = None,
    attributes: Mapping[Event, Mapping[str, str]] | None = None,
    times: Sequence[tuple[Span, str, Sequence[Event]]] = (),
) -> str:
    """`times` are time expressions, with their values and the events that they anchor.

    TimeML has no name for some labels, so each link's `comment` holds ours, and the root's the scheme.
    """
    text, events = _NO_XML.sub(" ", document.text), {e.span: e for e in reversed(document.events)}
    places = sorted(events)
    if clash := next(((a, b) for a, b in pairwise(places) if a[1] > b[0]), None):
        words = " and ".join(repr(events[place].text) for place in clash)
        raise InputError(f"{document.id}: TimeML cannot hold the overlapping events {words}")
    ids = [events[place].id for place in places]
    is_usable = len(set(ids)) == len(ids) and all(re.fullmatch(r"e\d+", id) for id in ids)
    numbers = {
        place: id[1:] if is_usable else str(n)
        for n, (place, id) in enumerate(zip(places, ids, strict=True), 1)
    }

    def instance(event: Event) -> str:
        return f"ei{numbers[event.span]}"

    root = etree.Element(
        "TimeML", comment=f"scheme={scheme.name}" + "; some events" * (not document.has_all_events)
    )
    etree.SubElement(root, "DOCID").text = _NO_XML.sub(" ", document.id)
    creation = {
        "tid": "t0",
        "type": "DATE",
        "value": created or "XXXX-XX-XX",
        "functionInDocument": "CREATION_TIME",
    }
    for parent in (etree.SubElement(root, "DCT"), root):  # tieval looks for it at the root
        etree.SubElement(parent, "TIMEX3", creation).text = creation["value"]

    tags = {place: ("EVENT", {"eid": f"e{n}", "class": "OCCURRENCE"}) for place, n in numbers.items()}
    for n, (place, value, _) in enumerate(times, 1):
        tags[place] = "TIMEX3", {"tid": f"t{n}", "type": "TIME" if "T" in value else "DATE", "value": value}
    body, ordered = etree.SubElement(root, "TEXT"), sorted(tags)
    starts = [*(start for start, _ in ordered), len(text)]
    body.text = text[: starts[0]]
    for (start, end), following in zip(ordered, starts[1:], strict=True):
        where = {"offsets": f"{start} {end}", "sent_idx": str(document.sentence_at(start))}
        element = etree.SubElement(body, tags[start, end][0], tags[start, end][1] | where)
        element.text, element.tail = text[start:end], text[end:following]

    for place, id in numbers.items():
        known = {**_UNKNOWN, **(attributes or {}).get(events[place], {})}
        etree.SubElement(
            root, "MAKEINSTANCE", {"eiid": f"ei{id}", "eventID": f"e{id}", "eid": f"e{id}", **known}
        )
    rows = [
        (
            instance(a),
            "relatedToEventInstance",
            instance(b),
            {"relType": relation_type(label), "comment": label},
        )
        for a, b, label in links
    ]
    rows += [
        (instance(event), "relatedToTime", f"t{n}", {"relType": "IS_INCLUDED"})
        for n, (_, _, anchored) in enumerate(times, 1)
        for event in anchored
    ]
    # tieval fails on a lone link, and both it and we count a repeated one once.
    for n, (source, kind, target, relation) in enumerate(rows * (2 if len(rows) == 1 else 1), 1):
        ends = {"eventInstanceID": source, kind: target, "from": source, "to": target}
        etree.SubElement(root, "TLINK", {"lid": f"l{n}", **relation, **ends})
    root.text = "\n"
    for child in root:
        child.tail = "\n"
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{etree.tostring(root, encoding="unicode")}\n'


@cache
def relation_type(label: str) -> str:
    """TimeML's nearest name. OVERLAP is TempEval's."""
    if label in ("OVERLAP", "OVERLAPS", "OVERLAPPED_BY"):
        return "OVERLAP"
    return _ALLEN.get(label) or load_scheme("tbdense").find(label) or "VAGUE"
