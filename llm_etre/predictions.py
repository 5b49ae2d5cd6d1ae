"""What a predictor returns, and the prediction CSV."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from llm_etre._util.ownership import Owner, has_columns
from llm_etre._util.tables import header_of, read_table, table_writer, unclashing
from llm_etre.algebra import POINTS, RELATIONS, PointRelation, Scheme, load_scheme
from llm_etre.documents import Corpus, Pair
from llm_etre.errors import InputError


class Status(StrEnum):
    OK = "ok"  # a plain answer, which may be Vague
    CONTRADICTORY = "contradictory"  # Vague, because two answers disagree (Table 7)
    TIE = "tie"  # Vague, because the vote is tied
    REPAIRED = "repaired"  # Vague, because the model's label contradicted surer ones
    UNPARSED = "unparsed"  # the reply decides nothing: no label, or Vague where Table 7 says so
    # The rest have no label.
    TRUNCATED = "truncated"  # the reply reached its token limit
    REFUSED = "refused"
    FILTERED = "filtered"
    TOO_LONG = "too_long"  # the prompt does not fit the model
    ERROR = "error"  # the call failed, or was never made


# The model never saw these pairs, so a run that has any is incomplete.
UNANSWERED = (Status.ERROR, Status.TOO_LONG)
ABSTAINED = "?"  # in the `votes` column


@dataclass(frozen=True, slots=True)
class Usage:
    requests: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    seconds: float = 0.0
    cost: float | None = 0.0  # in dollars; None where a price is unknown

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.requests + other.requests,
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.seconds + other.seconds,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
        )


@dataclass(frozen=True, slots=True)
class Exchange:
    """One question of one sample: the conversation so far, the reply, and what was read from it."""

    question: str
    sample: int
    messages: tuple[tuple[str, str], ...]
    reply: str | None
    answer: str | None
    probabilities: Mapping[str, float] | None
    status: Status
    reasoning: str = ""  # what the server sent apart from the reply
    served_model: str = ""  # this and its fingerprint are as the server names them, or empty
    fingerprint: str = ""
    default_temperature: bool = False  # the server rejected `temperature`, and sampled at its own


@dataclass(frozen=True, slots=True)
class Prediction:
    pair: Pair
    scheme: Scheme
    label: str | None
    status: Status = Status.OK
    method: str = ""  # score or generate for a prompt; an encoder's decoding
    probabilities: Mapping[str, float] = field(default_factory=dict)  # by label
    relations: Mapping[str, PointRelation] = field(default_factory=dict)  # by point pair
    points: Mapping[str, Sequence[float]] = field(default_factory=dict, repr=False)  # over RELATIONS
    reason: str = ""  # the rule or vote that gave the label, or why there is none
    note: str = field(default="", repr=False)  # a setting that the server would not take
    usage: Usage = field(default=Usage(), repr=False)
    exchanges: tuple[Exchange, ...] = field(default=(), repr=False)
    trained_on: bool = field(default=False, repr=False)  # the model learnt from this pair's document
    votes: tuple[str | None, ...] = field(default=(), repr=False)  # each sample's label, if there are several
    samples_saved: int = field(default=0, repr=False)  # not drawn, because the vote was settled
    labelled_data: str = field(default="none", repr=False)  # what the predictor learnt from
    context: int = field(default=1, repr=False)  # the sentences on each side that show with the pair

    @property
    def confidence(self) -> float | None:
        return self.probabilities.get(self.label) if self.label else None


def majority(votes: Iterable[str | None]) -> str | None:
    """The commonest label, or None on a tie or with no vote."""
    ranked = Counter(filter(None, votes)).most_common(2)
    return ranked[0][0] if ranked and (len(ranked) == 1 or ranked[0][1] > ranked[1][1]) else None


def lost_replies(statuses: Mapping[Status, int]) -> str:
    """Why a complete run may score badly, or nothing."""
    causes = {
        Status.TRUNCATED: "a truncated reply, which counts as a miss; raise max_tokens",
        Status.REFUSED: "a refusal, which counts as a miss",
        Status.FILTERED: "a filtered reply, which counts as a miss",
    }
    shares = {
        status: 100 * statuses[status] / sum(statuses.values()) for status in causes if statuses.get(status)
    }
    return "; ".join(f"{share:.3g}% of its pairs got {causes[status]}" for status, share in shares.items())


def prediction_columns(scheme: Scheme) -> list[str]:
    return [
        *("doc_id", "event1_id", "event2_id", "event1", "event2", "gold", "label", "status", "confidence"),
        *POINTS,
        *(f"p_{label}" for label in scheme.labels),
        *(f"{point}_{relation}" for point in POINTS for relation in RELATIONS),
        *("method", "scheme", "trained_on", "doc_hash", "distance", "first_in_text", "votes"),
        *("samples_saved", "labelled_data"),
    ]


def prediction_row(prediction: Prediction, gold: str | None) -> dict[str, object]:
    pair, confidence = prediction.pair, prediction.confidence
    return {
        "doc_id": pair.document.id,
        "event1_id": pair.first.id,
        "event2_id": pair.second.id,
        "event1": pair.first.text,
        "event2": pair.second.text,
        "gold": gold,
        "label": prediction.label,
        "status": prediction.status,
        "confidence": None if confidence is None else round(confidence, 4),
        **prediction.relations,
        **{f"p_{label}": round(p, 4) for label, p in prediction.probabilities.items()},
        **{
            f"{point}_{relation}": round(p, 4)
            for point, distribution in prediction.points.items()
            for relation, p in zip(RELATIONS, distribution, strict=True)
        },
        "method": prediction.method,
        "scheme": prediction.scheme.name,
        "trained_on": "yes" if prediction.trained_on else None,
        "doc_hash": pair.document.fingerprint[:12],
        "distance": abs(
            pair.document.sentence_at(pair.first.start) - pair.document.sentence_at(pair.second.start)
        ),
        "first_in_text": 1 if pair.first.start < pair.second.start else 2,
        "votes": " ".join(label or ABSTAINED for label in prediction.votes),
        "samples_saved": prediction.samples_saved or None,
        "labelled_data": prediction.labelled_data,
    }


def places_in(corpus: Corpus, predictions: Sequence[Prediction]) -> Sequence[int | None]:
    """The index of each prediction's pair, or None where the corpus lacks it."""
    if len(predictions) == len(corpus) and all(
        prediction.pair == pair for prediction, pair in zip(predictions, corpus.pairs, strict=True)
    ):
        return range(len(corpus))  # by position, so that repeated rows keep their own labels
    by_pair = {pair: index for index, pair in enumerate(corpus.pairs)}
    return [by_pair.get(prediction.pair) for prediction in predictions]


