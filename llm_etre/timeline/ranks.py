"""A partial order as one ranking, with how far each event's place is left open."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence

import numpy as np

from llm_etre.algebra.order import Edge, PointOrder, end, start


def ranks_in(order: PointOrder) -> list[int]:
    """From 1. An event that the order leaves free stands midway between its first and last place."""
    earliest, remaining = order.earliest(), order.remaining()
    middles = [earliest[start(event)] - remaining[start(event)] for event in range(order.events)]
    levels = sorted(set(middles))
    return [bisect_right(levels, middle) for middle in middles]


def extents(order: PointOrder, ranks: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """For each event, the last rank that it lasts through, and the first and last that it could start at."""
    top = max(ranks, default=0) + 1
    below = order.earliest([x for rank in ranks for x in (rank, 0)], 0)
    above = order.remaining([x for rank in ranks for x in (top - rank, 0)], 0)
    first, last = [0] * len(below), [0] * len(below)
    for point, following, _ in order.edges():
        first[following], last[point] = (
            max(first[following], below[point]),
            max(last[point], above[following]),
        )
    for event, rank in enumerate(ranks):
        yield below[end(event)], min(rank, first[start(event)] + 1), max(rank, top - last[start(event)] - 1)


def lasting_edges(ongoing: np.ndarray, ranks: Sequence[int]) -> Iterator[Edge]:
    """For each event, an edge from the last start that it lasts past: where its answers best turn to no."""
    by_rank = np.array(ranks)
    events, others = ongoing[:, :2].astype(int).T
    rows = np.lexsort((by_rank[others], events))
    rows = rows[(by_rank[others] > by_rank[events])[rows]]
    for own in np.split(rows, np.flatnonzero(np.diff(events[rows])) + 1) if len(rows) else ():
        if (gains := np.cumsum(ongoing[own, 2] - 0.5)).max() > 0:
            yield start(int(others[own[gains.argmax()]])), end(int(events[own[0]])), 1
