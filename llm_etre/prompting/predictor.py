"""A prompted model as a Predictor: render, ask, read, decode, vote."""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from llm_etre.algebra import Scheme, load_scheme
from llm_etre.backends import Access, Backend, ModelSettings, Reply, Request, open_backend
from llm_etre.backends.estimates import DryAsker
from llm_etre.backends.money import Budget, Estimate
from llm_etre.backends.settings import DEFAULT_MODEL, THINKING_TOKENS
from llm_etre.backends.store import Store, open_store
from llm_etre.backends.stored import Asker, Collector, Submitter
from llm_etre.documents import Pair
from llm_etre.errors import InputError, RunStopped
from llm_etre.hashing import derive_seed
from llm_etre.predictions import Exchange, Prediction, Status, Usage
from llm_etre.prompting.parsing import EventParser, LabelParser, without_thoughts
from llm_etre.prompting.questions import EVENTS, PointQuestion
from llm_etre.prompting.rendering import Renderer
from llm_etre.prompting.strategies import DEFAULT_STRATEGY, Strategy, load_strategy
from llm_etre.prompting.token_probabilities import choice_probabilities
from llm_etre.prompting.verdicts import Answer, label_verdict, point_verdict, vote
from llm_etre.settings import Settings, validate

SAMPLING_TEMPERATURE = 0.7
CLOSED_TOKENS, FREE_TEXT_TOKENS = 64, 256
REQUESTS_AT_ONCE = 20_000  # bounds memory


class PromptSettings(Settings):
    strategy: str = DEFAULT_STRATEGY
    samples: PositiveInt | None = None
    temperature: NonNegativeFloat | None = None
    seed: int = 0
    method: Literal["auto", "score", "generate"] = "auto"
    context: NonNegativeInt | None = None


@dataclass(slots=True)
class _Conversation:
    """One question about one pair, in one sample."""

    pair: Pair
    variables: dict[str, object]
    question: PointQuestion | None
    sample: int
    turns: list[tuple[Request, Reply]] = field(default_factory=list)


