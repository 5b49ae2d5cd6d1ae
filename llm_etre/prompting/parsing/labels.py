"""The label that a reply gives, read as "event_1 LABEL event_2"."""

import re
from collections.abc import Mapping

from llm_etre.algebra import VAGUE, Scheme
from llm_etre.algebra.scheme import spelling
from llm_etre.prompting.parsing.cleaning import clean
from llm_etre.prompting.parsing.deciding import NEGATION, Claim, Weight, decide

_EVENT = re.compile(r"\bE[12]\b")
_POINT_VERB = re.compile(r"\b(?:(start|beg[aiu]n)|end|finish)(?:s|ed|es)?\b")
_OBJECT = re.compile(
    r"(?: (?:than|to|with|as|in|by|of|the|an?|event|that|was|were|has|had))*(?: \w+){0,2}? (E[12])\b"
)
_IN_NOTATION = re.compile(r"E[12] ?(?:-|[,;] ?E[12])")
_REVERSED_RELATION = re.compile(
    r"relation(?<!\wrelation)\w* (?:between E2 and|(?:from|of) E2 to) E1 ?(?:is:?|:) ?"
)
# A sentence that gives the relation as the second event has it.
_OTHER_SIDE = re.compile(
    r"\b(?:(?:seen |viewed )?from (?:E2|its) ?'?s? (?:side|perspective|point of view|viewpoint|standpoint)"
    r"|from the (?:side|perspective|point of view|viewpoint|standpoint) of E2|(?:seen|viewed) from E2"
    r"|for E2(?= ?(?:[,:.!?;\n]|$))|E2 ?'?s(?= relation)"
    r"|(?:inverse|reversed?|converse|opposite)(?= relation| label))\b"
)
_IT_IS = re.compile(r"\b(?:relation\w*|answer|label|it)(?: (?:is|would be)\b:?| ?:)")
_BOTH_EVENTS = re.compile(r"\b(?:they|both|events|the two)\b")
# All that may stand beside a label that is given on its own.
_FILLER = re.compile(
    r"\b(?:it|it's|this|that|the|is|was|be|they|are|i|think|say|would|most|likely|clearly|probably|definitely"
    r"|happen(?:s|ed)|occur(?:s|red)|comes|came|one|events|both|two|order|correct|relation|therefore|thus|so"
    r"|actually|wait|[a-f]|\d)\b|\W"
)


class LabelParser:
    def __init__(self, scheme: Scheme, words: Mapping[str, str]) -> None:
        """`words` are the ones that the prompt used for the labels."""
        self._mirrors = scheme.mirrors
        self._reads_ends = scheme.rules.points != ("ss",)
        self._phrases = scheme.phrases | {spelling(word): label for label, word in words.items()}
        self._reserved = {word for phrase in self._phrases for word in phrase.split()}
        longest_first = sorted(self._phrases, key=len, reverse=True)
        patterns = ("[ '/-]{1,3}".join(map(re.escape, phrase.split())) for phrase in longest_first)
        self._mention = re.compile(rf"\b(?:{'|'.join(patterns)})\b")
        label = f"(?P<label>{self._mention.pattern})"
        self._notations = [  # BEFORE(E1, E2) and E1 -BEFORE-> E2
            re.compile(rf"{label} ?\( ?(?P<subject>E[12]) ?[,;] ?(?P<object>E[12]) ?\)"),
            re.compile(rf"(?P<subject>E[12]) ?-+ ?{label} ?-+ ?(?P<object>E[12])"),
        ]

    def parse(self, reply: str, first: str, second: str) -> str | None:
        if (
            len(reply) < 40
            and reply.isascii()
            and "?" not in reply
            and (label := self._phrases.get(spelling(reply)))
        ):
            return label
        text = clean(reply, first, second, self._reserved)
        for notation in self._notations if _IN_NOTATION.search(text) else ():
            text = notation.sub(r"\g<subject> \g<label> \g<object>", text)
        text = _REVERSED_RELATION.sub(r"relation: E2 ", text)
        if _OTHER_SIDE.search(text):
            text = re.sub(r"[^.!?;\n]+", _with_its_subject, text)
        return decide(text, self._read)

    def _read(self, clause: str) -> list[Claim]:
        mentions = list(self._mention.finditer(clause))
        claims: list[Claim] = []
        negated = False
        for number, mention in enumerate(mentions):
            start = mentions[number - 1].end() if number else 0
            stop = mentions[number + 1].start() if number + 1 < len(mentions) else len(clause)
            before, after = clause[start : mention.start()], clause[mention.end() : stop]
            # "not before or after" denies both.
            negated = bool(NEGATION.search(before.rpartition(",")[2])) or (
                negated and before.strip() in ("or", ",")
            )
            if not negated and not re.match(
                r" (?:is|would be|does) ?(?:not|n't|wrong|incorrect)| means\b", after
            ):
                claims += self._claim(
                    self._phrases[spelling(mention[0])], clause[: mention.start()], before, after
                )
        return claims

    def _claim(self, label: str, opening: str, before: str, after: str) -> list[Claim]:
        subjects = _EVENT.findall(before) or _EVENT.findall(opening)[:1]
        # The label's object must follow closely: in "after the storm, event_2 ..." it is the storm.
        target = _OBJECT.match(after)
        dangling = not after.partition(",")[0].strip(" )") or bool(NEGATION.match(after.strip()))
        if label == VAGUE or (
            self._mirrors.get(label) == label and len(set(_EVENT.findall(opening + after))) == 2
        ):
            bare = not _FILLER.sub("", before + after)
            return [
                (
                    label,
                    Weight.BARE
                    if bare
                    else Weight.STATEMENT
                    if _is_about_order(opening + after)
                    else Weight.ASIDE,
                )
            ]
        if self._mirrors.get(label) == label and dangling and _BOTH_EVENTS.search(before):
            return [(label, Weight.STATEMENT)]  # "they happen at the same time"
        if target:
            if subjects[-1:] == [target[1]]:
                return []
            reverse = target[1] == "E1"
            # "Before event_1, event_2 happened" still has event_1 as its object.
        elif subjects and dangling:
            if len(set(subjects)) == 2:  # "event_1 and event_2: before"
                return [(label, Weight.STATEMENT)] if subjects[0] == "E1" else []
            reverse = subjects[-1] == "E2"
        elif dangling or not _FILLER.sub("", after):
            return [(label, Weight.ASIDE if _FILLER.sub("", before.rpartition(",")[2]) else Weight.BARE)]
        else:
            return []
        value = self._mirrors.get(label) if reverse else label
        return [(value, self._weight(before or opening, after))]

    def _weight(self, before: str, after: str) -> Weight:
        """ "Starts before" is about one point. It settles a start-point scheme, and no other."""
        own, other = _POINT_VERB.search(before), _POINT_VERB.search(after)
        if not own:
            return Weight.STATEMENT
        spans_the_gap = other is not None and bool(own[1]) != bool(other[1])  # "ends before E2 starts"
        settles = spans_the_gap or (bool(own[1]) and not self._reads_ends)
        return Weight.STATEMENT if settles else Weight.ASIDE


def _with_its_subject(sentence: re.Match[str]) -> str:
    """ "From E2's side, the relation is after" says that E2 is after."""
    plain, is_from_other_side = _OTHER_SIDE.subn("", sentence[0])
    return _IT_IS.sub("E2 is", plain) if is_from_other_side else sentence[0]


def _is_about_order(text: str) -> bool:
    return bool(re.search(r"\bE[12]\b|\b(?:relation\w*|order|timing|sequence|it|events)\b", text))
