"""The words around a mention, by which two mentions of like events are told apart."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from math import hypot, log
from typing import NamedTuple

import snowballstemmer

from llm_etre.timeline.chronology.result import DocumentSummary, Mention

FAR = 0.3  # the weight of a word that lies beyond another event of the sentence
LONG = 6  # letters; a shorter word weighs less, since a few documents cannot show how common it is
DETAIL = 3  # words
_WORD = re.compile(r"\w+(?:(?:[.,](?=\d)|-(?=\d))\w+)*")


@dataclass(frozen=True, slots=True)
class Context:
    stem: str  # of the event's word
    wording: tuple[str, ...]  # all the quote's words in lower case, with a mark at the event
    weights: Mapping[str, float]  # by stem, of length 1, without the event and the dates
    names: frozenset[str]  # those beside the event
    numbers: frozenset[str]

    def similarity(self, other: "Context") -> float:
        return sum(
            self.weights[word] * other.weights[word] for word in self.weights.keys() & other.weights.keys()
        )

    def shares_detail(self, other: "Context") -> bool:
        """More than a stock phrase, such as "changed her mind": a number, or several longer words."""
        shared = self.weights.keys() & other.weights.keys()
        return bool(self.numbers & other.numbers) or sum(len(word) > 3 for word in shared) >= DETAIL

    def clashes(self, other: "Context") -> bool:
        """Each has a name, or each a number, that the other's quote lacks: "pump 2" and "pump 3"."""
        return any(
            own - other.weights.keys() and others - self.weights.keys()
            for own, others in ((self.names, other.names), (self.numbers, other.numbers))
        )


class _Word(NamedTuple):
    start: int
    text: str
    stem: str


def contexts(documents: Sequence[DocumentSummary]) -> dict[Mention, Context]:
    """A word weighs by its inverse document frequency among the quotes of all the documents."""
    stemmer = snowballstemmer.stemmer("english")
    stem = cache(lambda word: stemmer.stemWord(word.lower().replace(",", "")))
    quotes: list[tuple[list[Mention], list[_Word]]] = []
    for document in documents:
        in_text = sorted(document.mentions, key=lambda mention: mention.row["offset"])
        for _, group in groupby(in_text, key=lambda mention: mention.quote):
            mentions = list(group)
            found = _WORD.finditer(mentions[0].dateless)
            quotes.append((mentions, [_Word(word.start(), word[0], stem(word[0])) for word in found]))
    counts = Counter(word for _, words in quotes for word in {word.stem for word in words})
    in_lower_case = {word.stem for _, words in quotes for word in words if word.text.islower()}
    rarity = {
        word: log(1 + len(quotes) / count) * (min(len(word) / LONG, 1) if word in in_lower_case else 1)
        for word, count in counts.items()
    }

    def of_quote(mentions: Sequence[Mention], words: Sequence[_Word]) -> Iterator[tuple[Mention, Context]]:
        for mention in mentions:
            (start, end), quote = mention.span, mention.quote.lower()
            opens = max((other.span[1] for other in mentions if other.span[1] <= start), default=0)
            closes = min((other.span[0] for other in mentions if other.span[0] >= end), default=len(quote))
            others = [word for word in words if not start <= word.start < end]
            beside = [word for word in others if opens <= word.start < closes]
            weights = {word.stem: FAR * rarity[word.stem] for word in others}
            weights |= {word.stem: rarity[word.stem] for word in beside}
            length = hypot(*weights.values())
            # A word that opens the sentence has a capital whatever it is.
            names = (w for w in beside if w.text[0].isupper() and w.start > words[0].start and w.text[1:])
            yield (
                mention,
                Context(
                    " ".join(map(stem, mention.row["event"].split())),
                    (*_WORD.findall(quote[:start]), "", *_WORD.findall(quote[start:])),
                    {word: weight / length for word, weight in weights.items()},
                    frozenset(word.stem for word in names),
                    frozenset(word.stem for word in beside if re.search(r"\d", word.text)),
                ),
            )

    return {mention: context for quote in quotes for mention, context in of_quote(*quote)}
