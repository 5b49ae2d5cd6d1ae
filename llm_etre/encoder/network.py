"""A pretrained text encoder with a head on it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from llm_etre.algebra import Scheme
from llm_etre.backends.local.kernels import use_matmul_attention, use_quick_dropout
from llm_etre.backends.local.model import context_limit, loading
from llm_etre.backends.local.source import Source
from llm_etre.encoder.heads import make_head
from llm_etre.encoder.inputs import MARKERS, Example, Inputs
from llm_etre.encoder.recipe import Recipe

# What one more pass costs, in tokens of padding.
PASS_COST = {"cpu": 160, "gpu": 4096}
PASS_TOKENS = {"cpu": 2048, "gpu": 32768}


class Network(nn.Module):
    def __init__(self, encoder: Any, tokenizer: Any, recipe: Recipe, scheme: Scheme) -> None:
        super().__init__()
        self.encoder, self.head = encoder, make_head(recipe, encoder.config.hidden_size, scheme)
        # RoBERTa's positions start past its padding id.
        positions = getattr(getattr(encoder, "embeddings", None), "position_embeddings", None)
        reserved = 0 if getattr(positions, "padding_idx", None) is None else encoder.config.pad_token_id + 1
        self.inputs = Inputs(tokenizer, context_limit(encoder.config, tokenizer) - reserved, recipe)
        self.autocast: torch.dtype | None = None

    @classmethod
    def pretrained(cls, source: Source, recipe: Recipe, scheme: Scheme) -> "Network":
        options: dict[str, Any] = source.load_options()
        with loading(source.name):
            tokenizer = transformers.AutoTokenizer.from_pretrained(source.location, **options)
            encoder = transformers.AutoModel.from_pretrained(source.location, dtype=torch.float32, **options)
            if encoder.config.is_encoder_decoder:
                raise ValueError("it has a decoder; choose a text encoder such as FacebookAI/roberta-base")
        encoder.pooler = None
        if recipe.encoding == "pair" and len(tokenizer) + MARKERS > encoder.config.vocab_size:
            encoder.resize_token_embeddings(len(tokenizer) + MARKERS, mean_resizing=False)
        return cls(encoder, tokenizer, recipe, scheme)

    @property
    def _hardware(self) -> str:
        return "cpu" if self.encoder.device.type == "cpu" else "gpu"

    def use_cpu_kernels(self, dtype: str) -> None:
        if self._hardware == "cpu":
            use_quick_dropout(self.encoder)
            if dtype == "bfloat16" and self.encoder.is_backend_compatible():
                use_matmul_attention(self.encoder)

    def freeze(self, share: float) -> None:
        """Stop training the lowest layers and the embeddings, but for the markers, which are new."""
        if not share:
            return
        count = self.encoder.config.num_hidden_layers
        stacks = (m for m in self.encoder.modules() if isinstance(m, nn.ModuleList) and len(m) == count)
        for layer in next(stacks, nn.ModuleList())[: round(share * count)]:
            layer.requires_grad_(False)
        if self.encoder.config.vocab_size != len(self.inputs.tokenizer) + MARKERS:
            getattr(self.encoder, "embeddings", self.encoder.get_input_embeddings()).requires_grad_(False)

    def train(self, mode: bool = True) -> "Network":
        """Frozen layers keep no dropout: it would only add noise, and it is slow on a CPU."""
        super().train(mode)
        for module in self.encoder.modules():
            if (weights := list(module.parameters())) and not any(w.requires_grad for w in weights):
                module.eval()
        return self

    def forward(self, examples: Sequence[Example]) -> Tensor:
        """The head's output for the examples' pairs, in order."""
        device, events = self.encoder.device, {}
        # One look-up for all passes: each would make a gradient the size of the vocabulary.
        tokens = torch.tensor([token for example in examples for token in example.tokens], device=device)
        embedded = self.encoder.get_input_embeddings()(tokens).split([len(e.tokens) for e in examples])
        with torch.autocast(device.type, self.autocast, enabled=self.autocast is not None):
            for rows in self._passes(examples):
                padded = pad_sequence([embedded[row] for row in rows], batch_first=True)
                mask = torch.arange(padded.shape[1]) < torch.tensor([[len(embedded[row])] for row in rows])
                states = self.encoder(inputs_embeds=padded, attention_mask=mask.long().to(device))[0]
                for row, sequence in zip(rows, states.unbind(), strict=True):
                    events[row] = sequence[torch.tensor(examples[row].positions)]  # (pairs, 2, width)
        both = torch.cat([events[row] for row in range(len(examples))]).float()
        output: Tensor = self.head(both[:, 0], both[:, 1])
        return output

    @torch.no_grad()
    def answer(self, examples: Sequence[Example]) -> Iterator[tuple[list[int], np.ndarray]]:
        """Yield pairs' indices with their outputs. Batches follow content, never the input's order."""
        self.eval()
        ordered = sorted(examples, key=lambda example: (-len(example.tokens), example.tokens))
        start = 0
        while start < len(ordered):
            batch = ordered[start : start + max(1, PASS_TOKENS[self._hardware] // len(ordered[start].tokens))]
            yield [index for example in batch for index in example.pairs], self(batch).cpu().double().numpy()
            start += len(batch)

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
