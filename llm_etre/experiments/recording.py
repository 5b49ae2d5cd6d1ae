"""One predictor over one corpus, written out as it goes."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field

from llm_etre.documents import Corpus
from llm_etre.errors import RunStopped
from llm_etre.metrics import Scores, score
from llm_etre.predictions import UNANSWERED, Prediction, Predictor, Status, Usage


@dataclass
class Outcome:
    """What is left of a run once its predictions have been written."""

    corpus: Corpus
    labels: list[str | None] = field(default_factory=list)
    statuses: Counter[Status] = field(default_factory=Counter)
    usage: Usage = field(default_factory=Usage)
    samples_saved: int = 0
    labelled_data: str = ""
    problem: str = ""  # why the first unanswered pair is unanswered
    note: str = ""
    stopped: RunStopped | None = None

    def follow(self, predictor: Predictor) -> Iterator[tuple[Prediction, str | None]]:
        """Yield each prediction with its gold label. A stop is kept, unless nothing at all has finished."""
        try:
            for index, prediction in enumerate(predictor.stream(self.corpus.pairs)):
                self.labels.append(prediction.label)
                self.statuses[prediction.status] += 1
                self.usage += prediction.usage
                self.samples_saved += prediction.samples_saved
                self.labelled_data = prediction.labelled_data
                self.note = self.note or prediction.note
                if prediction.status in UNANSWERED and not self.problem:
                    self.problem = prediction.reason
                yield prediction, self.corpus.labels[index]
        except RunStopped as stop:
            self.stopped = stop
            if self.statuses[Status.ERROR] == len(self.labels):
                raise  # rows of nothing but errors must not replace an earlier result

    @property
    def unanswered(self) -> int:
        return sum(self.statuses[status] for status in UNANSWERED)

    @property
    def scores(self) -> Scores | None:
        scores = score(self.corpus.labels, self.labels)
        return scores if scores.n_pairs else None

    @property
    def warning(self) -> str:
        if not self.unanswered:
            return ""
        cause = self.stopped or self.problem
        return f"incomplete: {self.unanswered} of {len(self.labels)} pairs got no answer: {cause}"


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
