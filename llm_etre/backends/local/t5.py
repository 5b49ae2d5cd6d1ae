"""T5's cross-attention without projecting the prompt."""

from typing import Any

import torch
from torch import Tensor, nn


class AbsorbedCrossAttention(nn.Module):
    """Computes q·(Wk·x) as (q·Wk)·x, and applies Wv after the weighted sum.

    A reply has few tokens and a prompt many, so this is less work than projecting the prompt in every
    layer, and it leaves no keys and values to copy for each sample.
    """

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.q, self.o, heads = attention.q, attention.o, attention.n_heads
        self.keys = attention.k.weight.unflatten(0, (heads, -1))  # (heads, head size, width)
        self.values = attention.v.weight.unflatten(0, (heads, -1)).mT.contiguous()

    def forward(
        self, states: Tensor, mask: Tensor | None, key_value_states: Tensor, **_: Any
    ) -> tuple[Tensor, None, None]:
        rows, queries, width = states.shape
        heads, prompt = len(self.keys), key_value_states  # (rows, prompt length, width)
        query = self.q(states).view(rows * queries, heads, -1).transpose(0, 1) @ self.keys
        scores = query.transpose(0, 1).reshape(rows, -1, width) @ prompt.mT  # (rows, queries x heads, length)
        if mask is not None:
            padding = mask[:, 0, :1]  # the same for every query
            scores = (
                scores.masked_fill(~padding, -torch.inf) if mask.dtype == torch.bool else scores + padding
            )
        mixed = (scores.softmax(-1) @ prompt).view(rows * queries, heads, width)
        output = (mixed.transpose(0, 1) @ self.values).transpose(0, 1)
        return self.o(output.reshape(rows, queries, -1)), None, None


def absorb_cross_attention(network: Any) -> None:
    for block in network.decoder.block:
        block.layer[1].EncDecAttention = AbsorbedCrossAttention(block.layer[1].EncDecAttention)
