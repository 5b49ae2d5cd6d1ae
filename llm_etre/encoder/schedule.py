"""The batches of a training run. They follow from the seed alone, so a resumed run sees the same."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from llm_etre._util.hashing import derive_seed
from llm_etre._util.progress import say
from llm_etre.algebra import Scheme
from llm_etre.documents import Corpus
from llm_etre.encoder.inputs import Example, Inputs
from llm_etre.encoder.recipe import Recipe
from llm_etre.errors import InputError

MAX_REPEATS = 2
LEAST_STEPS, LEAST_EPOCHS, MOST_EPOCHS = 240, 4, 20


@dataclass(frozen=True)
class TrainingExample:
    example: Example
    scheme: Scheme
    labels: Sequence[int]  # one for each of the example's pairs
    has_all_events: bool


class Schedule:
    def __init__(self, corpora: Sequence[Corpus], inputs: Inputs, recipe: Recipe) -> None:
        self._recipe = recipe
        parts = [_lessons(corpus, inputs, recipe) for corpus in corpora]
        self.examples = [lesson.example for part in parts for lesson in part]
        # A corpus far smaller than another is seen twice an epoch, or it would be drowned.
        largest = max(map(len, parts))
        self._lessons = [lesson for part in parts for lesson in part * min(MAX_REPEATS, largest // len(part))]
        self.steps = -(-len(self._lessons) // recipe.batch_size)  # in an epoch
        self.epochs = recipe.epochs or min(max(LEAST_EPOCHS, LEAST_STEPS // self.steps), MOST_EPOCHS)
        # Windows differ in their number of pairs. A fixed divisor gives every pair the same weight.
        self.pairs_a_batch = sum(len(lesson.labels) for lesson in self._lessons) / self.steps

    def batches(self, epoch: int) -> list[list[TrainingExample]]:
        lessons = list(self._lessons)
        random.Random(derive_seed(self._recipe.seed, epoch)).shuffle(lessons)
        return [lessons[step :: self.steps] for step in range(self.steps)]


def _lessons(corpus: Corpus, inputs: Inputs, recipe: Recipe) -> list[TrainingExample]:
    scheme = corpus.scheme
    rows = [(pair, label) for pair, label in zip(corpus.pairs, corpus.labels, strict=True) if label]
    if recipe.encoding == "pair":  # section 3.3; the window's heads are symmetric already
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
            scheme,
            [scheme.labels.index(rows[index][1]) for index in example.pairs],
            rows[example.pairs[0]][0].document.has_all_events,
        )
        for example in encoded.examples
    ]
