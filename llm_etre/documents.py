"""Events in text. The one place that cuts windows and inserts markers."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from operator import attrgetter
from unicodedata import normalize

import sentencex

from llm_etre._util.hashing import derive_seed, fingerprint
from llm_etre.algebra import Scheme
from llm_etre.errors import InputError

Span = tuple[int, int]
Markers = tuple[str, str, str, str]  # before and after the first event, before and after the second

TAGS: Markers = ("<e1>", "</e1>", "<e2>", "</e2>")
TAG = re.compile(r"<\s*(/?)\s*e(\d+)\s*>", re.IGNORECASE)
_SPACE = re.compile(r"\s*")
GAP = " [...] "
MOST_EVENTS = 200  # in two sentences in a row, which makes 19,900 pairs
_start = attrgetter("start")


@dataclass(frozen=True, slots=True)
class Event:
    id: str
    text: str
    start: int  # offsets into the document's text
    end: int

    @property
    def span(self) -> Span:
        return self.start, self.end

    @classmethod
    def at(cls, id: str, text: str, start: int, end: int) -> "Event":
        """The event at text[start:end], without the white space around it."""
        raw = text[start:end]
        start += len(raw) - len(raw.lstrip())
        return cls(id, " ".join(raw.split()), start, start + len(raw.strip()))


@dataclass(frozen=True)
class Document:
    id: str
    text: str = field(repr=False)
    events: tuple[Event, ...] = field(default=(), repr=False, hash=False)
    has_all_events: bool = field(default=False, repr=False)  # so an unmarked word is no event, as in TimeML
    boundaries: tuple[int, ...] = field(default=(), repr=False, hash=False)  # where a sentence must start
    date: str | None = field(default=None, repr=False)  # when it was written, as in 1998-02-13
    date_order: str | None = field(default=None, repr=False)  # DMY or MDY, where the user says
    body: int = field(default=0, repr=False)  # where the text starts below a mail's headers

    @cached_property
    def fingerprint(self) -> str:
        """Knows a document by its unmarked words, whatever its id or line breaks."""
        return fingerprint(" ".join(self.text.split()))

    @cached_property
    def sentence_starts(self) -> tuple[int, ...]:
        # News text is wrapped at any word, so a lone line break is no boundary. Offsets are kept.
        unwrapped = re.sub(r"(?<!\n)\n(?![ \t\r]*\n)", " ", self.text.replace("\r", " "))
        found = sentencex.get_sentence_boundaries("en", unwrapped)
        starts = [sentence["start_index"] for sentence in found if sentence["text"].strip()]
        if self.boundaries:  # they may stand in the white space before a sentence
            starts = sorted({_SPACE.match(self.text, start).end() for start in (*starts, *self.boundaries)})  # type: ignore[union-attr]
        return (0, *starts[1:])

    @cached_property
    def _ordered_events(self) -> list[Event]:
        return sorted(self.events, key=_start)

    def events_in(self, span: Span) -> list[Event]:
        """The events that start in the span, in text order."""
        first, last = (bisect_left(self._ordered_events, offset, key=_start) for offset in span)
        return self._ordered_events[first:last]

    def sentence_at(self, offset: int) -> int:
        return bisect_right(self.sentence_starts, offset) - 1

    def span(self, first: int, last: int) -> Span:
        """From sentence `first` through sentence `last`, as far as the text goes."""
        starts = self.sentence_starts
        return starts[max(first, 0)], starts[last + 1] if last + 1 < len(starts) else len(self.text)

    def excerpt(self, spans: Sequence[Span]) -> str:
        """The spans on one line."""
        return GAP.join(" ".join(self.text[start:end].split()) for start, end in spans)

    def marked(self, spans: Sequence[Span], marks: Iterable[tuple[Span, str, str]]) -> str:
        """The spans on one line, with a marker before and after each marked place."""
        # Where one event ends and another starts, the closing marker goes first.
        inserts = sorted(
            insert
            for (start, end), opening, closing in marks
            for insert in ((start, 1, opening), (end, 0, closing))
        )
        parts = []
        for position, end in spans:
            pieces = []
            for offset, opens, marker in inserts:
                if position <= offset <= end - opens:
                    pieces += [self.text[position:offset], marker]
                    position = offset
            parts.append(" ".join(("".join(pieces) + self.text[position:end]).split()))
        return GAP.join(parts)

    def offset_in_excerpt(self, spans: Sequence[Span], offset: int) -> int:
        """Where the character at `offset`, which is no white space, stands in `excerpt(spans)`."""
        return (
            len(self.excerpt([(start, min(end, offset + 1)) for start, end in spans if start <= offset])) - 1
        )


@dataclass(frozen=True, slots=True)
class Pair:
    """A label reads "first LABEL second"."""

    document: Document
    first: Event
    second: Event

    @classmethod
    def from_marked(cls, text: str, id: str = "text") -> "Pair":
        """Read `She <e1>packed</e1>, then <e2>left</e2>.`"""
        plain, events = strip_tags(normalize("NFC", text))
        if missing := [name for name in ("e1", "e2") if name not in events]:
            raise InputError(
                f"no {' or '.join(f'<{name}>' for name in missing)} marker; "
                "mark two events, as in 'She <e1>packed</e1>, then <e2>left</e2>.'"
            )
        if extra := sorted(events.keys() - {"e1", "e2"}):
            raise InputError(f"unexpected <{extra[0]}> marker; mark exactly two events, <e1> and <e2>")
        return cls(Document(id, plain, tuple(events.values())), events["e1"], events["e2"])

    @property
    def fingerprint(self) -> str:
        first, second = self.first, self.second
        return f"{self.document.fingerprint}:{first.start}-{first.end}:{second.start}-{second.end}"

    def swapped(self) -> "Pair":
        return Pair(self.document, self.second, self.first)

    def window(self, context: int = 1) -> tuple[Span, ...]:
        """The events' sentences and `context` more on each side (section 3.1): two spans if far apart."""
        document = self.document
        return joined(
            document.span(document.sentence_at(e.start) - context, document.sentence_at(e.end - 1) + context)
            for e in (self.first, self.second)
        )

    def excerpt(self, context: int = 1) -> tuple[str, Span, Span]:
        """The window on one line, and where the first and the second event stand in it."""
        spans, first, second = self.window(context), self.first, self.second
        one, other = (self.document.offset_in_excerpt(spans, event.start) for event in (first, second))
        return self.document.excerpt(spans), (one, one + len(first.text)), (other, other + len(second.text))

    def shared_window(self, context: int = 0) -> tuple[Span, ...]:
        """Like `window`, but one sentence brings the next, so all pairs that start in it share a window."""
        document, (span, *more) = self.document, self.window(context)
        first = document.sentence_at(min(self.first.start, self.second.start))
        return (
            (span, *more)
            if more
            else ((span[0], max(span[1], document.span(first, first + 1 + context)[1])),)
        )

    def marked(self, markers: Markers = TAGS, context: int | None = 1) -> str:
        """The window on one line, with the markers in it. A `context` of None takes the whole document."""
        spans = ((0, len(self.document.text)),) if context is None else self.window(context)
        return self.document.marked(
            spans, [(self.first.span, *markers[:2]), (self.second.span, *markers[2:])]
        )


