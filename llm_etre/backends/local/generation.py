"""Free text: greedy or sampled, with no setting taken from the checkpoint but its end tokens."""

import random
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from llm_etre.backends.local.batching import MAX_ROWS, Job, cached_length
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
    job: Job
    room: int
    temperature: float
    draws: random.Random  # its own, so that the batch around it changes nothing
    tokens: list[int] = field(default_factory=list)
    status: Status | None = None

    @property
    def length(self) -> int:
        return len(self.job.prompt) + len(self.tokens)


@torch.inference_mode()
def generate(model: LanguageModel, jobs: Sequence[Job]) -> Finished:
    samples = [
        _Sample(
            index,
            job,
            min(job.request.max_tokens, model.limit + 1 - (len(job.prompt) if model.is_causal else 2)),
            job.request.temperature,
            random.Random(job.requests[index].seed),
        )
        for job in jobs
        for index in job.indices
    ]
    waiting = model.by_rope(samples, lambda sample: sample.length)
    if model.writes_alone:
        waiting = [[sample] for sample in samples]
    while waiting:
        waiting += _decode(model, waiting.pop())
    return [(sample.index, _reply(model, sample)) for sample in samples]


def _decode(model: LanguageModel, batch: list[_Sample]) -> Iterator[list[_Sample]]:
    """Write the samples, which are equally far, to their ends.

    Most replies end far below their limit, so a batch is sized for short ones. If it outgrows the cache's
    budget, half of it is yielded, to go on later from where it stands.
    """
    decoding, steps = _read(model, batch), len(batch[0].tokens)
    longest = cached_length(model, max((sample.job.prompt for sample in batch), key=len))
    while True:
        tokens = _next_tokens(decoding.logits.float(), batch)
        for sample, token in zip(batch, tokens.tolist(), strict=True):
            if sample.status is None and token in model.end_tokens:
                sample.status = Status.OK
            elif sample.status is None:
                sample.tokens.append(token)
                sample.status = Status.TRUNCATED if len(sample.tokens) >= sample.room else None
        running = [row for row, sample in enumerate(batch) if sample.status is None]
        steps += 1
        # A row that outgrows LongRoPE's short frequencies is read again with the long ones.
        grown = {row for row, s in enumerate(batch) if len(s.job.prompt) + steps - 1 == model.rope_switch}
        if later := [row for row in running if row in grown]:
            running = [row for row in running if row not in grown]
            yield [batch[row] for row in later]
        if not running:
            return
        if len(running) > 1 and len(running) * (longest + steps) > model.cache_tokens:
            running, later = running[: len(running) // 2], running[len(running) // 2 :]
            yield [batch[row] for row in later]
        if grown or len(running) <= len(batch) * (1 - DROP_SHARE):
            decoding.select(model.tensor(running))
            batch, tokens = [batch[row] for row in running], tokens[running]
        decoding.advance(tokens[:, None])


def _read(model: LanguageModel, batch: Sequence[_Sample]) -> Decoding:
    """The prompts, and what the samples have written so far."""
    written = [sample.tokens for sample in batch]
    if model.is_causal and written[0]:
        return Decoding(model, [s.job.prompt + array("i", s.tokens) for s in batch], range(len(batch)))
    prompts = {id(sample.job): sample.job.prompt for sample in batch}
    rows = {key: row for row, key in enumerate(prompts)}
    decoding = Decoding(model, list(prompts.values()), [rows[id(sample.job)] for sample in batch])
    if written[0]:
        for tokens in model.tensor(written).split(max(1, MAX_ROWS // len(batch)), 1):
            decoding.advance(tokens)
    return decoding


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
        prompt_tokens=len(sample.job.prompt) if sample.index == sample.job.indices[0] else 0,
        completion_tokens=len(sample.tokens) + (not cut),
        problem=f"the reply was cut at {sample.room} tokens" if cut else "",
    )
