"""Table 7: a point relation from the answers to "which first?" and "which later?".

An answer is `event_1`, `event_2`, or None for the paper's φ. Table 8 is each scheme's `prompt_rule`.
"""

from collections.abc import Mapping

from llm_etre.algebra import RELATIONS, PointRelation
from llm_etre.prompting.questions import EVENTS

_E1, _E2 = EVENTS
TABLE_7: dict[tuple[str | None, str | None], PointRelation] = {
    **dict.fromkeys([(_E1, _E2), (_E1, None), (None, _E2)], PointRelation.BEFORE),
    **dict.fromkeys([(_E2, _E1), (None, _E1), (_E2, None)], PointRelation.AFTER),
}


def point_relation(first: str | None, later: str | None) -> PointRelation:
    return TABLE_7.get((first, later), PointRelation.VAGUE)


def point_distribution(first: Mapping[str | None, float], later: Mapping[str | None, float]) -> list[float]:
    """Table 7 over the two answers' probabilities, taken as independent; in the order of RELATIONS."""
    mass = dict.fromkeys(RELATIONS, 0.0)
    for one, p in first.items():
        for other, q in later.items():
            mass[point_relation(one, other)] += p * q
    return list(mass.values())