@dataclass(frozen=True)
class Corpus:
    """Pairs with their gold labels, which predictors never see. A pair without one has None."""

    name: str
    scheme: Scheme
    pairs: Sequence[Pair] = field(repr=False)
    labels: Sequence[str | None] = field(repr=False)
    extras: Sequence[Mapping[str, object]] = field(default=(), repr=False)  # a user's other columns, if any

    def __len__(self) -> int:
        return len(self.pairs)

    def __iter__(self) -> Iterator[Pair]:
        return iter(self.pairs)

    def head(self, limit: int | None) -> "Corpus":
        return Corpus(self.name, self.scheme, self.pairs[:limit], self.labels[:limit], self.extras[:limit])

    def sample(self, count: int | None, seed: int = 0) -> "Corpus":
        """At random, in their order. For one seed, a larger sample holds the smaller."""
        if count is None or count >= len(self):
            return self
        order = sorted(range(len(self)), key=lambda i: derive_seed(seed, self.pairs[i].fingerprint))
        return self.subset(sorted(order[:count]))

    def subset(self, indices: Iterable[int]) -> "Corpus":
        kept = list(indices)
        pairs, labels = [self.pairs[i] for i in kept], [self.labels[i] for i in kept]
        return Corpus(self.name, self.scheme, pairs, labels, [self.extras[i] for i in kept if self.extras])

    def extra(self, index: int) -> Mapping[str, object]:
        return self.extras[index] if self.extras else {}

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for extra in self.extras for column in extra))

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint([pair.fingerprint for pair in self.pairs], list(self.labels))

    @cached_property
    def full_fingerprint(self) -> str:
        """Also of what only comes through to the predictions: ids and other columns, and of the dates."""
        ids = [(p.document.id, p.document.date, p.first.id, p.second.id) for p in self.pairs]
        return fingerprint(self.fingerprint, ids, repr(list(self.extras)))


