"""What a strategy asks about one pair."""

from dataclasses import dataclass, replace
from itertools import product

from llm_etre.algebra import Rules, Scheme
from llm_etre.errors import InputError
from llm_etre.prompting.strategies import Strategy

EVENTS = ("event_1", "event_2")
_NOUNS = {"s": "start", "e": "end"}


@dataclass(frozen=True, slots=True)
class Question:
    name: str
    template: str
    choices: tuple[str, ...] = ()  # none for a label; log-odds are of the first against the last
    variables: tuple[tuple[str, str], ...] = ()
    point: str | None = None  # the point pair that it is about; None for a cue
    means_before: bool = True  # whether the first choice speaks for the first event being earlier
    swapped: bool = False  # asked with the events in the other order

    def __str__(self) -> str:
        return self.name + ", swapped" * self.swapped


def rules_for(strategy: Strategy, scheme: Scheme) -> Rules:
    """Table 8 where a strategy knows only starts and ends, and cannot say "equal"."""
    return scheme.prompt_rules if strategy.asks in ("points", "order") else scheme.rules


def can_answer(strategy: Strategy, scheme: Scheme) -> bool:
    return strategy.asks not in ("points", "order") or set(scheme.prompt_rules.points) <= {"ss", "ee"}


def questions_for(strategy: Strategy, scheme: Scheme, with_cues: bool) -> list[Question]:
    """Points that the scheme never reads are not asked about. The swapped questions come last."""
    points, template = rules_for(strategy, scheme).points, strategy.template
    if not can_answer(strategy, scheme):
        raise InputError(
            f"the scheme {scheme.name} compares a start with an end, which this strategy does not ask "
            "about; use table-1, passage or classification"
        )
    match strategy.asks:
        case "points":  # Table 7's Pi and Pj
            verbs = {"ss": "starts", "ee": "ends"}
            questions = [
                Question(
                    f"{verbs[point]} {order}",
                    template,
                    EVENTS,
                    (("point", verbs[point]), ("order", order)),
                    point,
                    order == "first",
                )
                for point, order in product(points, ("first", "later"))
            ]
        case "could":  # Table 1's Q1 and Q2
            needed = {*points, *(point[::-1] for point in points if strategy.both_orders)}
            questions = [
                Question(
                    f"{point} {order}",
                    template,
                    strategy.choices or ("yes", "no"),
                    (("point1", _NOUNS[point[0]]), ("point2", _NOUNS[point[1]]), ("order", order)),
                    point,
                    order == "earlier",
                )
                for point, order in product(sorted(needed), ("earlier", "later"))
            ]
        case "order":
            questions = [Question("order", template, strategy.choices or ("before", "after"), point="ss")]
            cues = strategy.cues.items() if with_cues else ()
            questions += [Question(name, cue.template, cue.choices) for name, cue in cues]
        case _:
            questions = [Question(strategy.asks, template)]
    return questions + [replace(q, swapped=True) for q in questions if strategy.both_orders]
