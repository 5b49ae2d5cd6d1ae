"""Paid replies that are worth a second request: an empty one, and one that ran out while thinking."""

from collections.abc import Sequence
from dataclasses import replace

from llm_etre.backends.api.completions import EMPTY, RAN_OUT_THINKING, Call, Completion
from llm_etre.backends.api.dialect import Dialect
from llm_etre.backends.protocol import Finished, Reply


class Repeats:
    """Shared by live calls and batches. Each request is repeated at most once for each cause."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._discarded: dict[int, list[Reply]] = {}

    def settle(self, indices: Sequence[int | None], call: Call, completion: Completion) -> Finished:
        """The replies that stand. The caller asks again for the other `indices`; None is unwanted."""
        self._dialect.learn_usage(completion.billed, call.token_limit, completion.has_reasoned)
        finished = []
        for index, reply in zip(indices, completion.replies, strict=False):
            if index is None:
                continue
            if self._is_repeated(index, call, reply):
                self._discarded.setdefault(index, []).append(reply)
            else:
                finished.append((index, self.with_waste(index, reply)))
        return finished

    def with_waste(self, index: int, reply: Reply) -> Reply:
        """The discarded replies were paid for too."""
        for waste in self._discarded.pop(index, ()):
            reply = replace(
                reply,
                prompt_tokens=reply.prompt_tokens + waste.prompt_tokens,
                cached_tokens=reply.cached_tokens + waste.cached_tokens,
                completion_tokens=reply.completion_tokens + waste.completion_tokens,
                seconds=reply.seconds + waste.seconds,
                cost=None if reply.cost is None or waste.cost is None else reply.cost + waste.cost,
            )
        return reply

    def _is_repeated(self, index: int, call: Call, reply: Reply) -> bool:
        if reply.problem == RAN_OUT_THINKING:
            return self._dialect.make_room_for_thinking() and call.token_limit == call.request.max_tokens
        return reply.problem == EMPTY and all(r.problem != EMPTY for r in self._discarded.get(index, ()))
