"""Passages that hold many pairs, for a strategy that asks about all their events at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from llm_etre.documents import Document, Pair, Span, joined


@dataclass
class Passage:
    document: Document
    spans: tuple[Span, ...] = ()
    places: set[Span] = field(default_factory=set)  # of its events
    pairs: list[int] = field(default_factory=list)  # indices into the input

    @cached_property
    def names(self) -> dict[Span, str]:
        return {place: f"e{number}" for number, place in enumerate(sorted(self.places), 1)}

    def names_of(self, pair: Pair) -> tuple[str, str]:
        return self.names[pair.first.span], self.names[pair.second.span]

    def marked(self) -> str:
        marks = [(place, f"<{name}>", f"</{name}>") for place, name in self.names.items()]
        return self.document.marked(self.spans, marks)


def passages_of(pairs: Sequence[Pair], context: int, most_events: int) -> Iterator[Passage]:
    """Few passages that hold every pair. They overlap where a pair reaches from one into the next."""
    by_text: dict[tuple[str, str | None], list[int]] = {}
    for index, pair in enumerate(pairs):
        by_text.setdefault((pair.document.text, pair.document.date), []).append(index)
    for indices in by_text.values():
        passage = Passage(pairs[indices[0]].document)
        for spans, own, index in sorted((pairs[i].window(context), _places(pairs[i]), i) for i in indices):
            if passage.pairs and len(passage.places | set(own)) > most_events:
                yield passage
                passage = Passage(passage.document)
            passage.spans = joined([*passage.spans, *spans])
            passage.places.update(own)
            passage.pairs.append(index)
        yield passage


def _places(pair: Pair) -> list[Span]:
    return sorted((pair.first.span, pair.second.span))
