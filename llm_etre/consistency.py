"""One consistent order for a document's predictions: the surest stand, and the weakest give way."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from zlib import crc32

from llm_etre.algebra import POINTS, VAGUE, PointRelation
from llm_etre.algebra.order import SIGN, Edge, PointOrder, edges_of, signs_of
from llm_etre.documents import Span
from llm_etre.errors import InputError
from llm_etre.predictions import Prediction, Status

_BY_SIGNS = {frozenset({sign}): relation for relation, sign in SIGN.items()}


def make_consistent(predictions: Sequence[Prediction]) -> list[Prediction]:
    """Predictions about one text that contradict surer ones get another label, and the status `repaired`."""
    if any(p.label not in (None, VAGUE) and p.confidence is None for p in predictions):
        raise InputError(
            "a repair gives up the least likely answers, and this run has no probabilities; "
            "use a model that scores or gives logprobs, or several --samples"
        )
    by_text: dict[str, list[int]] = {}
    for index, prediction in enumerate(predictions):
        by_text.setdefault(prediction.pair.document.text, []).append(index)
    repaired = list(predictions)
    for indices in by_text.values():
        own = [predictions[index] for index in indices]
        places = sorted({event.span for p in own for event in (p.pair.first, p.pair.second)})
        numbers = {place: number for number, place in enumerate(places)}
        for index, (prediction, _) in zip(
            indices, settle(PointOrder(len(places)), own, numbers), strict=True
        ):
            repaired[index] = prediction
    return repaired


def settle(
    order: PointOrder, predictions: Sequence[Prediction], numbers: Mapping[Span, int]
) -> list[tuple[Prediction, list[Edge]]]:
    """Add the predictions to the order. Returns each as it then stands, with its edges."""

    def edges(prediction: Prediction, label: str) -> list[Edge]:
        first, second = (numbers[event.span] for event in (prediction.pair.first, prediction.pair.second))
        return edges_of(first, second, signs_of(prediction.scheme.rules, label))

    settled: list[tuple[Prediction, list[Edge]]] = [(prediction, []) for prediction in predictions]
    definite = [i for i, prediction in enumerate(predictions) if prediction.label not in (None, VAGUE)]
    given_up = []
    for index in sorted(definite, key=lambda index: priority(predictions[index])):
        prediction = predictions[index]
        if order.add(own := edges(prediction, str(prediction.label))):
            settled[index] = prediction, own
        else:
            given_up.append(index)

    for index in given_up:
        prediction = predictions[index]
        ranked = sorted(
            prediction.scheme.labels[:-1], key=lambda label: -prediction.probabilities.get(label, 0)
        )
        # The surer answers now decide the pair, unless the model finds that label too unlikely.
        likely = [x for x in ranked if prediction.probabilities.get(x, 0) >= (prediction.threshold or 0)]
        forced = (x for x in likely if (own := edges(prediction, x)) and all(map(order.implies, own)))
        label = next(forced, VAGUE)
        signs = signs_of(prediction.scheme.rules, label) if label != VAGUE else {}
        relations = {
            point: _BY_SIGNS.get(signs.get(point, frozenset()), PointRelation.VAGUE)
            for point in POINTS
            if point in prediction.relations
        }
        reason = f"the model said {prediction.label}, which contradicts surer relations"
        changed = replace(prediction, label=label, status=Status.REPAIRED, relations=relations, reason=reason)
        settled[index] = changed, [] if label == VAGUE else edges(prediction, label)
        order.add(settled[index][1])
    return settled


def priority(prediction: Prediction) -> tuple[float, int]:
    """The surest first. Ties go by a hash: in text order, a long reversed chain takes quadratic time."""
    places = sorted((prediction.pair.first.span, prediction.pair.second.span))
    return -(prediction.confidence or 0), crc32(repr(places).encode())
