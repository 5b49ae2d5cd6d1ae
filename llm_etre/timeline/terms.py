"""A user's terms in a text."""

import re
from collections.abc import Iterable

from llm_etre.documents import Span

_OPENING = re.compile(r"\w+|\S")


def find_terms(text: str, terms: Iterable[str]) -> list[Span]:
    """Whole words in any letter case. Of terms that overlap, the first and then the longest."""
    phrases = sorted({" ".join(term.lower().split()) for term in terms} - {""}, key=len, reverse=True)
    by_opening: dict[str, list[re.Pattern[str]]] = {}
    for phrase in phrases:
        pattern = re.compile(r"\s+".join(map(re.escape, phrase.split())) + r"(?!\w)", re.IGNORECASE)
        by_opening.setdefault(_OPENING.findall(phrase)[0], []).append(pattern)
    spans: list[Span] = []
    for opening in _OPENING.finditer(text):
        if not spans or opening.start() >= spans[-1][1]:
            matches = (p.match(text, opening.start()) for p in by_opening.get(opening[0].lower(), ()))
            spans += [match.span() for match in filter(None, matches)][:1]
    return spans
