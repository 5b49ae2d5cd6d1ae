"""Sorted batches under a token budget.

Each batch is filled greedily from a sort on content, so after a kill the remaining requests fall into the
same batches as before, and give the same numbers to the last bit.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from llm_etre.backends.local.model import LanguageModel
from llm_etre.backends.local.prefix_tree import shared_length
from llm_etre.backends.local.prompter import Tokens
from llm_etre.backends.protocol import Request

PASSES_A_TREE = 16
PASSES_A_DECODER = 12  # encoder passes that share one run of the decoder
SHORT_REPLY = 48  # tokens
MAX_ROWS = 256  # bounds the logits: rows x vocabulary


@dataclass(frozen=True, slots=True)
class Job:
    """One prompt, with the requests that share it."""

    prompt: Tokens
    choices: tuple[Tokens, ...]
    indices: Sequence[int]
    requests: Sequence[Request]  # the whole call's; `indices` point into it

    @property
    def request(self) -> Request:
        return self.requests[self.indices[0]]

    def length(self, model: LanguageModel) -> int:
        """The positions that it needs to give any answer."""
        return len(self.prompt) + (max(map(len, self.choices), default=1) - 1 if model.is_causal else 0)


def scoring_batches(model: LanguageModel, jobs: list[Job]) -> Iterator[list[Job]]:
    if not model.takes_tree:
        # Without a cache, a causal model runs the prompt once for each choice.
        rows = [
            (job, len(job.choices) if model.is_causal else 1, len(job.prompt)) for job in _sorted(model, jobs)
        ]
        yield from _padded_batches(rows, model.pass_tokens * (1 if model.caches_prompt else PASSES_A_DECODER))
        return
    budget = min(model.tree_tokens * PASSES_A_TREE, model.cache_tokens)
    batch: list[Job] = []
    nodes = 0
    for job in _sorted(model, jobs):
        size = len(job.prompt) + sum(map(len, job.choices))
        new = size - (shared_length(batch[-1].prompt, job.prompt) if batch else 0)
        # A long shared prefix (few-shot examples) is not held against the budget.
        if batch and (nodes + new > budget or len(batch) == MAX_ROWS):
            yield batch
            batch, nodes = [], 0
        nodes += new if batch else 0
        batch.append(job)
    if batch:
        yield batch


def generation_batches(model: LanguageModel, jobs: list[Job]) -> Iterator[list[Job]]:
    rows = [
        (Job(job.prompt, (), part, job.requests), len(part), cached_length(model, job.prompt) + SHORT_REPLY)
        for job in _sorted(model, jobs)
        for start in range(0, len(job.indices), MAX_ROWS)
        if (part := job.indices[start : start + MAX_ROWS])
    ]
    yield from _padded_batches(rows, model.cache_tokens)


def new_tokens(model: LanguageModel, jobs: Sequence[Job]) -> list[int]:
    """What each job adds to its batch's reading, beyond the prefix that all of them share."""
    return [
        len(job.prompt) - (shared_length(other.prompt, job.prompt) if model.takes_tree else 0)
        for job, other in zip(jobs, [jobs[-1], *jobs], strict=False)
    ]


def cached_length(model: LanguageModel, prompt: Tokens) -> int:
    """What a prompt takes of the cache's budget. T5 keeps one vector a token, not two for each layer."""
    return len(prompt) if model.caches_prompt else len(prompt) // 16


def _sorted(model: LanguageModel, jobs: list[Job]) -> list[Job]:
    """Shared prefixes side by side for a tree. Otherwise the longest first, to pad least and fail early."""
    return sorted(
        jobs, key=lambda job: (0 if model.takes_tree else -len(job.prompt), job.prompt, job.choices)
    )


def _padded_batches(jobs: list[tuple[Job, int, int]], budget: int) -> Iterator[list[Job]]:
    """Each job comes with its rows and their length."""
    batch: list[Job] = []
    rows = width = 0
    for job, count, length in jobs:
        if batch and ((rows + count) * max(width, length) > budget or rows + count > MAX_ROWS):
            yield batch
            batch, rows, width = [], 0, 0
        batch.append(job)
        rows, width = rows + count, max(width, length)
    if batch:
        yield batch
