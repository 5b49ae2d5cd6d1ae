"""Holding many conversations with a model, a turn at a time, so that each turn is one large call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from llm_etre._util.hashing import derive_seed
from llm_etre.backends import Request
from llm_etre.backends.protocol import Message
from llm_etre.backends.settings import THINKING_TOKENS
from llm_etre.backends.stored import CachedBackend
from llm_etre.predictions import Status
from llm_etre.prompting.parsing import without_thoughts
from llm_etre.prompting.questions import Conversation, Prompt
from llm_etre.prompting.rendering import Renderer

CLOSED_TOKENS, FREE_TEXT_TOKENS = 64, 256


@dataclass(frozen=True)
class ConversationRunner:
    renderer: Renderer
    method: str
    temperature: float
    max_tokens: int | None  # the user's, which replaces all others
    thinks: bool
    wants_logprobs: bool

    @property
    def weighs_votes(self) -> bool:
        return self.renderer.strategy.vote == "confidence" and self.renderer.strategy.samples > 1

    def converse(self, backend: CachedBackend, wanted: Mapping[Prompt, int]) -> None:
        """Bring each prompt up to so many finished conversations."""
        live = []
        for prompt, count in wanted.items():
            new = [Conversation(sample) for sample in range(len(prompt.conversations), count)]
            prompt.conversations += new
            live += [(prompt, conversation) for conversation in new]
        for _ in range(len(self.renderer.strategy.earlier_turns) + 1):
            rendered: dict[object, tuple[Message, ...]] = {}
            requests = [self._request(*each, rendered) for each in live]
            for (_, conversation), request, reply in zip(live, requests, backend.ask(requests), strict=True):
                conversation.turns.append((request, reply))
            live = [each for each in live if each[1].reply.status is Status.OK]

    def token_limit(self, free_text: bool, more: int = 0) -> int:
        answer = self.renderer.strategy.max_tokens or more + (
            FREE_TEXT_TOKENS if free_text else CLOSED_TOKENS
        )
        return self.max_tokens or answer + THINKING_TOKENS * self.thinks

    def seed(self, prompt: Prompt, turn: int, sample: int) -> int:
        """A swapped question has the seed that it would have as the swapped pair's own."""
        name = prompt.question.name if prompt.question.choices else "None"
        return derive_seed(self.renderer.seed, prompt.content, name, turn, sample)

    def _request(
        self, prompt: Prompt, conversation: Conversation, rendered: dict[object, tuple[Message, ...]]
    ) -> Request:
        strategy = self.renderer.strategy
        replies = tuple(without_thoughts(reply.text or "") for _, reply in conversation.turns)
        if (prompt, replies) not in rendered:  # samples share their first prompt
            rendered[prompt, replies] = self.renderer.messages(prompt, replies)
        messages, is_last = rendered[prompt, replies], len(replies) == len(strategy.earlier_turns)
        if is_last and self.method == "score":
            return Request(messages, tuple(prompt.choices.values()))
        is_closed = is_last and not strategy.free_text
        limit, schema = (
            self.token_limit(not is_closed, prompt.more_tokens),
            prompt.schema if is_closed else None,
        )
        logprobs = is_closed and self.wants_logprobs and bool(prompt.choices)
        if not self.temperature:
            return Request(messages, max_tokens=limit, logprobs=logprobs, schema=schema)
        seed, logprobs = self.seed(prompt, len(replies), conversation.sample), logprobs and self.weighs_votes
        return Request(messages, (), limit, self.temperature, seed, conversation.sample, logprobs, schema)


def samples_to_settle(votes: Sequence[str | None], samples: int) -> int:
    """The fewest samples in all after which the vote could be settled. `len(votes)` if it already is."""
    counts = sorted((votes.count(vote) for vote in set(votes) if vote), reverse=True)
    first, second = [*counts, 0, 0][:2]
    shortfall = samples - len(votes) - (first - second) + 1  # each further vote for the leader takes off two
    return min(samples, len(votes) + max(0, -(-shortfall // 2)))
