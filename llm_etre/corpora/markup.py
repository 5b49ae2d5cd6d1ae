"""The timeline markup (docs/markup.md): texts with their events, order and dates."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from llm_etre._util.files import read_text
from llm_etre.algebra import POINTS, RELATIONS, Scheme
from llm_etre.algebra.ranges import ANYWHERE, Range, range_relations
from llm_etre.annotations import EventDates, Factuality, Timex
from llm_etre.dates.periods import REFS, Period, period
from llm_etre.documents import Corpus, Document, Event, nearby_pairs
from llm_etre.errors import InputError

FORMAT_VERSION = 1
FACTUALITY = dict(zip("hnpm", Factuality, strict=True))
BEFORE, AFTER, EQUAL = range(3)  # in RELATIONS

_VERSION = re.compile(r"\s*# timeline markup (\d+)")
_HEADER = re.compile(r"^=== +([^|\n]*)\|([^|\n]*)\|([^|\n]*)$\n?", re.MULTILINE)
_PIECE = re.compile(r"\\([{}\\|=])|\{((?:\\.|[^{}\\])*)\}|[{}]", re.DOTALL)
_FIELD = re.compile(r"((?:\\.|[^|\\])*)\|", re.DOTALL)
_POSITION = re.compile(r"(-?\d{1,9})(?:\.\.(-?\d{1,9}))?")
_DATE = re.compile(r"(?:>([^<]+))?(?:<(.+))?|([^/]*)(?:/(.+))?")


@dataclass(frozen=True, slots=True)
class EventLabel:
    start: Range
    end: Range
    factuality: Factuality
    dates: EventDates
    id: str = ""  # shared by the mentions of one event


@dataclass(frozen=True)
class LabelledText:
    document: Document
    labels: Sequence[EventLabel]  # one for each of the document's events
    timexes: Sequence[Timex]
    date: Period | None = None
    genre: str = ""
    has_timexes: bool = True  # False where nobody marked them

    def relations(self, pairs: np.ndarray) -> np.ndarray:
        """(pairs, 2) event numbers -> (pairs, 4) indices into RELATIONS, in the order of POINTS."""
        relations = range_relations(self._ranges[pairs[:, 0]], self._ranges[pairs[:, 1]])
        relations[self.is_one_event(pairs), :2] = EQUAL
        return relations

    def is_one_event(self, pairs: np.ndarray) -> np.ndarray:
        ids = np.array([label.id or str(number) for number, label in enumerate(self.labels)])
        return np.asarray(ids[pairs[:, 0]] == ids[pairs[:, 1]])

    @cached_property
    def _ranges(self) -> np.ndarray:
        return np.array([(label.start, label.end) for label in self.labels]).reshape(-1, 2, 2)


def is_markup(path: Path) -> bool:
    """A file that opens with the markup's version or a header, or a folder that holds one."""
    if os.path.isdir(path):  # noqa: PTH112 - unlike Path's, it takes a text that is too long for a name
        return any(map(is_markup, path.glob("*.txt")))
    if not os.path.isfile(path):  # noqa: PTH113
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        opening = file.read(1000).lstrip()
    return bool(_VERSION.match(opening) or _HEADER.match(opening))


def read_markup(path: Path) -> list[LabelledText]:
    """The documents of a file, or of a folder's .txt files."""
    if path.is_dir():
        return [text for file in sorted(path.glob("*.txt")) for text in read_markup(file)]
    content = read_text(path).replace("\r\n", "\n")
    if (version := _VERSION.match(content)) and int(version[1]) > FORMAT_VERSION:
        raise InputError(f"{path} has version {version[1]} of the markup; upgrade llm-etre")
    headers = list(_HEADER.finditer(content))
    if len(headers) < len(re.findall(r"^=== ", content, re.MULTILINE)) or not headers:
        raise InputError(
            f"{path}: each document must start with a line such as '=== ID | GENRE | 2024-03-06'"
        )
    texts, has_timexes = {}, "{@" in content
    for header, end in zip(headers, [*(h.start() for h in headers[1:]), len(content)], strict=True):
        id, genre, day = (field.strip() for field in header.groups())
        try:
            if id in texts:
                raise InputError("this id is used twice")
            document, labels, timexes = parse_marks(content[header.end() : end].strip("\n"), id)
            date = None if day in ("", "-") else period(day)
        except InputError as error:
            line = content.count("\n", 0, header.start()) + 1
            raise InputError(f"{path}, line {line}, document {id}: {error}") from None
        texts[id] = LabelledText(
            replace(document, date=date.value if date else None), labels, timexes, date, genre, has_timexes
        )
    return list(texts.values())


