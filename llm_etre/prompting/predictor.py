"""A prompted model as a Predictor: its settings, and the ways to run it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from llm_etre._util.hashing import fingerprint
from llm_etre._util.settings import Settings, validate
from llm_etre.algebra import Scheme, load_scheme
from llm_etre.backends import Access, Backend, ModelSettings, open_backend
from llm_etre.backends.estimates import DryAsker
from llm_etre.backends.money import Budget, Estimate, Pricing
from llm_etre.backends.settings import DEFAULT_MODEL
from llm_etre.backends.store import Store, open_store
from llm_etre.backends.stored import CachedBackend, Collector, Submitter
from llm_etre.corpora.held_out import refuse_tests
from llm_etre.documents import Corpus, Pair, chunks
from llm_etre.errors import InputError, RunStopped
from llm_etre.leaks import fingerprints, trained_on
from llm_etre.model_card import ModelCard
from llm_etre.predictions import Prediction
from llm_etre.prompting.calibration import Calibration, Subject, find_calibration, fit_numbers
from llm_etre.prompting.conversations import ConversationRunner
from llm_etre.prompting.judging import failure, text_order
from llm_etre.prompting.model_card import prompt_card
from llm_etre.prompting.pipeline import PromptPipeline
from llm_etre.prompting.questions import can_answer
from llm_etre.prompting.recording import Recording
from llm_etre.prompting.rendering import Renderer
from llm_etre.prompting.strategies import DEFAULT_STRATEGY, Strategy, load_strategy
from llm_etre.thresholds import f1_at, fit_threshold

SAMPLING_TEMPERATURE = 0.7
REQUESTS_AT_ONCE = 20_000  # bounds memory
SHOTS = 6  # where examples are given without a number
LEAST_PAIRS = 20  # for a calibration


class PromptSettings(Settings):
    strategy: str = DEFAULT_STRATEGY
    samples: PositiveInt | None = None
    temperature: NonNegativeFloat | None = None
    seed: int = 0
    method: Literal["auto", "score", "generate"] = "auto"
    context: NonNegativeInt | None = None
    both_orders: bool | None = None
    early_stop: bool | None = None
    shots: NonNegativeInt | None = None
    examples: str | None = None
    calibration: str = "auto"


class PromptPredictor:
    """Ask a language model about event pairs.

    >>> predictor = PromptPredictor("hf:flan-t5-base", "unified")
    >>> predictor.predict([Pair.from_marked("She <e1>packed</e1>, then <e2>left</e2>.")])

    `settings` are the keys of PromptSettings and of ModelSettings. `calibration` is "auto" for the presets'
    own, "none", a file, or what `calibrate` returned. `store` is True for the user's reply store, a folder
    for another, or False for none. A paid run above a dollar needs `max_cost`, which holds for the
    predictor's life, or `confirm`.
    """

    def __init__(
        self,
        model: str | Backend = DEFAULT_MODEL,
        strategy: str | Strategy | None = None,
        *,
        scheme: str | Path | Scheme = "tbdense",
        prompts: str | Path | None = None,
        examples: str | Path | None = None,
        calibration: str | Path | Calibration = "auto",
        store: bool | str | Path | Store = True,
        progress: bool | str = True,
        api_key: str | None = None,
        max_cost: float | None = None,
        confirm: bool | Callable[[str], bool] = False,
        **settings: Any,
    ) -> None:
        own = {key: settings.pop(key) for key in PromptSettings.model_fields if key in settings}
        asked = validate(PromptSettings, own)
        self.seed, self.scheme = asked.seed, load_scheme(scheme)
        if strategy is None:
            fits = can_answer(load_strategy(DEFAULT_STRATEGY, prompts), self.scheme)
            strategy = DEFAULT_STRATEGY if fits else "classification"
        self.name = strategy if isinstance(strategy, str) else strategy.template
        strategy = load_strategy(strategy, prompts) if isinstance(strategy, str) else strategy
        changes = asked.model_dump(include=set(Strategy.model_fields), exclude_none=True)
        if examples and not strategy.shots and strategy.asks != "passage":
            changes.setdefault("shots", SHOTS)
        self.strategy = validate(Strategy, strategy.model_dump() | changes, self.name)
        self.samples = self.strategy.samples
        default = SAMPLING_TEMPERATURE if self.samples > 1 else 0.0
        self.temperature = default if self.strategy.temperature is None else self.strategy.temperature
        if self.samples > 1 and not self.temperature:
            raise InputError(f"{self.samples} samples at temperature 0 would all be the same; raise it")
        self.renderer = Renderer(self.strategy, self.scheme, self.seed, prompts, examples)
        self._example_fingerprints = fingerprints(pair.document for pair, _, _ in self.renderer.shots)

        model_settings = validate(
            ModelSettings, settings | ({"model": model} if isinstance(model, str) else {})
        )
        self.store = open_store(store)
        if isinstance(model, str):
            access = Access(Budget(max_cost, confirm), self.store.folder if self.store else None, api_key)
            model = open_backend(model_settings, access)
        self.backend = backend = model
        self.max_tokens = model_settings.max_tokens
        self.method = self._choose_method(asked.method)
        self._title = progress if isinstance(progress, str) else self.name if progress else None
        self._interviewer = ConversationRunner(
            self.renderer,
            self.method,
            self.temperature,
            self.max_tokens,
            backend.thinks,
            not backend.can_score,
        )
        if not isinstance(calibration, Calibration):
            self._use(find_calibration(calibration, self._subject))
        elif calibration.subject == self._subject:
            self._use(calibration)
        else:
            raise InputError(f"the calibration {calibration.name} is for another model, template or scheme")

    def predict(self, pairs: Iterable[Pair]) -> list[Prediction]:
        """One prediction a pair, in input order."""
        predictions: list[Prediction] = []
        try:
            predictions.extend(self.stream(pairs))
        except RunStopped as stop:
            stop.predictions = predictions
            raise
        return predictions

    def stream(self, pairs: Iterable[Pair]) -> Iterator[Prediction]:
        """Like `predict`, in bounded memory. A stopped run still yields every pair before it raises."""
        pairs = self._approved(self._inquiry, pairs)
        asker = CachedBackend(self.backend, self.store, self._title)
        for chunk in self._chunks(self._inquiry, pairs):
            yield from self._inquiry.predictions(asker, chunk, self.trained_on(chunk))
        if asker.stopped:
            raise asker.stopped

    def calibrate(self, *corpora: Corpus) -> Calibration:
        """Fit a calibration on labelled pairs, and use it from now on."""
        if self.strategy.asks in ("label", "passage") or self.samples > 1:
            raise InputError(f"{self.name} cannot be calibrated: that takes one sample of a point strategy")
        if odd := [each for each in corpora if each.scheme.fingerprint != self.scheme.fingerprint]:
            raise InputError(f"{odd[0].name} is labelled in {odd[0].scheme.name}, not in {self.scheme.name}")
        corpus = Corpus(
            " and ".join(each.name for each in corpora),
            self.scheme,
            [pair for each in corpora for pair in each.pairs],
            [label for each in corpora for label in each.labels],
        )
        refuse_tests(corpus := corpus.subset(i for i, label in enumerate(corpus.labels) if label))
        if len(corpus) < LEAST_PAIRS:
            raise InputError(
                f"{corpus.name} has {len(corpus)} labelled pairs; calibration needs {LEAST_PAIRS}"
            )
        inquiry = PromptPipeline(self._interviewer, self.scheme, None, with_cues=True)
        asker, pairs = (
            CachedBackend(self.backend, self.store, self._title),
            self._approved(inquiry, corpus.pairs),
        )
        cases = [case for chunk in self._chunks(inquiry, pairs) for case in inquiry.ask(asker, chunk)]
        if asker.stopped:
            raise asker.stopped
        if failed := next(filter(None, (failure(case.answers[0]) for case in cases)), None):
            raise RunStopped(f"a pair of {corpus.name} got no answer: {failed.reason}")

        judge, labels = inquiry.judge, self.scheme.labels
        log_odds = np.array([judge.log_odds(case.answers[0]) for case in cases])
        orders = np.array([text_order(pair) for pair in corpus.pairs])
        numbers = fit_numbers(judge.evidence, log_odds, orders, [labels.index(str(x)) for x in corpus.labels])
        probabilities = judge.evidence.probabilities(
            judge.evidence.distributions(judge.evidence.logits(log_odds, orders, numbers), numbers)
        )
        threshold = fit_threshold(probabilities, corpus.labels, labels)
        calibration = Calibration(
            name=f"{self.backend.identity['model']}, {self.name}, {self.scheme.name}",
            subject=self._subject,
            numbers=numbers,
            threshold=threshold,
            fitted_on=corpus.name,
            pairs=len(corpus),
            f1=round(f1_at(probabilities, corpus.labels, labels, threshold), 2),
            documents=" ".join(sorted({pair.document.fingerprint[:12] for pair in corpus.pairs})),
        )
        self._use(calibration)
        return calibration

    @property
    def pricing(self) -> Pricing | None:
        return self.backend.pricing

    def submit(self, pairs: Iterable[Pair]) -> None:
        """With the Batch API, hand in the first turns and do not wait."""
        self._submit(self._inquiry, pairs)

    def estimate(self, pairs: Iterable[Pair], counted: set[str] | None = None) -> Estimate:
        """What `predict` would still ask, with no call. Runs that share `counted` count a request once."""
        return self._estimate(self._inquiry, pairs, counted)

    def recording(self, pairs: Iterable[Pair]) -> Recording:
        """With every reply that `predict` would read. One that the store lacks is an error."""
        backend = self.backend
        self._ask_all(self._inquiry, collector := Collector(backend, self.store), pairs)
        return Recording(
            {"identity": backend.identity, "can_score": backend.can_score, "thinks": backend.thinks},
            self.max_tokens,
            self.renderer.sources,
            [pair for pair, _, _ in self.renderer.shots],
            collector.replies,
        )

    def model_card(self) -> ModelCard:
        return prompt_card(f"{self.backend.identity['model']}, strategy {self.name}", self.calibration)

    def trained_on(self, pairs: Sequence[Pair]) -> list[bool]:
        return trained_on(pairs, self._example_fingerprints)

    def release(self) -> None:
        self.backend.release()

    def describe(self) -> dict[str, object]:
        return {
            **self.backend.identity,
            "strategy": self.name,
            "strategy_settings": self.strategy.model_dump(mode="json", exclude={"description"}),
            "templates": self.renderer.fingerprint,
            "method": self.method,
            "samples": self.samples,
            "temperature": self.temperature,
            "max_tokens": self._interviewer.token_limit(self.strategy.free_text),
            "seed": self.seed,
            "calibration": self.calibration and self.calibration.model_dump(),
        }

    @property
    def _subject(self) -> Subject:
        identity = self.backend.identity
        how = self.strategy.model_dump(exclude={"description"}, exclude_defaults=True)
        return Subject(
            model=str(identity.get("revision") or fingerprint(dict(identity))),
            templates=fingerprint(self.renderer.fingerprint, how, self.method),
            scheme=self.scheme.fingerprint,
        )

    def _use(self, calibration: Calibration | None) -> None:
        self.calibration = calibration
        self._inquiry = PromptPipeline(
            self._interviewer, self.scheme, calibration, with_cues=bool(calibration)
        )

    def _choose_method(self, method: str) -> str:
        is_open = self.strategy.free_text or self.strategy.asks == "passage"
        scorable = self.backend.can_score and not is_open
        if method == "score" and not scorable:
            cause = "replies in free text" if is_open else "runs on a model that cannot score"
            raise InputError(f"the strategy {self.name} {cause}; use the method generate or auto")
        if method == "auto":
            return "score" if scorable and not self.backend.thinks else "generate"
        return method

    def _approved(self, inquiry: PromptPipeline, pairs: Iterable[Pair]) -> Iterable[Pair]:
        """A paid run is estimated first, which reads the pairs twice."""
        pricing = self.backend.pricing
        if pricing and (pricing.needs_approval or pricing.is_batch):
            pairs = list(pairs) if isinstance(pairs, Iterator) else pairs
            if pricing.needs_approval:
                pricing.budget.approve([self._estimate(inquiry, pairs)])
            self._submit(inquiry, pairs)
        return pairs

    def _submit(self, inquiry: PromptPipeline, pairs: Iterable[Pair]) -> None:
        if self.backend.pricing and self.backend.pricing.is_batch:
            self._ask_all(inquiry, submitter := Submitter(self.backend, self.store), pairs)
            if submitter.stopped and not self.backend.pricing.budget.reserved:
                raise submitter.stopped

    def _estimate(
        self, inquiry: PromptPipeline, pairs: Iterable[Pair], counted: set[str] | None = None
    ) -> Estimate:
        asker = DryAsker(self.backend, self.store, set() if counted is None else counted)
        self._ask_all(inquiry, asker, pairs)
        return asker.estimate

    def _ask_all(self, inquiry: PromptPipeline, asker: CachedBackend, pairs: Iterable[Pair]) -> None:
        for chunk in self._chunks(inquiry, pairs):
            inquiry.ask(asker, chunk, judges=False)

    def _chunks(self, inquiry: PromptPipeline, pairs: Iterable[Pair]) -> Iterator[list[Pair]]:
        return chunks(pairs, max(1, REQUESTS_AT_ONCE // (len(inquiry.questions) * self.samples)))
