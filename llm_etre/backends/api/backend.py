"""The API backend. It imports the SDK only when a reply is missing from the store."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING

from llm_etre._util.hashing import fingerprint
from llm_etre.backends.api.batch_records import BatchRecords
from llm_etre.backends.api.dialect import Dialect
from llm_etre.backends.api.endpoint import resolve_endpoint
from llm_etre.backends.money import Pricing
from llm_etre.backends.prices import price_of
from llm_etre.backends.protocol import Finished, Request, request_keys, sample_groups
from llm_etre.backends.served import ServedModel
from llm_etre.backends.settings import Access, ModelSettings
from llm_etre.errors import InputError

if TYPE_CHECKING:
    from llm_etre.backends.api.bridge import AsyncBridge


class ApiBackend:
    """Each call has its own loop and client, so one backend serves any thread. What it learns is kept."""

    can_score = False

    def __init__(self, settings: ModelSettings, access: Access) -> None:
        self.settings, self.thinks = settings, bool(settings.reasoning)
        self.endpoint = resolve_endpoint(settings.base_url, access)
        is_remote = not self.endpoint.is_loopback
        price = price_of(settings, self.endpoint.url, access, is_remote)
        self.pricing = Pricing(settings.model, price, access.budget, is_remote, settings.batch)
        self.served = ServedModel(settings.allow_mixed_models)
        if settings.batch and access.store is None:
            raise InputError("--batch needs the store, to find its batches again; leave out --no-store")
        self._dialect = Dialect(settings, self.endpoint.is_openai)
        self._is_probed = False
        self._records = access.store and BatchRecords(
            access.store / "batches" / fingerprint(dict(self.identity))
        )

    @property
    def identity(self) -> Mapping[str, object]:
        settings = self.settings
        return {
            "model": settings.model,
            "endpoint": self.endpoint.url,
            "extra": settings.extra,
            "omit": sorted(settings.omit),
        }

    def complete(self, requests: Sequence[Request]) -> Generator[Finished, None, None]:
        return self._start(requests, wait=True)

    def submit(self, requests: Sequence[Request]) -> Generator[Finished, None, None]:
        return self._start(requests, wait=False)

    def release(self) -> None:
        """No connection outlives its call."""

    def _start(self, requests: Sequence[Request], wait: bool) -> Generator[Finished, None, None]:
        if self.endpoint.is_openai and not self.endpoint.key:
            raise InputError(f"{self.settings.model} needs a key; set OPENAI_API_KEY, or give --base-url")
        from llm_etre.backends.api.bridge import AsyncBridge

        bridge = AsyncBridge()
        return bridge.run(lambda: self._answer(requests, bridge, wait))

    async def _answer(self, requests: Sequence[Request], bridge: "AsyncBridge", wait: bool) -> None:
        from llm_etre.backends.api.batch import BatchCalls, without
        from llm_etre.backends.api.client import Client
        from llm_etre.backends.api.live import LiveCalls
        from llm_etre.backends.api.repeats import Repeats
        from llm_etre.backends.api.throttle import Throttle

        async with aclosing(Client(self.endpoint, self.settings)) as client:
            client.has_answered = self._is_probed
            dialect, pricing = self._dialect, self.pricing
            throttle, repeats = Throttle(self.settings.concurrency), Repeats(dialect)
            live = LiveCalls(requests, client, dialect, pricing, throttle, bridge, repeats, self.served)
            if self._is_probed:
                live.probed.set()
            groups = sample_groups(requests)
            # Batches that were handed in are paid for, so they are picked up with or without --batch.
            if self._records and (self.settings.batch or self._records.exist()):
                keys = request_keys(self, requests)
                batches = BatchCalls(requests, keys, client, dialect, pricing, self._records, bridge, repeats)
                if self.settings.batch and not self._is_probed and (new := batches.new(groups)):
                    # One live request shows a wrong key or field now, and not tomorrow.
                    probe = max(new, key=len)
                    await live.run([probe])
                    self._is_probed, groups = True, without(groups, set(probe))
                groups = await batches.run(groups, self.settings.batch, wait)
            await live.run(groups)
            self._is_probed |= client.has_answered
