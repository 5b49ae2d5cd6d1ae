"""Whether an event happened, by the words around it."""

import re
from collections.abc import Sequence
from enum import StrEnum
from itertools import pairwise

from llm_etre.timeline.words import AUXILIARIES, BE, DETERMINERS, FUTURE, HAVE, MODALS, NOT, Word


class Factuality(StrEnum):
    HAPPENED = "happened"
    NEGATED = "negated"
    PLANNED = "planned"
    HYPOTHETICAL = "hypothetical"


HAPPENED, NEGATED, PLANNED, HYPOTHETICAL = Factuality


def _stems(stems: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{'|'.join(stems.split())})(?:e?s|e?d|ing|e)?")


# What a word says of the event that it governs.
_DID_IT = _stems(
    "manag beg[aiu]nn? start continu proceed happen forc us ceas had cam?e? rose fell remember dar help able "
    "found shown? seen? heard prov turn first last surpris glad happy sorry"
)
_DID_NOT = _stems(
    "fail refus declin neglect forg[eo]t(?:ten)? unable den[yi] avoid(?:ed)? prevent avert cancell? abandon "
    "skipp? miss scrapp? abort without"
)
_MEANS_TO = _stems("plann? schedul postpon propos upcoming forthcoming await recommend expect anticipat due")
_WONDERS = _stems(
    "hop wish fear suspect imagin suppos doubt wonder speculat consider risk possible potential possibly "
    "perhaps maybe likely unlikely seem appear tr[yi] attempt threaten want"
)
_CONDITIONS = frozenset("if unless whether assuming lest".split())
_NOBODY = frozenset("no none nobody nothing neither".split())
_CLAUSE_WORDS = frozenset(
    ", ; : ( ) but because although though while when after before so then since until".split()
)
_JOINS = frozenset(("and", "or", "nor", ","))
REACH = 25  # words; it also keeps the work linear in a sentence without punctuation


def factuality(words: Sequence[Word], i: int, depth: int = 3) -> Factuality:
    """Of the event at `words[i]`, in its sentence."""
    clause = _clause_start(words, i)
    opening = [word.text for word in words[clause:i]]
    is_inverted = opening[:1] in (["had"], ["should"], ["were"]) and clause == 0 and not words[1].is_verb
    is_question = words[-1].text == "?" and words[0].text in AUXILIARIES
    if _CONDITIONS.intersection(opening) or is_inverted or is_question:
        return HYPOTHETICAL
    return (_of_verb if words[i].is_verb else _of_noun)(words, i, clause, depth) if depth else HAPPENED


def _of_verb(words: Sequence[Word], i: int, clause: int, depth: int) -> Factuality:
    first = i  # of its verb group, as in "would not have been"
    while first > max(0, i - REACH) and (words[first - 1].is_adverb or words[first - 1].text in AUXILIARIES):
        first -= 1
    group = [word.text for word in words[first : i + 1]]
    governor = words[first - 1] if first else None
    is_denied = any(a in NOT and b not in ("only", "just") for a, b in pairwise(group))
    if is_denied or {"nearly", "almost"} & set(group) or _has_no_subject(words, clause, first):
        return NEGATED
    if MODALS.intersection(group):
        return HYPOTHETICAL
    if FUTURE.intersection(group):
        return PLANNED
    if governor is None:
        return HAPPENED

    if governor.text == "to" and first > 1:
        above = words[first - 2]
        if above.text in NOT or _DID_NOT.fullmatch(above.text) or above.text == "yet":
            return NEGATED
        if _DID_IT.fullmatch(above.text):
            return factuality(words, first - 2, depth - 1) if above.is_verb else _of_state(words, first - 2)
        return HYPOTHETICAL if _WONDERS.fullmatch(above.text) else PLANNED  # an intention, or a purpose
    if words[i].tag == "VBG" and not BE.intersection(group):
        above_it = words[max(clause, first - 4) : first] if governor.text == "from" else [governor]
        if any(_DID_NOT.fullmatch(word.text) for word in above_it) or _pair_at(words, first) == "instead of":
            return NEGATED
        if _WONDERS.fullmatch(governor.text):
            return HYPOTHETICAL
    if governor.text in _JOINS and first == i:  # "will pack and leave"
        earlier = (j for j in range(first - 2, max(-1, first - 9), -1) if words[j].is_verb)
        twin = next(earlier, None)
        is_plain = words[i].tag in ("VB", "VBP") or governor.text in ("or", "nor")
        is_passive = twin is not None and twin > 0 and words[twin - 1].text in ("be", "been", "have")
        if twin is not None and (is_plain or is_passive):
            return factuality(words, twin, depth - 1)
    for word in words[clause:first]:  # "they fear that it sank"
        if word.is_verb and word.text.startswith(("denie", "deny")):
            return NEGATED
        if _WONDERS.fullmatch(word.text) and not word.text.startswith(
            ("tr", "attempt", "appear", "seem", "want")
        ):
            return HYPOTHETICAL if word.is_verb or word.is_adverb else HAPPENED
    return HYPOTHETICAL if {"possibly", "perhaps", "maybe"} & set(group) else HAPPENED


