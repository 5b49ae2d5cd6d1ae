"""Prompts that a model has read, ready to be continued in several ways each."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers.cache_utils import DynamicCache, DynamicLayer, EncoderDecoderCache

from llm_etre.backends.local.model import LanguageModel
from llm_etre.backends.local.prefix_tree import PrefixTree
from llm_etre.backends.local.prompter import Tokens
from llm_etre.errors import InputError
from llm_etre.runtime.attention import VECTOR
from llm_etre.runtime.memory import slices_within


def pad(model: LanguageModel, rows: Sequence[Sequence[int]], side: str = "right") -> tuple[Tensor, Tensor]:
    """Values and attention mask, both (rows, longest)."""
    padded = pad_sequence([model.tensor(row) for row in rows], True, padding_value=-1, padding_side=side)
    return padded.clamp(min=0), (padded >= 0).long()


class Decoding:
    """Row r continues the prompt `rows[r]`, and `logits`, (rows, vocabulary), predict its next token."""

    logits: Tensor
    _cache: Any
    _mask: Tensor
    _encoded: Tensor
    _output_class: Any  # the encoder's own

    def __init__(self, model: LanguageModel, prompts: Sequence[Tokens], rows: Sequence[int]) -> None:
        if model.cache_name not in model.parameters or model.network.config.model_type == "minimax":
            raise InputError("this model keeps no standard cache: it can score choices, but not generate")
        self._model = model
        if model.takes_tree:
            self._read_tree(prompts, rows)
            return
        (self._read_padded if model.is_causal else self._encode)(prompts)
        if list(rows) != list(range(len(prompts))):
            self.select(model.tensor(rows))

    def select(self, rows: Tensor) -> None:
        """Keep or repeat rows."""
        self._cache.reorder_cache(rows)
        self._mask, self.logits = self._mask[rows], self.logits[rows]
        if not self._model.is_causal:
            self._encoded = self._encoded[rows]

    def advance(self, tokens: Tensor) -> Tensor:
        """Append tokens, (rows, n), and return the logits after each, (rows, n, vocabulary)."""
        if self._model.is_causal:
            self._mask = torch.cat([self._mask, torch.ones_like(tokens)], 1)
            # Finished rows may run on past the model's last position.
            positions = (self._mask.cumsum(1)[:, -tokens.shape[1] :] - 1).clamp(max=self._model.limit - 1)
            inputs: dict[str, Any] = {"input_ids": tokens, "position_ids": positions}
        else:
            inputs = {"decoder_input_ids": tokens, "encoder_outputs": self._output_class(self._encoded)}
        # Mamba's padding is already in its state, and it would multiply the new token by the whole mask.
        mask = self._mask if self._model.attends else None
        logits: Tensor = self._model.forward(self._cache, attention_mask=mask, **inputs).logits
        self.logits = logits[:, -1]
        return logits

    def _read_tree(self, prompts: Sequence[Tokens], rows: Sequence[int]) -> None:
        tree = PrefixTree(prompts)
        logits: dict[int, Tensor] = {}
        for nodes, values in tree.run(self._model, [path[-1] for path in tree.paths]):
            logits.update(zip(nodes, values, strict=True))
        self.logits = torch.stack([logits[tree.paths[row][-1]] for row in rows])
        padded, self._mask = pad(self._model, [tree.paths[row] for row in rows], "left")
        self._cache = _growing_cache()
        tree.fill(self._cache, padded)

    def _read_padded(self, prompts: Sequence[Tokens]) -> None:
        tokens, self._mask = pad(self._model, prompts, "left")
        self._cache = DynamicCache(config=self._model.network.config)
        positions = (self._mask.cumsum(1) - 1).clamp(min=0)
        self.logits = self._model.forward(
            self._cache, input_ids=tokens, attention_mask=self._mask, position_ids=positions, logits_to_keep=1
        ).logits[:, -1]

    def _encode(self, prompts: Sequence[Tokens]) -> None:
        model, encoder = self._model, self._model.network.get_encoder()
        tokens, self._mask = pad(model, prompts)
        parts = []
        for rows in slices_within(list(map(len, prompts)), model.pass_tokens):
            longest = max(map(len, prompts[rows]))
            output = encoder(input_ids=tokens[rows, :longest], attention_mask=self._mask[rows, :longest])
            self._output_class = type(output)
            parts.append(functional.pad(output[0], (0, 0, 0, tokens.shape[1] - longest)))
        self._encoded = torch.cat(parts).to(model.device)  # the encoder may end on another card
        self._cache = EncoderDecoderCache(_growing_cache(), DynamicCache())
        self.advance(model.tensor([model.decoder_start] * len(prompts)))


class _GrowingLayer(DynamicLayer):
    """Writes into spare room; the stock layer copies the whole cache for every token."""

    _buffers: Sequence[Tensor] = ()

    def update(self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        start, new = self.get_seq_length(), (key_states, value_states)
        stop = start + key_states.shape[2]
        if not self.is_initialized:
            self.lazy_initialization(*new)
        if not self._buffers or stop > self._buffers[0].shape[2]:
            # Zeros, since attention reads the spare room too.
            room = (stop // VECTOR + 2) * VECTOR
            self._buffers = [x.new_zeros(*x.shape[:2], room, x.shape[3]) for x in new]
            kept: Any = (self.keys, self.values) if start else ()
            for buffer, old in zip(self._buffers, kept, strict=False):
                buffer[:, :, :start] = old
        for buffer, states in zip(self._buffers, new, strict=True):
            buffer[:, :, start:stop] = states
        return self._show(stop)

    def reorder_cache(self, beam_idx: Tensor) -> None:
        self._buffers = [buffer.index_select(0, beam_idx.to(buffer.device)) for buffer in self._buffers]
        self._show(self.get_seq_length())

    def _show(self, length: int) -> tuple[Tensor, Tensor]:
        self.keys, self.values = (buffer[:, :, :length] for buffer in self._buffers)
        return self.keys, self.values


def _growing_cache() -> DynamicCache:
    cache = DynamicCache()
    cache.layer_class_to_replicate = _GrowingLayer
    return cache
