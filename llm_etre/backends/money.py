"""Prices, estimates, and the budget that a run may spend. All amounts are dollars."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import NonNegativeFloat

from llm_etre._util.files import config_file
from llm_etre._util.settings import Settings
from llm_etre.errors import InputError

ASK_ABOVE = 1.0
ASK_ABOVE_TOKENS = 500_000  # where the price is unknown
CACHE_WRITE_FACTOR = 1.25
BATCH_FACTOR = 0.5


class Price(Settings):
    """For a million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached_input: NonNegativeFloat | None = None

    @property
    def cached(self) -> float:
        return self.input if self.cached_input is None else self.cached_input

    def cost(self, prompt: float, completion: float, cached: float = 0, written: float = 0) -> float:
        """`cached` and `written` are the prompt's tokens that came from, and went to, the server's cache."""
        plain = prompt - cached + written * (CACHE_WRITE_FACTOR - 1)
        return (plain * self.input + cached * self.cached + completion * self.output) / 1e6


@dataclass(frozen=True)
class Estimate:
    requests: int = 0  # samples that share a prompt are one request
    prompt_tokens: int = 0
    max_completion_tokens: int = 0
    cost: float | None = 0.0  # if every reply runs to its limit; None where a price is unknown
    unpriced_tokens: int = 0  # those bound for a remote host, with no price above zero

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(
            self.requests + other.requests,
            self.prompt_tokens + other.prompt_tokens,
            self.max_completion_tokens + other.max_completion_tokens,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
            self.unpriced_tokens + other.unpriced_tokens,
        )


def dollars(amount: float | None) -> str:
    return "unknown" if amount is None else f"${amount:.4f}" if 0 < amount < 1 else f"${amount:.2f}"


class Budget:
    """What one command may spend, over all its models. Requests in flight count at their worst."""

    def __init__(self, max_cost: float | None = None, confirm: bool | Callable[[str], bool] = False) -> None:
        if max_cost is not None and not max_cost >= 0:
            raise InputError(f"the greatest cost must be 0 or more, not {max_cost}")
        self.max_cost = self.limit = max_cost
        self.spent = self.reserved = 0.0
        self._confirm = confirm
        self.is_approved = max_cost is not None or confirm is True
        self._open = 0
        self._lock = threading.Lock()

    def approve(self, estimates: list[Estimate], for_good: bool = False) -> None:
        """Ask before a large run. One that turns out to cost twice what was agreed to then stops."""
        known = sum(estimate.cost or 0 for estimate in estimates)
        total = sum(estimates, Estimate())
        if known > ASK_ABOVE or total.unpriced_tokens > ASK_ABOVE_TOKENS:
            amount = "an unknown amount" if total.cost is None else f"up to about {dollars(known)}"
            question = (
                f"{total.requests} requests of about {total.prompt_tokens} tokens in all would cost {amount}"
            )
            if not (callable(self._confirm) and self._confirm(question)):
                raise InputError(
                    f"{question}; allow that with --max-cost DOLLARS or --yes (max_cost= or confirm=True)"
                )
        self.limit = self.spent + self.reserved + 2 * max(known, ASK_ABOVE)
        self.is_approved = for_good

    def allows(self, amount: float) -> bool:
        return self.limit is None or not amount or self.spent + self.reserved + amount <= self.limit

    def reserve(self, amount: float) -> bool:
        with self._lock:
            if not self.allows(amount):
                return False
            self.reserved += amount
            self._open += 1
            return True

    def settle(self, reserved: float | None, spent: float) -> None:
        """`reserved` is None for work that an earlier command handed in."""
        with self._lock:
            self.spent += spent
            if reserved is not None:
                self._open -= 1
                self.reserved = self.reserved - reserved if self._open else 0.0

    def exhausted(self) -> str:
        limit = (
            f"{'--max-cost' if self.max_cost is not None else 'twice the estimate,'} {dollars(self.limit)}"
        )
        return f"stopped at {limit} with {dollars(self.spent)} spent; run it again to go on"


@dataclass(frozen=True)
class Pricing:
    """What a server's replies cost, and the budget that pays for them."""

    model: str
    price: Price | None
    budget: Budget
    is_remote: bool
    is_batch: bool = False

    def __post_init__(self) -> None:
        if self.price is None and self.budget.max_cost is not None:
            raise InputError(
                f"--max-cost needs a price, and that of {self.model} is unknown; give --price INPUT,OUTPUT "
                f"in dollars for a million tokens, or list it in {config_file('prices.toml')}"
            )

    @property
    def needs_approval(self) -> bool:
        return not self.budget.is_approved and (self.is_remote or self.price is not None)

    def estimate(self, prompt: int, completion: int) -> Estimate:
        factor = BATCH_FACTOR if self.is_batch else 1
        cost = self.price.cost(prompt, completion) * factor if self.price else None
        return Estimate(1, prompt, completion, cost, (prompt + completion) * (self.is_remote and not cost))
