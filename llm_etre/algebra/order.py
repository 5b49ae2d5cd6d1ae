"""A partial order of time points, which takes only what fits what it already holds."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import cache
from heapq import heapify, heappop, heappush

from llm_etre.algebra.points import INTERVAL_RELATIONS, POINTS, PointRelation
from llm_etre.algebra.rules import Rules

Edge = tuple[int, int, int]  # a point, one that is not earlier, and 1 if that is strictly later or else 0
Signs = Mapping[str, frozenset[int]]  # by point pair, the possible signs of (first's time - second's time)

SIGN = {PointRelation.BEFORE: -1, PointRelation.EQUAL: 0, PointRelation.AFTER: 1}
_RELATION = {sign: relation for relation, sign in SIGN.items()}
_ROOM = 1 << 256  # between two points' first times; an edge that moves points uses up a few bits of it


def start(event: int) -> int:
    return 2 * event


def end(event: int) -> int:
    return 2 * event + 1


@cache
def signs_of(rules: Rules, label: str) -> Signs:
    """What a label says about points. An order cannot hold "one of these is strict", so then all are."""
    states = {tuple(SIGN.get(relation) for relation in state) for state in rules.states(label)}
    holding = INTERVAL_RELATIONS & states
    signs = [frozenset(column) for column in zip(*holding, strict=True)]
    if not holding:
        return {}
    if {r for r in INTERVAL_RELATIONS if all(map(frozenset.__contains__, signs, r))} != holding:
        signs = [each - {0} if len(each) == 2 and 0 in each else each for each in signs]
    return dict(zip(POINTS, signs, strict=True))


def edges_of(first: int, second: int, signs: Signs) -> list[Edge]:
    edges = []
    for point, possible in signs.items():
        a, b = start(first) + (point[0] == "e"), start(second) + (point[1] == "e")
        edges += [(a, b, int(0 not in possible))] * (1 not in possible)
        edges += [(b, a, int(0 not in possible))] * (-1 not in possible)
    return edges


class PointOrder:
    """Events' starts and ends, numbered by `start` and `end`, and after them a chain of fixed moments.

    Each point has a time that satisfies every edge, which bounds the search for a contradiction. A new edge
    moves only the points that are then too early, into the gap behind its source, so no push ripples on.
    """

    def __init__(self, events: int, moments: int = 0) -> None:
        self.events = events
        self._times = [point * _ROOM for point in range(2 * events + moments)]
        self._next: list[list[tuple[int, int]]] = [[] for _ in self._times]
        self.add((start(event), end(event), 1) for event in range(events))

    def moment(self, number: int) -> int:
        return 2 * self.events + number

    def add(self, edges: Iterable[Edge]) -> bool:
        """All of them, or none if they contradict the order."""
        added: list[Edge] = []
        for edge in edges:
            if not self._make_room(*edge):
                self.remove(added)
                return False
            self._next[edge[0]].append(edge[1:])
            added.append(edge)
        return True

    def remove(self, edges: Iterable[Edge]) -> None:
        for point, *rest in edges:
            self._next[point].remove((rest[0], rest[1]))

    def implies(self, edge: Edge, patience: int | None = None) -> bool:
        """False also where the search has seen `patience` points."""
        source, goal, strict = edge
        # The latest point first: by breadth, a path through the dates would wait for all that hangs on them.
        latest, best, queue = self._times[goal], {source: 0}, [(0, source)]
        while queue and (patience is None or len(best) < patience):
            point = heappop(queue)[1]
            for following, step in self._next[point]:
                gained = best[point] | step
                if following == goal and gained >= strict:
                    return True
                if self._times[following] <= latest and best.get(following, -1) < gained:
                    best[following] = gained
                    heappush(queue, (-self._times[following], following))
        return False

    def relations(self, first: int, second: int) -> dict[str, PointRelation]:
        """What follows for two events."""
        return {
            point: next(
                (
                    _RELATION[sign]
                    for sign in (-1, 1, 0)
                    if all(map(self.implies, edges_of(first, second, {point: frozenset({sign})})))
                ),
                PointRelation.VAGUE,
            )
            for point in POINTS
        }

    def earliest(self, least: Sequence[int] = (), step: int = 1) -> list[int]:
        """Each point's first possible time, if it is at least `least` and a strict edge takes `step`."""
        times = [*least, *[0] * (len(self._times) - len(least))]
        return _longest_paths(self._next, self._times, times, step)

    def remaining(self, least: Sequence[int] = (), step: int = 1) -> list[int]:
        """`earliest` from the other end. By default, the most strict edges that lie ahead of each point."""
        previous: list[list[tuple[int, int]]] = [[] for _ in self._next]
        for point, following, strict in self.edges():
            previous[following].append((point, strict))
        lengths = [*least, *[0] * (len(previous) - len(least))]
        return _longest_paths(previous, [-time for time in self._times], lengths, step)

    def edges(self) -> list[Edge]:
        return [
            (point, following, strict) for point, own in enumerate(self._next) for following, strict in own
        ]

    def copy(self) -> "PointOrder":
        other = copy(self)
        other._times, other._next = list(self._times), list(map(list, self._next))
        return other

    def _make_room(self, source: int, target: int, strict: int) -> bool:
        times, floor = self._times, self._times[source]
        if times[target] >= floor + strict:
            return True
        if source == target or self.implies((target, source, 1 - strict)):
            return False
        # For each point that must move, the most strict edges between the source and it.
        levels, queue, ceiling = {target: strict}, [(times[target], target)], None
        while queue:
            point = heappop(queue)[1]
            for following, step in self._next[point]:
                if (time := times[following]) > floor:
                    ceiling = time if ceiling is None else min(ceiling, time)
                elif following not in levels or levels[following] < levels[point] + step:
                    if following not in levels or time == times[point]:
                        heappush(queue, (time, following))
                    levels[following] = levels[point] + step
        gap = _ROOM if ceiling is None else min(_ROOM, (ceiling - floor) // (max(levels.values()) + 1))
        if not gap:
            places = {time: place for place, time in enumerate(sorted(set(times)))}
            times[:] = [places[time] * _ROOM for time in times]
            return self._make_room(source, target, strict)
        for point, level in levels.items():
            times[point] = floor + level * gap
        return True


def _longest_paths(
    edges: Sequence[Sequence[tuple[int, int]]], order: Sequence[int], lengths: list[int], step: int
) -> list[int]:
    """`order` never falls along an edge, so only points that may be equal are visited twice."""
    queue = list(zip(order, range(len(order)), strict=True))
    heapify(queue)
    while queue:
        place, point = heappop(queue)
        for following, strict in edges[point]:
            if lengths[following] < lengths[point] + strict * step:
                lengths[following] = lengths[point] + strict * step
                if order[following] == place:
                    heappush(queue, (place, following))
    return lengths
