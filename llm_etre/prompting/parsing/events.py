"""The event that a reply gives to "which event starts first?" and its kin."""

import re

from llm_etre.prompting.parsing.cleaning import clean
from llm_etre.prompting.parsing.deciding import NEGATION, Claim, Weight, decide
from llm_etre.prompting.questions import EVENTS

_NAMES = dict(zip(("E1", "E2"), EVENTS, strict=True))
_OTHER = {"E1": "E2", "E2": "E1"}
_EVENT = re.compile(r"\bE[12]\b")
_ORDER = re.compile(
    r"\b(?:(followed by|first|earlier|earliest|before|sooner|prior|precede[sd](?! by))"
    r"|preceded by|later|last|latest|after|afterwards|second|follow(?:s|ed))\b"
)
_POINTS = {
    "starts": re.compile(r"\b(?:start(?:s|ed)?|beg[aiu]ns?)\b"),
    "ends": re.compile(r"\b(?:end(?:s|ed)?|finish(?:es|ed)?|stop(?:s|ped)?)\b"),
}
_NEITHER = re.compile(
    r"\b(?:neither|both|same time|simultaneous(?:ly)?|unclear|unknown|"
    r"(?:cannot|can't|not possible to|impossible to) (?:be )?(?:determined?|tell|say|known?))\b"
)
_FILLER = re.compile(
    r"\b(?:it|it's|that|the|is|was|be|i|think|say|would|likely|clearly|does|did|event|actually|wait)\b|\W"
)


class EventParser:
    def __init__(self, point: str, order: str) -> None:
        self._point, self._order = point, order  # starts or ends; first or later

    def parse(self, reply: str, first: str, second: str) -> str | None:
        if reply in EVENTS:
            return reply
        text = clean(reply, first, second)
        text = re.sub(r"(?m)(^|answer(?::| is)) ?([12])\.? ?\Z", r"\1 E\2", text)
        return decide(text, self._read)

    def _read(self, clause: str) -> list[Claim]:
        clause = re.sub(r"^(?:between|of) E[12] and E[12],?", "", clause)
        if _NEITHER.search(clause):
            return [(None, Weight.STATEMENT)]
        if re.search(r"\bE[12] (?:or|and|/) E[12]\b", clause):
            return []
        parts = re.split(r",|\band\b", clause)
        # "After event_1, event_2 starts" is one statement; "event_1 first, event_2 later" is two.
        if re.match(r"(?:before|after)\b", clause):
            parts = [clause]
        return [claim for part in parts for claim in self._claim(part.strip())]

    def _claim(self, part: str) -> list[Claim]:
        events, order = list(_EVENT.finditer(part)), _ORDER.search(part)
        if not events or NEGATION.search(part):
            return []
        if order is None:
            if len({event[0] for event in events}) > 1:
                return []
            return [
                (_NAMES[events[0][0]], Weight.ASIDE if _FILLER.sub("", _EVENT.sub("", part)) else Weight.BARE)
            ]

        before = [event[0] for event in events if event.end() <= order.start()]
        after = [event[0] for event in events if event.start() >= order.end()]
        takes_object = order[0] not in ("first", "last", "second", "earliest", "latest", "afterwards") and (
            order[0] not in ("earlier", "later", "sooner") or part[order.end() :].startswith(" than")
        )
        if takes_object and not after and part[order.end() :].strip() not in ("", "that", "the other", "it"):
            return []  # before something else
        subject = before[-1] if before else _OTHER[after[0]] if takes_object else after[0]
        if takes_object and after[:1] == [subject]:
            return []
        says_first = bool(order[1])
        answer = subject if says_first == (self._order == "first") else _OTHER[subject]
        # A statement about the other point answers another question, unless it puts one event wholly first.
        named = {point for point, verb in _POINTS.items() if verb.search(part)}
        if named and self._point not in named:
            return []
        if len(named) == 2 and bool(_POINTS["ends"].search(part, 0, order.start())) != says_first:
            return []  # "starts before event_2 ends" leaves the order open
        return [(_NAMES[answer], Weight.STATEMENT)]