Result = tuple[Prediction, str | None, Mapping[str, object]]  # with its gold label and a user's other columns


def prediction_table(
    scheme: Scheme, results: Iterable[Result], extra: Sequence[str] = ()
) -> tuple[list[str], Iterator[dict[str, object]]]:
    columns = prediction_columns(scheme)
    names = unclashing(extra, columns)
    rows = (
        prediction_row(prediction, gold) | {names[name]: value for name, value in own.items()}
        for prediction, gold, own in results
    )
    return [*columns, *names.values()], rows


Labelled = Callable[[], Iterable[tuple[Pair, str | None]]]  # gives an input's pairs and gold labels


def is_our_table(path: Path, extra: Sequence[str], labelled: Labelled | None) -> bool:
    """Whether a file is a prediction table that has no column or gold label beyond those of an input."""
    ours = prediction_columns(load_scheme("tbdense"))
    ours += [name for name in header_of(path, "label") if name.startswith("p_")]
    if not has_columns(path, ("doc_hash", "label", "status"), [*ours, *unclashing(extra, ours).values()]):
        return False
    if labelled is None:
        return True
    names = ("doc_id", "event1_id", "event2_id", "gold")
    golds = {hash(tuple(map(row.get, names))) for _, row in read_table(path, "label") if row.get("gold")}
    for pair, label in labelled() if golds else ():
        golds.discard(hash((pair.document.id, pair.first.id, pair.second.id, label)))
    return not golds


def unanswered_in(path: Path) -> int:
    has_statuses = "status" in header_of(path, "label")
    return sum(row.get("status") in UNANSWERED for _, row in read_table(path, "label")) if has_statuses else 0


def write_predictions(
    path: str | Path,
    predictions: Sequence[Prediction],
    corpus: Corpus | None = None,
    *,
    overwrite: bool = False,
) -> None:
    """Write the prediction CSV, or JSON Lines. `corpus` adds its gold labels and its other columns."""
    if not predictions:
        raise InputError("there are no predictions to write")
    places = [None] * len(predictions) if corpus is None else places_in(corpus, predictions)
    results = [
        (prediction, None, {})
        if corpus is None or i is None
        else (prediction, corpus.labels[i], corpus.extra(i))
        for prediction, i in zip(predictions, places, strict=True)
    ]
    path, extra = Path(path), corpus.columns if corpus else []
    write, labelled = table_writer(path), [(prediction.pair, gold) for prediction, gold, _ in results]
    (owner := Owner.of_file(path, "predictions", overwrite)).claim(
        path, lambda _: is_our_table(path, extra, lambda: labelled)
    )
    unanswered = sum(prediction.status in UNANSWERED for prediction in predictions)
    if unanswered and path.is_file() and path.stat().st_size and unanswered_in(path) < unanswered:
        raise InputError(f"{path} is more complete than these predictions; write them elsewhere")
    with owner.writing(path, unanswered) as file:
        write(file, *prediction_table(predictions[0].scheme, results, extra))
