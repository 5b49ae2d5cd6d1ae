"""Events in unmarked text: verbs and a list of nouns, or a user's terms."""

import re
from collections.abc import Iterable, Iterator, Sequence

from llm_etre.documents import Span
from llm_etre.timeline.words import AUXILIARIES, Word

# Nouns that name an occurrence in nearly every use.
_NOUNS = """
accident acquisition admission agreement announcement appeal appointment arraignment arrest arrival
assassination assault attack attempt audit bankruptcy battle biopsy birth blast bombing breach campaign
capture ceremony clash collapse collision conference coup crash crisis death decision decline defeat
delay delivery demonstration departure deployment diagnosis discharge discovery dispute earthquake
election eruption evacuation examination execution explosion expulsion failure fall festival fight
fighting fire flight flood funeral hearing incident injury inspection interview invasion investigation
kidnapping killing landslide launch leak loss march massacre meeting merger murder negotiation operation
outage outbreak procedure protest raid rally recession recovery referendum removal repair request rescue
resignation response return reunion revolution riot robbery rollback ruling scan search shooting shutdown
slaying speech storm strike summit surgery takeover talks testimony theft threat transfer trial trip
upgrade victory violence visit vote war warning wedding withdrawal
"""
_OPENING = re.compile(r"\w+|\S")
EVENT_NOUNS = frozenset(_NOUNS.split())
_NO_EVENTS = AUXILIARIES | frozenset(
    "according including based regarding concerning following depending known named located related "
    "include includes included seem seems seemed mean means need needs let lets like dated pending".split()
)


def detect(words: Sequence[Word]) -> Iterator[Span]:
    for i, word in enumerate(words):
        following = words[i + 1] if i + 1 < len(words) else None
        is_modifier = following and following.tag in ("NN", "NNS")  # "election officials"
        if word.tag.startswith("VB"):
            is_future = (
                word.text == "going" and following and following.text == "to" and _verb_at(words, i + 2)
            )
            if word.text not in _NO_EVENTS and not is_future and not _is_adjective(words, i):
                yield word.start, word.end
        elif word.tag in ("NN", "NNS") and _is_event_noun(word.text) and not is_modifier:
            yield word.start, word.end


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


def _is_event_noun(text: str) -> bool:
    return bool(
        {text, text.removesuffix("s"), text.removesuffix("es"), re.sub("ies$", "y", text)} & EVENT_NOUNS
    )


def _verb_at(words: Sequence[Word], i: int) -> bool:
    return i < len(words) and words[i].is_verb


def _is_adjective(words: Sequence[Word], i: int) -> bool:
    """A participle between a preposition or adjective and its noun, as in "of armed men"."""
    if words[i].tag != "VBN" or not 0 < i < len(words) - 1:
        return False
    return words[i + 1].tag in ("NN", "NNS") and words[i - 1].tag in ("IN", "JJ", "CD", "DT", "POS", "PRP$")
