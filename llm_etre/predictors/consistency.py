"""One consistent order for a document's predictions: the surest stand, and the weakest give way."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from zlib import crc32

from llm_etre.algebra import VAGUE, PointRelation
from llm_etre.algebra.order import Edge, PointOrder, edges_of, signs_of
from llm_etre.documents import Span
from llm_etre.errors import InputError
from llm_etre.predictions import Prediction, Status


def make_consistent(predictions: Sequence[Prediction]) -> list[Prediction]:
    """Predictions about one text that contradict surer ones become VAGUE, with the status `repaired`."""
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

    settled: list[tuple[Prediction, list[Edge]]] = [(prediction, []) for prediction in predictions]
    definite = [i for i, prediction in enumerate(predictions) if prediction.label not in (None, VAGUE)]
    for index in sorted(definite, key=lambda index: priority(predictions[index])):
        prediction = predictions[index]
        first, second = (numbers[event.span] for event in (prediction.pair.first, prediction.pair.second))
        if order.add(
            edges := edges_of(first, second, signs_of(prediction.scheme.rules, str(prediction.label)))
        ):
            settled[index] = prediction, edges
            continue
        # Vague, and not the label that the others force: on dev, that one was seldom right either.
        relations = dict.fromkeys(prediction.relations, PointRelation.VAGUE)
        reason = f"the model said {prediction.label}, which contradicts surer relations"
        settled[index] = (
            replace(prediction, label=VAGUE, status=Status.REPAIRED, relations=relations, reason=reason),
            [],
        )
    return settled


def priority(prediction: Prediction) -> tuple[float, int]:
    """The surest first. Ties go by a hash: in text order, a long reversed chain takes quadratic time."""
    places = sorted((prediction.pair.first.span, prediction.pair.second.span))
    return -(prediction.confidence or 0), crc32(repr(places).encode())
