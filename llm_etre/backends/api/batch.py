"""The Batch API: half the price, within a day."""

import json
import math
import re
import uuid
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from llm_etre._util.progress import plural, say
from llm_etre.backends.api.batch_records import BatchRecord, BatchRecords
from llm_etre.backends.api.bridge import AsyncBridge
from llm_etre.backends.api.client import Client
from llm_etre.backends.api.completions import Call, Completion, failed_reply, out_of_tokens, read_completion
from llm_etre.backends.api.dialect import Dialect, shared_start
from llm_etre.backends.api.faults import Fault, Kind, http_fault
from llm_etre.backends.api.repeats import Repeats
from llm_etre.backends.estimates import estimate_tokens, worst_cost
from llm_etre.backends.money import BATCH_FACTOR, Pricing
from llm_etre.backends.protocol import Finished, Reply, Request
from llm_etre.errors import RunStopped
from llm_etre.predictions import Status

MAX_LINES, MAX_BYTES = 50_000, 190_000_000
LONGEST_POLL = 60.0
ENDED = ("completed", "expired", "cancelled", "failed")
QUEUE_SHARE = 0.8  # of the limit that the server states, since our count of tokens is an estimate
_QUEUE_FULL = re.compile(r"token_limit_exceeded|enqueued token", re.IGNORECASE)
T = TypeVar("T")


class _NotFound(RunStopped):
    """The server no longer has a batch, or its file."""


class _QueueFull(Exception):
    """The organisation may not queue so many tokens. Such a batch costs nothing."""

    def __init__(self, record: BatchRecord, message: str) -> None:
        super().__init__(message)
        self.record = record


def without(groups: list[list[int]], done: set[int]) -> list[list[int]]:
    return [rest for group in groups if (rest := [index for index in group if index not in done])]


