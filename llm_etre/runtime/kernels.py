"""Faster forms of a network's layers."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# Only layers that their parents call, and never read the weights of.
PROJECTIONS = {
    *(
        "q_proj",
        "k_proj",
        "v_proj",
        "o_proj",
        "qkv_proj",
        "gate_proj",
        "up_proj",
        "down_proj",
        "gate_up_proj",
    ),
    *("q", "k", "v", "o", "wi", "wi_0", "wi_1", "wo", "fc1", "fc2"),
    *("query", "key", "value", "dense"),
}
# By name, since other families scale, clamp or shift inside layers that look the same.
LLAMAS = ("Llama", "Mistral", "Qwen2", "Qwen3", "SmolLM3")
_RMS_NORMS = {"T5LayerNorm", *(f"{family}RMSNorm" for family in LLAMAS)}
_GATED = {f"{family}MLP": ("gate_proj", "act_fn", "up_proj", "down_proj") for family in LLAMAS}
_GATED["T5DenseGatedActDense"] = ("wi_0", "act", "wi_1", "wo")
# As oneDNN names them.
_ACTIVATIONS = {
    "GELUActivation": ("gelu", "none"),
    "TanhGELU": ("gelu", "tanh"),
    "SiLUActivation": ("swish", ""),
}


class PackedLinear(nn.Module):
    """Keeps its weight in oneDNN's blocked layout, which a plain Linear rebuilds on every call."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 256)
        self.bias = linear.bias
        self.activation = ("none", "")

    def forward(self, states: Tensor) -> Tensor:
        name, form = self.activation
        output: Tensor = torch.ops.mkldnn._linear_pointwise(states, self.weight, self.bias, name, [], form)
        return output


class GatedLayer(nn.Module):
    """down(activation(gate(x)) * up(x)), with the activation and the product inside the matrix products."""

    def __init__(self, gate: PackedLinear, up: PackedLinear, down: PackedLinear) -> None:
        super().__init__()
        self.gate, self.up, self.down = gate, up, down

    def forward(self, states: Tensor) -> Tensor:
        times = torch.ops.mkldnn._linear_pointwise.binary
        output: Tensor = self.down(times(states, self.gate(states), self.up.weight, self.up.bias, "mul"))
        return output


class RootMeanSquare(nn.Module):
    """Batch norm's kernel scales bf16 rows by fp32 factors, with no fp32 copy of the states."""

    def __init__(self, norm: Any) -> None:
        super().__init__()
        self.weight, self.epsilon = norm.weight, norm.variance_epsilon

    def forward(self, states: Tensor) -> Tensor:
        rows = states.reshape(1, -1, states.shape[-1])  # each token is a channel
        variance = torch.linalg.vector_norm(rows[0], dim=1, dtype=torch.float32).square_().div_(rows.shape[2])
        normed = functional.batch_norm(rows, torch.zeros_like(variance), variance, eps=self.epsilon)
        return normed.mul_(self.weight).view_as(states)


class TanhGELU(nn.GELU):
    """One kernel for what transformers spells out in eight."""


def fuse(network: nn.Module) -> None:
    """Swap layers for ones that compute the same in fewer passes over memory. For inference only."""
    for parent in reversed(list(network.modules())):  # children first
        for name, layer in list(parent.named_children()):
            setattr(parent, name, _fused(name, layer))


def _fused(name: str, layer: Any) -> Any:
    kind = type(layer).__name__
    if kind == "Linear" and name in PROJECTIONS and can_pack(layer.weight):
        return PackedLinear(layer)
    if kind == "NewGELUActivation":
        return TanhGELU("tanh")
    if kind in _RMS_NORMS and can_pack(layer.weight):
        return RootMeanSquare(layer)
    if kind in _GATED:
        gate, activation, up, down = (getattr(layer, part) for part in _GATED[kind])
        if isinstance(up, PackedLinear) and _absorb(gate, activation):
            return GatedLayer(gate, up, down)
    if _absorb(getattr(layer, "dense", None), getattr(layer, "intermediate_act_fn", None)):  # BERT's kin
        layer.intermediate_act_fn = nn.Identity()
    return layer


def _absorb(linear: Any, activation: Any) -> bool:
    """Move the activation into the layer before it, if that can be done."""
    fused = _ACTIVATIONS.get(type(activation).__name__)
    if fused and isinstance(linear, PackedLinear):
        linear.activation = fused
        return True
    return False


def can_pack(weight: Tensor) -> bool:
    is_known = weight.device.type == "cpu" and weight.dtype in (torch.float32, torch.bfloat16)
    return is_known and packing_works(weight.dtype)


@cache
def packing_works(dtype: torch.dtype) -> bool:
    """oneDNN's operations are private to torch. Where one is missing or has changed, layers stay plain."""
    linear = nn.Linear(8, 8, device="meta").requires_grad_(False)
    states = torch.linspace(-1, 1, 64, dtype=dtype, device="cpu").view(8, 8)
    linear.load_state_dict({"weight": states.T.contiguous(), "bias": states[0]}, assign=True)
    try:
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            gate, plain = PackedLinear(linear), PackedLinear(linear)
            gate.activation = _ACTIVATIONS["SiLUActivation"]
            expected = linear(functional.silu(linear(states)) * linear(states))
            return torch.allclose(GatedLayer(gate, plain, plain)(states), expected, rtol=0.05, atol=0.05)
    except (AttributeError, RuntimeError, TypeError):
        return False
