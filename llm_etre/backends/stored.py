"""Asking a backend through the store, so that nothing is asked twice."""

from collections.abc import Sequence

from llm_etre.backends.protocol import Backend, Reply, Request
from llm_etre.backends.store import Store
from llm_etre.errors import RunStopped
from llm_etre.hashing import fingerprint
from llm_etre.predictions import Status
from llm_etre.progress import progress


def request_keys(backend: Backend, requests: Sequence[Request]) -> list[str]:
    model = fingerprint(dict(backend.identity))
    return [
        fingerprint(model, r.messages, r.choices, r.max_tokens, r.temperature, r.seed, r.sample)
        for r in requests
    ]


class Asker:
    """One run's access to a backend. After a stop it sends nothing new, and `stopped` holds the cause."""

    def __init__(self, backend: Backend, store: Store | None, title: str | None = None) -> None:
        self.backend, self.store, self.title = backend, store, title
        self.stopped: RunStopped | None = None

    def ask(self, requests: Sequence[Request]) -> list[Reply]:
        """A reply for every request, in order."""
        keys = request_keys(self.backend, requests)
        replies: dict[str, Reply] = {}
        try:
            if self.store:
                replies = self.store.get(keys)
            missing = {key: request for key, request in zip(keys, requests, strict=True) if key not in replies}
            if missing and not self.stopped:
                self._complete(missing, replies)
        except RunStopped as stop:
            self.stopped = stop
        unasked = Reply(Status.ERROR, problem=str(self.stopped), lasting=False)
        return [replies.get(key, unasked) for key in keys]

    def _complete(self, missing: dict[str, Request], replies: dict[str, Reply]) -> None:
        keys = list(missing)
        with progress(self.title, len(keys)) as advance:
            for finished in self.backend.complete(list(missing.values())):
                batch = [(keys[index], reply) for index, reply in finished]
                replies.update(batch)
                if self.store:
                    lasting = [(key, reply) for key, reply in batch if reply.lasting]
                    self.store.put(str(self.backend.identity["model"]), lasting)
                advance(len(batch))