class PromptPredictor:
    """Ask a language model about event pairs.

    >>> predictor = PromptPredictor("hf:flan-t5-base", "unified")
    >>> predictor.predict([Pair.from_marked("She <e1>packed</e1>, then <e2>left</e2>.")])

    `settings` are the keys of PromptSettings (samples, temperature, seed, method, context) and of
    ModelSettings. `store` is True for the user's reply store, a folder for another, or False for none.
    A paid run above a dollar needs `max_cost`, which holds for the predictor's life, or `confirm`.
    """

    def __init__(
        self,
        model: str | Backend = DEFAULT_MODEL,
        strategy: str | Strategy = DEFAULT_STRATEGY,
        *,
        scheme: str | Path | Scheme = "tbdense",
        prompts: str | Path | None = None,
        store: bool | str | Path | Store = True,
        progress: bool | str = True,
        api_key: str | None = None,
        max_cost: float | None = None,
        confirm: bool | Callable[[str], bool] = False,
        **settings: Any,
    ) -> None:
        own = {key: settings.pop(key) for key in PromptSettings.model_fields if key in settings}
        self.name = strategy if isinstance(strategy, str) else strategy.template
        asked = validate(PromptSettings, {"strategy": self.name, **own})
        self.seed, self.scheme = asked.seed, load_scheme(scheme)
        changes = asked.model_dump(include={"samples", "temperature", "context"}, exclude_none=True)
        strategy = load_strategy(strategy, prompts) if isinstance(strategy, str) else strategy
        self.strategy = strategy.model_copy(update=changes)
        self.samples = self.strategy.samples
        default = SAMPLING_TEMPERATURE if self.samples > 1 else 0.0
        self.temperature = default if self.strategy.temperature is None else self.strategy.temperature
        if self.samples > 1 and not self.temperature:
            raise InputError(f"{self.samples} samples at temperature 0 would all be the same; raise it")
        self.renderer = Renderer(self.strategy, self.scheme, self.seed, prompts)
        self._labels = LabelParser(self.scheme, self.renderer.words)

        model_settings = validate(
            ModelSettings, settings | ({"model": model} if isinstance(model, str) else {})
        )
        self.store = open_store(store)
        if isinstance(model, str):
            access = Access(Budget(max_cost, confirm), self.store.folder if self.store else None, api_key)
            model = open_backend(model_settings, access)
        self.backend = model
        self.max_tokens = model_settings.max_tokens
        self.method = self._choose_method(asked.method)
        self._title = progress if isinstance(progress, str) else self.name if progress else None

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
        if tariff := self.backend.tariff:
            pairs = list(pairs)
            if tariff.needs_approval:
                tariff.budget.approve([self.estimate(pairs)])
            self.submit(pairs)
        asker = Asker(self.backend, self.store, self._title)
        for chunk in self._chunks(pairs):
            for conversations in self._converse(asker, chunk):
                yield self._conclude(conversations)
        if asker.stopped:
            raise asker.stopped

    def submit(self, pairs: Iterable[Pair]) -> None:
        """With the Batch API, hand in the first turns and do not wait."""
        if self.backend.tariff and self.backend.tariff.is_batch:
            submitter = Submitter(self.backend, self.store)
            for chunk in self._chunks(pairs):
                self._converse(submitter, chunk)
            if submitter.stopped and not self.backend.tariff.budget.reserved:
                raise submitter.stopped

    def estimate(self, pairs: Iterable[Pair], counted: set[str] | None = None) -> Estimate:
        """What `predict` would still ask, with no call. Runs that share `counted` count a request once."""
        asker = DryAsker(self.backend, self.store, set() if counted is None else counted)
        for chunk in self._chunks(pairs):
            self._converse(asker, chunk)
        return asker.estimate

    def stored_replies(self, pairs: Iterable[Pair]) -> dict[str, Reply]:
        """By key, every reply that `predict` would read. One that the store lacks is an error."""
        collector = Collector(self.backend, self.store)
        for chunk in self._chunks(pairs):
            self._converse(collector, chunk)
        return collector.replies

    def trained_on(self, pairs: Sequence[Pair]) -> list[bool]:
        return [False] * len(pairs)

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
            "max_tokens": self._token_limit(self.strategy.free_text),
            "seed": self.seed,
        }

    def _choose_method(self, method: str) -> str:
        scorable = self.backend.can_score and not self.strategy.free_text
        if method == "score" and not scorable:
            cause = "replies in free text" if self.strategy.free_text else "runs on a model that cannot score"
            raise InputError(f"the strategy {self.name} {cause}; use the method generate or auto")
        if method == "auto":
            return "score" if scorable and not self.backend.thinks else "generate"
        return method

    def _token_limit(self, free_text: bool) -> int:
        answer = self.strategy.max_tokens or (FREE_TEXT_TOKENS if free_text else CLOSED_TOKENS)
        return self.max_tokens or answer + THINKING_TOKENS * self.backend.thinks

    def _chunks(self, pairs: Iterable[Pair]) -> Iterator[list[Pair]]:
        remaining = iter(pairs)
        size = max(1, REQUESTS_AT_ONCE // (len(self.renderer.questions) * self.samples))
        while chunk := list(islice(remaining, size)):
            yield chunk

    def _converse(self, asker: Asker, pairs: Sequence[Pair]) -> list[list[_Conversation]]:
        """Hold every conversation to its end, a turn at a time, so that each turn is one large call."""
        by_pair = [
            [
                _Conversation(pair, variables, q, sample)
                for sample in range(self.samples)
                for q in self.renderer.questions
            ]
            for pair in pairs
            for variables in [self.renderer.variables(pair)]
        ]
        live = [conversation for conversations in by_pair for conversation in conversations]
        for _ in self.renderer.turns:
            rendered: dict[object, Any] = {}
            requests = [self._request(conversation, rendered) for conversation in live]
            for conversation, request, reply in zip(live, requests, asker.ask(requests), strict=True):
                conversation.turns.append((request, reply))
            live = [conversation for conversation in live if conversation.turns[-1][1].status is Status.OK]
        return by_pair

    def _request(self, conversation: _Conversation, rendered: dict[object, Any]) -> Request:
        replies = tuple(without_thoughts(reply.text or "") for _, reply in conversation.turns)
        key = (id(conversation.variables), conversation.question, replies)
        if key not in rendered:  # samples share their first prompt
            rendered[key] = self.renderer.messages(conversation.variables, conversation.question, replies)
        is_last = len(replies) == len(self.strategy.earlier_turns)
        if is_last and self.method == "score":
            return Request(rendered[key], tuple(self._choices(conversation).values()))
        limit = self._token_limit(self.strategy.free_text or not is_last)
        if not self.temperature:
            is_closed = is_last and not self.strategy.free_text
            return Request(rendered[key], max_tokens=limit, logprobs=is_closed and not self.backend.can_score)
        seed = self._seed(conversation, len(replies))
        return Request(rendered[key], (), limit, self.temperature, seed, conversation.sample)

    def _seed(self, conversation: _Conversation, turn: int) -> int:
        pair, question = conversation.pair, conversation.question
        return derive_seed(self.seed, pair.fingerprint, str(question), turn, conversation.sample)

    def _choices(self, conversation: _Conversation) -> dict[str, str]:
        """Each possible answer, and how the model would write it."""
        return dict(zip(EVENTS, EVENTS, strict=True)) if conversation.question else self.renderer.words

    def _read(self, conversation: _Conversation) -> Answer:
        reply = conversation.turns[-1][1]
        if reply.status is not Status.OK:
            return Answer(None, reply.status, problem=reply.problem)
        if reply.logprobs is not None:
            values = list(self._choices(conversation))
            best = max(reply.logprobs)
            value = values[reply.logprobs.index(best)]
            if self.temperature:  # a sample is a draw from the scores, and costs no second pass
                weights = [math.exp((logprob - best) / self.temperature) for logprob in reply.logprobs]
                value = random.Random(self._seed(conversation, -1)).choices(values, weights)[0]
            return Answer(value, probabilities=dict(zip(values, map(math.exp, reply.logprobs), strict=True)))
        question, pair = conversation.question, conversation.pair
        parser = EventParser(question) if question else self._labels
        if found := parser.parse(reply.text or "", pair.first.text, pair.second.text):
            return Answer(
                found, probabilities=choice_probabilities(reply.tokens, self._choices(conversation), found)
            )
        return Answer(None, Status.UNPARSED, problem="the reply decides nothing")

    def _conclude(self, conversations: Sequence[_Conversation]) -> Prediction:
        answers = [self._read(conversation) for conversation in conversations]
        if self.strategy.asks == "label":
            verdicts = [label_verdict(answer) for answer in answers]
        else:
            samples: list[dict[PointQuestion, Answer]] = [{} for _ in range(self.samples)]
            for conversation, answer in zip(conversations, answers, strict=True):
                assert conversation.question
                samples[conversation.sample][conversation.question] = answer
            verdicts = [point_verdict(sample, self.scheme.prompt_rules) for sample in samples]
        verdict = vote(verdicts, self.scheme.labels)

        # Samples that were drawn from one scoring pass paid for it once.
        replies = {request: reply for c in conversations for request, reply in c.turns}.values()
        usage = sum(
            (
                Usage(int(r.prompt_tokens > 0), r.prompt_tokens, r.completion_tokens, r.seconds, r.cost)
                for r in replies
            ),
            Usage(),
        )
        exchanges = tuple(
            Exchange(
                str(c.question or "label"),
                c.sample,
                request.messages,
                reply.text,
                a.value,
                a.probabilities,
                a.status,
            )
            for c, a in zip(conversations, answers, strict=True)
            for request, reply in c.turns[-1:]
        )
        return Prediction(
            conversations[0].pair,
            self.scheme,
            verdict.label,
            verdict.status,
            self.method,
            verdict.probabilities,
            verdict.relations,
            verdict.points,
            verdict.reason,
            next((reply.note for reply in replies if reply.note), ""),
            usage,
            exchanges,
            votes=tuple(each.vote for each in verdicts) if self.samples > 1 else (),
            context=self.strategy.context,
        )
