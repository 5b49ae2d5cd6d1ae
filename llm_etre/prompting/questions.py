"""What a strategy asks about one pair."""

from collections.abc import Sequence
from dataclasses import dataclass

from llm_etre.algebra import Scheme
from llm_etre.errors import InputError

EVENTS = ("event_1", "event_2")


@dataclass(frozen=True, slots=True)
class PointQuestion:
    """Which event starts first? (Prompts 1 to 4 of Appendix E)"""

    point: str  # starts or ends
    order: str  # first or later

    def __str__(self) -> str:
        return f"{self.point} {self.order}"


# For each point pair, Table 7's Pi and Pj.
POINT_QUESTIONS = {
    "ss": (PointQuestion("starts", "first"), PointQuestion("starts", "later")),
    "ee": (PointQuestion("ends", "first"), PointQuestion("ends", "later")),
}


def questions_for(asks: str, scheme: Scheme) -> Sequence[PointQuestion | None]:
    """None is the one question for a label. Points that the scheme never reads are not asked about."""
    if asks == "label":
        return [None]
    needed = scheme.prompt_rules.points
    if missing := [point for point in needed if point not in POINT_QUESTIONS]:
        raise InputError(
            f"the scheme {scheme.name} needs the points {', '.join(missing)}, which this strategy does not "
            "ask about; use one that asks for a label, such as classification"
        )
    return [question for point in needed for question in POINT_QUESTIONS[point]]
