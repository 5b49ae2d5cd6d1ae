"""Entries in one order: by their dates, and within what those leave open, as each document orders them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from heapq import heapify, heappop, heappush
from itertools import pairwise
from math import inf

from llm_etre.timeline.chronology.result import (
    DAY,
    Bounds,
    DocumentSummary,
    Entry,
    Mention,
    Range,
    agree,
    meet,
)


def place(documents: Sequence[DocumentSummary], groups: Sequence[Sequence[Mention]]) -> list[Entry]:
    """Each group is the mentions of one event."""
    groups = [_leader_first(group) for group in groups]
    numbers = {mention: number for number, group in enumerate(groups) for mention in group}
    ranges = [_common_range(group) for group in groups]
    # A mention that disagrees with its entry says nothing about where its document's other events go.
    chains = [
        [numbers[m] for m in document.mentions if meet(m.range, ranges[numbers[m]])] for document in documents
    ]
    # As in a document, times without a zone are taken to be in the first zone that is named.
    zone = next((document.zone for document in documents if document.zone is not None), 0)
    shifts = [0 if (own := documents[group[0].document].zone) is None else zone - own for group in groups]
    shifted = [
        (lower + shift * bool(lower % DAY), upper + shift * bool(upper % DAY))
        for (lower, upper), shift in zip(ranges, shifts, strict=True)
    ]
    moments = _at_days_end(_moments(shifted, chains), shifted, chains, [bool(g[0].period) for g in groups])
    return [Entry(groups[n], _bounds(ranges[n])) for n in _in_order(moments, chains)]


def _leader_first(group: Sequence[Mention]) -> list[Mention]:
    """A date that the user corrected leads. Otherwise an exact one that most mentions allow, or the first."""
    dates = [own for mention in group if (own := mention.period)]
    votes = {own: sum(agree(own, other) for other in dates) for own in set(dates)}

    def standing(mention: Mention) -> tuple[float, ...]:
        own = mention.period
        if "date" in (mention.row.get("corrected") or "").split():
            return -1, 0, 0
        if own is None:
            return 2, 0, 0
        is_vague = any(own.holds(other) and not other.holds(own) for other in votes)
        return is_vague, -votes[own], own.end - own.start

    leader = min(group, key=standing)
    return [leader, *(mention for mention in group if mention is not leader)]


def _bounds(own: Range) -> Bounds:
    return None if own[0] == -inf else int(own[0]), None if own[1] == inf else int(own[1])


def _common_range(group: Sequence[Mention]) -> Range:
    common = group[0].range
    for mention in group[1:]:
        common = meet(common, mention.range) or common
    return common


def _moments(ranges: Sequence[Range], chains: Sequence[Sequence[int]]) -> list[float]:
    """For each entry, a moment within its range by which to sort it; `inf` if nothing places it.

    It follows what its documents put before it. With nothing dated before it, it stands just before the next.
    """
    moments = [lower for lower, _ in ranges]
    for _ in range(2):  # the second round carries what a shared entry learnt into the other documents
        for earlier, later in (pair for chain in chains for pair in pairwise(chain)):
            moments[later] = max(moments[later], min(moments[earlier], ranges[later][1] - 1))
    is_open = [moment == -inf for moment in moments]
    moments = [upper - 1 if own else m for m, own, (_, upper) in zip(moments, is_open, ranges, strict=True)]
    for _ in range(2):
        for later, earlier in (pair for chain in chains for pair in pairwise(reversed(chain))):
            if is_open[earlier]:
                moments[earlier] = min(moments[earlier], moments[later])
    return moments


def _at_days_end(
    moments: Sequence[float],
    ranges: Sequence[Range],
    chains: Sequence[Sequence[int]],
    is_dated: Sequence[bool],
) -> list[float]:
    """An undated entry waits for the other documents' dated ones of its day, so that a day reads as one."""
    late = [
        moment if own or moment == inf else min(moment - moment % DAY + DAY, upper) - 1
        for moment, own, (_, upper) in zip(moments, is_dated, ranges, strict=True)
    ]
    for _ in range(2):
        for later, earlier in (pair for chain in chains for pair in pairwise(reversed(chain))):
            late[earlier] = max(moments[earlier], min(late[earlier], late[later]))
    return late


def _in_order(moments: Sequence[float], chains: Sequence[Sequence[int]]) -> Iterator[int]:
    """Entries of one moment keep every document's order. Where two contradict each other, the first wins."""
    places: dict[int, int] = {}
    following, waits = defaultdict(list), [0] * len(moments)
    for chain in chains:
        own = list(dict.fromkeys(chain))
        for entry in own:
            places.setdefault(entry, len(places))
        for earlier, later in pairwise(sorted(own, key=moments.__getitem__)):
            if moments[earlier] == moments[later]:
                following[earlier].append(later)
                waits[later] += 1
    heap = [(moment, bool(waits[n]), places[n], n) for n, moment in enumerate(moments)]
    heapify(heap)
    done = set()
    while heap:
        if (entry := heappop(heap)[-1]) not in done:
            done.add(entry)
            yield entry
            for later in following[entry]:
                waits[later] -= 1
                if not waits[later]:
                    heappush(heap, (moments[later], False, places[later], later))
