"""A pretrained text encoder with heads on it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from llm_etre.algebra import Scheme
from llm_etre.encoder.checkpoint import Checkpoint
from llm_etre.encoder.heads import make_head
from llm_etre.encoder.inputs import Example, Inputs
from llm_etre.encoder.reading_heads import ReadingHeads
from llm_etre.runtime.attention import use_matmul_attention
from llm_etre.runtime.dropout import use_quick_dropout
from llm_etre.runtime.loading import context_limit
from llm_etre.runtime.memory import Halving, slices_within

Result = TypeVar("Result")

DROPOUT = 0.1  # in the head, where the encoder names none of its own
# What one more pass costs, in tokens of padding.
PASS_COST = {"cpu": 80, "gpu": 4096}
PASS_TOKENS = {"cpu": 2048, "gpu": 32768}
BYTES_A_STATE = 128  # of a pass's memory, for each number of a token's state, with room to spare

# Families whose tokens meet in attention alone, at positions that can be given: sequences can share a row.
PACKABLE = {"bert", "roberta", "xlm-roberta"}


class Network(nn.Module):
    def __init__(self, encoder: Any, tokenizer: Any, checkpoint: Checkpoint) -> None:
        super().__init__()
        recipe, width = checkpoint.recipe, encoder.config.hidden_size
        dropout = getattr(encoder.config, "hidden_dropout_prob", DROPOUT)
        self.encoder, self.head = encoder, make_head(recipe, width, dropout, checkpoint.schemes)
        self.reader = ReadingHeads(width) if checkpoint.annotates else None
        self.tagger = nn.Linear(width, 1) if checkpoint.finds_events else None
        # RoBERTa's positions start past its padding id.
        positions = getattr(getattr(encoder, "embeddings", None), "position_embeddings", None)
        is_shifted = getattr(positions, "padding_idx", None) is not None
        self._first_position = encoder.config.pad_token_id + 1 if is_shifted else 0
        self.inputs = Inputs(
            tokenizer, context_limit(encoder.config, tokenizer) - self._first_position, recipe
        )
        self._packs = False
        self.autocast: torch.dtype | None = None

    @property
    def _hardware(self) -> str:
        return "cpu" if self.encoder.device.type == "cpu" else "gpu"

    def use_cpu_kernels(self, dtype: str) -> None:
        if self._hardware == "cpu":
            use_quick_dropout(self.encoder)
            if dtype == "bfloat16" and self.encoder.is_backend_compatible():
                config = self.encoder.config
                self._packs = use_matmul_attention(self.encoder) and config.model_type in PACKABLE

    def train(self, mode: bool = True) -> "Network":
        """Weights that stay as they are get no dropout: it would only add noise, and it is slow on a CPU."""
        super().train(mode)
        for module in self.encoder.modules():
            own = [w for name, w in module.named_parameters() if ".lora_" not in f".{name}"]
            if own and not any(weight.requires_grad for weight in own):
                module.eval()
        return self

    def forward(self, examples: Sequence[Example]) -> list[Tensor]:
        """(tokens, width) for each example, in fp32."""
        device, states = self.encoder.device, {}
        # One look-up for all passes: each would make a gradient the size of the vocabulary.
        tokens = torch.tensor([token for example in examples for token in example.tokens], device=device)
        joined, lengths = self.encoder.get_input_embeddings()(tokens), [len(e.tokens) for e in examples]
        embedded = joined.split(lengths)
        with torch.autocast(device.type, self.autocast, enabled=self.autocast is not None):
            if self._packs:
                positions = torch.cat([torch.arange(length) for length in lengths]) + self._first_position
                bounds = torch.tensor([0, *lengths]).cumsum(0)
                output = self.encoder(
                    inputs_embeds=joined[None], position_ids=positions[None], cu_seq_lens_q=bounds
                )
                return list(output[0][0].float().split(lengths))
            for rows in self._passes(examples):
                padded = pad_sequence([embedded[row] for row in rows], batch_first=True)
                mask = torch.arange(padded.shape[1]) < torch.tensor([[len(embedded[row])] for row in rows])
                output = self.encoder(inputs_embeds=padded, attention_mask=mask.long().to(device))[0]
                for row, sequence in zip(rows, output.float().unbind(), strict=True):
                    states[row] = sequence[: len(embedded[row])]
        return [states[row] for row in range(len(examples))]

    def relate(self, states: Sequence[Tensor], positions: Sequence[Any], scheme: Scheme | None) -> Tensor:
        """The head's output for all sequences' pairs. Each of `positions` is (pairs, 2) tokens of one."""
        lengths = np.cumsum([0, *map(len, states)])
        flat = np.concatenate(
            [np.reshape(own, (-1, 2)) + n for own, n in zip(positions, lengths, strict=False)]
        )
        used, pairs = torch.as_tensor(flat, dtype=torch.long, device=states[0].device).unique(
            return_inverse=True
        )
        events = self.head.project(torch.cat(list(states))[used])
        first, second = pairs.unbind(1)
        return self.head.answer(events[first], events[second], used[second] - used[first], scheme)

    def answer(self, examples: Sequence[Example], scheme: Scheme) -> Iterator[tuple[list[int], np.ndarray]]:
        """Yield pairs' indices with the head's probabilities."""

        def work(batch: Sequence[Example]) -> np.ndarray:
            output = self.relate(self(batch), [example.positions for example in batch], scheme)
            return self.head.probabilities(output.cpu()).double().numpy()

        for batch, probabilities in self.run(work, examples):
            yield [index for example in batch for index in example.pairs], probabilities

    @torch.no_grad()
    def run(
        self, work: Callable[[Sequence[Example]], Result], examples: Sequence[Example]
    ) -> Iterator[tuple[Sequence[Example], Result]]:
        """In batches that fit the memory, with no gradients."""
        self.eval()
        halving = Halving()
        for batch in self._batches(examples):
            yield from halving.run(work, batch)

    def _batches(self, examples: Sequence[Example]) -> Iterator[list[Example]]:
        """Batches follow content, never the input's order."""
        ordered = sorted(examples, key=lambda example: (-len(example.tokens), example.tokens))
        tokens, device = PASS_TOKENS[self._hardware], self.encoder.device
        if device.type == "cuda":
            room = torch.cuda.mem_get_info(device)[0] // (BYTES_A_STATE * self.encoder.config.hidden_size)
            # A power of two, so that small changes in free memory leave the batches alone.
            tokens = min(tokens, 2 ** max(0, room.bit_length() - 1))
        for rows in slices_within([len(example.tokens) for example in ordered], tokens):
            yield ordered[rows]

    def _passes(self, examples: Sequence[Example]) -> Iterator[list[int]]:
        """Split a batch by length wherever that saves more padding than a pass costs."""
        order = sorted(range(len(examples)), key=lambda row: -len(examples[row].tokens))
        lengths = [len(examples[row].tokens) for row in order]
        start = 0
        for place in range(1, len(order)):
            if (lengths[start] - lengths[place]) * (len(order) - place) > PASS_COST[self._hardware]:
                yield order[start:place]
                start = place
        yield order[start:]
