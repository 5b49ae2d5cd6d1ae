"""Which of an encoder's weights are trained: LoRA adapters from peft, or its own upper layers."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from llm_etre.runtime.kernels import PackedLinear, can_pack

SCALE = 2  # LoRA's alpha over its rank
_DOWN, _UP = ".lora_A.default.weight", ".lora_B.default.weight"


def frozen_layers(encoder: Any, share: float) -> list[nn.Module]:
    count = encoder.config.num_hidden_layers
    stacks = (m for m in encoder.modules() if isinstance(m, nn.ModuleList) and len(m) == count)
    return list(next(stacks, nn.ModuleList()))[: round(share * count)]


def add_adapters(encoder: Any, rank: int, frozen: float) -> None:
    """On every linear layer above the frozen ones. Only they are trained, and they stay in fp32."""
    import peft

    skipped = {module for layer in frozen_layers(encoder, frozen) for module in layer.modules()}
    names = [name for name, m in encoder.named_modules() if type(m) is nn.Linear and m not in skipped]
    peft.inject_adapter_in_model(
        peft.LoraConfig(r=rank, lora_alpha=SCALE * rank, target_modules=names), encoder
    )
    for name, weight in encoder.named_parameters():
        if name.endswith((_DOWN, _UP)):
            weight.data = weight.data.float()


def is_adapter(name: str) -> bool:
    return name.endswith((_DOWN, _UP))


def merged(tensors: Mapping[str, Tensor], dtype: torch.dtype = torch.float32) -> dict[str, Tensor]:
    """A state dict with each adapter added to its layer's weight. The sum is taken in fp32."""
    plain = {name.replace(".base_layer.", "."): t for name, t in tensors.items() if not is_adapter(name)}
    for layer in (name.removesuffix(_DOWN) for name in tensors if name.endswith(_DOWN)):
        up, down = tensors[layer + _UP].float(), tensors[layer + _DOWN].float()
        weight = torch.addmm(plain[f"{layer}.weight"].float(), up, down, alpha=SCALE)
        plain[f"{layer}.weight"] = weight.to(dtype)
    return plain


def use_packed_adapters(encoder: nn.Module) -> None:
    """On a CPU, peft's layers spend a third of a step on casts, sums and laying out the frozen weights."""
    layer: Any
    for layer in encoder.modules():
        if hasattr(layer, "lora_A") and can_pack(layer.base_layer.weight):
            layer.forward = _PackedAdapter(layer)


class _PackedAdapter:
    def __init__(self, layer: Any) -> None:
        base = layer.base_layer
        transposed = nn.Linear(base.out_features, base.in_features, bias=False, device="meta")
        transposed.weight = nn.Parameter(base.weight.T.contiguous(), requires_grad=False)
        self.forward, self.backward = PackedLinear(base), PackedLinear(transposed)
        self._down, self._up = layer.lora_A["default"].weight, layer.lora_B["default"].weight
        self._dtype = base.weight.dtype

    def __call__(self, states: Tensor) -> Tensor:
        down, up = self._down.to(self._dtype), (SCALE * self._up).to(self._dtype)
        adapted: Any = _Adapted.apply
        output: Tensor = adapted(states.flatten(0, -2).to(self._dtype), down, up, self)
        return output.view(*states.shape[:-1], -1)


class _Adapted(torch.autograd.Function):
    """x W' + x down' up', for x of shape (tokens, width), with no gradient for W."""

    @staticmethod
    def forward(context: Any, states: Tensor, down: Tensor, up: Tensor, layer: _PackedAdapter) -> Tensor:
        narrow = states @ down.T
        context.save_for_backward(states, narrow, down, up)
        context.layer = layer
        output: Tensor = layer.forward(states).addmm_(narrow, up.T)
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor, None]:
        states, narrow, down, up = context.saved_tensors
        gradient = gradient.contiguous()
        inner = gradient @ up
        onward = context.layer.backward(gradient).addmm_(inner, down) if context.needs_input_grad[0] else None
        return onward, inner.T @ states, (narrow.T @ gradient).T, None
