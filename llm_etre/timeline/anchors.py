"""Events as quoted words, and those words' place in a text that may have been edited since."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import cached_property
from unicodedata import normalize

from llm_etre.corpora.corrections import Anchor
from llm_etre.documents import Event, Span
from llm_etre.timeline.quotes import Quoter

ALIKE = 0.75  # the share of its words that an edited sentence must keep
SLACK = 5  # words that an edit may add on each side of the event
LEAD = 200  # characters before a repeated sentence, which may hold the heading that tells it from its copies
_TOKEN = re.compile(r"[\w\u0300-\u036f]+|[.!?]")


def anchors_of(quoter: Quoter, events: Sequence[Event]) -> list[Anchor]:
    search, text = AnchorSearch(quoter.document.text), quoter.document.text
    quotes = [quoter.quote(event) for event in events]
    counts, anchors = Counter((quote.text, quote.span) for quote in quotes), []
    for event, quote in zip(events, quotes, strict=True):
        prefix, places = quote.text[: quote.span[0]], search.places(event.text)
        if counts[quote.text, quote.span] > 1 and len(prefix) < LEAD:
            words = (text[max(0, event.start - LEAD) : event.start] + "|").split()
            prefix = " ".join(words[event.start > LEAD and len(words) > 1 :])[:-1]
        anchors.append(
            Anchor.model_construct(
                prefix=prefix,
                exact=event.text,
                suffix=quote.text[quote.span[1] :],
                occurrence=(bisect_left(places, event.span) + 1, len(places)),
            )
        )
    return anchors


class AnchorSearch:
    """Line breaks, quotation marks and commas do not count. In doubt, an anchor has no place."""

    def __init__(self, text: str) -> None:
        self._text, self._places = text, dict[str, list[Span]]()

    def places(self, words: str) -> list[Span]:
        if words not in self._places:
            found = re.finditer(r"\s+".join(map(re.escape, words.split())), self._text)
            self._places[words] = [match.span() for match in found]
        return self._places[words]

    def find(self, anchor: Anchor) -> Span | None:
        places = self.places(anchor.exact)
        number, count = anchor.occurrence or (0, 0)
        same_place = places[number - 1] if number <= count == len(places) > 0 else None
        best = self.best(anchor, places, 1 if len(places) < count else ALIKE)
        if same_place in best:
            return same_place
        # A sentence that was both edited and moved cannot be told from a look-alike.
        if len(best) == 1 and (not same_place or self.best(anchor, best, 1)):
            return best[0]
        return None

    def best(self, anchor: Anchor, places: Sequence[Span], least: float = ALIKE) -> list[Span]:
        """Those places that have the whole quote or, if `least` is below 1, most of it."""
        quoted, span = AnchorSearch(anchor.quote), (len(anchor.prefix), len(anchor.prefix + anchor.exact))
        wanted = quoted._around(span, len(anchor.prefix), len(anchor.suffix))
        sizes = [len(side) for side in wanted]
        places = [place for place in places if self._cuts_word(place) == quoted._cuts_word(span)]
        whole = [place for place in places if self._around(place, *sizes) == wanted]
        if whole or least == 1:
            return whole
        shares = {p: _share(wanted, self._around(p, sizes[0] + SLACK, sizes[1] + SLACK)) for p in places}
        most = max([least, *shares.values()])
        return [place for place in places if shares[place] == most]

    def _around(self, span: Span, before: int, after: int) -> tuple[list[str], list[str]]:
        tokens, starts, ends = self._tokens
        last, first = bisect_right(ends, span[0]), bisect_left(starts, span[1])
        return tokens[max(0, last - before) : last], tokens[first : first + after]

    def _cuts_word(self, span: Span) -> list[bool]:
        return [self._text[at : at + 1].isalnum() for at in (span[0] - 1, span[1])]

    @cached_property
    def _tokens(self) -> tuple[list[str], list[int], list[int]]:
        found = list(_TOKEN.finditer(self._text))
        return [normalize("NFKC", m[0]) for m in found], [m.start() for m in found], [m.end() for m in found]


def _share(wanted: Sequence[list[str]], found: Sequence[list[str]]) -> float:
    """Of the wanted words on both sides. With another number, it is another statement."""
    kept = [
        word
        for one, other in zip(wanted, found, strict=True)
        for start, _, size in SequenceMatcher(None, one, other, autojunk=False).get_matching_blocks()
        for word in one[start : start + size]
    ]
    lost = Counter(word for side in wanted for word in side) - Counter(kept)
    return 0 if any(map(str.isdigit, "".join(lost))) else len(kept) / (len(kept) + lost.total())
