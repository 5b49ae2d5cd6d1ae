"""Closed questions: the probability of each choice as the model's reply."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from llm_etre.backends.local.batching import Job
from llm_etre.backends.local.decoding import Decoding, pad
from llm_etre.backends.local.model import LanguageModel
from llm_etre.backends.local.prefix_tree import PrefixTree, shared_length
from llm_etre.backends.local.prompter import Tokens
from llm_etre.backends.protocol import Finished, Reply
from llm_etre.errors import RunStopped

Place = tuple[int, int]  # a row, and how many of its fed tokens come before
Logits = tuple[dict[Place, int], Tensor]  # each place's row in a matrix


@dataclass(frozen=True)
class _Row:
    """What the model reads after a prompt: a choice without its last token. Choices can share a row."""

    job: int
    fed: Tokens


@torch.inference_mode()
def score(model: LanguageModel, jobs: Sequence[Job]) -> Finished:
    rows: list[_Row] = []
    reads: dict[Place, list[tuple[int, int, int]]] = defaultdict(list)  # (job, choice, token)
    for number, job in enumerate(jobs):
        # Tokens that all choices start with cancel when the choices are normalised.
        common = min(shared_length(job.choices[0], choice) for choice in job.choices)
        own = len(rows)
        for index, choice in sorted(enumerate(job.choices), key=lambda item: (-len(item[1]), item[1])):
            fed = choice[:-1]
            row = next((r for r in range(own, len(rows)) if rows[r].fed[: len(fed)] == fed), len(rows))
            if row == len(rows):
                rows.append(_Row(number, fed))
            for position in range(common, len(choice)):
                reads[row, position].append((number, index, choice[position]))

    tokens = sorted({token for wanted in reads.values() for _, _, token in wanted})
    # If a job's choices all part at one place, the normaliser cancels, and the other tokens are not needed.
    alone = model.has_plain_head and len(reads) == len(jobs)
    columns = {token: column if alone else token for column, token in enumerate(tokens)}
    logits_at = _tree_logits if model.takes_tree else _padded_logits if model.is_causal else _decoder_logits
    totals = [[0.0] * len(job.choices) for job in jobs]
    with model.head.wanting(tokens, alone):
        for places, logits in logits_at(model, jobs, rows, list(reads)):
            wanted = [(row, *read) for place, row in places.items() for read in reads[place]]
            logits = logits.float()
            torch.log_softmax(logits, -1, out=logits)
            values = logits[[w[0] for w in wanted], [columns[w[3]] for w in wanted]]
            require_numbers(values)
            for (_, number, index, _), value in zip(wanted, values.tolist(), strict=True):
                totals[number][index] += value

    return [
        (index, Reply(logprobs=torch.tensor(total).log_softmax(0).tolist(), prompt_tokens=len(job.prompt)))
        for job, total in zip(jobs, totals, strict=True)
        for index in job.indices
    ]


def require_numbers(values: Tensor) -> None:
    if values.isnan().any():
        raise RunStopped("the model's output is NaN, a sign of overflow; use the dtype float32 or bfloat16")


def _tree_logits(
    model: LanguageModel, jobs: Sequence[Job], rows: list[_Row], places: list[Place]
) -> Iterator[Logits]:
    tree = PrefixTree([jobs[row.job].prompt + row.fed for row in rows])
    at_node = defaultdict(list)
    for row, position in places:
        at_node[tree.paths[row][len(jobs[rows[row].job].prompt) - 1 + position]].append((row, position))
    for nodes, logits in tree.run(model, list(at_node)):
        yield {place: i for i, node in enumerate(nodes) for place in at_node[node]}, logits


def _padded_logits(
    model: LanguageModel, jobs: Sequence[Job], rows: list[_Row], places: list[Place]
) -> Iterator[Logits]:
    """Padding on the right cannot reach a causal model's answer, whatever its attention is like."""
    sequences = [jobs[row.job].prompt + row.fed for row in rows]
    for group in model.by_rope(range(len(rows)), lambda row: len(sequences[row])):
        within = {row: number for number, row in enumerate(group)}
        own = [place for place in places if place[0] in within]
        if not own:
            continue
        tokens, mask = pad(model, [sequences[row] for row in group])
        columns = [len(jobs[rows[row].job].prompt) - 1 + position for row, position in own]
        logits = model.forward(
            input_ids=tokens, attention_mask=mask, logits_to_keep=mask.shape[1] - min(columns)
        ).logits
        logits = logits[[within[row] for row, _ in own], [column - mask.shape[1] for column in columns]]
        yield {place: i for i, place in enumerate(own)}, logits


def _decoder_logits(
    model: LanguageModel, jobs: Sequence[Job], rows: list[_Row], places: list[Place]
) -> Iterator[Logits]:
    """The encoder reads each prompt once, for all its choices."""
    decoding = Decoding(model, [job.prompt for job in jobs], [row.job for row in rows])
    if first := {place: place[0] for place in places if not place[1]}:
        yield first, decoding.logits
    if any(row.fed for row in rows):
        fed = pad(model, [row.fed for row in rows])[0]
        later = {(row, position): row * fed.shape[1] + position - 1 for row, position in places if position}
        yield later, decoding.advance(fed).flatten(0, 1)
