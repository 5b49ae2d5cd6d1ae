"""Pairs as token sequences, with the positions at which the head reads their events."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from llm_etre.documents import Document, Pair, Span
from llm_etre.encoder.recipe import Recipe

MARKERS = 4  # <EVENT_1>, </EVENT_1>, <EVENT_2> and </EVENT_2>, as ids past the tokenizer's own
_WORD = re.compile(r"[\w\u0300-\u036f]+(?:-[\w\u0300-\u036f]+)*")


@dataclass
class Example:
    """One sequence, and the pairs that are read from it."""

    tokens: list[int]
    pairs: list[int] = field(default_factory=list)  # indices into the input
    positions: list[tuple[int, int]] = field(default_factory=list)
    events: list[int] = field(default_factory=list)  # the first token of each event that the document marks


@dataclass
class Encoded:
    examples: list[Example] = field(default_factory=list)
    narrowed: set[int] = field(default_factory=set)  # pairs that fit only without their context
    too_long: dict[int, int] = field(default_factory=dict)  # pairs that do not fit, with their length


class Inputs:
    def __init__(self, tokenizer: Any, limit: int, recipe: Recipe) -> None:
        self.tokenizer, self.limit, self._recipe = tokenizer, limit, recipe

    def encode(self, pairs: Sequence[Pair]) -> Encoded:
        """No event and no sentence is ever cut: a pair that is too long loses whole context sentences."""
        encoded, recipe = Encoded(), self._recipe
        is_window = recipe.encoding == "window"
        first = [
            pair.shared_window(recipe.context) if is_window else pair.window(recipe.context) for pair in pairs
        ]
        self._add(encoded, pairs, dict(enumerate(first)))
        retried, encoded.too_long = encoded.too_long, {}
        self._add(encoded, pairs, {index: pairs[index].window(0) for index in retried})
        encoded.narrowed = retried.keys() - encoded.too_long.keys()
        return encoded

    def stretches(self, document: Document) -> list[tuple[Example, list[Span | None]]]:
        """The whole text, two sentences at a time as in training, with the word that each token starts."""
        spans = [document.span(number, number + 1) for number in range(0, len(document.sentence_starts), 2)]
        batch = self.tokenizer(
            [document.excerpt([span]) for span in spans],
            return_offsets_mapping=True,
            split_special_tokens=True,
            truncation=True,
            max_length=self.limit,
            return_overflowing_tokens=True,
        )
        stretches = []
        for row, number in enumerate(batch["overflow_to_sample_mapping"]):
            excerpt = document.excerpt([spans[number]])
            # The excerpt has the same words, with other white space between them.
            found = zip(_WORD.finditer(excerpt), _WORD.finditer(document.text, *spans[number]), strict=True)
            words = {shown.start(): word.span() for shown, word in found}
            starts = (
                start + (excerpt[start : start + 1] == " ") if end else -1
                for start, end in batch["offset_mapping"][row]
            )
            stretches.append((Example(batch["input_ids"][row]), [words.get(start) for start in starts]))
        return stretches

    def _add(self, encoded: Encoded, pairs: Sequence[Pair], windows: dict[int, tuple[Span, ...]]) -> None:
        groups: dict[tuple[Document, tuple[Span, ...]], list[int]] = {}
        for index, spans in windows.items():
            groups.setdefault((pairs[index].document, spans), []).append(index)
        if not groups:
            return
        texts = [document.excerpt(spans) for document, spans in groups]
        batch = self.tokenizer(texts, return_offsets_mapping=True, split_special_tokens=True, verbose=False)
        for row, ((document, spans), indices) in enumerate(groups.items()):
            tokens: list[int] = batch["input_ids"][row]
            words = [i for i, sequence in enumerate(batch.sequence_ids(row)) if sequence is not None] or [0]
            ends = [batch["offset_mapping"][row][i][1] for i in words]
            located = {}
            marked = [event for span in spans for event in document.events_in(span)]
            for event in {*marked, *(event for i in indices for event in (pairs[i].first, pairs[i].second))}:
                start = document.offset_in_excerpt(spans, event.start)
                found = (bisect_right(ends, offset) for offset in (start, start + len(event.text) - 1))
                located[event] = [words[min(i, len(words) - 1)] for i in found]  # its first and last token
            places = [(located[pairs[i].first], located[pairs[i].second]) for i in indices]

            if self._recipe.encoding == "window":
                firsts = [(one[0], other[0]) for one, other in places]
                examples = [Example(tokens, indices, firsts, [located[event][0] for event in marked])]
            else:
                examples = [self._marked(tokens, i, *place) for i, place in zip(indices, places, strict=True)]
            for example in examples:
                if len(example.tokens) > self.limit:
                    encoded.too_long |= dict.fromkeys(example.pairs, len(example.tokens))
                else:
                    encoded.examples.append(example)

    def _marked(self, tokens: list[int], index: int, first: list[int], second: list[int]) -> Example:
        """Section 3.1. The markers go in as ids, so no text can forge one."""
        marker, marked = len(self.tokenizer), list(tokens)
        places = (first[0], first[1] + 1, second[0], second[1] + 1)
        for place, _, number in sorted(zip(places, (1, 0, 1, 0), range(MARKERS), strict=True), reverse=True):
            marked.insert(place, marker + number)
        return Example(marked, [index], [(marked.index(marker), marked.index(marker + 2))])
