"""Which of a reply's statements is its decision. The same for labels and for events."""

import re
from collections.abc import Callable, Iterator
from enum import IntEnum


class Weight(IntEnum):
    ASIDE = 1  # names an answer without saying that it is one
    STATEMENT = 2  # "event_1 happened before event_2"
    BARE = 3  # "Before."
    ANNOUNCED = 4  # "Answer: before"


Claim = tuple[str | None, Weight]  # None is an answer outside the choices, such as "neither"
ClauseReader = Callable[[str], list[Claim]]

NEGATION = re.compile(r"\b(?:not|no|never|neither|nor|cannot|rather than|instead of|than just)\b|n't\b")
_ANNOUNCEMENT = re.compile(
    r"\b(?:answer|label|conclusion|verdict|choice|(?P<describes>relation(?:ship)?|option|result))\b"
    r"(?: (?:between|from|of|to|for)\b[^:.\n]{0,60}?)?"
    r"(?: ?(?::|=| -)| (?:is|would be|should be|must be|will be)\b:?)\s*"
    r"|\bi (?:would )?(?:choose|pick|select|go with)\b:?\s*"
)
_CONCLUSION = re.compile(r"\b(?:therefore|thus|hence|so|overall|in conclusion|in summary|consequently)\b")
_REVISION = re.compile(r"\b(?:actually|wait|however|in fact)\b")
# At the start of a clause. A retraction takes back all that went before, and second thoughts may.
_CORRECTION = re.compile(
    r"(?:(?<=[.!?,;:(\n\u2013\u2014-])|(?<=\bbut)) ?(?:"
    r"(?P<retracts>(?:wait|actually|sorry|oh|hmm+)[ ,.!-]{1,4}(?P<no>no)(?= ?(?:[,.:;!\n\u2013\u2014-]|$))"
    r"|no,? (?:wait|sorry)|scratch that|correction ?:|my mistake|that(?:'s| is| was) (?:wrong|incorrect))"
    r"|wait|actually|sorry|i meant?|on reflection|on second thoughts?)(?!\w)[ ,.:;!\u2013\u2014-]*"
)
# Brackets after a word, unless they hold an event's name, the answer or a correction.
_REMARK = re.compile(
    r"[ (](?<=[\w.].)(?<!\bis.)(?<!\bbe.)(?:(?<=\()|(?<= ) ?\()"
    r"(?! ?E[12] ?\)| ?(?:wait|actually|sorry)\b|[^()]{0,20}\banswer\b)[^()\n]{0,300}\)"
)
_HEDGE = re.compile(
    r"\b(?:if|whether|could|might|may|either|suppose|would mean|unless|options|choices|one of"
    r"|let's|need to)\b"
)
_SENTENCE = re.compile(r"[^.!?\n]+[.!?]*")
_CLAUSE_BREAK = re.compile(
    r";|\b(?:but|while|whereas|although|though|because|since|as it|which)\b| - |[\u2013\u2014]"
)
_REASON = re.compile(
    r"\b(?:because|since|given that|as (?:it|the|E[12])|meaning|which means)\b|,? as\b|\(|;| - "
)


def decide(text: str, read: ClauseReader) -> str | None:
    """What the reply says after it last corrects itself. A remark in brackets counts if nothing else does."""
    text = re.sub(r"\((or\b[^()\n]{0,300})\)", r"\1", text)  # a second answer is no remark
    plain = _REMARK.sub("", text)
    return _last_word(plain, read) or (_last_word(text, read) if plain != text else None)


def _last_word(text: str, read: ClauseReader) -> str | None:
    for correction in reversed(list(_CORRECTION.finditer(text))[-5:]):
        if found := _decision(text[correction.end() :], read):
            return found
        if correction["retracts"]:  # to a question of yes or no, "wait, no" is the new answer
            return _decision(correction["no"] or "", read)
    return _decision(text, read)


def _decision(text: str, read: ClauseReader) -> str | None:
    """The last announced answer; or else the weightiest claim, if those of its weight agree."""
    announcements = [
        (each, re.split(r"[.!?\n]", text[max(0, each.start() - 200) : each.start()])[-1])
        for each in reversed(list(_ANNOUNCEMENT.finditer(text))[-20:])
    ]
    # Explanations also say "the relation is ...", so that yields to "the answer is ..." unless it concludes.
    announcements.sort(key=lambda each: bool(each[0]["describes"]) and not _CONCLUSION.search(each[1]))
    for announcement, opening in announcements:
        sentence = _SENTENCE.search(text, announcement.end())
        if (
            not sentence
            or sentence[0].endswith("?")
            or re.search(r"\b(?:if|whether|what|possible)\b", opening)
        ):
            continue
        # What follows "because" argues, and may name any label.
        for part in (_REASON.split(sentence[0])[0], sentence[0]):
            if claims := [] if NEGATION.search(opening[-12:]) else _claims(part, read):
                top = max(weight for _, weight in claims)
                values = {value for value, weight in claims if weight >= min(top, Weight.STATEMENT)}
                return values.pop() if len(values) == 1 and " or " not in part else None

    best: list[str | None] = []
    heaviest = Weight.STATEMENT
    for sentence in _SENTENCE.finditer(text):
        for value, weight, final in _weighed(sentence[0], read):
            if weight >= Weight.STATEMENT and final:
                best, heaviest = [value], max(weight, heaviest, Weight.BARE)
            elif weight > heaviest:
                best, heaviest = [value], weight
            elif weight == heaviest:
                best.append(value)
    return best[0] if len(set(best)) == 1 else None


def _claims(sentence: str, read: ClauseReader) -> list[Claim]:
    return [claim for clause in _CLAUSE_BREAK.split(sentence) for claim in read(clause.strip(" .!,:"))]


def _weighed(sentence: str, read: ClauseReader) -> Iterator[tuple[str | None, Weight, bool]]:
    """A sentence's claims, and whether each concludes or revises, which replaces all before it."""
    if sentence.endswith("?"):
        return
    *before, last = _CONCLUSION.split(sentence)
    concluded = _claims(last, read) if before and not _HEDGE.search(last) else []
    claims = concluded or ([] if _HEDGE.search(sentence) else _claims(sentence, read))
    agreed = len({value for value, weight in claims if weight >= Weight.STATEMENT}) == 1
    final = agreed and bool(concluded or _REVISION.search(sentence))
    for value, weight in claims:
        yield value, weight, final
