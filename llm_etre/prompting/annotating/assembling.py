"""The marks of a document's passages as one annotation."""

from collections.abc import Sequence

import numpy as np

from llm_etre.algebra import POINTS, RELATIONS, Scheme
from llm_etre.algebra.ranges import ANYWHERE
from llm_etre.annotations import Annotation, EventDates, Factuality
from llm_etre.corpora.markup import EventLabel, LabelledText
from llm_etre.documents import Document
from llm_etre.prompting.annotating.passages import Mark, Passage, events_in, timexes_in

UNREAD = EventLabel(ANYWHERE, ANYWHERE, Factuality.HAPPENED, EventDates())


def assemble(
    document: Document, read: Sequence[tuple[Passage, Sequence[Mark]]], scheme: Scheme | None
) -> Annotation:
    """Without a scheme it holds no pairs. The user's events count even where their passage was not read."""
    new = [mark for passage, marks in read for mark in marks if mark.span[0] >= passage.new[0]]
    labels = {event.span: UNREAD for event in document.events} | {e.span: e.label for e in events_in(new)}
    events = sorted(labels)
    numbers = {span: number for number, span in enumerate(events)}
    pairs, points = [np.zeros((0, 2), int)], [np.zeros((0, len(POINTS), len(RELATIONS)), "f")]
    probabilities, coreference = [np.zeros((0, len(scheme.labels) if scheme else 0), "f")], [np.zeros(0)]
    for passage, marks in read:
        # Positions compare only within a reply. The carried events tie its time line to the earlier ones.
        if scheme and len(own := events_in(marks)) > 1:
            is_new = np.array([mark.span[0] >= passage.new[0] for mark in own])
            local = np.argwhere(np.triu(np.ones((len(own), len(own)), bool), 1) & is_new)
            labelled = LabelledText(document, [mark.label for mark in own], ())
            pairs.append(np.array([numbers[mark.span] for mark in own])[local])
            points.append(np.eye(len(RELATIONS), dtype="f")[labelled.relations(local)])
            probabilities.append(scheme.rules.exact(points[-1]))
            coreference.append(labelled.is_one_event(local))
    likely = np.concatenate(probabilities)
    return Annotation(
        events,
        [labels[span].factuality for span in events],
        timexes_in(new),
        (),
        np.concatenate(pairs),
        np.concatenate(points),
        likely,
        [scheme.labels[index] for index in likely.argmax(-1).tolist()] if scheme else [],
        np.concatenate(coreference),
        dates=[labels[span].dates for span in events],
    )
