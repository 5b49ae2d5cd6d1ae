"""The messages of a mail thread. Each has its own sender, and its own day for "yesterday" to count from."""

import re
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, replace

from llm_etre.annotations import DOCUMENT_DATE, Annotation
from llm_etre.documents import Span

# What stands above a mail, or above one that it quotes.
_HEADERS = re.compile(
    r"[> ]*(?:From: *(?P<from>.{1,200})(?:\n[> ]*(?:(?:Date|Sent): *(?P<date>.+)|[\w-]+: .*)){0,12}"
    r"|On (?P<on>.{1,80}\d(?: ?[AaPp][Mm])?),? (?P<wrote>[^\n]{1,120}?)[\s>]+wrote:)[^\S\n]*$",
    re.MULTILINE,
)
_LINE = re.compile(r"^((?:[^\S\n]*>)*+)[^\S\n]*\S", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Message:
    sender: str = ""
    date: Span | None = None  # where its headers give it
    is_quoted: bool = False


class Thread:
    """Between quoted lines, a reply is its own sender's. A text that is no mail is one message."""

    def __init__(self, text: str) -> None:
        self._offsets, self._messages = [0], [Message()]
        by_depth, pending, end = dict[int, Message](), None, 0
        for number, line in enumerate(_LINE.finditer(text)):
            if line.start() < end:
                continue
            depth = line[1].count(">")
            if pending:
                by_depth[depth], pending = pending, None
            if found := _HEADERS.match(text, line.start()):
                name, date = found["from"] or found["wrote"], "on" if found["on"] else "date"
                sender = name.partition("<")[0].strip(' "\r') or name.strip(" <>\r")
                # A memo's own headers may stand below its title.
                is_quoted = bool(number and (end or found["on"] or "Sent:" in found[0]))
                pending = Message(sender, found.span(date) if found[date] else None, is_quoted)
                end = found.end()
            # Headers are nobody's words.
            if (message := Message() if found else by_depth.get(depth, Message())) != self._messages[-1]:
                self._offsets.append(line.start())
                self._messages.append(message)

    def at(self, offset: int) -> Message:
        return self._messages[bisect_right(self._offsets, offset) - 1]

    def with_own_dates(self, annotation: Annotation) -> Annotation:
        """Where the model took another message's date for a message's own, the headers overrule it."""
        starts = [timex.span[0] for timex in annotation.timexes]
        dates = {
            message: number
            for message in self._messages
            if message.date
            and (number := bisect_left(starts, message.date[0])) < bisect_left(starts, message.date[1])
        }
        quoted = {number for message, number in dates.items() if message.is_quoted}
        if not quoted:
            return annotation
        every = {DOCUMENT_DATE, *dates.values()}

        def own(offset: int, time: int | None) -> int | None:
            message = self.at(offset)
            if message.is_quoted:
                return dates.get(message) if time in every else time
            return dates.get(message, DOCUMENT_DATE) if time in quoted else time

        timexes = [
            replace(t, references=[replace(r, time=own(t.span[0], r.time)) for r in t.references])
            for t in annotation.timexes
        ]
        links = [
            each for each in annotation.links if own(annotation.events[each.event][0], each.time) == each.time
        ]
        return replace(annotation, timexes=timexes, links=links)
