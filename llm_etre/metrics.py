"""The four metrics that published work calls F1, each under its own name, in percent."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from llm_etre.algebra import VAGUE
from llm_etre.documents import Corpus
from llm_etre.errors import InputError, unknown
from llm_etre.predictions import Prediction, places_in


@dataclass(frozen=True)
class Scores:
    n_pairs: int
    precision: float  # correct non-Vague / predicted non-Vague
    recall: float  # correct non-Vague / gold non-Vague
    f1: float
    accuracy: float  # Vague is a class like any other
    accuracy_gold_definite: float  # without gold-Vague pairs
    accuracy_both_definite: float  # without pairs where either side is Vague
    macro_f1: float  # the mean F1 of the non-Vague labels that occur on either side
    n_unlabelled: int  # pairs that got no label: misses, never Vague


def score(gold: Iterable[str | None], predicted: Iterable[str | None]) -> Scores:
    """Score the pairs that have a gold label."""
    confusion = Counter((g, p) for g, p in zip(gold, predicted, strict=True) if g is not None)
    cells = [(g != VAGUE, p not in (VAGUE, None), g == p, n) for (g, p), n in confusion.items()]
    correct = sum(n for gold_definite, _, same, n in cells if gold_definite and same)
    n_gold = sum(n for gold_definite, _, _, n in cells if gold_definite)
    n_predicted = sum(n for _, definite, _, n in cells if definite)
    n_both = sum(n for gold_definite, definite, _, n in cells if gold_definite and definite)
    by_label = [
        percent(2 * confusion[label, label], sum(n * cell.count(label) for cell, n in confusion.items()))
        for label in sorted({label for cell in confusion for label in cell if label and label != VAGUE})
    ]
    return Scores(
        n_pairs=confusion.total(),
        precision=percent(correct, n_predicted),
        recall=percent(correct, n_gold),
        f1=percent(2 * correct, n_predicted + n_gold),
        accuracy=percent(correct + confusion[VAGUE, VAGUE], confusion.total()),
        accuracy_gold_definite=percent(correct, n_gold),
        accuracy_both_definite=percent(correct, n_both),
        macro_f1=sum(by_label) / max(1, len(by_label)),
        n_unlabelled=sum(n for (_, p), n in confusion.items() if p is None),
    )


def evaluate(predictions: Sequence[Prediction], corpus: Corpus, allow_leak: bool = False) -> Scores:
    """Score predictions against the gold labels of their corpus."""
    for scheme in {prediction.scheme for prediction in predictions}:
        if scheme.labels != corpus.scheme.labels:
            raise InputError(
                f"the predictions are in the scheme {scheme.name}, but {corpus.name} is labelled in "
                f"{corpus.scheme.name}; make the predictor with scheme=corpus.scheme"
            )
    for name, labels in (("a prediction", {p.label for p in predictions}), (corpus.name, {*corpus.labels})):
        if odd := labels - {*corpus.scheme.labels, None}:
            problem = unknown(f"{corpus.scheme.name} label", min(map(str, odd)), corpus.scheme.labels)
            raise InputError(f"{name} has the {problem}")
    gold = [None if index is None else corpus.labels[index] for index in places_in(corpus, predictions)]
    if not allow_leak:
        refuse_leak(corpus.name, zip(gold, (p.trained_on for p in predictions), strict=True))
    scores = score(gold, (prediction.label for prediction in predictions))
    if not scores.n_pairs:
        raise InputError(f"{corpus.name} has no gold label for any of these pairs")
    return scores


def refuse_leak(name: object, pairs: Iterable[tuple[str | None, bool]]) -> None:
    """Each pair is its gold label, and whether the model learnt from its document."""
    if count := sum(label is not None and seen for label, seen in pairs):
        raise InputError(
            f"{count} labelled pairs of {name} are in the model's training documents or examples, so "
            "their score would mean little; if you want it anyway, add --allow-leak (allow_leak=True)"
        )


def percent(part: int, whole: int) -> float:
    return 100 * part / whole if whole else 0.0
