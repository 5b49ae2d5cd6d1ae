"""Run a causal model over many sequences, computing each shared prefix once."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from transformers.cache_utils import DynamicCache

from llm_etre.backends.local.model import LanguageModel
from llm_etre.backends.local.prompter import Tokens


def shared_length(a: Tokens, b: Tokens) -> int:
    length = min(len(a), len(b))
    differing = np.flatnonzero(np.asarray(a)[:length] != np.asarray(b)[:length])
    return int(differing[0]) if len(differing) else length


class PrefixTree:
    """Nodes are tokens in depth-first order, so node j is an ancestor of i exactly if j <= i < ends[j]."""

    def __init__(self, sequences: Sequence[Tokens]) -> None:
        self.tokens: list[int] = []
        self.depths: list[int] = []
        self.paths: list[list[int]] = [[] for _ in sequences]  # each sequence's nodes
        self.ends: list[int] = []
        path: list[int] = []
        previous = sequences[0][:0]
        for index in sorted(range(len(sequences)), key=sequences.__getitem__):
            sequence, size = sequences[index], len(self.tokens)
            shared = shared_length(previous, sequence)
            self.tokens += sequence[shared:]
            self.depths += range(shared, len(sequence))
            for node in path[shared:]:
                self.ends[node] = size
            self.ends += [2**31] * (len(sequence) - shared)
            self.paths[index] = path = [*path[:shared], *range(size, len(self.tokens))]
            previous = sequence
        self._states: list[list[Tensor]] = []  # by layer: keys and values, (heads, nodes, head size)

    def run(self, model: LanguageModel, nodes: Sequence[int]) -> Iterator[tuple[list[int], Tensor]]:
        """Yield some of `nodes` with their logits, (nodes, vocabulary), until all are given.

        The tree goes through in slices. Each sees only its own ancestors, so attention stays linear in the
        tree's size.
        """
        tokens, depths, ends = map(model.tensor, (self.tokens, self.depths, self.ends))
        order = torch.arange(len(tokens), device=model.device)
        for start in range(0, len(tokens), model.tree_tokens):
            stop = min(start + model.tree_tokens, len(tokens))
            ancestors = order[:start][ends[:start] > start]
            queries, keys = order[start:stop, None], torch.cat([ancestors, order[start:stop]])
            visible = (keys <= queries) & (queries < ends[keys])
            # Additive, because a boolean mask is silently wrong under eager attention.
            mask = torch.zeros_like(visible, dtype=model.dtype).masked_fill_(
                ~visible, torch.finfo(model.dtype).min
            )
            here = sorted({node for node in nodes if start <= node < stop})
            cache = DynamicCache()
            self.fill(cache, ancestors[None])
            output = model.forward(
                cache,
                input_ids=tokens[None, start:stop],
                position_ids=depths[None, start:stop],
                attention_mask=mask[None, None],
                # A list, since a tensor would lie on the first card, and the states on the last.
                logits_to_keep=[node - start for node in here or [start]],
            )
            self._keep(cache, start, stop)
            if here:
                yield here, output.logits[0]

    def fill(self, cache: DynamicCache, nodes: Tensor) -> None:
        """Put the keys and values of `nodes`, (rows, length), into an empty cache."""
        for layer, (keys, values) in enumerate(self._states if nodes.numel() else ()):
            nodes = nodes.to(keys.device)  # a model's layers may lie on several cards
            cache.update(keys[:, nodes].transpose(0, 1), values[:, nodes].transpose(0, 1), layer)

    def _keep(self, cache: DynamicCache, start: int, stop: int) -> None:
        computed = [(keys[0], values[0]) for keys, values, *_ in cache if keys is not None]
        if not self._states:
            size = len(self.tokens)
            self._states = [[x.new_empty(x.shape[0], size, x.shape[2]) for x in layer] for layer in computed]
        for kept, new in zip(self._states, computed, strict=True):
            for target, source in zip(kept, new, strict=True):
                target[:, start:stop] = source[:, start - stop :]
