"""Pins, dates and predictions as one order, in which each outranks the next."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from zlib import crc32

import numpy as np

from llm_etre.algebra import RELATIONS, VAGUE, PointRelation, Scheme
from llm_etre.algebra.order import SIGN, Edge, PointOrder, edges_of, end, signs_of, start
from llm_etre.annotations import Factuality
from llm_etre.documents import Span
from llm_etre.model_card import ModelCard
from llm_etre.predictions import Prediction, Status
from llm_etre.predictors.consistency import priority, settle
from llm_etre.timeline.dating import EventTime
from llm_etre.timeline.moments import Moments
from llm_etre.timeline.pins import Pinned
from llm_etre.timeline.ranks import extents, lasting_edges, ranks_in
from llm_etre.timeline.reading import Reading
from llm_etre.timeline.result import PlacedEvent, Relation, Timeline

SURE = 0.5  # what a point relation needs where the label does not speak of that point
PAST_PLAN = 0.9  # what an answer needs to put a plan before something that happened
PATIENCE = 200  # points that a search for another path may see; past that an edge counts as direct

Settled = list[tuple[Prediction, list[Edge]]]


def order_events(
    reading: Reading,
    predictions: Sequence[Prediction],
    pins: Sequence[Pinned],
    scheme: Scheme,
    model_card: ModelCard,
    ongoing: np.ndarray | None = None,
) -> Timeline:
    """`ongoing` is that of `answers.ongoing`, where the model read whole passages."""
    events, moments = reading.document.events, Moments(reading)
    numbers = {event.span: number for number, event in enumerate(events)}
    order = moments.order()
    order.add(edge for pin in pins for edge in pin.edges)
    times = _dated(order, moments, reading.times)

    pinned = {frozenset((pin.first, pin.second)) for pin in pins}
    free = sorted(
        (p for p in predictions if frozenset((p.pair.first, p.pair.second)) not in pinned), key=priority
    )
    count = sum((prediction.confidence or 0) >= PAST_PLAN for prediction in free)
    settled = settle(order, free[:count], numbers)
    for kind in (Factuality.HAPPENED, Factuality.PLANNED):
        for event in (event for event, own in enumerate(reading.factuality) if own is kind):
            sides = (start(event), moments.now)
            order.add([(*sides, 1) if kind is Factuality.HAPPENED else (sides[1], sides[0], 1)])
    settled += settle(order, free[count:], numbers)
    for prediction, edges in settled:
        for more in _further_edges(prediction, numbers):
            if order.add(more):
                edges += more

    # A Vague answer still leans one way. That decides the ranks, but is no part of what is known.
    guessed = order.copy()
    for _, edge in sorted(_leanings(free, numbers), reverse=True):
        guessed.add([edge])
    ranks = ranks_in(guessed)
    for edge in lasting_edges(ongoing, ranks) if ongoing is not None else ():
        # Only if the end has no successor that the ranks put earlier.
        if guessed.add([edge]):
            order.add([edge])
    ranks = ranks_in(guessed)

    relations = [_pinned(pin, order, numbers, scheme) for pin in pins]
    relations += [
        _predicted(prediction, edges, numbers, is_direct)
        for (prediction, edges), is_direct in zip(settled, _direct(settled, pins, len(events)), strict=True)
    ]
    places = zip(
        events, reading.factuality, times, ranks, extents(order, ranks), moments.bounds(order), strict=True
    )
    placed = [
        PlacedEvent(event, fact, time, rank, lasts_to, earliest, latest, bounds)
        for event, fact, time, rank, (lasts_to, earliest, latest), bounds in places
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
        reading.timexes,
    )


def _dated(order: PointOrder, moments: Moments, times: Sequence[EventTime]) -> list[EventTime]:
    """Add the dates, and return those that hold: one that contradicts a pin keeps only its words."""
    kept = list(times)
    for event in sorted(
        range(len(times)), key=lambda event: (-times[event].confidence, crc32(b"%d" % event))
    ):
        if not order.add(moments.edges(event)):
            kept[event] = EventTime(span=times[event].span)
    return kept


def _leanings(predictions: Sequence[Prediction], numbers: Mapping[Span, int]) -> Iterator[tuple[float, Edge]]:
    for prediction in (prediction for prediction in predictions if prediction.label == VAGUE):
        mass = dict.fromkeys((-1, 1), 0.0)
        if starts := prediction.points.get("ss"):
            mass = {-1: starts[0], 1: starts[1]}
        for label, p in () if starts else prediction.probabilities.items():
            for sign in mass.keys() & signs_of(prediction.scheme.rules, label).get("ss", ()):
                mass[sign] += p
        if mass[-1] != mass[1]:
            ends = [start(numbers[event.span]) for event in (prediction.pair.first, prediction.pair.second)]
            first, second = ends if mass[-1] > mass[1] else ends[::-1]
            yield max(mass.values()), (first, second, 1)


def _direct(settled: Settled, pins: Sequence[Pinned], events: int) -> list[bool]:
    """Whether each does not follow from the others. Of those that imply each other, the surer ones stay."""
    pinned = [edge for pin in pins for edge in pin.edges]
    # Most follow from two strict edges, which is quick to see, and leaves a sparse order to search.
    later, earlier = defaultdict[int, set[int]](set), defaultdict[int, set[int]](set)
    for a, b, strict in chain(pinned, *(edges for _, edges in settled)):
        if strict:
            later[a].add(b)
            earlier[b].add(a)
    for event in range(events):
        later[start(event)].add(end(event))
        earlier[end(event)].add(start(event))
    rest = [[edge for edge in edges if later[edge[0]].isdisjoint(earlier[edge[1]])] for _, edges in settled]

    stated, is_direct = PointOrder(events), []
    stated.add(chain(pinned, *rest))
    for edges in reversed(rest):
        stated.remove(edges)
        is_direct.append(not all(stated.implies(edge, PATIENCE) for edge in edges))
        if is_direct[-1]:
            stated.add(edges)
    return is_direct[::-1]


def _further_edges(prediction: Prediction, numbers: Mapping[Span, int]) -> Iterator[list[Edge]]:
    """A scheme such as MATRES's reads only starts, and the model may know about the ends too."""
    first, second = (numbers[event.span] for event in (prediction.pair.first, prediction.pair.second))
    if prediction.status is Status.OK and prediction.label != VAGUE:
        for point, distribution in prediction.points.items():
            for relation, p in zip(RELATIONS, distribution, strict=True):
                if point not in prediction.scheme.rules.points and p > SURE and relation in SIGN:
                    yield edges_of(first, second, {point: frozenset({SIGN[relation]})})


