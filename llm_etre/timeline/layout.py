"""Headings, bullets and time-stamped lines, which end a sentence as a full stop does."""

import re
from dataclasses import dataclass, replace

from llm_etre.documents import Span
from llm_etre.timeline.dates import Expression, find_expressions

_LINE = re.compile(r"[^\r\n]*\S[^\r\n]*")
_MARK = re.compile(
    r"\s*(?:(#{1,6}\s|[-*+\u2022\u2013\u2014\u25e6>|]\s|\(?\d{1,3}[.)]\s|[a-z]\)\s)\s*)?[\[(*_]*"
)
_FIELD = re.compile(r"(?:[A-Z][\w /]{0,24}):\s*")  # "Date: ", "Plan:"
_AFTER_A_STAMP = re.compile(r"[\])*_]*(?:\s*[:|\u2013\u2014-]|\t|\s*$)")
SHORT_LINE = 50  # characters; wrapped prose has longer ones


@dataclass(frozen=True, slots=True)
class Block:
    """A paragraph, a heading, or a list's or log's entry."""

    span: Span
    stamp: Expression | None  # the date or time that opens it
    is_heading: bool
    is_date_field: bool


def blocks_of(text: str) -> list[Block]:
    blocks: list[Block] = []
    previous, previous_end, was_heading = "", 0, False
    for line in _LINE.finditer(text):
        mark = _MARK.match(text, line.start(), line.end())
        assert mark
        field = _FIELD.match(text, mark.end(), line.end())
        is_dated_field = field and re.fullmatch(r"(?i)(?:date|time|date(?:/| and )time):\s*", field[0])
        opening = field.end() if field and is_dated_field else mark.end()
        stamp = next(find_expressions(text, (opening, min(line.end(), opening + 60))), None)
        words = text[mark.end() : line.end()].strip()
        gap = text[previous_end : line.start()]
        is_apart = not blocks or was_heading or max(gap.count("\n"), gap.count("\r")) > 1
        has_ended = is_apart or previous.endswith((".", "!", "?", ":")) or len(previous) < SHORT_LINE
        # Wrapped prose may bring a date to the start of a line, in the middle of its sentence.
        is_stamped = stamp and stamp.span[0] == opening
        if stamp and is_stamped and not _AFTER_A_STAMP.match(text, stamp.span[1], line.end()):
            is_prose = stamp.is_relative or (stamp.date.isalpha() and not stamp.clock)  # "Monday, he left"
            is_stamped = not is_prose and bool(has_ended or mark[1] or blocks[-1].stamp)
        elif is_stamped and not (has_ended or mark[1] or blocks[-1].stamp):
            is_stamped = False
        stamp = stamp if is_stamped else None

        is_heading = (mark[1] or "").startswith("#") or bool(
            stamp and not any(map(str.isalnum, text[stamp.span[1] : line.end()]))
        )
        is_short = len(previous) < SHORT_LINE and words[:1].isupper() and not previous.endswith(",")
        is_date_field = bool(is_dated_field and stamp and stamp.date)
        indent = len(line[0]) - len(line[0].lstrip())
        if is_apart or mark[1] or stamp or field or is_short:
            blocks.append(Block((line.start() + indent, line.end()), stamp, is_heading, is_date_field))
        else:
            blocks[-1] = replace(blocks[-1], span=(blocks[-1].span[0], line.end()))
        previous, previous_end, was_heading = words, line.end(), is_heading
    return blocks