class BatchCalls:
    def __init__(
        self,
        requests: Sequence[Request],
        keys: Sequence[str],
        client: Client,
        dialect: Dialect,
        pricing: Pricing,
        records: BatchRecords,
        bridge: AsyncBridge,
        repeats: Repeats,
    ) -> None:
        self._requests, self._keys, self._client, self._dialect = requests, keys, client, dialect
        self._pricing, self._records, self._bridge, self._repeats = pricing, records, bridge, repeats

    async def run(self, groups: list[list[int]], hands_in: bool, wait: bool) -> list[list[int]]:
        """Hand in what budget and queue allow, and collect it, in rounds. Returns what to ask live."""
        while groups:
            try:
                new = self.new(groups)
                is_held = new != groups
                submitted = hands_in and bool(new) and await self._submit(new)
                if not wait:
                    return []
                if not (is_held or submitted):
                    if hands_in:
                        raise RunStopped(self._pricing.budget.exhausted())
                    break
                for record in self._records.holding(self._keys_of(groups)):
                    groups = without(groups, await self._collect(record, groups))
            except _QueueFull as full:
                self._forget(full.record)
                if not wait:
                    return []
                if hands_in:
                    await self._make_room(full)
        return groups

    def new(self, groups: list[list[int]]) -> list[list[int]]:
        """Without the requests that a batch already holds."""
        held = self._records.keys(self._keys_of(groups))
        return without(groups, {index for index, key in enumerate(self._keys) if key in held})

    def _keys_of(self, groups: list[list[int]]) -> list[str]:
        return [self._keys[index] for group in groups for index in group]

    async def _submit(self, groups: Sequence[list[int]]) -> bool:
        """False if the budget allows nothing."""
        budget, dialect, shared = self._pricing.budget, self._dialect, shared_start(self._requests)
        if dialect.has_reasoned:  # a second round would take another day
            dialect.make_room_for_thinking()
        lines: dict[str, list[str | None]] = {}
        data, reserved, tokens, submitted = bytearray(), 0.0, 0, False
        for part in self._parts(groups):
            request, custom_id = self._requests[part[0]], self._keys[part[0]]
            body = dialect.body(request, len(part), shared)
            line = json.dumps(
                {"custom_id": custom_id, "method": "POST", "url": "/v1/chat/completions", "body": body}
            )
            tokens += estimate_tokens(request.messages)
            if lines and tokens > dialect.queue_tokens:
                break
            if len(lines) == MAX_LINES or len(data) + len(line) > MAX_BYTES:
                await self._hand_in(lines, bytes(data), reserved, "temperature" not in body)
                lines, data, reserved, submitted = {}, bytearray(), 0.0, True
            worst = worst_cost(request, dialect.billable_tokens(body), self._pricing.price) * BATCH_FACTOR
            if not budget.allows(reserved + worst):
                break
            lines[custom_id] = [self._keys[index] for index in part]
            data += f"{line}\n".encode()
            reserved += worst
        if lines:
            await self._hand_in(lines, bytes(data), reserved, "temperature" not in body)
        return submitted or bool(lines)

    async def _make_room(self, full: _QueueFull) -> None:
        """Wait for our other batches, which share the queue. If there are none, halve the next batch."""
        is_first, has_waited = math.isinf(self._dialect.queue_tokens), False
        for record in self._records.all():
            with suppress(_NotFound):
                if record.batch_id and (await self._retrieve(record)).status not in ENDED:
                    await self._wait(record)
                    has_waited = True
        own = [r for r, key in zip(self._requests, self._keys, strict=True) if key in full.record.lines]
        size = sum(estimate_tokens(request.messages) for request in own)
        if len(full.record.lines) == 1 and not (has_waited or is_first):
            raise RunStopped(f"the batch queue is full: {full}; run it again later, or without --batch")
        stated = re.search(r"Limit: (\d[\d,]*)", str(full))
        limit = QUEUE_SHARE * int(stated[1].replace(",", "")) if stated else math.inf
        self._dialect.queue_tokens = min(self._dialect.queue_tokens, limit, limit if has_waited else size / 2)
        say(
            "the batch queue was full, so the batches are handed in one after another, and smaller if need be"
        )

    async def _collect(self, record: BatchRecord, groups: Sequence[list[int]]) -> set[int]:
        """Wait for a batch and deliver its replies. Returns the requests that need no further round."""
        try:
            batch = await self._wait(record)
        except _NotFound:
            self._give_up(record)
            return set()
        errors = (batch.errors and batch.errors.data) or ()
        causes = self._client.redact("; ".join(str(error.message) for error in errors))
        if batch.status == "failed" and _QUEUE_FULL.search(f"{[error.code for error in errors]} {causes}"):
            raise _QueueFull(record, causes)

        lines, is_gone = await self._download(batch)
        indices = {self._keys[index]: index for group in groups for index in group}
        lost = Reply(
            Status.ERROR, problem=f"the batch {batch.id} is {batch.status} {causes}".strip(), cacheable=False
        )
        finished: Finished = []
        spent, missing = 0.0, 0
        for custom_id, keys in record.lines.items():
            samples = [indices.get(key or "") for key in keys]
            if not (wanted := [index for index in samples if index is not None]):
                continue
            if custom_id in lines:
                request, price = self._requests[wanted[0]], self._pricing.price
                limit = request.max_tokens + record.thinking_tokens
                call = Call(request, len(samples), limit, record.default_temperature, price, is_batch=True)
                completion = _read(*lines[custom_id], call)
                finished += self._repeats.settle(samples, call, completion)
                spent += completion.cost
            elif is_gone or batch.status == "completed":
                missing += 1
                continue
            else:
                finished += [(index, lost) for index in wanted]
            record.lines[custom_id] = [None if key in indices else key for key in keys]

        await self._bridge.deliver(finished)
        self._records.save(record)
        is_new = record.name in self._records.reserved
        self._pricing.budget.settle(self._records.reserved.pop(record.name, None), spent)
        if batch.status == "failed":
            raise RunStopped(lost.problem)
        if missing and is_gone and not is_new:
            self._give_up(record)
        elif missing:
            raise RunStopped(
                f"the output of the batch {batch.id} is cut short: it lacks {plural(missing, 'reply')}; "
                f"run it again to fetch them, or delete {self._records.path(record)} and pay for them again"
            )
        return {index for index, _ in finished}

    async def _download(self, batch: Any) -> tuple[dict[str, tuple[int, Any]], bool]:
        """The whole lines' statuses and bodies, by custom_id, and whether a file has expired."""
        lines, is_gone = {}, False
        for file_id in filter(None, (batch.output_file_id, batch.error_file_id)):
            try:
                content = await self._call(self._client.sdk.files.content, file_id)
            except _NotFound:
                is_gone = True
                continue
            for text in self._client.redact(content.text).split("\n"):
                with suppress(
                    ValueError, LookupError, TypeError, AttributeError
                ):  # it then counts as missing
                    line = json.loads(text)
                    response = dict(line.get("response") or {})
                    body = response.get("body") or line.get("error")
                    lines[line["custom_id"]] = int(response.get("status_code") or 200), body
        return lines, is_gone

    def _give_up(self, record: BatchRecord) -> None:
        """Only on an earlier command's batch: a server that loses every batch would be paid without end."""
        if record.name in self._records.reserved:
            raise RunStopped(f"the server has lost the batch {record.batch_id}; run it again to ask anew")
        say(
            f"the server no longer has the batch {record.batch_id}, so its requests are asked again",
            warn=True,
        )
        self._forget(record)

    def _forget(self, record: BatchRecord) -> None:
        self._records.delete(record)
        self._pricing.budget.settle(self._records.reserved.pop(record.name, None), 0.0)

    def _parts(self, groups: Sequence[list[int]]) -> Iterator[list[int]]:
        size = self._dialect.max_samples
        return (group[start : start + size] for group in groups for start in range(0, len(group), size))

    async def _hand_in(
        self, lines: dict[str, list[str | None]], data: bytes, reserved: float, default_temperature: bool
    ) -> None:
        file = await self._call(self._client.sdk.files.create, file=("requests.jsonl", data), purpose="batch")
        record = BatchRecord(
            uuid.uuid4().hex, lines, file.id, None, default_temperature, self._dialect.thinking_tokens
        )
        self._records.save(record)
        self._pricing.budget.reserve(reserved)
        self._records.reserved[record.name] = reserved
        await self._create(record)
        say(f"handed in the batch {record.batch_id} of {plural(len(lines), 'request')}; a rerun picks it up")

    async def _create(self, record: BatchRecord) -> None:
        batches = self._client.sdk.batches

        async def find_or_create() -> Any:
            # A creation whose answer was lost, to a fault or a kill, shows in the list.
            async for batch in batches.list(limit=100):
                if batch.input_file_id == record.file_id:
                    return batch
            return await batches.create(
                input_file_id=record.file_id, endpoint="/v1/chat/completions", completion_window="24h"
            )

        try:
            record.batch_id = (await self._call(find_or_create)).id
        except RunStopped as stop:
            # After a 403 the list is unread, and the batch may exist.
            if isinstance(fault := stop.__cause__, Fault) and fault.code in (400, 404, 413, 422):
                if _QUEUE_FULL.search(str(fault)):
                    raise _QueueFull(record, str(fault)) from None
                self._forget(record)  # it was never created, and never will be
            raise
        self._records.save(record)

    async def _retrieve(self, record: BatchRecord) -> Any:
        return await self._call(self._client.sdk.batches.retrieve, record.batch_id)

    async def _wait(self, record: BatchRecord) -> Any:
        if record.batch_id is None:
            await self._create(record)
        pause, shown = 0.25, None
        while (batch := await self._retrieve(record)).status not in ENDED:
            state = (batch.status, batch.request_counts and batch.request_counts.completed)
            if state != shown:
                say(f"batch {batch.id}: {batch.status}, {state[1] or 0} of {len(record.lines)} done")
            await self._bridge.sleep(pause)
            pause, shown = min(2 * pause, LONGEST_POLL), state
        return batch

    async def _call(self, method: Callable[..., Awaitable[T]], *args: Any, **options: Any) -> T:
        async def attempt() -> T:
            if self._bridge.stopping.is_set():
                raise RunStopped("stopped; run the same command again to pick up the batch")
            async with self._client.faults():
                try:
                    result = await method(*args, **options)
                except (ValueError, AttributeError):
                    result = None
                if result is None or isinstance(result, str):
                    raise Fault(Kind.TRANSIENT, "the server sent no valid JSON")
                return result

        try:
            result: T = await self._client.retrying(self._bridge.sleep)(attempt)
        except Fault as fault:
            kind = _NotFound if fault.code in (404, 410) else RunStopped
            raise kind(f"the Batch API failed: {fault}; run the same command again to go on") from fault
        return result


def _read(code: int, body: Any, call: Call) -> Completion:
    try:
        return read_completion(body, call)
    except ValueError:
        fault = http_fault(code, json.dumps(body), {})
    if fault.status is Status.TRUNCATED:
        return out_of_tokens(call)
    return Completion([failed_reply(fault)] * call.samples)
