"""A prompted model as a Predictor: its settings, and the ways to run it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from inspect import signature
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from llm_etre._util.hashing import fingerprint
from llm_etre._util.settings import Settings, given, validate
from llm_etre.algebra import Scheme, load_scheme
from llm_etre.annotations import Annotator
from llm_etre.backends import Access, Backend, ModelSettings, adopt_backend, open_backend
from llm_etre.backends.api.backend import ApiBackend
from llm_etre.backends.estimates import CostEstimator
from llm_etre.backends.money import Budget, Estimate, Price, Pricing
from llm_etre.backends.settings import DEFAULT_MODEL
from llm_etre.backends.store import Store, open_store
from llm_etre.backends.stored import CachedBackend, Collector, Submitter
from llm_etre.corpora.held_out import refuse_tests
from llm_etre.documents import Corpus, Pair, chunks
from llm_etre.errors import InputError, RunStopped, unknown
from llm_etre.leaks import trained_on
from llm_etre.model_card import ModelCard
from llm_etre.predictions import Prediction
from llm_etre.prompting.annotating.annotator import ServerAnnotator
from llm_etre.prompting.calibration import Calibration, Subject, find_calibration, fit_numbers
from llm_etre.prompting.conversations import ConversationRunner
from llm_etre.prompting.examples import Examples
from llm_etre.prompting.judging import failure, text_order
from llm_etre.prompting.kinds import PointQuestions
from llm_etre.prompting.model_card import prompt_card
from llm_etre.prompting.pipeline import PromptPipeline
from llm_etre.prompting.recording import Recording
from llm_etre.prompting.rendering import RenderedPrompt, Renderer
from llm_etre.prompting.strategies import DEFAULT_STRATEGY, Selection, Strategy, Vote, resolve_strategy
from llm_etre.thresholds import f1_at, fit_threshold

SAMPLING_TEMPERATURE = 0.7
REQUESTS_AT_ONCE = 20_000  # bounds memory
LEAST_PAIRS = 20  # for a calibration
Method = Literal["auto", "score", "generate"]


class PromptSettings(Settings):
    """The settings that have an option and a keyword of their own. `overrides` reaches all other keys."""

    strategy: str = DEFAULT_STRATEGY
    samples: PositiveInt | None = None
    temperature: NonNegativeFloat | None = None
    vote: Vote | None = None
    seed: int = 0
    method: Method = "auto"
    context: NonNegativeInt | None = None
    both_orders: bool | None = None
    early_stop: bool | None = None
    shots: NonNegativeInt | None = None
    examples: str | None = None
    selection: Selection | None = None
    calibration: str = "auto"


_PLAIN_KEYS = PromptSettings.model_fields.keys() - {"strategy", "examples", "calibration"}  # may be objects


class PromptPredictor:
    """Ask a language model about event pairs.

    >>> predictor = PromptPredictor("hf:flan-t5-base", "unified")
    >>> predictor.predict([Pair.from_marked("She <e1>packed</e1>, then <e2>left</e2>.")])

    A setting of None keeps the strategy's or the model's own. `overrides` changes any key of the strategy,
    and `vars` its template variables. `calibration` is "auto" for the presets' own, "none", a file, or what
    `calibrate` returned. `store` is True for the user's reply store, a folder for another, or False for
    none. A paid run above a dollar needs `max_cost`, which holds for the predictor's life, or `confirm`.
    """

    def __new__(cls, *args: object, **keywords: object) -> Self:
        """A mistyped setting, or one of another kind of model, is the user's input and no TypeError."""
        known = signature(cls.__init__).parameters
        if cls is PromptPredictor and (odd := keywords.keys() - known):
            raise InputError(unknown("key", min(odd), list(known)[1:]))
        return super().__new__(cls)

    def __init__(
        self,
        model: str | Backend = DEFAULT_MODEL,
        strategy: str | Strategy | None = None,
        *,
        scheme: str | Path | Sequence[str] | Scheme = "tbdense",
        prompts: str | Path | None = None,
        overrides: Mapping[str, Any] | None = None,
        vars: Mapping[str, Any] | None = None,
        context: int | None = None,
        both_orders: bool | None = None,
        method: Method = "auto",
        seed: int = 0,
        samples: int | None = None,
        temperature: float | None = None,
        vote: Vote | None = None,
        early_stop: bool | None = None,
        examples: "Examples | None" = None,
        shots: int | None = None,
        selection: Selection | None = None,
        calibration: str | Path | Calibration = "auto",
        store: bool | str | Path | Store = True,
        progress: bool | str = True,
        api_key: str | None = None,
        max_cost: float | None = None,
        confirm: bool | Callable[[str], bool] = False,
        # The fields of ModelSettings: those of every model, of hf: models, and of openai: models.
        max_tokens: int | None = None,
        reasoning: bool | None = None,
        revision: str | None = None,
        device: str | None = None,
        dtype: str | None = None,
        batch_tokens: int | None = None,
        base_url: str | None = None,
        concurrency: int | None = None,
        timeout: float | None = None,
        max_wait: float | None = None,
        price: Price | Mapping[str, float] | None = None,
        batch: bool | None = None,
        extra: Mapping[str, Any] | None = None,
        omit: Sequence[str] | None = None,
        token_field: str | None = None,
        cache_breakpoint: bool | None = None,
        allow_mixed_models: bool | None = None,
    ) -> None:
        passed = given(**{name: value for name, value in locals().items() if name != "self"})
        asked = validate(PromptSettings, {key: passed[key] for key in _PLAIN_KEYS if key in passed})
        changes = asked.model_dump(include=set(Strategy.model_fields), exclude_none=True)
        changes |= {f"vars.{name}": value for name, value in (vars or {}).items()}
        self.seed, self.scheme = asked.seed, load_scheme(scheme)
        # Any setting that only a question about pairs has asks for such questions, in a timeline too.
        of_pairs = strategy, overrides, examples, changes.keys() - {"temperature"}, calibration != "auto"
        self._asks_pairs, self._prompts = any(of_pairs) or not self.scheme.rules.conditions, prompts
        self.name, strategy = resolve_strategy(
            strategy, self.scheme, prompts, {**(overrides or {}), **changes}
        )
        self.renderer = Renderer(strategy, self.scheme, self.seed, prompts, examples)
        self.strategy, self.samples = self.renderer.strategy, strategy.samples
        default = SAMPLING_TEMPERATURE if self.samples > 1 else 0.0
        self.temperature = default if strategy.temperature is None else strategy.temperature

        own = {key: passed[key] for key in ModelSettings.model_fields if key in passed and key != "model"}
        self.store = open_store(store)
        access = Access(Budget(max_cost, confirm), self.store.folder if self.store else None, api_key)
        self.backend = backend = (
            open_backend(validate(ModelSettings, own | {"model": model}), access)
            if isinstance(model, str)
            else adopt_backend(model, access, own)
        )
        self.max_tokens = validate(ModelSettings, {"max_tokens": max_tokens}).max_tokens
        self.method = self._choose_method(asked.method)
        self._title = progress if isinstance(progress, str) else self.name if progress else None
        self._runner = ConversationRunner(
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
        pairs = self._approved(self._pipeline, pairs)
        cached = CachedBackend(self.backend, self.store, self._title)
        for chunk in self._chunks(self._pipeline, pairs):
            yield from self._pipeline.predictions(cached, chunk, self.trained_on(chunk))
        if cached.stopped:
            raise cached.stopped

    def render(self, pairs: Iterable[Pair]) -> Iterator[RenderedPrompt]:
        """The prompts that `predict` would send, with no call. One that pairs or samples share comes once."""
        for chunk in self._chunks(self._pipeline, pairs):
            yield from self.renderer.prompts(chunk, self._pipeline.questions)

    def calibrate(self, *corpora: Corpus) -> Calibration:
        """Fit a calibration on labelled pairs, and use it from now on."""
        if not isinstance(kind := self.renderer.kind, PointQuestions) or self.samples > 1:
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
        pipeline = PromptPipeline(self._runner, None, with_cues=True)
        cached, pairs = (
            CachedBackend(self.backend, self.store, self._title),
            self._approved(pipeline, corpus.pairs),
        )
        cases = [case for chunk in self._chunks(pipeline, pairs) for case in pipeline.ask(cached, chunk)]
        if cached.stopped:
            raise cached.stopped
        if failed := next(filter(None, (failure(case.answers[0]) for case in cases)), None):
            raise RunStopped(f"a pair of {corpus.name} got no answer: {failed.reason}")

        judge, labels = kind.decoder(pipeline.questions, bool(self.temperature), None), self.scheme.labels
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

    @property
    def annotator(self) -> Annotator | None:
        return None if self._asks_pairs else self.server_annotator

    @cached_property
    def server_annotator(self) -> ServerAnnotator | None:
        if not isinstance(self.backend, ApiBackend):
            return None
        scheme, temperature = (None, 0.0) if self._asks_pairs else (self.scheme, self.temperature)
        limit = self.max_tokens
        return ServerAnnotator(
            self.backend, self.store, scheme, self._prompts, temperature, self.seed, limit, bool(self._title)
        )

    def submit(self, pairs: Iterable[Pair]) -> None:
        """With the Batch API, hand in the first turns and do not wait."""
        self._submit(self._pipeline, pairs)

    def estimate(self, pairs: Iterable[Pair], counted: set[str] | None = None) -> Estimate:
        """What `predict` would still ask, with no call. Runs that share `counted` count a request once."""
        return self._estimate(self._pipeline, pairs, counted)

    def recording(self, pairs: Iterable[Pair]) -> Recording:
        """With every reply that `predict` would read. One that the store lacks is an error."""
        backend, few_shot = self.backend, self.renderer.few_shot
        self._ask_all(self._pipeline, collector := Collector(backend, self.store), pairs)
        return Recording(
            {"identity": backend.identity, "can_score": backend.can_score, "thinks": backend.thinks},
            self.max_tokens,
            self.renderer.sources,
            [example.pair for example in few_shot.candidates] if few_shot else [],
            collector.replies,
        )

    def model_card(self) -> ModelCard:
        how = "asked for the timeline markup" if self.annotator else f"strategy {self.name}"
        return prompt_card(f"{self.backend.identity['model']}, {how}", self.calibration)

    def trained_on(self, pairs: Sequence[Pair]) -> list[bool]:
        few_shot = self.renderer.few_shot
        return trained_on(pairs, few_shot.documents if few_shot else set())

    def release(self) -> None:
        self.backend.release()

    def describe(self) -> dict[str, object]:
        return {
            **self.backend.identity,
            "strategy": self.name,
            "strategy_settings": self.strategy.record(),
            "templates": self.renderer.fingerprint,
            "method": self.method,
            "samples": self.samples,
            "temperature": self.temperature,
            "max_tokens": self._runner.token_limit(self.strategy.free_text),
            "seed": self.seed,
            "calibration": self.calibration and self.calibration.model_dump(),
        }

    @property
    def _subject(self) -> Subject:
        identity = self.backend.identity
        # The renderer's fingerprint covers the examples that were selected.
        how = self.strategy.model_dump(exclude={"description", "selection"}, exclude_defaults=True)
        return Subject(
            model=str(identity.get("revision") or fingerprint(dict(identity))),
            templates=fingerprint(self.renderer.fingerprint, how, self.method),
            scheme=self.scheme.fingerprint,
        )

    def _use(self, calibration: Calibration | None) -> None:
        self.calibration = calibration
        self._pipeline = PromptPipeline(self._runner, calibration, with_cues=bool(calibration))

    def _choose_method(self, method: str) -> str:
        is_open = self.strategy.free_text or not self.renderer.kind.can_be_scored
        scorable = self.backend.can_score and not is_open
        if method == "score" and not scorable:
            cause = "replies in free text" if is_open else "runs on a model that cannot score"
            raise InputError(f"the strategy {self.name} {cause}; use the method generate or auto")
        if method == "auto":
            return "score" if scorable and not self.backend.thinks else "generate"
        return method

    def _approved(self, pipeline: PromptPipeline, pairs: Iterable[Pair]) -> Iterable[Pair]:
        """A paid run is estimated first, which reads the pairs twice."""
        pricing = self.backend.pricing
        if pricing and (pricing.needs_approval or pricing.is_batch):
            pairs = list(pairs) if isinstance(pairs, Iterator) else pairs
            if pricing.needs_approval:
                pricing.budget.approve([self._estimate(pipeline, pairs)])
            self._submit(pipeline, pairs)
        return pairs

    def _submit(self, pipeline: PromptPipeline, pairs: Iterable[Pair]) -> None:
        if self.backend.pricing and self.backend.pricing.is_batch:
            self._ask_all(pipeline, submitter := Submitter(self.backend, self.store), pairs)
            if submitter.stopped and not self.backend.pricing.budget.reserved:
                raise submitter.stopped

    def _estimate(
        self, pipeline: PromptPipeline, pairs: Iterable[Pair], counted: set[str] | None = None
    ) -> Estimate:
        cached = CostEstimator(self.backend, self.store, set() if counted is None else counted)
        self._ask_all(pipeline, cached, pairs)
        return cached.estimate

    def _ask_all(self, pipeline: PromptPipeline, cached: CachedBackend, pairs: Iterable[Pair]) -> None:
        for chunk in self._chunks(pipeline, pairs):
            pipeline.ask(cached, chunk, judges=False)

    def _chunks(self, pipeline: PromptPipeline, pairs: Iterable[Pair]) -> Iterator[list[Pair]]:
        return chunks(pairs, max(1, REQUESTS_AT_ONCE // (len(pipeline.questions) * self.samples)))
