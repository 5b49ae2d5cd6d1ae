"""Requests sent one by one, many at a time."""

import asyncio
import json
import time
from collections.abc import Iterator, Sequence

from llm_etre.backends.api.bridge import AsyncBridge
from llm_etre.backends.api.client import ATTEMPTS, Client
from llm_etre.backends.api.completions import Call, Completion, failed_reply, out_of_tokens, read_completion
from llm_etre.backends.api.dialect import Body, Dialect, shared_start, token_limit
from llm_etre.backends.api.faults import Fault, Kind, http_fault
from llm_etre.backends.api.repeats import Repeats
from llm_etre.backends.api.throttle import Throttle
from llm_etre.backends.estimates import worst_cost
from llm_etre.backends.money import Pricing
from llm_etre.backends.protocol import Finished, Request
from llm_etre.backends.served import ServedModel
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
        repeats: Repeats,
        served: ServedModel,
    ) -> None:
        self._repeats, self._served = repeats, served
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
                        finished: Finished = await retrying(self._attempt, group)
                    except Fault as fault:
                        finished = self._give_up(group, fault, successes)
                    await self._bridge.deliver(finished)
                    done = {index for index, _ in finished}
                    group = [index for index in group if index not in done]
        except _Halted:
            return
        finally:
            self.probed.set()

    async def _attempt(self, group: list[int]) -> Finished:
        """The replies that stand, which may be none."""
        request, is_repeated = self._requests[group[0]], False
        started_in = await self._throttle.enter()
        try:
            while True:
                samples = min(len(group), self._dialect.max_samples)
                body = self._dialect.body(request, samples, self._shared)
                price = self._pricing.price
                call = Call(request, samples, token_limit(body), "temperature" not in body, price)
                try:
                    completion = await self._call(body, call)
                    break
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
            self._throttle.recover()
            finished = self._repeats.settle(group, call, completion)
            is_repeated = not finished
        finally:
            if not is_repeated:
                self.probed.set()
            self._throttle.leave()
        if problem := self._served.conflict(completion.replies[0]):
            self._stop(problem)
        if any(reply.status is not Status.ERROR for _, reply in finished):
            self._successes, self._failures = self._successes + 1, 0
        elif finished:
            self._count_failure(finished[0][1].problem)
        return finished

    async def _call(self, body: Body, call: Call) -> Completion:
        budget = self._pricing.budget
        while not self._bridge.stopping.is_set() and not budget.reserve(
            worst := worst_cost(call.request, self._dialect.billable_tokens(body), call.price)
        ):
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
                completion = read_completion(json.loads(text), call, seconds)
            except ValueError:
                raise http_fault(200, text, {}) from None
            spent = completion.cost
            return completion
        except Fault as fault:
            if fault.status is Status.TRUNCATED:
                spent = (completion := out_of_tokens(call)).cost
                return completion
            spent = worst if fault.maybe_billed else 0.0
            raise
        finally:
            self._in_flight -= 1
            budget.settle(worst, spent)

    def _give_up(self, group: list[int], fault: Fault, successes_before: int) -> Finished:
        problem = (
            str(fault) if fault.kind in (Kind.REJECTED, Kind.FATAL) else f"{fault} ({ATTEMPTS} attempts)"
        )
        if fault.kind is Kind.UNREACHABLE and self._successes == successes_before:
            self._stop(f"the server is down: {problem}")
        elif fault.status is Status.ERROR:
            self._count_failure(problem)
        return [(index, self._repeats.with_waste(index, failed_reply(fault, problem))) for index in group]

    def _count_failure(self, problem: str) -> None:
        self._failures += 1
        if self._failures >= FAILURES_IN_A_ROW:
            self._stop(f"{self._failures} requests in a row failed: {problem}")

    def _stop(self, cause: str) -> None:
        self._cause = self._cause or cause
        self._bridge.stopping.set()
