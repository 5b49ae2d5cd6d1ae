"""Requests sent one by one, many at a time."""

import asyncio
import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from llm_etre.backends.api.bridge import AsyncBridge
from llm_etre.backends.api.client import ATTEMPTS, Client
from llm_etre.backends.api.completions import Completion, note_on, read_completion, worst_cost
from llm_etre.backends.api.dialect import Body, Dialect, shared_start
from llm_etre.backends.api.faults import Fault, Kind, http_fault
from llm_etre.backends.api.throttle import Throttle
from llm_etre.backends.money import Pricing
from llm_etre.backends.protocol import Reply, Request
from llm_etre.errors import RunStopped
from llm_etre.predictions import Status

STAGGER_SECONDS = 0.0005
FAILURES_IN_A_ROW = 8  # requests that failed for good, with no success between them


class _Halted(Exception):
    """The run is stopping, and this request was not sent."""


class LiveCalls:
    def __init__(
        self,
        requests: Sequence[Request],
        client: Client,
        dialect: Dialect,
        pricing: Pricing,
        throttle: Throttle,
        bridge: AsyncBridge,
    ) -> None:
        self._requests, self._client, self._dialect = requests, client, dialect
        self._pricing, self._throttle, self._bridge = pricing, throttle, bridge
        self._shared = shared_start(requests)
        self._successes = self._failures = self._in_flight = 0
        self.probed = asyncio.Event()
        self._cause: str | None = None
        self._clock = time.perf_counter()

    async def run(self, groups: Sequence[list[int]]) -> None:
        """Each group holds the samples of one prompt. After a stop, replies in flight are still awaited."""
        queue = iter(groups)
        workers = []
        try:
            for _ in range(min(len(groups), self._throttle.ceiling)):
                workers.append(asyncio.create_task(self._work(queue)))
                # The first request goes alone, so that a bad key or a wrong field costs one call.
                await self.probed.wait()
                # Workers that start together stay in one convoy, in which each waits for all the others.
                await asyncio.sleep(STAGGER_SECONDS)
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
        if self._cause:
            raise RunStopped(self._cause)

    async def _work(self, queue: Iterator[list[int]]) -> None:
        retrying = self._client.retrying(self._bridge.sleep)
        try:
            for group in queue:
                while group:  # a server may give fewer samples than were asked for
                    successes = self._successes
                    try:
                        replies: list[Reply] = await retrying(self._attempt, group)
                    except Fault as fault:
                        replies = [self._give_up(fault, successes)] * len(group)
                    await self._bridge.deliver(list(zip(group, replies, strict=False)))
                    group = group[len(replies) :]
        except _Halted:
            return

    async def _attempt(self, group: list[int]) -> list[Reply]:
        request, discarded = self._requests[group[0]], None
        started_in = await self._throttle.enter()
        try:
            while True:
                samples = min(len(group), self._dialect.max_samples)
                body = self._dialect.body(request, samples, self._shared)
                try:
                    completion = await self._call(body, request, samples)
                except Fault as fault:
                    if (
                        fault.status is Status.ERROR
                        and fault.kind is Kind.REJECTED
                        and self._dialect.learn(body, fault)
                    ):
                        continue
                    if fault.kind is Kind.RATE_LIMIT:
                        self._throttle.back_off(started_in)
                    if fault.kind is Kind.FATAL:
                        self._stop(str(fault))
                    raise
                if not (completion.ran_out_thinking and self._dialect.learn_thinking(body, request)):
                    break
                discarded = completion
            self._successes, self._failures = self._successes + 1, 0
            self._throttle.recover()
        finally:
            self.probed.set()
            self._throttle.leave()
        return _with_waste(completion.replies, discarded) if discarded else completion.replies

    async def _call(self, body: Body, request: Request, samples: int) -> Completion:
        budget, price = self._pricing.budget, self._pricing.price
        worst = worst_cost(body, request, price)
        while not self._bridge.stopping.is_set() and not budget.reserve(worst):
            if not self._in_flight:
                self._stop(budget.exhausted())
            await self._bridge.sleep(0.01)  # replies mostly cost less than was set aside for them
        if self._bridge.stopping.is_set():
            raise _Halted
        spent = worst
        self._in_flight += 1
        try:
            text = await self._client.chat(body)
            # Each reply takes the time since the one before, so that they add up to the run's wall time.
            seconds, self._clock = time.perf_counter() - self._clock, time.perf_counter()
            try:
                completion = read_completion(
                    json.loads(text), request, samples, price, seconds=seconds, factor=1, note=note_on(body)
                )
            except ValueError:
                raise http_fault(200, text, {}) from None
            spent = completion.cost
            return completion
        except Fault as fault:
            spent = worst if fault.maybe_billed else 0.0
            raise
        finally:
            self._in_flight -= 1
            budget.settle(worst, spent)

    def _give_up(self, fault: Fault, successes_before: int) -> Reply:
        problem = (
            str(fault) if fault.kind in (Kind.REJECTED, Kind.FATAL) else f"{fault} ({ATTEMPTS} attempts)"
        )
        self._failures += fault.status is Status.ERROR
        if fault.kind is Kind.UNREACHABLE and self._successes == successes_before:
            self._stop(f"the server is down: {problem}")
        elif self._failures >= FAILURES_IN_A_ROW:
            self._stop(f"{self._failures} requests in a row failed: {problem}")
        return Reply(fault.status, problem=problem, cacheable=fault.status is Status.FILTERED)

    def _stop(self, cause: str) -> None:
        self._cause = self._cause or cause
        self._bridge.stopping.set()


def _with_waste(replies: list[Reply], discarded: Completion) -> list[Reply]:
    """A reply that ran out while thinking was paid for too."""
    first = replies[0]
    first = replace(
        first,
        prompt_tokens=first.prompt_tokens + discarded.replies[0].prompt_tokens,
        completion_tokens=first.completion_tokens + sum(r.completion_tokens for r in discarded.replies),
        cost=None if first.cost is None else first.cost + discarded.cost,
    )
    return [first, *replies[1:]]
