"""Pairs as token sequences, with the positions at which the head reads their events."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from llm_etre.documents import Document, Pair, Span
from llm_etre.encoder.passages import Passage, Tokenised, tokenise
from llm_etre.encoder.recipe import Recipe

MARKERS = 4  # <EVENT_1>, </EVENT_1>, <EVENT_2> and </EVENT_2>, as ids past the tokenizer's own


@dataclass
class Example:
    """One sequence, and the pairs that are read from it."""

    tokens: list[int]
    pairs: list[int] = field(default_factory=list)  # indices into the input
    positions: list[tuple[int, int]] = field(default_factory=list)


@dataclass
class Encoded:
    examples: list[Example] = field(default_factory=list)
    narrowed: set[int] = field(default_factory=set)  # pairs that fit only without their context
    too_long: dict[int, int] = field(default_factory=dict)  # pairs that do not fit, with their length


class Inputs:
    def __init__(self, tokenizer: Any, limit: int, recipe: Recipe) -> None:
        self.tokenizer, self.limit, self._recipe = tokenizer, limit, recipe
        sample = tokenizer("a")
        own = [i for i, sequence in enumerate(sample.sequence_ids()) if sequence is not None]
        self._opening, self._closing = sample["input_ids"][: own[0]], sample["input_ids"][own[-1] + 1 :]

    def encode(self, pairs: Sequence[Pair]) -> Encoded:
        """No event is ever cut off: a pair that is too long loses whole context sentences."""
        encoded, recipe = Encoded(), self._recipe
        rest = self._add_passages(encoded, pairs) if recipe.encoding == "passage" else range(len(pairs))
        window = Pair.shared_window if recipe.encoding == "window" else Pair.window
        self._add(encoded, pairs, {index: window(pairs[index], recipe.context) for index in rest})
        retried, encoded.too_long = encoded.too_long, {}
        self._add(encoded, pairs, {index: pairs[index].window(0) for index in retried})
        encoded.narrowed = retried.keys() - encoded.too_long.keys()
        return encoded

    def tokenise(self, documents: Sequence[Document]) -> list[Tokenised]:
        room = self.limit - len(self._opening) - len(self._closing)
        return tokenise(documents, self.tokenizer, min(self._recipe.passage_tokens, room))

    def passage(self, tokenised: Tokenised, passage: Passage) -> tuple[Example, int]:
        """With what to add to a token's number in the document, for its position in the sequence."""
        tokens = [*self._opening, *tokenised.ids[passage.start : passage.end], *self._closing]
        return Example(tokens), len(self._opening) - passage.start

    def _add_passages(self, encoded: Encoded, pairs: Sequence[Pair]) -> list[int]:
        """Returns the pairs that no passage holds."""
        by_document: dict[Document, list[int]] = {}
        for index, pair in enumerate(pairs):
            by_document.setdefault(pair.document, []).append(index)
        rest = []
        for tokenised, indices in zip(self.tokenise(list(by_document)), by_document.values(), strict=True):
            examples: dict[Passage, tuple[Example, int]] = {}
            for index in indices:
                first, second = (
                    tokenised.token_at(e.start) for e in (pairs[index].first, pairs[index].second)
                )
                if (passage := tokenised.passage_of(first, second)) is None:
                    rest.append(index)
                    continue
                if passage not in examples:
                    examples[passage] = self.passage(tokenised, passage)
                example, shift = examples[passage]
                example.pairs.append(index)
                example.positions.append((first + shift, second + shift))
            encoded.examples += [example for example, _ in examples.values()]
        return rest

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
            for event in {event for i in indices for event in (pairs[i].first, pairs[i].second)}:
                start = document.offset_in_excerpt(spans, event.start)
                found = (bisect_right(ends, offset) for offset in (start, start + len(event.text) - 1))
                located[event] = [words[min(i, len(words) - 1)] for i in found]  # its first and last token
            places = [(located[pairs[i].first], located[pairs[i].second]) for i in indices]

            if self._recipe.encoding != "pair":
                examples = [Example(tokens, indices, [(one[0], other[0]) for one, other in places])]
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