def parse_marks(marked: str, id: str) -> tuple[Document, list[EventLabel], list[Timex]]:
    """One document's text, with no header."""
    pieces, events, labels, timexes = [], list[Event](), [], []
    position = length = 0
    for piece in _PIECE.finditer(marked):
        words = piece[1] or ""
        start = length + piece.start() - position
        if piece[2] is not None:
            words, *fields = (re.sub(r"\\([{}\\|])", r"\1", f) for f in _FIELD.findall(piece[2] + "|"))
            try:
                if words.startswith("@"):
                    words = words[1:]
                    timexes.append(Timex((start, start + len(words)), timex_value(fields)))
                else:
                    labels.append(event_label(fields))
                    events.append(Event(f"e{len(labels)}", words, start, start + len(words)))
                if not words.strip():
                    raise InputError("it holds no word")
            except InputError as error:
                raise InputError(f"{piece[0]}: {error}") from None
        elif not words:
            near = " ".join(marked[max(0, piece.start() - 20) : piece.end() + 20].split())
            raise InputError(f"a stray brace in {near!r}; marks do not nest, and \\{{ is a brace in the text")
        pieces += [marked[position : piece.start()], words]
        position, length = piece.end(), start + len(words)
    return Document(id, "".join(pieces) + marked[position:], tuple(events), True), labels, timexes


def timex_value(fields: Sequence[str]) -> Period | None:
    if len(fields) != 1:
        raise InputError("a time expression is written {@words|value}")
    return period(fields[0].strip()) if fields[0].strip() else None


def event_label(fields: Sequence[str]) -> EventLabel:
    if len(fields) not in (4, 5):
        raise InputError("an event is written {word|start|end|factuality|date}")
    start, end, code, date, *id = (field.strip() for field in fields)
    if code.lower() not in FACTUALITY:
        raise InputError(f"the factuality {code!r} is not h, n, p or m")
    starts, ends = _range(start), _range(end)
    if ends[1] < starts[0]:
        raise InputError("it ends before it starts")
    match = _DATE.fullmatch(date)
    assert match
    after, before, opens, closes = (period(value) if value else None for value in match.groups())
    if any(ref in date for ref in REFS):
        raise InputError(f"{date} is no date for an event; leave the field empty")
    if opens and closes and starts == ends:  # a moment somewhere in that range
        opens, closes = period(date), None
    return EventLabel(starts, ends, FACTUALITY[code.lower()], EventDates(opens, closes, before, after), *id)


def _range(text: str) -> Range:
    if text == "?":
        return ANYWHERE
    if not (match := _POSITION.fullmatch(text)) or int(match[1]) > int(match[2] or match[1]):
        raise InputError(f"the position {text!r} is not a whole number, a range such as 2..6, or ?")
    return int(match[1]), int(match[2] or match[1])


def nearby_corpus(name: str, texts: Sequence[LabelledText], scheme: Scheme) -> Corpus:
    """The pairs within a sentence or in two that follow each other, labelled in a scheme."""
    pairs, labels = [], []
    for text in texts:
        numbers = {event: number for number, event in enumerate(text.document.events)}
        own = nearby_pairs(text.document)
        numbered = np.array([(numbers[pair.first], numbers[pair.second]) for pair in own], int)
        pairs += own
        labels += [
            scheme.rules.decode({point: RELATIONS[r] for point, r in zip(POINTS, row, strict=True)})
            for row in text.relations(numbered.reshape(-1, 2)).tolist()
        ]
    return Corpus(name, scheme, pairs, labels)
