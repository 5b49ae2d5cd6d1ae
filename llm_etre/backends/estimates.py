"""What a run would ask, counted with no call."""

from collections.abc import Sequence

from llm_etre.backends.money import CACHE_WRITE_FACTOR, Estimate, Price
from llm_etre.backends.protocol import FullBackend, Message, Reply, Request, sample_groups
from llm_etre.backends.store import Store
from llm_etre.backends.stored import CachedBackend

BYTES_A_TOKEN = 4  # usual for English; a real count would need each model's tokenizer
TOKENS_A_MESSAGE = 4


def estimate_tokens(messages: Sequence[Message]) -> int:
    return sum(len(text.encode()) // BYTES_A_TOKEN + TOKENS_A_MESSAGE for _, text in messages)


def worst_cost(request: Request, completion_tokens: int, price: Price | None) -> float:
    """No tokenizer makes more than a token of a byte."""
    prompt = sum(len(text.encode()) + 2 * TOKENS_A_MESSAGE for _, text in request.messages)
    return price.cost(prompt * CACHE_WRITE_FACTOR, completion_tokens) if price else 0.0


class CostEstimator(CachedBackend):
    """Counts what the store lacks. Later turns are built on stand-in replies of the greatest length."""

    def __init__(self, backend: FullBackend, store: Store | None, counted: set[str]) -> None:
        super().__init__(backend, store)
        self.estimate = Estimate()
        self._counted, self._served = counted, None

    def _complete(self, missing: dict[str, Request], replies: dict[str, Reply]) -> None:
        new = [request for key, request in missing.items() if key not in self._counted]
        if self.store:
            self._counted.update(missing)
        for group in sample_groups(new):
            request = new[group[0]]
            tokens = estimate_tokens(request.messages), request.max_tokens * len(group)
            self.estimate += (
                self.backend.pricing.estimate(*tokens) if self.backend.pricing else Estimate(1, *tokens)
            )
        for key, request in missing.items():
            replies[key] = Reply(text=key.ljust(request.max_tokens * BYTES_A_TOKEN, "."))
