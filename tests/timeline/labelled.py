"""A stand-in for the bundled model that reads each text as its markup says."""

from itertools import combinations

import numpy as np

from llm_etre import load_scheme
from llm_etre.algebra import POINTS, RELATIONS
from llm_etre.annotations import Annotation, LinkKind, TimeLink
from llm_etre.corpora.markup import LabelledText, parse_marks


class Labelled:
    def __init__(self, *marked):
        self.scheme = load_scheme("matres")
        every = [
            each if isinstance(each, LabelledText) else LabelledText(*parse_marks(each, ""))
            for each in marked
        ]
        self.texts = [each.document.text for each in every]
        self._labelled = dict(zip(self.texts, every, strict=True))

    def predict(self, pairs):
        raise AssertionError("a predictor that reads whole texts is asked no pair")

    def annotator(self, documents, detect):
        return [self._annotation(self._labelled[document.text]) for document in documents]

    def _annotation(self, text):
        pairs = np.array(list(combinations(range(len(text.labels)), 2)), int).reshape(-1, 2)
        relations = text.relations(pairs)
        named = [dict(zip(POINTS, (RELATIONS[r] for r in row), strict=True)) for row in relations]
        labels = [self.scheme.rules.decode(each) for each in named]
        links = [
            TimeLink(event, time, LinkKind.STARTS_IN, 1.0)
            for event, label in enumerate(text.labels)
            for time, timex in enumerate(text.timexes)
            if timex.value and timex.value == label.dates.start
        ]
        return Annotation(
            [event.span for event in text.document.events],
            [label.factuality for label in text.labels],
            text.timexes,
            links,
            pairs,
            np.eye(len(RELATIONS))[relations],
            np.eye(len(self.scheme.labels))[[self.scheme.labels.index(label) for label in labels]],
            labels,
            text.is_one_event(pairs).astype(float),
        )
