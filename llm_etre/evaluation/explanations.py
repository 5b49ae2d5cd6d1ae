"""Why a pair got its label, in words. FIRST and SECOND stand for its two events."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from llm_etre.algebra import POINTS, RELATIONS, VAGUE, PointRelation, Rules, Scheme
from llm_etre.algebra.conditions import Condition
from llm_etre.predictions import ABSTAINED, Status
from llm_etre.prompting.questions import EVENTS

FIRST, SECOND = "\ufdd5", "\ufdd6"
Exchange = Mapping[str, Any]  # as in a run's details
_SYMBOLS = dict(zip(RELATIONS, "<>=?", strict=True))
_SWAPPED = ", swapped"


@cache
def points_in_words(cells: tuple[str, ...], status: str) -> tuple[str, ...]:
    """`cells` are a row's relations, in the order of POINTS."""
    return tuple(
        f"the answers disagree on whether {Condition(f'{point} <').in_words(FIRST, SECOND)}"
        if relation is PointRelation.VAGUE and status == Status.CONTRADICTORY
        else Condition(f"{point} {_SYMBOLS[relation]}").in_words(FIRST, SECOND)
        for point, relation in _relations(cells).items()
    )


@cache
def rule_in_words(
    scheme: Scheme, label: str | None, status: str, cells: tuple[str, ...], votes: str, reason: str
) -> str:
    """`reason` is from the run's details. Without one, only what the row itself shows is said."""
    relations = _relations(cells)
    rules = scheme.rules if {"se", "es"} & relations.keys() else scheme.prompt_rules
    if reason:
        for own in (scheme.rules, scheme.prompt_rules) if label else ():
            if reason.endswith(rule := f"{label}: {own.describe(str(label))}"):
                return reason.removesuffix(rule) + _rule(own, str(label))
        return reason
    if votes:
        tally = Counter("no answer" if vote == ABSTAINED else vote for vote in votes.split())
        return "votes: " + ", ".join(f"{vote} {count}" for vote, count in tally.most_common())
    if not (label and rules.conditions and relations.keys() >= set(rules.points)):
        return ""
    if rules.decode(relations) == label:
        return _rule(rules, label)
    return "the label follows from the probabilities, not from these orders" * (status == Status.OK)


def answer_in_words(exchange: Exchange) -> str:
    if (answer := exchange["answer"]) in EVENTS:
        return (FIRST, SECOND)[EVENTS.index(answer) ^ exchange["question"].endswith(_SWAPPED)]
    return str(answer or f"no answer ({exchange['status']})")


def clashes(exchanges: Sequence[Exchange]) -> Iterator[list[int]]:
    """The indices of one sample's answers about one point, wherever they cannot all be true."""
    claims: dict[tuple[object, ...], dict[int, object]] = defaultdict(dict)
    for index, exchange in enumerate(exchanges):
        member, _, question = exchange["question"].rpartition(": ")
        topic, _, order = question.removesuffix(_SWAPPED).partition(" ")
        key, answer = (member, exchange["sample"], topic), exchange["answer"]
        if answer in EVENTS and order in ("first", "later"):  # Table 7
            claims[key][index] = (answer_in_words(exchange) == FIRST) == (order == "first")
        elif answer and topic == "order":  # asked both ways round, it needs two different answers
            opening = next((exchanges[i]["answer"] for i in claims[key]), answer)
            claims[key][index] = (answer == opening) ^ question.endswith(_SWAPPED)
    return (list(own) for own in claims.values() if len(set(own.values())) > 1)


def _relations(cells: Sequence[str]) -> dict[str, PointRelation]:
    return {point: PointRelation(cell) for point, cell in zip(POINTS, cells, strict=True) if cell in _SYMBOLS}


def _rule(rules: Rules, label: str) -> str:
    if label in rules.conditions:
        return f"{label} if {rules.conditions[label].in_words(FIRST, SECOND)}"
    return f"{VAGUE} if the orders fit no other label"
