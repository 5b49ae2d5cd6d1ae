"""What is left of a run once its predictions have been written. Its size does not grow with theirs."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from itertools import tee
from typing import Any

from llm_etre._util.progress import say
from llm_etre.annotations import Annotation
from llm_etre.metrics import Scores, score
from llm_etre.predictions import UNANSWERED, Exchange, Prediction, Status, Usage


@dataclass
class Tally:
    confusion: Counter[tuple[str, str | None]] = field(default_factory=Counter)  # of pairs with a gold label
    statuses: Counter[Status] = field(default_factory=Counter)
    usage: Usage = field(default_factory=Usage)
    samples_saved: int = 0
    labelled_data: str = ""
    problem: str = ""  # why the first unanswered pair is unanswered
    note: str = ""
    stopped: str = ""  # why nothing more could be asked
    items: int = 0  # of the input: pairs, or documents
    left_out: int = 0  # of those
    served: Counter[tuple[str, str]] = field(default_factory=Counter)  # replies, by model and fingerprint
    default_temperature: bool = False
    passages: int = 0  # that a server was to read
    unread: int = 0  # of those

    def count(self, prediction: Prediction, gold: str | None) -> None:
        if gold:
            self.confusion[gold, prediction.label] += 1
        self.statuses[prediction.status] += 1
        self.usage += prediction.usage
        self.samples_saved += prediction.samples_saved
        self.labelled_data = prediction.labelled_data
        self.note = self.note or prediction.note
        self._count_served(prediction.exchanges)
        if prediction.status in UNANSWERED and not self.problem:
            self.problem = prediction.reason

    def count_annotation(self, annotation: Annotation) -> None:
        self.usage += annotation.usage
        for passage in annotation.passages:
            self.passages += 1
            self.unread += bool(passage.problem)
            self.problem, self.note = self.problem or passage.problem, self.note or passage.note
            self._count_served(passage.exchanges)

    def _count_served(self, exchanges: Iterable[Exchange]) -> None:
        for exchange in exchanges:
            self.default_temperature |= exchange.default_temperature
            if exchange.served_model or exchange.fingerprint:
                self.served[exchange.served_model, exchange.fingerprint] += 1

    def add(self, other: "Tally") -> None:
        self.confusion += other.confusion
        self.statuses += other.statuses
        self.usage += other.usage
        self.samples_saved += other.samples_saved
        self.labelled_data = other.labelled_data or self.labelled_data
        self.served += other.served
        self.default_temperature |= other.default_temperature
        self.items += other.items
        self.passages += other.passages
        self.unread += other.unread
        self.left_out += other.left_out
        self.stopped = self.stopped or other.stopped
        self.problem, self.note = self.problem or other.problem, self.note or other.note

    def dump(self) -> dict[str, Any]:
        confusion = [[*labels, count] for labels, count in self.confusion.items()]
        served = [[*names, count] for names, count in self.served.items()]
        return vars(self) | {
            "confusion": confusion,
            "served": served,
            "stopped": "",
            "usage": asdict(self.usage),
        }

    @classmethod
    def load(cls, data: dict[str, Any]) -> "Tally":
        data = {"items": sum(data["statuses"].values())} | data  # older notes counted only pairs
        confusion = Counter({(gold, label): count for gold, label, count in data["confusion"]})
        statuses = Counter({Status(status): count for status, count in data["statuses"].items()})
        served = Counter({(model, hash): count for model, hash, count in data.get("served", ())})
        return replace(
            cls(**data), served=served, confusion=confusion, statuses=statuses, usage=Usage(**data["usage"])
        )

    @property
    def pairs(self) -> int:
        return self.statuses.total()

    @property
    def unanswered(self) -> int:
        return self.unread + sum(self.statuses[status] for status in UNANSWERED)

    @property
    def scores(self) -> Scores | None:
        one, other = tee(self.confusion.elements())
        return score((gold for gold, _ in one), (label for _, label in other)) if self.confusion else None

    @property
    def warning(self) -> str:
        counts = (
            (self.unread, self.passages, "passages"),
            (self.unanswered - self.unread, self.pairs, "pairs"),
        )
        missed = " and ".join(f"{count} of {total} {unit}" for count, total, unit in counts if count)
        return missed and f"incomplete: {missed} got no answer: {self.problem}"

    def warn(self) -> None:
        for message in filter(None, (self.note, self.warning)):
            say(message, warn=True)
