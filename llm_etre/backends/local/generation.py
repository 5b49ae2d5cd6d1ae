"""Free text: greedy or sampled, with no setting taken from the checkpoint but its end tokens."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from llm_etre.backends.local.batching import Job
from llm_etre.backends.local.decoding import Decoding
from llm_etre.backends.local.model import LanguageModel
from llm_etre.backends.local.scoring import require_numbers
from llm_etre.backends.protocol import Finished, Reply
from llm_etre.predictions import Status

# Dropping rows copies the cache, so it waits until this share of them has finished.
DROP_SHARE = 0.125


@dataclass
class _Sample:
    index: int
    prompt_tokens: int
    room: int
    temperature: float
    draws: random.Random  # its own, so that the batch around it changes nothing
    tokens: list[int] = field(default_factory=list)
    status: Status | None = None


@torch.inference_mode()
def generate(model: LanguageModel, jobs: Sequence[Job]) -> Finished:
    samples = [
        _Sample(
            index,
            len(job.prompt) if index == job.indices[0] else 0,
            min(job.request.max_tokens, model.limit + 1 - (len(job.prompt) if model.is_causal else 2)),
            job.request.temperature,
            random.Random(job.requests[index].seed),
        )
        for job in jobs
        for index in job.indices
    ]
    rows = [number for number, job in enumerate(jobs) for _ in job.indices]
    decoding = Decoding(model, [job.prompt for job in jobs], rows)
    batch = samples
    while True:
        tokens = _next_tokens(decoding.logits.float(), batch)
        for sample, token in zip(batch, tokens.tolist(), strict=True):
            if sample.status is None and token in model.end_tokens:
                sample.status = Status.OK
            elif sample.status is None:
                sample.tokens.append(token)
                sample.status = Status.TRUNCATED if len(sample.tokens) >= sample.room else None
        running = [row for row, sample in enumerate(batch) if sample.status is None]
        if not running:
            return [(sample.index, _reply(model, sample)) for sample in samples]
        if len(running) <= len(batch) * (1 - DROP_SHARE):
            decoding.select(model.tensor(running))
            batch, tokens = [batch[row] for row in running], tokens[running]
        decoding.advance(tokens[:, None])


def _next_tokens(logits: Tensor, batch: Sequence[_Sample]) -> Tensor:
    """(rows, vocabulary) -> (rows,). A sample is one uniform draw against the cumulative probabilities."""
    temperatures = logits.new_tensor([[sample.temperature] for sample in batch])
    tokens = None
    if any(sample.temperature for sample in batch):
        cumulative = (logits / temperatures.clamp(min=1e-4)).softmax(-1).cumsum_(-1)
        require_numbers(cumulative[:, -1])
        draws = logits.new_tensor([[1 - sample.draws.random()] for sample in batch])
        tokens = torch.searchsorted(cumulative, draws * cumulative[:, -1:])[:, 0]
        if all(sample.temperature for sample in batch):
            return tokens
    best = logits.max(-1)
    require_numbers(best.values)
    return best.indices if tokens is None else tokens.where(temperatures[:, 0] > 0, best.indices)


def _reply(model: LanguageModel, sample: _Sample) -> Reply:
    cut = sample.status is Status.TRUNCATED
    return Reply(
        sample.status or Status.OK,
        model.prompter.tokenizer.decode(sample.tokens),
        prompt_tokens=sample.prompt_tokens,
        completion_tokens=len(sample.tokens) + (not cut),
        problem=f"the reply was cut at {sample.room} tokens" if cut else "",
    )
