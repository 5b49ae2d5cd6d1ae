"""A pretrained text encoder with a head on it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from llm_etre.encoder.checkpoint import Checkpoint
from llm_etre.encoder.frozen import FrozenLayers
from llm_etre.encoder.heads import make_head
from llm_etre.encoder.inputs import MARKERS, Example, Inputs
from llm_etre.runtime.attention import use_matmul_attention
from llm_etre.runtime.dropout import use_quick_dropout
from llm_etre.runtime.loading import context_limit, loading
from llm_etre.runtime.memory import Halving, prepare_cpu, slices_within
from llm_etre.runtime.source import Source

DROPOUT = 0.1  # in the head, where the encoder names none of its own
# What one more pass costs, in tokens of padding.
PASS_COST = {"cpu": 160, "gpu": 4096}
PASS_TOKENS = {"cpu": 2048, "gpu": 32768}
BYTES_A_STATE = 128  # of a pass's memory, for each number of a token's state, with room to spare
KEPT_STATES = 2**29  # numbers from the frozen layers: a gigabyte in bf16


class Network(nn.Module):
    def __init__(self, encoder: Any, tokenizer: Any, checkpoint: Checkpoint) -> None:
        super().__init__()
        recipe, width = checkpoint.recipe, encoder.config.hidden_size
        dropout = getattr(encoder.config, "hidden_dropout_prob", DROPOUT)
        self.encoder, self.head = encoder, make_head(recipe, width, dropout, checkpoint.schemes[0].build())
        self.tagger = nn.Linear(width, 1) if checkpoint.finds_events else None
        self._frozen = FrozenLayers()
        # RoBERTa's positions start past its padding id.
        positions = getattr(getattr(encoder, "embeddings", None), "position_embeddings", None)
        reserved = 0 if getattr(positions, "padding_idx", None) is None else encoder.config.pad_token_id + 1
        self.inputs = Inputs(tokenizer, context_limit(encoder.config, tokenizer) - reserved, recipe)
        self.autocast: torch.dtype | None = None

    @classmethod
    def pretrained(cls, source: Source, checkpoint: Checkpoint) -> "Network":
        options: dict[str, Any] = source.load_options()
        with loading(source.name):
            tokenizer = transformers.AutoTokenizer.from_pretrained(source.location, **options)
            encoder = transformers.AutoModel.from_pretrained(source.location, dtype=torch.float32, **options)
            if encoder.config.is_encoder_decoder:
                raise ValueError("it has a decoder; choose a text encoder such as FacebookAI/roberta-base")
        encoder.pooler = None
        if checkpoint.recipe.encoding == "pair" and len(tokenizer) + MARKERS > encoder.config.vocab_size:
            encoder.resize_token_embeddings(len(tokenizer) + MARKERS, mean_resizing=False)
        return cls(encoder, tokenizer, checkpoint)

    @property
    def _hardware(self) -> str:
        return "cpu" if self.encoder.device.type == "cpu" else "gpu"

    def use_cpu_kernels(self, dtype: str) -> None:
        if self._hardware == "cpu":
            prepare_cpu()
            use_quick_dropout(self.encoder)
            if dtype == "bfloat16" and self.encoder.is_backend_compatible():
                use_matmul_attention(self.encoder)

    def freeze(self, share: float) -> None:
        """Stop training the lowest layers and the embeddings, but for the markers, which are new."""
        if not share:
            return
        count = self.encoder.config.num_hidden_layers
        stacks = (m for m in self.encoder.modules() if isinstance(m, nn.ModuleList) and len(m) == count)
        stack = list(next(stacks, nn.ModuleList()))
        layers = stack[: round(share * count)]
        for layer in layers:
            layer.requires_grad_(False)
        if self.encoder.config.vocab_size != len(self.inputs.tokenizer) + MARKERS:
            getattr(self.encoder, "embeddings", self.encoder.get_input_embeddings()).requires_grad_(False)
            self._frozen = FrozenLayers(stack, len(layers))

    @torch.no_grad()
    def keep_frozen_states(self, examples: Sequence[Example]) -> None:
        """All at once, in batches that follow content: a resumed run must round as the first did."""
        size = sum(len(example.tokens) for example in examples) * self.encoder.config.hidden_size
        if self._frozen.count and size <= KEPT_STATES:
            self.eval()
            self._frozen.is_recording = True
            for batch in self._batches(examples):
                self._states(batch)
            self._frozen.is_recording = False

    def train(self, mode: bool = True) -> "Network":
        """Frozen layers keep no dropout: it would only add noise, and it is slow on a CPU."""
        super().train(mode)
        for module in self.encoder.modules():
            if (weights := list(module.parameters())) and not any(w.requires_grad for w in weights):
                module.eval()
        return self

    def forward(self, examples: Sequence[Example]) -> tuple[Tensor, list[Tensor]]:
        """The head's output for the examples' pairs, and each token's logit of starting an event."""
        states = self._states(examples)
        both = torch.cat(  # (pairs, 2, width)
            [
                sequence[torch.tensor(example.positions, dtype=torch.long).view(-1, 2)]
                for example, sequence in zip(examples, states, strict=True)
            ]
        ).float()
        tags = [self.tagger(sequence.float())[:, 0] for sequence in states] if self.tagger else []
        return self.head(both[:, 0], both[:, 1]), tags

    @torch.no_grad()
    def answer(self, examples: Sequence[Example]) -> Iterator[tuple[list[int], np.ndarray]]:
        """Yield pairs' indices with their outputs."""
        for batch, (answers, _) in self._run(examples):
            yield [index for example in batch for index in example.pairs], answers.cpu().double().numpy()

    @torch.no_grad()
    def tag(self, examples: Sequence[Example]) -> Iterator[tuple[Example, list[int]]]:
        """Yield each example with the tokens that start an event."""
        for batch, (_, tags) in self._run(examples):
            for example, logits in zip(batch, tags, strict=True):
                yield example, (logits > 0).nonzero()[:, 0].tolist()

    def _run(self, examples: Sequence[Example]) -> Iterator[tuple[Sequence[Example], Any]]:
        self.eval()
        halving = Halving()
        for batch in self._batches(examples):
            yield from halving.run(self, batch)

    def _states(self, examples: Sequence[Example]) -> list[Tensor]:
        """(tokens, width) for each example."""
        device, states = self.encoder.device, {}
        # One look-up for all passes: each would make a gradient the size of the vocabulary.
        tokens = torch.tensor([token for example in examples for token in example.tokens], device=device)
        embedded = self.encoder.get_input_embeddings()(tokens).split([len(e.tokens) for e in examples])
        with torch.autocast(device.type, self.autocast, enabled=self.autocast is not None):
            for rows in self._passes(examples):
                padded = pad_sequence([embedded[row] for row in rows], batch_first=True)
                mask = torch.arange(padded.shape[1]) < torch.tensor([[len(embedded[row])] for row in rows])
                with self._frozen.passing([examples[row] for row in rows], self.autocast or torch.float32):
                    output = self.encoder(inputs_embeds=padded, attention_mask=mask.long().to(device))[0]
                for row, sequence in zip(rows, output.unbind(), strict=True):
                    states[row] = sequence[: len(embedded[row])]
        return [states[row] for row in range(len(examples))]

    def _batches(self, examples: Sequence[Example]) -> Iterator[list[Example]]:
        """Batches follow content, never the input's order."""
        ordered = sorted(examples, key=lambda example: (-len(example.tokens), example.tokens))
        tokens = PASS_TOKENS[self._hardware]
        if (
            self.encoder.device.type == "cuda"
        ):  # a power of two, so that small changes leave the batches alone
            room = torch.cuda.mem_get_info(self.encoder.device)[0] // (
                BYTES_A_STATE * self.encoder.config.hidden_size
            )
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
