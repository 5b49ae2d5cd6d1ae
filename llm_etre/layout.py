"""Which line breaks mean something, and which only wrap a paragraph."""

import re
from itertools import pairwise

_PARAGRAPH = re.compile(r"(?:[^\r\n]*\S[^\r\n]*(?:\r\n|\r|\n|$))+")
_LINE = re.compile(r"\S(?:[^\r\n]*\S)?")
# A bullet, a number in a list, a time stamp or a field's name.
_ENTRY = re.compile(r"[-*\u2022#|]+\s|\d{1,2}[.)]\s|(?P<stamp>\[?\d{1,4}[-:/.]\d|\d{4}\s)|[A-Z][\w-]*:\s")
_OPENS_LINE, _ENDS_LINE = re.compile(r"(?i)\n\W*(?:date:\W*)?\Z"), re.compile(r"[^\w\n]*(?:\n|\Z)")
NARROWEST = 38  # characters; a paragraph of shorter lines is a list or an address
FULL = 0.85  # of the widest line: in proportional type, full lines differ in length


def line_starts(text: str) -> list[int]:
    """The offsets of the lines that the writer began on purpose, so that wrapping a text changes none."""
    starts = []
    for paragraph in _PARAGRAPH.finditer(text):
        lines = list(_LINE.finditer(text, *paragraph.span()))
        width, opening = max(NARROWEST, *(len(line[0]) for line in lines)), lines[0]
        starts.append(opening.start())
        for previous, line in pairwise(lines):
            had_room = len(previous[0]) + 1 + len(line[0].split(maxsplit=1)[0]) <= FULL * width
            own, last = _ENTRY.match(line[0]), _ENTRY.match(opening[0])
            # Prose is full of numbers such as "101.8", so they count as stamps only below another.
            is_next_entry = own and last and (last["stamp"] or not own["stamp"])
            if is_next_entry or (had_room and not (line[0][0].islower() and len(previous[0]) > NARROWEST)):
                starts.append((opening := line).start())
    return starts


def stands_alone(text: str, span: tuple[int, int]) -> bool:
    """Whether these words have a line to themselves, as a heading or as the value of a "Date:" field."""
    before = "\n" * (span[0] < 20) + text[max(0, span[0] - 20) : span[0]]
    return bool(_OPENS_LINE.search(before) and _ENDS_LINE.match(text, span[1]))
