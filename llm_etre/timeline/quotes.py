"""Where an event stands in its file, and the words around it that a reader needs."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from llm_etre.documents import Document, Event, Span
from llm_etre.timeline.threads import Thread

REACH = 500  # characters that a quote takes on each side of its event, at most
CUT = "\u2026"
_EMPTY_LINES = re.compile(r"\n(?:[^\S\n]*\n)+")
_QUOTE_MARKS = re.compile(r"^[^\S\n]*(?:>[^\S\n]*)+", re.MULTILINE)
_SPEECH = re.compile(r'\u201c[^\u201c\u201d]*\u201d|(?<![\w"])"(?=\S)[^"]*"')
_TURN = re.compile(r"(?:[A-Z][A-Z.'-]* ){0,3}[A-Z][A-Z'-]*: ")  # as in a transcript


@dataclass(frozen=True, slots=True)
class Quote:
    text: str  # on one line
    span: Span  # of the event in it
    times: Sequence[Span]  # of its time expressions


@dataclass(frozen=True)
class Quoter:
    document: Document
    file: str
    times: Sequence[Span]  # of its time expressions, in order

    def location(self, event: Event) -> str:
        """Such as "page 2". A mail's paragraphs are counted below its headers."""
        unit, starts = self._units
        number = bisect_right(starts, event.start) + 1 - self.file.lower().endswith(".eml")
        return f"{unit} {number}" if number else "headers"

    def quote(self, event: Event) -> Quote:
        """Its sentence, with all of any direct speech that reaches into it, and with who says that."""
        text, (start, end) = self.document.text, self._sentences(event.span)
        first = bisect_right(self._speeches, start, key=lambda speech: speech[1])
        last = bisect_right(self._speeches, end - 1, key=lambda speech: speech[0])
        if first < last:
            # The speaker may follow the closing mark, in what looks like a new sentence.
            opens, closes = self._speeches[first][0], self._speeches[last - 1][1]
            closes += 2 * text[closes + 1 : closes + 2].islower()
            start, end = self._sentences((min(start, opens), max(end, closes)))
        opening = closing = ""
        if (limit := event.start - REACH) > start:
            opening, start = f"{CUT} ", text.find(" ", limit, event.start) + 1 or limit
        if (limit := event.end + REACH) < end:
            closing, end = f" {CUT}", max(text.rfind(" ", event.end, limit), event.end)

        def moved(span: Span) -> Span:
            opens = len(opening + _one_line(text[start : span[0]] + "|")) - 1
            return opens, opens + len(_one_line(text[slice(*span)]))

        within = slice(
            bisect_left(self.times, (start, 0)), bisect_right(self.times, end, key=lambda span: span[1])
        )
        whole = opening + _one_line(text[start:end]) + closing
        return Quote(whole, moved(event.span), tuple(map(moved, self.times[within])))

    def speaker(self, event: Event) -> str:
        """Who "I" is: a transcript's speaker, or the sender of the mail or of the one that it quotes."""
        lines = self.document.boundaries
        line = lines[n - 1] if (n := bisect_right(lines, event.start)) else 0
        if (turn := _TURN.match(self.document.text, line)) and turn[0] in self._turns:
            return turn[0][:-2]
        return self._thread.at(event.start).sender

    def _sentences(self, span: Span) -> Span:
        document = self.document
        return document.span(document.sentence_at(span[0]), document.sentence_at(span[1] - 1))

    @cached_property
    def _units(self) -> tuple[str, list[int]]:
        """What is counted, and where each but the first starts."""
        text, name = self.document.text, self.file.lower()
        if "\f" in text or name.endswith(".pdf"):
            return "page", [match.end() for match in re.finditer("\f", text)]
        first, last = len(text) - len(text.lstrip()), len(text.rstrip())
        breaks = [match.end() for match in _EMPTY_LINES.finditer(text, first, last)]
        if name.endswith(".log") or (
            name.endswith((".txt", ".md")) and not breaks and "\n" in text[first:last]
        ):
            return "line", [match.end() for match in re.finditer("\n", text)]
        return "paragraph", breaks

    @cached_property
    def _speeches(self) -> list[Span]:
        found = _SPEECH.finditer(self.document.text)
        return [
            match.span() for match in found if len(match[0]) < 2 * REACH and not _EMPTY_LINES.search(match[0])
        ]

    @cached_property
    def _turns(self) -> set[str]:
        """Speakers take turns, so a label that opens one line alone is a heading."""
        text = self.document.text
        labels = [turn[0] for line in self.document.boundaries if (turn := _TURN.match(text, line))]
        return set(labels) if 1 < len(set(labels)) < len(labels) else set()

    @cached_property
    def _thread(self) -> Thread:
        return Thread(self.document.text)


def _one_line(text: str) -> str:
    return " ".join(_QUOTE_MARKS.sub("", text).split())
