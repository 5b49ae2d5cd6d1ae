"""Matrix products in 8-bit integers on a CPU, between states that stay in bf16. For trials.py."""

import torch
from torch import nn
from torch.utils.weak import WeakTensorKeyDictionary

from llm_etre.runtime.kernels import PROJECTIONS

_quantised = WeakTensorKeyDictionary()  # queries, keys and values come from the same states


class Int8Linear(nn.Module):
    """Each output and each token has its own scale. One scale for all tokens costs several points of F1."""

    def __init__(self, linear):
        super().__init__()
        weight, steps = _integers(linear.weight.detach().contiguous())
        self.weight, self.bias = torch.ops.onednn.qlinear_prepack(weight, None), linear.bias
        self.steps, self.zeros = steps[:, 0].float(), torch.zeros(len(weight), dtype=torch.long)

    def forward(self, states):
        if (known := _quantised.get(states)) is None:
            integers, steps = _integers(states)
            # Unsigned, around 128: for signed inputs oneDNN has only its slow reference kernel.
            known = _quantised[states] = integers.view(torch.uint8).bitwise_xor_(128), steps
        integers, steps = known
        output = torch.ops.onednn.qlinear_pointwise(
            integers,
            1.0,
            128,
            self.weight,
            self.steps,
            self.zeros,
            None,
            1.0,
            0,
            states.dtype,
            "none",
            [],
            "",
        )
        return (
            output.mul_(steps) if self.bias is None else torch.addcmul(self.bias, output, steps, out=output)
        )


def quantise(network):
    for name, layer in list(network.named_modules()):
        own = name.rpartition(".")[2]
        if type(layer) is nn.Linear and own in PROJECTIONS:
            # The layer after the activation has wide inputs with outliers, and gains no time.
            is_narrowing = layer.in_features > layer.out_features
            if not (is_narrowing and own in ("down_proj", "wo", "fc2", "dense")):
                network.set_submodule(name, Int8Linear(layer))
        elif type(layer).__name__ == "NewGELUActivation":
            # Outside a product, the exact form is six times as fast. They differ by less than int8 rounds.
            network.set_submodule(name, nn.GELU())


def _integers(values):
    """bf16 (..., width) -> int8 (..., width), and each row's step, (..., 1)."""
    # Without their sign bits, floats sort as integers do, whose maximum is much faster.
    largest = (values.view(torch.int16) & 0x7FFF).amax(-1, keepdim=True).view(values.dtype)
    steps = (largest / 126).clamp_(min=1e-12)  # not 127: the step is rounded too
    return values.float().mul_(steps.float().reciprocal_()).round_().to(torch.int8), steps
