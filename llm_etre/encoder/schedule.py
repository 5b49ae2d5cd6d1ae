"""The batches of a training run. They follow from the seed alone, so a resumed run sees the same."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from llm_etre._util.hashing import derive_seed
from llm_etre._util.progress import say
from llm_etre.algebra import Scheme
from llm_etre.corpora.corrected_texts import CorrectedText
from llm_etre.corpora.markup import LabelledText
from llm_etre.documents import Corpus
from llm_etre.encoder.inputs import Example, Inputs
from llm_etre.encoder.recipe import LEAST_EPOCHS, LEAST_STEPS, MAX_REPEATS, MOST_EPOCHS, MOST_PAIRS, Recipe
from llm_etre.encoder.splits import TrainingData
from llm_etre.encoder.targets import Targets, passage_targets
from llm_etre.errors import InputError


@dataclass(frozen=True)
class TrainingExample:
    example: Example
    labels: np.ndarray  # for each of the example's pairs, an index into the scheme's labels, or into STATES
    weights: np.ndarray
    scheme: Scheme | None = None
    targets: Targets | None = None  # from the markup, in place of a scheme


class Schedule:
    def __init__(self, data: TrainingData, inputs: Inputs, recipe: Recipe) -> None:
        self._recipe = recipe
        parts = [_from_pairs(corpus, inputs, recipe) for corpus in data.train]
        # A corpus far smaller than another is seen twice an epoch. Its few passages would be learnt by heart.
        largest, repeats = max(map(len, parts), default=0), 1 if recipe.encoding == "passage" else MAX_REPEATS
        self.of_pairs = [each for part in parts for each in part * min(repeats, largest // len(part))]
        self._examples = self.of_pairs + _from_markup(data.texts, inputs)
        self.steps = len(self.batches(0))  # in an epoch
        self.epochs = recipe.epochs or min(max(LEAST_EPOCHS, LEAST_STEPS // self.steps), MOST_EPOCHS)
        # Batches differ in their number of pairs. A fixed divisor gives every pair the same weight.
        self.pairs_a_batch = max(1, sum(each.weights.sum() for each in self._examples)) / self.steps
        self.tokens_a_batch = sum(map(_length, self._examples)) / self.steps

    def batches(self, epoch: int) -> list[list[TrainingExample]]:
        examples, draws = list(self._examples), random.Random(derive_seed(self._recipe.seed, epoch))
        draws.shuffle(examples)
        tokens, size = sum(map(_length, examples)), self._recipe.batch_size
        steps = min(
            len(examples), -(-len(examples) // size) if size else -(-tokens // self._recipe.batch_tokens)
        )
        batches: list[list[TrainingExample]] = [[] for _ in range(steps)]
        if size:
            return [examples[step::steps] for step in range(steps)]
        # The longest first, each to the batch with the fewest tokens so far: all get long and short ones.
        loads = np.zeros(steps)
        for example in sorted(examples, key=lambda each: -(_length(each) // 64)):
            batches[lightest := int(loads.argmin())].append(example)
            loads[lightest] += _length(example)
        draws.shuffle(batches)
        return batches


def _length(each: TrainingExample) -> int:
    return len(each.example.tokens)


def _capped(weights: np.ndarray) -> np.ndarray:
    return np.asarray(weights * MOST_PAIRS / max(MOST_PAIRS, weights.sum()), np.float32)


def _from_markup(texts: Sequence[LabelledText | CorrectedText], inputs: Inputs) -> list[TrainingExample]:
    return [
        TrainingExample(example, targets.states, _capped(targets.weights), targets=targets)
        for text, tokenised in zip(texts, inputs.tokenise([text.document for text in texts]), strict=True)
        for example, targets in passage_targets(text, tokenised, inputs)
    ]


def _from_pairs(corpus: Corpus, inputs: Inputs, recipe: Recipe) -> list[TrainingExample]:
    scheme = corpus.scheme
    rows = [(pair, label) for pair, label in zip(corpus.pairs, corpus.labels, strict=True) if label]
    if not recipe.is_symmetric:  # section 3.3
        rows += [(pair.swapped(), scheme.mirrors[label]) for pair, label in rows if label in scheme.mirrors]
    encoded = inputs.encode([pair for pair, _ in rows])
    if not encoded.examples:
        raise InputError(f"no pair of {corpus.name} fits the model's {inputs.limit} tokens")
    if encoded.too_long or encoded.narrowed:
        say(
            f"{corpus.name}: {len(encoded.too_long)} pairs exceed {inputs.limit} tokens and are left out; "
            f"{len(encoded.narrowed)} fit only without their context"
        )
    return [
        TrainingExample(
            example,
            np.array([scheme.labels.index(rows[index][1]) for index in example.pairs]),
            _capped(np.ones(len(example.pairs))),
            scheme,
        )
        for example in encoded.examples
    ]
