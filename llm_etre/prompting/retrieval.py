"""The labelled pairs most like a given one, by the TF-IDF cosine of the words around their events."""

import math
import re
from collections.abc import Sequence

import numpy as np

from llm_etre.documents import Pair

_TOKEN = re.compile(r"\w+|[^\w\s]")
REACH = 200  # characters on each side of an event
BETWEEN_WEIGHT = 0.5  # there are many such words, and each says less than an event's own


class PairIndex:
    def __init__(self, pairs: Sequence[Pair]) -> None:
        found: dict[str, list[tuple[int, float]]] = {}
        self._by_document: dict[str, list[int]] = {}
        for number, pair in enumerate(pairs):
            self._by_document.setdefault(pair.document.fingerprint, []).append(number)
            for feature, weight in features(pair).items():
                found.setdefault(feature, []).append((number, weight))
        # By feature: the pairs that have it, its weight in each, and its inverse document frequency.
        self._postings: dict[str, tuple[np.ndarray, np.ndarray, float]] = {}
        squares = np.zeros(len(pairs))
        for feature, entries in found.items():
            numbers, weights = map(np.array, zip(*entries, strict=True))
            idf = 1 + math.log(len(pairs) / len(entries))
            self._postings[feature] = numbers, weights * idf, idf
            squares[numbers] += (weights * idf) ** 2
        self._norms = np.sqrt(squares)

    def nearest(self, pair: Pair, count: int) -> list[int]:
        """The most similar first, and none from the pair's own document. Ties go by the pairs' order."""
        scores = np.zeros(len(self._norms))
        for feature, weight in features(pair).items():
            if feature in self._postings:
                numbers, weights, idf = self._postings[feature]
                scores[numbers] += weights * weight * idf
        scores = (scores / self._norms).round(9)  # so that the last bit breaks no tie
        scores[self._by_document.get(pair.document.fingerprint, [])] = -1
        least = max(0, np.partition(scores, -count)[-count])
        best = np.flatnonzero(scores >= least)
        return [int(number) for number in best[np.argsort(-scores[best], kind="stable")[:count]]]


def features(pair: Pair) -> dict[str, float]:
    """The events count in text order, so a swapped pair gets the same examples and mirrors its answer."""
    document, text = pair.document, pair.document.text
    earlier, later = sorted((pair.first, pair.second), key=lambda event: event.span)
    between = text[earlier.end : later.start]
    if len(between) > 2 * REACH:
        between = f"{between[:REACH]} {between[-REACH:]}"
    found = {f"between {token}": BETWEEN_WEIGHT for token in _TOKEN.findall(between.lower())}
    found[f"sentences {document.sentence_at(later.start) - document.sentence_at(earlier.start)}"] = 1
    for side, event in enumerate((earlier, later)):
        word = event.text.lower()
        *_, second_last, last = (
            "",
            "",
            *_TOKEN.findall(text[max(0, event.start - REACH) : event.start].lower()),
        )
        # An ending and the words just before it show tense, mood and part of speech, with no tagger.
        own = {"word": word, "ending": word[-2:], "last": last, "second last": second_last}
        found |= {f"{side} {name} {value}": 1 for name, value in own.items()}
    return found
