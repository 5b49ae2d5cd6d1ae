"""The marks in a reply, at their places in the document."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from llm_etre.annotations import Timex
from llm_etre.corpora.markup import event_label, timex_value
from llm_etre.documents import Span, apart
from llm_etre.errors import InputError
from llm_etre.prompting.annotating.passages import EventMark, Mark, Passage, events_in, timexes_in
from llm_etre.prompting.parsing import without_thoughts

NOTHING = re.compile(r"\W*none\W*", re.IGNORECASE)
_MARK = re.compile(r"\{([^{}]*)\}")
_LISTED = re.compile(r"^[^\w\n]*(\d{1,4}) *\|(.*)$", re.MULTILINE)
_PLAIN = dict(zip("\u2018\u2019\u201c\u201d\u2010\u2013\u2014\u2212\u00a6", "''\"\"----|", strict=True))


class UnusableReply(Exception):
    """Its message is for the user, and for the model's second attempt."""


def read_marked(passage: Passage, reply: str) -> list[Mark]:
    """A reply in the timeline markup. Lines around the text, such as a code fence, may hold no mark."""
    text = passage.shown(passage.spans, {})
    reply = _answer(reply, text)
    pieces = _MARK.split(reply)
    if len(pieces) == 1:
        if NOTHING.fullmatch(reply):
            return _wanted(passage, [])
        raise UnusableReply(f"it holds no mark: {_quoted(reply)}")
    plain, written = pieces[0], []
    for inside, following in zip(pieces[1::2], pieces[2::2], strict=True):
        words, *fields = inside.split("|")
        is_time = words.startswith("@")
        written.append((len(plain), len(plain) + len(words) - is_time, is_time, fields, inside))
        plain += words[is_time:] + following

    (wanted, places), (found, offsets) = _comparable(text), _comparable(plain)
    if (shift := found.rfind(wanted)) < 0:
        raise UnusableReply(_difference(text, wanted, places, found))
    before, after = plain[: offsets[shift]], plain[offsets[shift + len(wanted) - 1] + 1 :]
    if _comparable(before.rpartition("\n")[2] + after.partition("\n")[0])[0]:
        raise UnusableReply("it adds words to the text's first or last line")
    marks = []
    for start, end, is_time, fields, inside in written:
        first, last = bisect_left(offsets, start) - shift, bisect_left(offsets, end) - shift - 1
        if not 0 <= first <= last < len(wanted):
            raise UnusableReply(f"the mark {_quoted(inside)} holds no word of the text")
        start, end = passage.offsets[places[first]], passage.offsets[places[last]] + 1
        if start >= 0 and end - start == places[last] + 1 - places[first]:  # not across a gap
            try:
                marks.append(_mark((start, end), is_time, fields))
            except InputError as error:
                raise UnusableReply(f"in the mark {_quoted(inside)}, {error}") from None
    return _wanted(passage, marks)


def sentences_of(passage: Passage) -> list[Span]:
    """Those of its new text. One does not end inside a user's event."""
    (start, end), document = passage.new, passage.document
    inner = document.sentence_starts[document.sentence_at(start) + 1 : document.sentence_at(end - 1) + 1]
    starts = [start, *(offset for offset, _ in apart([(each, each) for each in inner], passage.given))]
    return list(zip(starts, [*starts[1:], end], strict=True))


def read_listed(passage: Passage, reply: str) -> list[Mark]:
    """Lines of `sentence|word|factuality|date` and `sentence|@words|value`. One that is wrong is left out."""
    document, sentences, given = passage.document, sentences_of(passage), set(passage.given)
    reply, marks = _answer(reply, document.text[slice(*passage.new)]), dict[Span, Mark]()
    for number, line in _LISTED.findall(reply):
        words, *fields = (field.strip(" \t\r`{}") for field in line.split("|"))
        is_time, parts = words.startswith("@"), words.removeprefix("@").split()
        if not parts or not 0 < int(number) <= len(sentences):
            continue
        pattern = re.compile(r"(?<!\w)" + r"\s+".join(map(re.escape, parts)) + r"(?!\w)", re.IGNORECASE)
        spans = [match.span() for match in pattern.finditer(document.text, *sentences[int(number) - 1])]
        free = [span for span in spans if span not in marks]
        if span := min(free, key=lambda span: not passage.detects and span not in given, default=None):
            try:
                # Positions that last, so that START/END dates both ends.
                marks[span] = _mark(span, is_time, fields if is_time else ["0", "1", *fields, ""][:4])
            except InputError:
                continue
    if not marks and not NOTHING.fullmatch(reply):
        raise UnusableReply(f"it lists no word of the text: {_quoted(reply)}")
    return _wanted(passage, [*timexes_in(passage.carried), *(marks[span] for span in sorted(marks))])


def _answer(reply: str, text: str) -> str:
    """A text may itself hold the tags of a model's thoughts."""
    return without_thoughts(reply) if without_thoughts(text) == text.strip() else reply


def _mark(span: Span, is_time: bool, fields: Sequence[str]) -> Mark:
    """A date that cannot be read, such as 2024-W10, is no date."""
    if is_time:
        try:
            return Timex(span, timex_value(fields))
        except InputError:
            return Timex(span)
    try:
        return EventMark(span, event_label(fields), fields[3].strip())
    except InputError:
        return EventMark(span, event_label([*fields[:3], *[""] * (len(fields) > 3), *fields[4:]]))


def _wanted(passage: Passage, marks: Sequence[Mark]) -> list[Mark]:
    """The user's events and the carried ones keep their spans, though a model may mark only a head word."""
    known, given = [mark.span for mark in events_in(passage.carried)], passage.given
    events, text = events_in(marks), passage.document.text
    kept: list[Mark] = []
    for span in (*known, *given):
        if own := next((e for e in events if e.span[0] < span[1] and span[0] < e.span[1]), None):
            kept.append(replace(own, span=span))
        elif span in given:
            raise UnusableReply(f"it leaves out the event {_quoted(text[slice(*span)])}")
    if passage.detects:
        others = set(apart([event.span for event in events if event.span[0] >= passage.new[0]], given))
        kept += [event for event in events if event.span in others]
    return sorted([*kept, *timexes_in(marks)], key=lambda mark: mark.span)


def _comparable(text: str) -> tuple[str, list[int]]:
    """Without what a faithful copy may change, and the offset from which each character comes."""
    folded = list(map(_folded, text))
    return "".join(folded), [offset for offset, own in enumerate(folded) for _ in own]


@lru_cache(4096)
def _folded(character: str) -> str:
    """White space and invisible characters go; quotes, dashes, ligatures and accents get one form."""
    return "".join(
        _PLAIN.get(each, each)
        for each in unicodedata.normalize("NFKD", character)
        if not each.isspace() and unicodedata.category(each) not in ("Cc", "Cf", "Cs")
    )


def _difference(text: str, wanted: str, places: Sequence[int], found: str) -> str:
    same = bisect_left(range(1, len(wanted)), True, key=lambda length: wanted[:length] not in found)
    return f"it changes the text near {_quoted(text[max(0, places[same] - 25) : places[same] + 25])}"


def _quoted(text: str) -> str:
    return repr(" ".join(text.split())[:60])
