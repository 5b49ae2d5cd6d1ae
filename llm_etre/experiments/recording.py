"""One predictor over one corpus, written out as it goes."""

import json
from collections.abc import Iterator
from dataclasses import asdict

from llm_etre.documents import Corpus
from llm_etre.errors import RunStopped
from llm_etre.pipeline.tally import Tally
from llm_etre.predictions import Prediction, Result, Status
from llm_etre.predictors.protocol import Predictor


class Outcome(Tally):
    def __init__(self, corpus: Corpus) -> None:
        super().__init__()
        self.corpus = corpus
        self.stopped: RunStopped | None = None

    def follow(self, predictor: Predictor) -> Iterator[Result]:
        """Yield each prediction with its gold label. A stop is kept, unless nothing at all has finished."""
        try:
            for index, prediction in enumerate(predictor.stream(self.corpus.pairs)):
                self.count(prediction, self.corpus.labels[index])
                yield prediction, self.corpus.labels[index], self.corpus.extra(index)
        except RunStopped as stop:
            self.stopped, self.problem = stop, str(stop)
            if self.statuses[Status.ERROR] == self.pairs:
                raise  # rows of nothing but errors must not replace an earlier result


def detail_line(prediction: Prediction, gold: str | None) -> str:
    """A prediction with its prompts and replies, as a line of JSON."""
    pair = prediction.pair
    spans = pair.window(prediction.context)
    starts = [pair.document.offset_in_excerpt(spans, event.start) for event in (pair.first, pair.second)]
    record = {
        "doc_id": pair.document.id,
        "event1_id": pair.first.id,
        "event2_id": pair.second.id,
        "passage": pair.document.excerpt(spans),
        "events": [
            [starts[0], starts[0] + len(pair.first.text)],
            [starts[1], starts[1] + len(pair.second.text)],
        ],
        "gold": gold,
        "label": prediction.label,
        "status": prediction.status,
        "reason": prediction.reason,
        "usage": asdict(prediction.usage),
        "exchanges": [{name: getattr(e, name) for name in e.__slots__} for e in prediction.exchanges],
    }
    return json.dumps(record) + "\n"
