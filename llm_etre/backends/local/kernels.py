"""Faster forms of a network's layers, and a final projection that is exact where it matters."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel
from transformers.masking_utils import eager_mask

# Only layers that their parents call, and never read the weights of.
_PROJECTIONS = {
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
EXACT_TOP = 16


class PackedLinear(nn.Module):
    """Keeps its weight in oneDNN's blocked layout, which a plain Linear rebuilds on every call."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 256)
        self.bias = linear.bias
        self.activation: tuple[str, list[float], str] = ("none", [], "")

    def forward(self, states: Tensor) -> Tensor:
        output: Tensor = torch.ops.mkldnn._linear_pointwise(states, self.weight, self.bias, *self.activation)
        return output


def fuse(network: Any) -> None:
    """Swap layers for ones that compute the same in fewer passes over memory. For inference only."""
    for parent in network.modules():
        for name, layer in list(parent.named_children()):
            if type(layer).__name__ == "NewGELUActivation":
                setattr(parent, name, nn.GELU(approximate="tanh"))
            elif type(layer) is nn.Linear and name in _PROJECTIONS and _can_pack(layer.weight):
                setattr(parent, name, PackedLinear(layer))
        is_gated_t5 = type(parent).__name__ == "T5DenseGatedActDense"
        if is_gated_t5 and isinstance(parent.wi_0, PackedLinear) and isinstance(parent.act, nn.GELU):
            parent.wi_0.activation, parent.act = ("gelu", [], "tanh"), nn.Identity()
        # BERT and its kin.
        is_gelu = type(getattr(parent, "intermediate_act_fn", None)).__name__ == "GELUActivation"
        if is_gelu and isinstance(getattr(parent, "dense", None), PackedLinear):
            parent.dense.activation, parent.intermediate_act_fn = ("gelu", [], "none"), nn.Identity()


def use_matmul_attention(network: Any) -> None:
    """On a CPU, torch's fused attention takes 2.5 times as long as two bf16 matrix products."""
    AttentionInterface.register("matmul", _attention)
    AttentionMaskInterface.register("matmul", eager_mask)
    for module in network.modules():
        if isinstance(module, PreTrainedModel) and module.config._attn_implementation == "sdpa":
            module.config._attn_implementation = "matmul"


def _attention(
    module: nn.Module,
    query: Tensor,  # (rows, heads, queries, size)
    key: Tensor,  # (rows, key heads, keys, size)
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    dropout: float = 0.0,
    position_bias: Tensor | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    rows, heads, queries, size = query.shape
    scaling = size**-0.5 if scaling is None else scaling
    # Heads that share keys stand together as more queries, so the keys are never repeated.
    grouped = (query if scaling == 1 else query * scaling).reshape(rows, key.shape[1], -1, size)
    # With one query, the product is faster with the keys on the left.
    scores = (key @ grouped.mT).mT.contiguous() if queries == 1 else grouped @ key.mT
    by_head = scores.view(rows, heads, queries, -1)
    for bias in (position_bias, attention_mask):
        if bias is not None and bias.dtype != scores.dtype:  # under autocast; fp32's least is bf16's -inf
            bias = bias.clamp(min=torch.finfo(scores.dtype).min).to(scores.dtype)
        if bias is not None:
            by_head = by_head + bias if scores.requires_grad else by_head.add_(bias.contiguous())
    weights = by_head.softmax(-1) if scores.requires_grad else torch.softmax(by_head, -1, out=by_head)
    output = _dropout(weights, dropout).view_as(scores) @ value
    return output.view(rows, heads, queries, -1).transpose(1, 2).contiguous(), None


class QuickDropout(nn.Dropout):
    def forward(self, states: Tensor) -> Tensor:
        return _dropout(states, self.p if self.training else 0.0)


def use_quick_dropout(network: nn.Module) -> None:
    for module in network.modules():
        if type(module) is nn.Dropout:
            module.__class__ = QuickDropout


def _dropout(states: Tensor, rate: float) -> Tensor:
    """Takes four decisions from each random number. On a CPU, torch's own is a sixth of a training step."""
    if not rate:
        return states
    bits = torch.empty(states.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
    kept = bits.view(torch.int16)[: states.numel()].view(states.shape) >= round((rate - 0.5) * 2**16)
    return states * kept.to(states.dtype).div_(1 - rate)


def _can_pack(weight: Tensor) -> bool:
    if weight.device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    if weight.dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return weight.dtype == torch.float32


class ExactHead:
    """Projects in fp32 for the `wanted` tokens and the likeliest few; bf16 has 8 bits, and would tie them.

    The rest of the vocabulary only feeds the normaliser, so no fp32 copy of the matrix is needed. As a
    hook, this leaves whatever the model does to its logits afterwards (scaling, soft caps) in place.
    """

    def __init__(self, projection: nn.Linear) -> None:
        self.wanted: list[int] = []
        if projection.weight.dtype != torch.float32:
            projection.register_forward_hook(self._refine)

    def _refine(self, projection: nn.Linear, inputs: tuple[Tensor, ...], rough: Tensor) -> Tensor:
        logits = rough.float()  # (..., vocabulary)
        tokens = logits.topk(min(EXACT_TOP, logits.shape[-1]), sorted=False).indices
        tokens = torch.cat([tokens.flatten(), tokens.new_tensor(self.wanted)]).unique()
        rows = tokens.to(projection.weight.device)
        bias = None if projection.bias is None else projection.bias[rows].float()
        exact = functional.linear(inputs[0].to(rows.device).float(), projection.weight[rows].float(), bias)
        logits[..., tokens] = exact.to(logits.device)
        return logits
