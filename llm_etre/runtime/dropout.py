"""Dropout for a CPU, where torch's own is a sixth of a training step."""

import torch
from torch import Tensor, nn


class QuickDropout(nn.Dropout):
    def forward(self, states: Tensor) -> Tensor:
        return dropout(states, self.p if self.training else 0.0)


def use_quick_dropout(network: nn.Module) -> None:
    for module in network.modules():
        if type(module) is nn.Dropout:
            module.__class__ = QuickDropout


def dropout(states: Tensor, rate: float) -> Tensor:
    """Takes four decisions from each random number."""
    if not rate:
        return states
    bits = torch.empty(states.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
    kept = bits.view(torch.int16)[: states.numel()].view(states.shape) >= round((rate - 0.5) * 2**16)
    return states * kept.to(states.dtype).div_(1 - rate)
