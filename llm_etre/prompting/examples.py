"""Few-shot examples: the same ones before every pair, so that their tokens are computed or cached once."""

from collections.abc import Sequence
from itertools import chain, zip_longest
from pathlib import Path

from llm_etre._util.hashing import derive_seed
from llm_etre.algebra import POINTS, RELATIONS, Rules, Scheme
from llm_etre.algebra.points import TABLE_1
from llm_etre.corpora import load_corpus
from llm_etre.corpora.held_out import without_held_out
from llm_etre.documents import Pair
from llm_etre.errors import InputError
from llm_etre.prompting.questions import Question

Example = tuple[Pair, Question, str]  # with the right label or choice


def choose_examples(
    source: str | Path,
    shots: int,
    seed: int,
    scheme: Scheme,
    asks: str,
    questions: Sequence[Question],
) -> list[Example]:
    """Labels take turns, and so do the questions that a label settles. Cues get no examples."""
    corpus = load_corpus(source, scheme)
    if asks != "label" and not any(corpus.labels):  # any scheme's labels say something about points
        scheme = (corpus := load_corpus(source)).scheme
    if not any(corpus.labels):
        raise InputError(f"the examples {corpus.name} have no labels in the scheme {scheme.name}")
    corpus = without_held_out(corpus)
    if not corpus.pairs:
        raise InputError(f"every pair of {corpus.name} is in a dev or test document, which would leak")
    answers = {
        label: [
            (question, answer)
            for question in questions
            if not question.swapped and (answer := _answer(asks, question, label, scheme.rules))
        ]
        for label in scheme.labels
    }
    by_label: dict[str, list[Pair]] = {label: [] for label in scheme.labels if answers[label]}
    for pair, label in zip(corpus.pairs, corpus.labels, strict=True):
        by_label.get(label or "", []).append(pair)
    queues = [
        [(pair, label) for pair in sorted(pairs, key=lambda p: derive_seed(seed, p.fingerprint))]
        for label, pairs in by_label.items()
    ]
    chosen = list(filter(None, chain(*zip_longest(*queues))))[:shots]
    if len(chosen) < shots:
        raise InputError(f"{corpus.name} has {len(chosen)} examples that suit this strategy, not {shots}")
    chosen.sort(key=lambda example: derive_seed(seed, "order", example[0].fingerprint))
    return [(pair, *answers[label][turn % len(answers[label])]) for turn, (pair, label) in enumerate(chosen)]


def _answer(asks: str, question: Question, label: str, rules: Rules) -> str | None:
    """None where the label leaves the question open."""
    if asks == "label":
        return label
    if question.point is None:
        return None
    points = ("ss", "ee") if asks == "order" else (question.point,)
    states = rules.states(label)
    relations = {state[POINTS.index(point)] for state in states for point in points if point in rules.points}
    if asks != "could" and not relations <= set(RELATIONS[:2]):
        return None
    says_yes = {TABLE_1[relation][not question.means_before] for relation in relations}
    return question.choices[says_yes.pop() - 1] if len(says_yes) == 1 else None
