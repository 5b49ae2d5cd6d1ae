"""From the tags of a document's tokens to the words of its events and time expressions."""

import re
from bisect import bisect_right
from itertools import groupby, product

import numpy as np

from llm_etre.annotations import Timex
from llm_etre.dates.normaliser import is_understood
from llm_etre.dates.periods import REFS, period
from llm_etre.documents import Span
from llm_etre.encoder.passages import Tokenised
from llm_etre.encoder.reading_heads import BEGINS, FIRST_REF, INSIDE

POSSIBLE = 0.1  # the probability at which a token may go on a time expression
REACH = 6  # tokens by which one may grow on each side
_WORD = re.compile(r"[\w\u0300-\u036f]+(?:[-/'\u2019](?!s\b)[\w\u0300-\u036f]+)*")
_WORD_OR_NUMBER = re.compile(r"[^\W\d_]+|\d+(?:[.:/]\d+)*(?:s\b)?")
_TRIMMED = re.compile(r"(?s)['\u2019]?\w(?:.*[\w.)\]])?")  # without a bullet, a heading's mark or a comma


def event_spans(text: str, tokenised: Tokenised, probabilities: np.ndarray) -> list[Span]:
    """The words in which a token starts an event. `probabilities` has one for each token."""
    words = [word.span() for word in _WORD.finditer(text)]
    found = set()
    for token in np.flatnonzero(probabilities > 0.5):
        place = bisect_right(words, tokenised.starts[token], key=lambda word: word[1])
        if place < len(words) and words[place][0] < tokenised.ends[token]:
            found.add(words[place])
    return sorted(found)


def timex_spans(text: str, tokenised: Tokenised, tags: np.ndarray) -> list[Span]:
    """`tags` is (tokens, tags). Where the tags are in doubt, the longest words that can be read win.

    An expression never shrinks to a part that can be read, since that part's value may be wrong.
    """
    goes_on = np.append(False, (tags[1:, INSIDE] > POSSIBLE) & (_within(tags[:-1]) > POSSIBLE))
    goes_on[[tokenised.token_at(offset) for offset in tokenised.lines]] = False
    spans: list[Span] = []
    for first, last in _runs(tags):
        left, right = first, last
        while first - left < REACH and goes_on[left]:
            left -= 1
        while right - last < REACH and right + 1 < len(tags) and goes_on[right + 1]:
            right += 1
        own = _whole(text, tokenised.starts[first], tokenised.ends[last])
        if spans and own[1] <= spans[-1][1]:
            continue
        wider = {
            _whole(text, tokenised.starts[a], tokenised.ends[b])
            for a, b in product(range(left, first + 1), range(last, right + 1))
        }
        readable = (
            s for s in wider if not (spans and s[0] < spans[-1][1]) and is_understood(text[slice(*s)])
        )
        start, end = max(readable, key=lambda span: (span[1] - span[0], span), default=own)
        spans.append((spans.pop()[0] if spans and start < spans[-1][1] else start, end))
    return [match.span() for span in spans if (match := _TRIMMED.search(text, *span))]


def underspecified_times(text: str, tokenised: Tokenised, tags: np.ndarray) -> list[Timex]:
    """Such as "now" and "in recent years"."""
    refs, found = tags[:, FIRST_REF:], dict[Span, Timex]()
    tokens = np.flatnonzero(refs.sum(1) > 0.5).tolist()
    for _, run in groupby(enumerate(tokens), lambda pair: pair[1] - pair[0]):
        own = [token for _, token in run]
        span = _whole(text, tokenised.starts[own[0]], tokenised.ends[own[-1]])
        if match := _TRIMMED.search(text, *span):
            found[match.span()] = Timex(match.span(), period(REFS[refs[own].sum(0).argmax()]))
    return list(found.values())


def _within(tags: np.ndarray) -> np.ndarray:
    return np.asarray(tags[:, BEGINS] + tags[:, INSIDE])


def _runs(tags: np.ndarray) -> list[tuple[int, int]]:
    """The first and last tokens of the likeliest expressions."""
    runs: list[tuple[int, int]] = []
    for token in np.flatnonzero(_within(tags) > 0.5).tolist():
        goes_on = runs and runs[-1][1] == token - 1 and tags[token, INSIDE] > tags[token, BEGINS]
        runs.append((runs.pop()[0] if goes_on else token, token))
    return runs


def _whole(text: str, start: int, end: int) -> Span:
    """No expression starts or ends inside a word or a number."""
    for run in _WORD_OR_NUMBER.finditer(text, max(0, start - 20), end + 20):
        if run.start() < end and start < run.end():
            start, end = min(start, run.start()), max(end, run.end())
    return start, end
