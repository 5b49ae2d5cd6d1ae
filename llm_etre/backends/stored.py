"""Asking a backend through the store, so that nothing is asked twice."""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace

from llm_etre._util.progress import plural, progress, say
from llm_etre.backends.money import BATCH_FACTOR
from llm_etre.backends.protocol import Finished, FullBackend, Reply, Request, request_keys
from llm_etre.backends.served import ServedModel
from llm_etre.backends.store import Claim, Store
from llm_etre.errors import InputError, RunStopped
from llm_etre.predictions import Status

POLL_SECONDS = 0.25


class CachedBackend:
    """One run's access to a backend. After a stop it sends nothing new, and `stopped` holds the cause."""

    def __init__(self, backend: FullBackend, store: Store | None, title: str | None = None) -> None:
        self.backend, self.store, self.title = backend, store, title
        self.stopped: RunStopped | None = None
        self._served: ServedModel | None = getattr(backend, "served", None)

    def ask(self, requests: Sequence[Request]) -> list[Reply]:
        """A reply for every request, in order."""
        keys = request_keys(self.backend, requests)
        replies: dict[str, Reply] = {}
        try:
            if self.store:
                replies = self.store.get(keys)
            missing = {
                key: request for key, request in zip(keys, requests, strict=True) if key not in replies
            }
            self._drop_other_models(keys, replies)
            if missing and not self.stopped:
                self._complete(missing, replies)
        except RunStopped as stop:
            self.stopped = stop
        self._drop_other_models(keys, replies)
        unasked = Reply(Status.ERROR, problem=str(self.stopped), cacheable=False)
        return [self._priced(replies.get(key, unasked)) for key in keys]

    def _drop_other_models(self, keys: Sequence[str], replies: dict[str, Reply]) -> None:
        """Their replies stay in the store, for a run that allows them."""
        if self._served:
            for key in keys:
                if key in replies and (problem := self._served.conflict(replies[key])):
                    del replies[key]
                    self.stopped = self.stopped or RunStopped(problem)

    def _priced(self, reply: Reply) -> Reply:
        """A reply that was stored before its model had a price gets its cost now."""
        if reply.cost is not None or not (pricing := self.backend.pricing) or not pricing.price:
            return reply
        cost = pricing.price.cost(reply.prompt_tokens, reply.completion_tokens, reply.cached_tokens)
        return replace(reply, cost=cost if reply.seconds else cost * BATCH_FACTOR)

    def _complete(self, missing: dict[str, Request], replies: dict[str, Reply]) -> None:
        with progress(self.title, len(missing)) as advance:
            if self.store is None:
                self._send(missing, replies, advance, None)
                return
            waited = False
            while keys := [key for key in missing if key not in replies]:
                with self.store.claim(str(self.backend.identity["model"]), keys) as claim:
                    replies.update(claim.found)
                    advance(len(claim.found))
                    if claim.keys:
                        self._send({key: missing[key] for key in claim.keys}, replies, advance, claim)
                if not claim.keys and len(claim.found) < len(keys):
                    if self.title and not waited:
                        say(f"{self.title}: waiting for replies that another process is asking for")
                    waited = True
                    time.sleep(POLL_SECONDS)

    def _send(
        self,
        requests: dict[str, Request],
        replies: dict[str, Reply],
        advance: Callable[[int], None],
        claim: Claim | None,
    ) -> None:
        keys = list(requests)
        # Closing the stream is what stops new requests when a write fails.
        with closing(self._stream(list(requests.values()))) as stream:
            for finished in stream:
                batch = [(keys[index], reply) for index, reply in finished]
                replies.update(batch)
                if claim:
                    claim.put(batch)
                advance(len(batch))

    def _stream(self, requests: Sequence[Request]) -> Generator[Finished, None, None]:
        return self.backend.complete(requests)


class Submitter(CachedBackend):
    """Hands in first turns and does not wait, so that a grid's batches all queue at once."""

    def _complete(self, missing: dict[str, Request], replies: dict[str, Reply]) -> None:
        assert self.store
        with self.store.claim(str(self.backend.identity["model"]), list(missing)) as claim:
            if claim.keys:
                self._send({key: missing[key] for key in claim.keys}, replies, lambda _: None, claim)

    def _stream(self, requests: Sequence[Request]) -> Generator[Finished, None, None]:
        return self.backend.submit(requests)


class Collector(CachedBackend):
    """Asks nothing, and keeps what it reads from the store."""

    def __init__(self, backend: FullBackend, store: Store | None) -> None:
        super().__init__(backend, store)
        self.replies: dict[str, Reply] = {}
        self._served = None

    def ask(self, requests: Sequence[Request]) -> list[Reply]:
        replies = super().ask(requests)
        if self.stopped:
            raise self.stopped
        self.replies.update(zip(request_keys(self.backend, requests), replies, strict=True))
        return replies

    def _complete(self, missing: dict[str, Request], replies: dict[str, Reply]) -> None:
        raise InputError(
            f"the store lacks {plural(len(missing), 'reply')} of {self.backend.identity['model']}; "
            "run it again first"
        )
