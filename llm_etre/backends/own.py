"""A user's own Backend, with the default of every member that it lacks."""

import json
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace

from pydantic import PositiveInt

from llm_etre._util.progress import plural
from llm_etre._util.settings import Settings, validate
from llm_etre.backends.estimates import BYTES_A_TOKEN, estimate_tokens, worst_cost
from llm_etre.backends.money import Price, Pricing
from llm_etre.backends.protocol import Backend, Finished, Reply, Request
from llm_etre.backends.settings import Access
from llm_etre.errors import InputError, RunStopped
from llm_etre.predictions import UNANSWERED, Status


class OwnSettings(Settings):
    max_tokens: PositiveInt | None = None
    reasoning: bool | None = None
    price: Price | None = None


class OwnBackend:
    def __init__(self, backend: Backend, access: Access, settings: OwnSettings) -> None:
        self._own, self._name = backend, type(backend).__name__
        if missing := [member for member in ("identity", "complete") if not hasattr(backend, member)]:
            raise InputError(f"{self._name} is no backend: it has no `{missing[0]}`; see docs/own-code.md")
        self.can_score = bool(getattr(backend, "can_score", False))
        self.thinks = bool(
            getattr(backend, "thinks", False) if settings.reasoning is None else settings.reasoning
        )
        own = getattr(backend, "price", None)
        price = settings.price or (None if own is None else validate(Price, own, f"{self._name}.price"))
        model = str(self.identity["model"])
        is_paid = price or access.budget.max_cost is not None
        self.pricing = Pricing(model, price, access.budget, is_remote=False) if is_paid else None

    @property
    def identity(self) -> Mapping[str, object]:
        own = self._own.identity
        try:
            identity = {"model": own} if isinstance(own, str) else {"model": self._name, **own}
            json.dumps(identity)
        except TypeError:
            raise InputError(f"{self._name}.identity must be a string, or a dict of JSON values") from None
        return identity

    def complete(self, requests: Sequence[Request]) -> Generator[Finished, None, None]:
        """With a price, it gets only as many requests at a time as the budget could pay for at worst."""
        if not (pricing := self.pricing):
            yield from self._replies(requests, range(len(requests)))
            return
        budget, start = pricing.budget, 0
        while start < len(requests):
            end, reserved, spent = start, 0.0, 0.0
            while end < len(requests):
                worst = worst_cost(requests[end], requests[end].max_tokens, pricing.price)
                if not budget.allows(reserved + worst):
                    break
                end, reserved = end + 1, reserved + worst
            if end == start or not budget.reserve(reserved):
                raise RunStopped(budget.exhausted())
            try:
                for finished in self._replies(requests, range(start, end)):
                    spent += sum(reply.cost or 0 for _, reply in finished)
                    yield finished
            finally:
                budget.settle(reserved, spent)
            start = end

    def submit(self, requests: Sequence[Request]) -> Generator[Finished, None, None]:
        yield from ()

    def release(self) -> None:
        getattr(self._own, "release", lambda: None)()

    def _replies(self, requests: Sequence[Request], part: range) -> Iterator[Finished]:
        clock, answered = time.perf_counter(), set[int]()
        asked = plural(len(part), "request")
        items = self._own.complete(requests[part.start : part.stop])
        if items is None or isinstance(items, str | Reply):
            raise InputError(
                f"{self._name}.complete takes a list of requests, and must give a list of replies"
            )
        # A list is checked whole: with a reply missing, the later ones would be stored under wrong requests.
        if (
            isinstance(items, Sequence)
            and len(items) != len(part)
            and not any(isinstance(i, list) for i in items)
        ):
            raise InputError(f"{self._name} gave {plural(len(items), 'reply')} for {asked}")
        for item in items:
            numbered = item if isinstance(item, list) else [(len(answered), item)]
            seconds = round((time.perf_counter() - clock) / max(len(numbered), 1), 6)
            finished = []
            for number, reply in numbered:
                if number in answered or number not in range(len(part)):
                    raise InputError(f"{self._name} gave more replies than its {asked}")
                answered.add(number)
                finished.append((part[number], self._checked(reply, requests[part[number]], seconds)))
            yield finished
            clock = time.perf_counter()
        if len(answered) < len(part):
            raise InputError(f"{self._name} gave {plural(len(answered), 'reply')} for {asked}")

    def _checked(self, reply: object, request: Request, seconds: float) -> Reply:
        reply = Reply(text=reply) if isinstance(reply, str) else reply
        if not (
            isinstance(reply, Reply)
            and isinstance(reply.status, Status)
            and isinstance(reply.text or "", str)
        ):
            raise InputError(f"{self._name} gave {reply!r:.80}; give a string, or Reply(text=...)")
        if (
            reply.status is Status.OK
            and request.choices
            and len(reply.logprobs or ()) != len(request.choices)
        ):
            raise InputError(f"{self._name} can score, so give Reply(logprobs=...) with one for each choice")
        reply = replace(reply, seconds=reply.seconds or seconds)
        if reply.status in UNANSWERED:
            return replace(reply, cacheable=reply.cacheable and reply.status is not Status.ERROR)
        if reply.cost or not (self.pricing and self.pricing.price):
            return reply
        prompt, completion = reply.prompt_tokens, reply.completion_tokens
        if not (prompt or completion):
            prompt, completion = estimate_tokens(request.messages), len(reply.text or "") // BYTES_A_TOKEN + 1
        cost = self.pricing.price.cost(prompt, completion, reply.cached_tokens)
        return replace(reply, prompt_tokens=prompt, completion_tokens=completion, cost=cost)
