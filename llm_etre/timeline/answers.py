"""An annotation's many pairs as the few predictions that say the same.

A passage has over a thousand pairs, and nearly all follow from surer ones.
"""

from collections.abc import Iterator

import numpy as np

from llm_etre.algebra import POINTS, RELATIONS, VAGUE, Scheme
from llm_etre.annotations import Annotation
from llm_etre.documents import Event, Pair
from llm_etre.predictions import Prediction
from llm_etre.timeline.moments import Moments
from llm_etre.timeline.reading import Reading

BLOCK = 128  # events whose pairs are thinned together
BEFORE, AFTER, EQUAL = range(3)


def predictions_of(annotation: Annotation, reading: Reading, scheme: Scheme) -> list[Prediction]:
    """All pairs within a sentence or two, and of the others those that add to the order of starts."""
    document, pairs = reading.document, annotation.pairs
    sentences = np.array([document.sentence_at(event.start) for event in document.events], int)
    is_kept = (np.diff(sentences[pairs])[:, 0] <= 1) | (annotation.points[:, 0, EQUAL] > 0.5)
    is_kept[list(_needed(annotation, Moments(reading)))] = True
    return [
        Prediction(
            Pair(document, *(document.events[number] for number in pairs[row])),
            scheme,
            annotation.labels[row],
            probabilities=dict(zip(scheme.labels, annotation.probabilities[row].tolist(), strict=True)),
            relations={
                p: RELATIONS[i] for p, i in zip(POINTS, annotation.points[row].argmax(-1), strict=True)
            },
            points=dict(zip(POINTS, annotation.points[row].tolist(), strict=True)),
            reason="the model read both events in one passage",
        )
        for row in np.flatnonzero(is_kept).tolist()
    ]


def _needed(annotation: Annotation, moments: Moments) -> Iterator[int]:
    """Ranked pairs (Tideman 1987): the surest first, skipping what the earlier ones imply or contradict."""
    pairs, starts = annotation.pairs, annotation.points[:, 0]
    directed = np.where(starts[:, [BEFORE]] >= starts[:, [AFTER]], pairs, pairs[:, ::-1])
    strength = starts[:, [BEFORE, AFTER]].max(-1)
    ranked = np.lexsort((-strength, np.array(annotation.labels) == VAGUE, pairs[:, 1] // BLOCK))
    ranked = ranked[(strength > starts[:, EQUAL])[ranked]]
    for rows in (
        np.split(ranked, np.flatnonzero(np.diff(pairs[ranked, 1] // BLOCK)) + 1) if len(ranked) else ()
    ):
        events = np.unique(pairs[rows]).tolist()  # a server's pairs reach far back
        reaches = moments.precedes(events) | np.eye(len(events), dtype=bool)
        for row, (first, second) in zip(
            rows.tolist(), np.searchsorted(events, directed[rows]).tolist(), strict=True
        ):
            if not (reaches[first, second] or reaches[second, first]):
                reaches[reaches[:, first]] |= reaches[second]
                yield row


def ongoing(annotation: Annotation) -> np.ndarray:
    """Rows of an event, another, and the probability that the first has not ended when the other starts."""
    pairs, points = annotation.pairs, annotation.points
    one, other = points[:, POINTS.index("es"), AFTER], points[:, POINTS.index("se"), BEFORE]
    return np.concatenate([np.column_stack([pairs, one]), np.column_stack([pairs[:, ::-1], other])])


def same_events(annotation: Annotation, reading: Reading) -> list[tuple[Event, Event, float]]:
    """The pairs that may be mentions of one event, with that probability."""
    events, rows = reading.document.events, np.flatnonzero(annotation.coreference > 0.1)
    return [
        (events[first], events[second], p)
        for (first, second), p in zip(
            annotation.pairs[rows].tolist(), annotation.coreference[rows].tolist(), strict=True
        )
    ]