def _of_noun(words: Sequence[Word], i: int, clause: int, depth: int) -> Factuality:
    first = i  # of its noun phrase
    while first > max(clause, i - 6) and _is_modifier(words[first - 1]):
        first -= 1
    above = [word.text for word in words[max(clause, first - 1) : i]]
    if above[:1] == ["for"] or above[:1] == ["of"]:  # "scheduled for surgery", "no sign of"
        above += [word.text for word in words[max(clause, first - 3) : first - 1]]
    if _NOBODY.intersection(above) or any(map(_DID_NOT.fullmatch, above)):
        return NEGATED
    if any(map(_MEANS_TO.fullmatch, above)):
        return PLANNED
    if any(map(_WONDERS.fullmatch, above)):
        return HYPOTHETICAL
    if first and words[first - 1].is_verb:  # an object shares its verb's lot
        return factuality(words, first - 1, depth - 1)

    last = i + 1  # the verb whose subject it is
    while last < min(len(words) - 1, i + 6) and (words[last].text in AUXILIARIES or words[last].is_adverb):
        last += 1
    if last >= len(words) or words[last].tag == ".":
        return HAPPENED
    verb, after = words[last].text, "".join(word.text for word in words[last + 1 : last + 2])
    if (_DID_NOT.fullmatch(verb) and (last > i + 1 or verb.startswith("cancel"))) or (verb, after) == (
        "called",
        "off",
    ):
        return NEGATED
    if _MEANS_TO.fullmatch(verb) or (verb, after) in (("set", "for"), ("booked", "for")):
        return PLANNED
    is_its_being = verb.startswith(
        ("happen", "occur", "tak", "took", "held", "perform", "done", "start", "beg")
    )
    return factuality(words, last, depth - 1) if is_its_being and words[last].is_verb else HAPPENED


def _of_state(words: Sequence[Word], i: int) -> Factuality:
    """As in "was not able", "will be able"."""
    group = {word.text for word in words[max(0, i - 3) : i]}
    return (
        NEGATED
        if group & NOT
        else PLANNED
        if group & FUTURE
        else HYPOTHETICAL
        if group & MODALS
        else HAPPENED
    )


def _is_modifier(word: Word) -> bool:
    return word.text in DETERMINERS or word.text == "any" or word.tag in ("JJ", "NN", "CD", "POS", "PRP$")


def _has_no_subject(words: Sequence[Word], clause: int, first: int) -> bool:
    """As in "no one was hurt", "none of them came"."""
    subject = []
    for word in reversed(words[clause:first]):
        if word.is_verb or word.text in ("and", "that", "who", "which", "to"):
            break
        subject.append(word.text)
    return bool(subject) and subject[-1] in _NOBODY


def _clause_start(words: Sequence[Word], i: int) -> int:
    earliest = max(0, i - REACH)
    return next((j + 1 for j in range(i - 1, earliest - 1, -1) if words[j].text in _CLAUSE_WORDS), earliest)


def _pair_at(words: Sequence[Word], end: int) -> str:
    return " ".join(word.text for word in words[max(0, end - 2) : end])


def is_earlier(words: Sequence[Word], i: int) -> bool:
    """The past perfect: it happened before the time that the text has reached."""
    group = [word.text for word in words[max(0, i - 3) : i]]
    return (
        words[i].tag in ("VBN", "VBD")
        and "had" in group
        and (group[-1] in HAVE | BE or words[i - 1].is_adverb)
    )
