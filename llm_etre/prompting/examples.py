"""Labelled pairs to show a model, and which of them go before each question."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest
from pathlib import Path
from typing import TypeAlias

from llm_etre._util.hashing import derive_seed, fingerprint
from llm_etre._util.progress import plural, say
from llm_etre._util.tables import column_name
from llm_etre.algebra import Scheme
from llm_etre.corpora import Input, load_corpus
from llm_etre.corpora.held_out import without_held_out
from llm_etre.documents import Corpus, Pair
from llm_etre.errors import InputError
from llm_etre.leaks import fingerprints
from llm_etre.prompting.judging import text_order
from llm_etre.prompting.kinds import QuestionKind
from llm_etre.prompting.questions import Question
from llm_etre.prompting.retrieval import PairIndex

Examples: TypeAlias = "Input | ExampleSource"
SHOTS = 6  # where examples are given without a number
MOST_FIXED = 100  # the same, for a selection that would show them all


@dataclass(frozen=True, slots=True, eq=False)
class Example:
    pair: Pair
    label: str
    scheme: Scheme
    rationale: str = ""

    def swapped(self) -> "Example | None":
        """None where the label has no mirror. A rationale argues for its own order only."""
        mirror = self.scheme.mirrors.get(self.label)
        return Example(self.pair.swapped(), mirror, self.scheme) if mirror else None


def examples_of(corpus: Corpus) -> list[Example]:
    """Its labelled pairs, each with the text of its `rationale` column."""
    column = next((name for name in corpus.columns if column_name(name) == "rationale"), "")
    cells = (corpus.extra(index).get(column) for index in range(len(corpus)))
    return [
        Example(pair, label, corpus.scheme, cell.strip() if isinstance(cell, str) else "")
        for pair, label, cell in zip(corpus.pairs, corpus.labels, cells, strict=True)
        if label
    ]


def labelled_corpus(source: Input, scheme: Scheme, takes_any_scheme: bool) -> Corpus:
    corpus = load_corpus(source, scheme)
    if takes_any_scheme and not any(corpus.labels):
        corpus = load_corpus(source)
    if not any(corpus.labels):
        raise InputError(f"the examples {corpus.name} have no labels in the scheme {scheme.name}")
    return corpus


class ExampleSource:
    """A corpus, file or DataFrame of examples. Predictors that share one read and index it once."""

    def __init__(self, source: Input) -> None:
        self._source = source
        self._pools: dict[object, Pool] = {}

    def pool(self, kind: QuestionKind) -> "Pool":
        """The examples that settle one of the kind's questions."""
        questions = tuple(q for q in kind.questions(with_cues=False) if not q.swapped)
        key = kind.scheme.fingerprint, type(kind), tuple(question.name for question in questions)
        if key not in self._pools:
            whole = labelled_corpus(self._source, kind.scheme, kind.learns_from_any_scheme)
            if not (corpus := without_held_out(whole)).pairs:
                raise InputError(
                    f"every pair of {corpus.name} is in a dev or test document, which would leak"
                )
            scheme = corpus.scheme
            settled = {
                label: own
                for label in scheme.labels
                if (own := [i for i, q in enumerate(questions) if kind.right_answer(q, label, scheme)])
            }
            name = Path(self._source).name if isinstance(self._source, str | Path) else corpus.name
            usable = [example for example in examples_of(corpus) if example.label in settled]
            self._pools[key] = Pool(name, usable, settled, len(whole) - len(usable))
        return self._pools[key]


