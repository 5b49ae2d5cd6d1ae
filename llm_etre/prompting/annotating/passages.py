"""A document in passages. Each opens with excerpts of the earlier ones, which carry their order and dates."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from llm_etre.algebra.ranges import ANYWHERE, Range
from llm_etre.annotations import Factuality, Timex
from llm_etre.corpora.markup import FACTUALITY, EventLabel
from llm_etre.documents import GAP, Document, Span, joined

# In characters. With its marks, a passage fits a reply of 4,096 tokens.
PASSAGE, EXCERPTS, AROUND_A_MARK = 3000, 800, 100
STEP = 100  # between the excerpts' positions, so that new events fit in
# What a model sees in place of the markup's own characters, so that no text can pass for a mark.
LOOKALIKES = str.maketrans("{}|", "()\u00a6")
_CODES = {factuality: code for code, factuality in FACTUALITY.items()}
_WORD, _LETTER = re.compile(r"\S+"), re.compile(r"\w")


@dataclass(frozen=True, slots=True)
class EventMark:
    span: Span
    label: EventLabel
    date: str = ""  # as the markup writes it


Mark = EventMark | Timex


@dataclass(frozen=True)
class Passage:
    document: Document
    new: Span  # the part that no earlier passage holds
    detects: bool  # events besides the document's own
    excerpts: Sequence[Span] = ()
    carried: Sequence[Mark] = ()  # the marks in the excerpts

    @property
    def given(self) -> list[Span]:
        return [event.span for event in self.document.events_in(self.new)]

    @cached_property
    def spans(self) -> Sequence[Span]:
        return joined([*self.excerpts, self.new])

    @cached_property
    def offsets(self) -> list[int]:
        """In the document, for each character of `shown(spans)` without marks; -1 in a gap."""
        return [offset for span in self.spans for offset in (*[-1] * len(GAP), *range(*span))][len(GAP) :]

    def shown(self, spans: Sequence[Span], marks: Mapping[Span, tuple[str, str]]) -> str:
        """`marks` holds what stands before and after the words of each mark."""
        parts, text = [], self.document.text
        for position, end in spans:
            pieces = []
            for (first, last), (opening, closing) in sorted(marks.items()):
                if position <= first and last <= end:
                    pieces += [text[position:first].translate(LOOKALIKES), opening]
                    pieces += [text[first:last].translate(LOOKALIKES), closing]
                    position = last
            parts.append("".join(pieces) + text[position:end].translate(LOOKALIKES))
        return GAP.join(parts)

    def marks(self) -> dict[Span, tuple[str, str]]:
        """The carried ones in full, and the user's events in bare braces."""
        events = [mark for mark in self.carried if isinstance(mark, EventMark)]
        points = sorted({x for mark in events for x in (*mark.label.start, *mark.label.end)} - {*ANYWHERE})

        def position(own: Range) -> str:
            steps = dict.fromkeys(str(STEP * bisect_right(points, point)) for point in own)
            return "?" if own == ANYWHERE else "..".join(steps)

        marks = {t.span: ("{@", f"|{t.value.value if t.value else ''}}}") for t in timexes_in(self.carried)}
        for mark in events:
            label = mark.label
            fields = [position(label.start), position(label.end), _CODES[label.factuality], mark.date]
            marks[mark.span] = "{", "|".join(["", *fields, *filter(None, [label.id])]) + "}"
        # A word that starts with @ would read as a time expression.
        text = self.document.text
        return {
            (start + (opening == "{" and text[start] == "@" and end > start + 1), end): (opening, closing)
            for (start, end), (opening, closing) in (marks | dict.fromkeys(self.given, ("{", "}"))).items()
        }

    def followed_by(self, new: Span, marks: Sequence[Mark]) -> "Passage":
        """`marks` are this passage's, the carried ones included."""
        excerpts: Sequence[Span] = ()
        for mark in _worth_carrying(marks):
            more = joined([*excerpts, self._around(mark.span)])
            if sum(end - start for start, end in more) <= EXCERPTS:
                excerpts = more
        inside = [m for m in marks if any(a <= m.span[0] and m.span[1] <= b for a, b in excerpts)]
        return replace(self, new=new, excerpts=excerpts, carried=inside)

    def _around(self, span: Span) -> Span:
        """Its sentence, or of a long one the nearest words."""
        document = self.document
        start, end = document.span(document.sentence_at(span[0]), document.sentence_at(span[1] - 1))
        low, high = max(start, span[0] - AROUND_A_MARK), min(end, self.new[1], span[1] + AROUND_A_MARK)
        words = [word.start() for word in _WORD.finditer(document.text, low, high)]
        return (
            low if low == start else min([*words[1:], span[0]]),
            high if high in (end, self.new[1]) else max(words[-1], span[1]),
        )


def events_in(marks: Iterable[Mark]) -> list[EventMark]:
    return [mark for mark in marks if isinstance(mark, EventMark)]


def timexes_in(marks: Iterable[Mark]) -> list[Timex]:
    return [mark for mark in marks if isinstance(mark, Timex)]


def _worth_carrying(marks: Sequence[Mark]) -> list[Mark]:
    """The most needed first: where the narrative stands, then events from all along the time line."""
    events = [mark for mark in events_in(marks) if mark.label.start != ANYWHERE]
    times = [timex for timex in timexes_in(marks) if timex.value]
    by_start = sorted(events, key=lambda mark: sum(mark.label.start))
    happened = [mark for mark in by_start if mark.label.factuality is Factuality.HAPPENED]
    quantiles = [by_start[len(by_start) * n // 4] for n in (0, 2, 3, 1) if by_start]
    return [
        *events[-1:],
        *times[-1:],
        *happened[-1:],
        *quantiles[:2],
        *times[:1],
        *quantiles[2:],
        *times[::-1],
    ]


def cut(document: Document) -> Iterator[Span]:
    """Each passage's new text. It ends at a sentence, or else at a word, and never inside an event."""
    text, starts, start, size = document.text, document.sentence_starts, 0, PASSAGE
    while start < len(text):
        end = min(start + size, len(text))
        if end < len(text):
            words = [word.start() for word in _WORD.finditer(text, start, end)]
            ends = (starts[bisect_right(starts, end) - 1], *words[-1:], end)
            end = next(each for each in ends if each > start + size // 2)
            end = max([end, *(event.end for event in document.events_in((start, end)))])
        if _LETTER.search(text, start, end):
            yield start, end
        start, size = end, PASSAGE - EXCERPTS