def nearby_pairs(document: Document) -> list[Pair]:
    """All pairs within a sentence or in two that follow each other, as in TB-Dense. In text order."""
    pairs = []
    for event in document.events_in((0, len(document.text))):
        sentence = document.sentence_at(event.start)
        near = document.events_in(document.span(sentence, sentence + 1))
        if len(near) > MOST_EVENTS:
            raise InputError(
                f"two sentences in a row hold {len(near)} events, and the limit is {MOST_EVENTS}; "
                "mark fewer, or split the text into sentences"
            )
        pairs += [Pair(document, event, other) for other in near if other.start > event.start]
    return pairs


def joined(spans: Iterable[Span]) -> tuple[Span, ...]:
    """In order, and as one wherever they touch."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            start, end = merged[-1][0], max(end, merged.pop()[1])
        merged.append((start, end))
    return tuple(merged)


def apart(spans: Sequence[Span], taken: Sequence[Span]) -> list[Span]:
    """Those that overlap none of `taken`. Both are in order."""
    ends = [end for _, end in taken]
    return [s for s in spans if (i := bisect_right(ends, s[0])) == len(taken) or taken[i][0] >= s[1]]


def chunks(pairs: Iterable[Pair], size: int) -> Iterator[list[Pair]]:
    remaining = iter(pairs)
    while chunk := list(islice(remaining, size)):
        yield chunk


def strip_tags(text: str) -> tuple[str, dict[str, Event]]:
    """The text without its markers, and the events that they mark, by name."""
    spans: dict[str, Span] = {}
    opened: tuple[str, int] | None = None
    removed = 0
    for tag in TAG.finditer(text):
        name, offset = f"e{tag[2]}", tag.start() - removed
        removed += len(tag[0])
        if tag[1] and opened and opened[0] == name:
            spans[name], opened = (opened[1], offset), None
        elif opened:
            raise InputError(f"unbalanced markers: close <{opened[0]}> with </{opened[0]}> before {tag[0]}")
        elif tag[1]:
            raise InputError(f"unbalanced markers: </{name}> has no <{name}> before it")
        elif name in spans:
            raise InputError(f"the marker <{name}> is used twice; mark each event once")
        else:
            opened = (name, offset)
    if opened:
        raise InputError(f"unbalanced markers: close <{opened[0]}> with </{opened[0]}>")
    plain = TAG.sub("", text)
    events = {name: Event.at(name, plain, *span) for name, span in spans.items()}
    if empty := [name for name, event in events.items() if not event.text]:
        raise InputError(f"the marker <{empty[0]}> is empty; put it around the event's word")
    return plain, events