class Pool:
    """`settled` holds, by label and in the scheme's order, the numbers of the questions that it answers."""

    def __init__(
        self, name: str, examples: Sequence[Example], settled: dict[str, list[int]], left_out: int
    ) -> None:
        self.name, self.examples, self.settled, self.left_out = name, examples, settled, left_out
        self._queues: dict[int, dict[str, list[Example]]] = {}

    def balanced(self, shots: int, seed: int, draws_labels: bool) -> list[Example]:
        """From each label in turn."""
        if seed not in self._queues:
            self._queues[seed] = {label: [] for label in self.settled}
            for example in sorted(self.examples, key=lambda e: derive_seed(seed, e.pair.fingerprint)):
                self._queues[seed][example.label].append(example)
        labels = list(self.settled)
        if draws_labels:
            labels.sort(key=lambda label: derive_seed(seed, "label", label))
        turns = zip_longest(*(self._queues[seed][label][:shots] for label in labels))
        chosen = list(filter(None, chain(*turns)))[:shots]
        return sorted(chosen, key=lambda example: derive_seed(seed, "order", example.pair.fingerprint))

    @cached_property
    def index(self) -> PairIndex:
        return PairIndex([example.pair for example in self.examples])

    @cached_property
    def documents(self) -> set[str]:
        """Their fingerprints, for the leak guard."""
        return fingerprints({example.pair.document for example in self.examples})

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(
            [(e.pair.fingerprint, e.pair.document.date, e.label, e.rationale) for e in self.examples]
        )


class FewShot:
    """One strategy's examples. Unless they are retrieved, every pair gets the same, which servers cache."""

    def __init__(self, source: Examples, kind: QuestionKind, seed: int) -> None:
        strategy = kind.strategy
        self.pool = pool = (source if isinstance(source, ExampleSource) else ExampleSource(source)).pool(kind)
        self._questions, self.is_retrieved = kind.questions(with_cues=False), strategy.selection == "similar"
        self.shots = strategy.shots or (len(pool.examples) if strategy.selection == "fixed" else SHOTS)
        if not strategy.shots and self.shots > MOST_FIXED:
            raise InputError(f"{pool.name} has {self.shots} examples; say with `shots` how many to show")
        if (count := len(pool.examples)) < max(self.shots, 1):
            raise InputError(
                f"{pool.name} has {plural(count, 'example')} for this strategy, not {self.shots or 1}"
            )
        if strategy.selection == "fixed" and pool.left_out:
            say(
                f"left out of the examples: {plural(pool.left_out, 'pair')} of {pool.name} with no label, "
                "one that answers none of the strategy's questions, or a benchmark's dev or test text",
                warn=True,
            )
        self.selection, self._shows_rationales = strategy.selection, strategy.free_text
        # All that a prompt may show.
        self.candidates = pool.examples if self.is_retrieved else pool.examples[: self.shots]
        if self.selection in ("balanced", "scheme"):
            # Seed 0 takes the labels in the scheme's order, as stored replies expect.
            self.candidates = pool.balanced(self.shots, seed, self.selection == "balanced" and seed != 0)
            if self.candidates == pool.balanced(self.shots, seed, draws_labels=False):
                self.selection = "scheme"  # the same prompts have the same description

    @cached_property
    def documents(self) -> set[str]:
        """Their fingerprints, for the leak guard."""
        if self.is_retrieved:
            return self.pool.documents
        return fingerprints(example.pair.document for example in self.candidates)

    def before(self, pair: Pair) -> list[tuple[Example, Question]]:
        """The examples take turns among the questions that their labels settle."""
        chosen = self.candidates
        if self.is_retrieved:  # the most similar stands next to the question
            numbers = reversed(self.pool.index.nearest(pair, self.shots))
            chosen = [self._facing(pair, chosen[number]) for number in numbers]
        settled = (self.pool.settled[example.label] for example in chosen)
        return [
            (example, self._questions[own[turn % len(own)]])
            for turn, (example, own) in enumerate(zip(chosen, settled, strict=True))
        ]

    def _facing(self, pair: Pair, example: Example) -> Example:
        """Asked in the pair's direction through the text, so that a like case has a like answer."""
        if text_order(example.pair) == text_order(pair) or (example.rationale and self._shows_rationales):
            return example
        swapped = example.swapped()
        return swapped if swapped and swapped.label in self.pool.settled else example
