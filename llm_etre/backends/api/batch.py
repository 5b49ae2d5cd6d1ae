"""The Batch API: half the price, within a day."""

import json
import uuid
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, TypeVar

from llm_etre._util.progress import say
from llm_etre.backends.api.batch_records import BatchRecords, BatchRecord
from llm_etre.backends.api.bridge import AsyncBridge
from llm_etre.backends.api.client import Client
from llm_etre.backends.api.completions import note_on, read_completion, worst_cost
from llm_etre.backends.api.dialect import Dialect, shared_start
from llm_etre.backends.api.faults import Fault, Kind, http_fault
from llm_etre.backends.money import BATCH_FACTOR, Pricing
from llm_etre.backends.protocol import Finished, Reply, Request
from llm_etre.errors import RunStopped
from llm_etre.predictions import Status

MAX_LINES, MAX_BYTES = 50_000, 190_000_000
LONGEST_POLL = 60.0
ENDED = ("completed", "expired", "cancelled", "failed")
T = TypeVar("T")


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
    ) -> None:
        self._requests, self._keys, self._client, self._dialect = requests, keys, client, dialect
        self._pricing, self._records, self._bridge = pricing, records, bridge

    async def run(self, groups: list[list[int]], hands_in: bool, wait: bool) -> list[list[int]]:
        """Hand in what the budget allows, and collect it, in rounds. Returns the groups to ask live."""
        while groups:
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
        return groups

    def new(self, groups: list[list[int]]) -> list[list[int]]:
        """Without the requests that a batch already holds."""
        held = self._records.keys(self._keys_of(groups))
        return without(groups, {index for index, key in enumerate(self._keys) if key in held})

    def _keys_of(self, groups: list[list[int]]) -> list[str]:
        return [self._keys[index] for group in groups for index in group]

    async def _submit(self, groups: Sequence[list[int]]) -> bool:
        """Hand in as much as the budget allows. False if that is nothing."""
        budget, shared = self._pricing.budget, shared_start(self._requests)
        lines: dict[str, list[str | None]] = {}
        data, reserved, note, submitted = bytearray(), 0.0, "", False
        for part in self._parts(groups):
            request, custom_id = self._requests[part[0]], self._keys[part[0]]
            body = self._dialect.body(request, len(part), shared)
            line = json.dumps(
                {"custom_id": custom_id, "method": "POST", "url": "/v1/chat/completions", "body": body}
            )
            if len(lines) == MAX_LINES or len(data) + len(line) > MAX_BYTES:
                await self._hand_in(lines, bytes(data), reserved, note)
                lines, data, reserved, submitted = {}, bytearray(), 0.0, True
            worst = worst_cost(body, request, self._pricing.price) * BATCH_FACTOR
            if not budget.allows(reserved + worst):
                break
            lines[custom_id], note = [self._keys[index] for index in part], note_on(body)
            data += f"{line}\n".encode()
            reserved += worst
        if lines:
            await self._hand_in(lines, bytes(data), reserved, note)
        return submitted or bool(lines)

    async def _collect(self, record: BatchRecord, groups: Sequence[list[int]]) -> set[int]:
        """Wait for a batch and deliver its replies. Returns the requests that need no further round."""
        batch = await self._wait(record)
        indices = {self._keys[index]: index for group in groups for index in group}
        finished: Finished = []
        spent = 0.0
        answered = set()
        for file_id in filter(None, (batch.output_file_id, batch.error_file_id)):
            content = await self._call(self._client.sdk.files.content, file_id)
            # The lines come in any order.
            for line in map(json.loads, filter(str.strip, self._client.redact(content.text).split("\n"))):
                samples = [indices.get(key or "") for key in record.lines.get(line["custom_id"], ())]
                if wanted := [index for index in samples if index is not None]:
                    answered.add(line["custom_id"])
                    replies = self._read(line, self._requests[wanted[0]], len(samples), record.note)
                    spent += sum(reply.cost or 0 for reply in replies)
                    finished += [
                        (i, reply) for i, reply in zip(samples, replies, strict=False) if i is not None
                    ]
        errors = "; ".join(str(error.message) for error in (batch.errors and batch.errors.data) or ())
        lost = Reply(
            Status.ERROR, problem=f"the batch {batch.id} is {batch.status} {errors}".strip(), cacheable=False
        )
        for custom_id, keys in record.lines.items():
            if custom_id not in answered:
                finished += [(indices[key], lost) for key in keys if key in indices]
        self._pricing.budget.settle(self._records.reserved.pop(record.name, None), spent)

        await self._bridge.deliver(finished)
        record.lines = {
            i: [None if key in indices else key for key in keys] for i, keys in record.lines.items()
        }
        self._records.save(record)
        if batch.status == "failed":
            raise RunStopped(self._client.redact(lost.problem))
        return {index for index, _ in finished}

    def _parts(self, groups: Sequence[list[int]]) -> Iterator[list[int]]:
        size = self._dialect.max_samples
        return (group[start : start + size] for group in groups for start in range(0, len(group), size))

    async def _hand_in(
        self, lines: dict[str, list[str | None]], data: bytes, reserved: float, note: str
    ) -> None:
        file = await self._call(self._client.sdk.files.create, file=("requests.jsonl", data), purpose="batch")
        record = BatchRecord(uuid.uuid4().hex, lines, note, file.id)
        self._records.save(record)
        self._pricing.budget.reserve(reserved)
        self._records.reserved[record.name] = reserved
        await self._create(record)
        say(f"handed in the batch {record.batch_id} of {len(lines)} requests; a rerun picks it up")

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
            if isinstance(stop.__cause__, Fault) and stop.__cause__.kind is Kind.REJECTED:
                record.lines = {}  # it was never created, and never will be
            raise
        finally:
            self._records.save(record)

    async def _wait(self, record: BatchRecord) -> Any:
        if record.batch_id is None:
            await self._create(record)
        pause, shown = 0.25, None
        while (
            batch := await self._call(self._client.sdk.batches.retrieve, record.batch_id)
        ).status not in ENDED:
            state = (batch.status, batch.request_counts and batch.request_counts.completed)
            if state != shown:
                say(f"batch {batch.id}: {batch.status}, {state[1] or 0} of {len(record.lines)} done")
            await self._bridge.sleep(pause)
            pause, shown = min(2 * pause, LONGEST_POLL), state
        return batch

    def _read(self, line: Any, request: Request, samples: int, note: str) -> list[Reply]:
        response = line.get("response") or {}
        code, body, price = response.get("status_code") or 200, response.get("body"), self._pricing.price
        try:
            return read_completion(
                body, request, samples, price, seconds=0, factor=BATCH_FACTOR, note=note
            ).replies
        except ValueError:
            fault = http_fault(code, json.dumps(body or line.get("error")), {})
            return [
                Reply(fault.status, problem=str(fault), cacheable=fault.status is Status.FILTERED)
            ] * samples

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
            raise RunStopped(f"the Batch API failed: {fault}; run the same command again to go on") from fault
        return result
