"""Pins, dates and predictions as one partial order, in which each outranks the next."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from zlib import crc32

from llm_etre.algebra import RELATIONS, VAGUE, PointRelation, Scheme
from llm_etre.algebra.order import SIGN, Edge, PointOrder, edges_of, end, start
from llm_etre.documents import Event, Span
from llm_etre.model_card import ModelCard
from llm_etre.predictions import Prediction, Status
from llm_etre.predictors.consistency import priority, settle
from llm_etre.timeline.anchoring import Anchor
from llm_etre.timeline.pins import Pinned
from llm_etre.timeline.reading import Reading
from llm_etre.timeline.result import PlacedEvent, Relation, Timeline
from llm_etre.timeline.wording import by_wording

SURE = 0.5  # what a point relation needs where the label does not speak of that point
PATIENCE = 1000  # points that a search for another path may see; past that an edge counts as direct


def order_events(
    reading: Reading,
    predictions: Sequence[Prediction],
    pins: Sequence[Pinned],
    scheme: Scheme,
    model_card: ModelCard,
) -> Timeline:
    events = reading.document.events
    numbers = {event.span: number for number, event in enumerate(events)}
    order, anchors = _pinned_and_dated(reading, pins, numbers)

    pinned = {frozenset((pin.first, pin.second)) for pin in pins}
    free = [
        p
        for p in by_wording(predictions, reading.stated)
        if frozenset((p.pair.first, p.pair.second)) not in pinned
    ]
    settled = sorted(settle(order, free, numbers), key=lambda item: priority(item[0]))
    for prediction, edges in settled:
        for more in _further_edges(prediction, numbers):
            edges += more * order.add(more)

    relations = [_pinned(pin, order, numbers, scheme) for pin in pins]
    relations += [_predicted(prediction, edges, numbers) for prediction, edges in settled]
    # The weakest goes first, so of relations that imply each other the surer ones stay.
    stated = PointOrder(len(events))
    stated.add(edge for edges in (*(pin.edges for pin in pins), *(e for _, e in settled)) for edge in edges)
    for index, (_, edges) in reversed(list(enumerate(settled, len(pins)))):
        stated.remove(edges)
        if not all(stated.implies(edge, PATIENCE) for edge in edges):
            stated.add(edges)
            relations[index] = replace(relations[index], is_direct=True)

    placed = [
        PlacedEvent(event, reading.facts[event], anchors.get(event), *place)
        for event, place in zip(events, _places(order), strict=True)
    ]
    return Timeline(
        reading.document,
        sorted(placed, key=lambda each: (each.rank, each.event.start)),
        sorted(relations, key=lambda relation: (relation.first.start, relation.second.start)),
        scheme,
        model_card,
        reading.written.value if reading.written else None,
        reading.extra,
        order,
    )


def _pinned_and_dated(
    reading: Reading, pins: Sequence[Pinned], numbers: Mapping[Span, int]
) -> tuple[PointOrder, dict[Event, Anchor]]:
    """With the anchors that hold: one that contradicts a pin is left without its period."""
    periods = [anchor.period for anchor in reading.anchors.values() if anchor.period]
    moments = sorted({(period.lacks, time) for period in periods for time in (period.start, period.end)})
    order = PointOrder(len(numbers), len(moments))
    points = {moment: order.moment(number) for number, moment in enumerate(moments)}
    order.add((points[a], points[b], 1) for a, b in pairwise(moments) if a[0] == b[0])
    order.add(edge for pin in pins for edge in pin.edges)

    anchors = dict(reading.anchors)
    for event, anchor in sorted(anchors.items(), key=lambda item: crc32(repr(item[0].span).encode())):
        if period := anchor.period:
            opens, closes = (points[period.lacks, time] for time in (period.start, period.end))
            begins, stops = start(numbers[event.span]), end(numbers[event.span])
            # A clock time says when an event began, and a day that it was also over.
            last = begins if anchor.kind == "starts" or period.is_moment else stops
            edges = {
                "before": [(begins, opens, 1)],
                "after": [(opens if period.is_moment else closes, begins, 1)],
            }
            if not order.add(edges.get(anchor.kind, [(opens, begins, 0), (last, closes, 1)])):
                anchors[event] = replace(anchor, period=None)
    return order, anchors


def _further_edges(prediction: Prediction, numbers: Mapping[Span, int]) -> Iterator[list[Edge]]:
    """A scheme such as MATRES's reads only starts, and the model may know about the ends too."""
    first, second = (numbers[event.span] for event in (prediction.pair.first, prediction.pair.second))
    if prediction.status is Status.OK and prediction.label != VAGUE:
        for point, distribution in prediction.points.items():
            for relation, p in zip(RELATIONS, distribution, strict=True):
                if point not in prediction.scheme.rules.points and p > SURE and relation in SIGN:
                    yield edges_of(first, second, {point: frozenset({SIGN[relation]})})


def _predicted(prediction: Prediction, edges: Sequence[Edge], numbers: Mapping[Span, int]) -> Relation:
    pair, alone = prediction.pair, PointOrder(2)
    renumbered = {numbers[pair.first.span]: 0, numbers[pair.second.span]: 2}
    alone.add((renumbered[a // 2] + a % 2, renumbered[b // 2] + b % 2, strict) for a, b, strict in edges)
    points = {point: r for point, r in alone.relations(0, 1).items() if r is not PointRelation.VAGUE}
    source = (
        "repaired"
        if prediction.status is Status.REPAIRED
        else "wording"
        if prediction.method == "wording"
        else "model"
    )
    return Relation(
        pair.first, pair.second, prediction.label, points, prediction.confidence, source, prediction.reason
    )


def _pinned(pin: Pinned, order: PointOrder, numbers: Mapping[Span, int], scheme: Scheme) -> Relation:
    relations = order.relations(numbers[pin.first.span], numbers[pin.second.span])
    label = pin.label if pin.label in scheme.labels else scheme.rules.decode(relations)
    points = {point: r for point, r in relations.items() if r is not PointRelation.VAGUE and pin.edges}
    return Relation(pin.first, pin.second, label, points, 1.0, "pin", f"pinned: {pin.pin}", bool(pin.edges))


def _places(order: PointOrder) -> Iterator[tuple[int, int, int, int]]:
    """Each event's rank, the last rank that it lasts through, and the first and last that it could start at.

    An event that the text leaves free stands midway between those two, which suits every edge as both do.
    """
    earliest, remaining = order.earliest(), order.remaining()
    depth, starts = max(earliest, default=0), range(0, 2 * order.events, 2)
    middles = [0] * len(earliest)
    for point in starts:
        middles[point] = earliest[point] + depth - remaining[point]
    ranks = sorted({middles[point] for point in starts})
    times = order.earliest(middles, step=2)
    for point in starts:
        rank = bisect_right(ranks, middles[point])
        first, last = (
            bisect_left(ranks, 2 * earliest[point]) + 1,
            bisect_right(ranks, 2 * (depth - remaining[point])),
        )
        yield rank, max(rank, bisect_left(ranks, times[point + 1])), first, last
