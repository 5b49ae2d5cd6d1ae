"""A document as overlapping passages of whole sentences, each of which the encoder reads once."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from llm_etre.documents import Document, Span
from llm_etre.layout import line_starts

OVERLAP = 0.2  # the least share of a passage that the next one repeats, as its context
_WORD = re.compile(r"\S+")
# So that a word processor's quotes and dashes change no answer.
_PLAIN = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2010\u2011", "''\"\"---")


@dataclass(frozen=True, slots=True)
class Passage:
    """Numbers of a document's tokens. What stands before `new` was in the passage before it too."""

    start: int
    new: int
    end: int


@dataclass(frozen=True)
class Tokenised:
    ids: list[int]
    starts: list[int]  # each token's offsets in the document's text
    ends: list[int]
    lines: list[int]  # the offsets of the lines that the writer began
    sentences: list[int]  # the tokens that start a sentence or a line
    passages: list[Passage]

    def token_at(self, offset: int) -> int:
        return min(bisect_right(self.ends, offset), len(self.ids) - 1)

    def tokens_of(self, span: Span) -> tuple[int, int]:
        """The first and the last."""
        return self.token_at(span[0]), self.token_at(span[1] - 1)

    def passage_of(self, first: int, second: int) -> Passage | None:
        """The first that holds both tokens, which has the most text before them."""
        passage = self.passages[bisect_right(self.passages, max(first, second), key=lambda p: p.end)]
        return passage if passage.start <= min(first, second) else None


def tokenise(documents: Sequence[Document], tokenizer: Any, length: int) -> list[Tokenised]:
    """`length` is the most tokens in a passage."""
    lines = [line_starts(document.text) for document in documents]
    shown = [_shown(document, set(own)) for document, own in zip(documents, lines, strict=True)]
    options = {"return_offsets_mapping": True, "split_special_tokens": True, "add_special_tokens": False}
    batch = tokenizer([text for text, _ in shown], verbose=False, **options) if shown else {}
    tokenised = []
    for row, (document, (_, places)) in enumerate(zip(documents, shown, strict=True)):
        ids, offsets = batch["input_ids"][row], np.array(batch["offset_mapping"][row], int).reshape(-1, 2)
        starts, ends = places[offsets[:, 0]].tolist(), (places[offsets[:, 1] - 1] + 1).tolist()
        breaks = {*document.sentence_starts, *lines[row]}
        cuts = sorted({bisect_right(ends, offset) for offset in breaks} | {0, len(ids)})
        tokenised.append(Tokenised(ids, starts, ends, lines[row], cuts, _passages(cuts, length)))
    return tokenised


def _shown(document: Document, lines: set[int]) -> tuple[str, np.ndarray]:
    """The text that the model sees, and for each of its characters the offset in the document.

    A line break stays only where no punctuation ends the line, so that wrapping a text changes nothing.
    Nor does mailing it: a mail's headers are left out, unless one of the user's events is in them.
    """
    text, body = document.text, document.body * all(event.start >= document.body for event in document.events)
    pieces, shifts, length, is_open = [], [], 0, False
    for word in _WORD.finditer(text, body):
        piece = ("\n " if is_open and word.start() in lines else " ") + word[0]
        length += len(piece)
        pieces.append(piece)
        shifts.append(word.end() - length)
        is_open = not word[0].rstrip("\"')\u201d\u2019").endswith((".", "!", "?"))
    places = np.arange(length) + np.repeat(np.array(shifts, int), list(map(len, pieces)))
    # The white space before a word counts as the end of the word before it.
    gaps = np.array([character in "\n " for piece in pieces for character in piece], bool)
    places = np.maximum.accumulate(np.where(gaps, -1, places)) if length else places
    following = np.minimum(np.arange(length) + gaps, max(length - 1, 0))
    is_space = gaps & ~gaps[following]  # a token's leading space belongs to its word
    places = np.where(is_space, places[following], places)
    return "".join(pieces).translate(_PLAIN), np.append(places, len(text))


def _passages(cuts: list[int], length: int) -> list[Passage]:
    """`cuts` are the tokens that start a sentence. An endless sentence is cut anywhere."""
    passages: list[Passage] = []
    start = new = 0
    while new < cuts[-1]:
        end = cuts[bisect_right(cuts, start + length) - 1]
        if end < min(new + length // 8, cuts[-1]):
            end = min(start + length, cuts[-1])
        passages.append(Passage(start, new, end))
        latest = end - round(OVERLAP * length)
        cut = cuts[max(0, bisect_left(cuts, latest + 1) - 1)]
        start, new = cut if cut >= end - length // 2 else max(latest, 0), end
    return passages