def _predicted(
    prediction: Prediction, edges: Sequence[Edge], numbers: Mapping[Span, int], is_direct: bool
) -> Relation:
    pair = prediction.pair
    renumbered = {numbers[pair.first.span]: 0, numbers[pair.second.span]: 2}
    points = _settled_by(
        tuple((renumbered[a // 2] + a % 2, renumbered[b // 2] + b % 2, s) for a, b, s in edges)
    )
    source = "repaired" if prediction.status is Status.REPAIRED else "model"
    answer = prediction.label, points, prediction.confidence
    return Relation(pair.first, pair.second, *answer, source, prediction.reason, is_direct)


@cache
def _settled_by(edges: tuple[Edge, ...]) -> Mapping[str, PointRelation]:
    """The point relations of events 0 and 1 that these edges give. Few such sets occur."""
    (alone := PointOrder(2)).add(edges)
    return {point: r for point, r in alone.relations(0, 1).items() if r is not PointRelation.VAGUE}


def _pinned(pin: Pinned, order: PointOrder, numbers: Mapping[Span, int], scheme: Scheme) -> Relation:
    relations = order.relations(numbers[pin.first.span], numbers[pin.second.span])
    label = pin.label if pin.label in scheme.labels else scheme.rules.decode(relations)
    points = {point: r for point, r in relations.items() if r is not PointRelation.VAGUE and pin.edges}
    return Relation(pin.first, pin.second, label, points, 1.0, "pin", f"pinned: {pin.pin}", bool(pin.edges))
