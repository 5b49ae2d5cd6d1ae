"""What every model backend takes and gives."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from llm_etre._util.hashing import fingerprint
from llm_etre.backends.money import Pricing
from llm_etre.predictions import Status

Message = tuple[str, str]  # role, content
DEFAULT_TEMPERATURE_NOTE = "ran at the server's own temperature"


@dataclass(frozen=True, slots=True)
class Request:
    """Scores its `choices` if it has any, and otherwise generates one sample of text."""

    messages: tuple[Message, ...]
    choices: tuple[str, ...] = ()
    max_tokens: int = 0
    temperature: float = 0.0
    seed: int | None = None
    sample: int = 0
    logprobs: bool = False  # ask for the likeliest alternatives to each generated token
    schema: str | None = None  # a JSON Schema for the reply, where the backend can hold it to one


@dataclass(frozen=True, slots=True)
class Reply:
    status: Status = Status.OK
    text: str | None = None
    logprobs: Sequence[float] | None = None  # one a choice, normalised over the choices
    tokens: Sequence[tuple[str, Mapping[str, float]]] = ()  # the first few, with each one's alternatives
    prompt_tokens: int = 0  # samples that share a prefill count it once
    completion_tokens: int = 0
    seconds: float = 0.0  # a reply from the Batch API has none
    cost: float | None = 0.0  # in dollars; None where the price is unknown
    problem: str = ""  # why the status is not ok
    cacheable: bool = True  # False where asking again may go better: such a reply is never stored
    cached_tokens: int = 0  # those of the prompt that came from the server's cache
    reasoning: str = ""  # the model's thinking, where the server sends it apart from the text
    served_model: str = ""  # the name that the server gave; empty where unknown
    fingerprint: str = ""  # the server's `system_fingerprint`
    default_temperature: bool = False  # the server took no temperature, and sampled at its own

    @property
    def note(self) -> str:
        return DEFAULT_TEMPERATURE_NOTE if self.default_temperature else ""


Finished = list[tuple[int, Reply]]  # with each request's index


class Backend(Protocol):
    """A user's own language model. It may also have `price`, `can_score`, `thinks` and `release`."""

    @property
    def identity(self) -> str | Mapping[str, object]:
        """All that can change a reply, besides the request. The store's keys are made from it."""

    def complete(self, requests: Sequence[Request]) -> Iterable[str | Reply | Finished]:
        """One reply a request, in order; or lists of (index, reply), in any order."""


class FullBackend(Protocol):
    """A backend with every member, as `open_backend` and `adopt_backend` give it."""

    @property
    def identity(self) -> Mapping[str, object]:
        """Known without loading a model. Its key "model" is the name in reports."""

    @property
    def pricing(self) -> Pricing | None:
        """None for a model in this process, which costs nothing."""

    @property
    def can_score(self) -> bool: ...

    @property
    def thinks(self) -> bool:
        """Whether the model reasons before it answers, which scoring would skip."""

    def complete(self, requests: Sequence[Request]) -> Generator[Finished, None, None]:
        """Yield replies as they finish, a batch at a time."""

    def submit(self, requests: Sequence[Request]) -> Generator[Finished, None, None]:
        """Hand in work that takes hours, for `complete` to pick up. Yield only what finishes at once."""

    def release(self) -> None:
        """Free the model's memory. A later call loads it again."""


def request_keys(backend: FullBackend, requests: Sequence[Request]) -> list[str]:
    model = fingerprint(dict(backend.identity))
    return [
        fingerprint(
            model,
            *(r.messages, r.choices, r.max_tokens, r.temperature, r.seed, r.sample),
            *filter(None, (r.logprobs, r.schema)),
        )
        for r in requests
    ]


def sample_groups(requests: Sequence[Request]) -> list[list[int]]:
    """Indices of the requests that differ only in their sample, and so can share a prompt."""
    groups: dict[object, list[int]] = {}
    for index, r in enumerate(requests):
        key = (r.messages, r.choices, r.max_tokens, r.temperature, r.logprobs, r.schema)
        groups.setdefault(key, []).append(index)
    return list(groups.values())
