"""Attention for a CPU, where torch's fused kernel takes several times as long as two bf16 matrix products."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.weak import WeakTensorKeyDictionary
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel
from transformers.masking_utils import eager_mask

from llm_etre.runtime.dropout import dropout as drop

VECTOR = 16  # keys. Softmax takes up to twice as long over a row that is no multiple of it.
BLOCK = 64  # queries


@dataclass(frozen=True)
class _Plan:
    """What all layers of a pass have in common."""

    bias: Tensor | None  # (rows or blocks, heads or 1, queries, padded keys)
    # (blocks, key heads, padded keys): the keys that each block of queries attends to, among all heads' keys
    seen: Tensor | None = None


_plans = WeakTensorKeyDictionary()  # by the pass's bias or mask


def use_matmul_attention(network: Any) -> bool:
    """If this returns true, a pass may hold sequences in one row, with their bounds in `cu_seq_lens_q`."""
    AttentionInterface.register("matmul", _attention)
    AttentionMaskInterface.register("matmul", eager_mask)
    for module in network.modules():
        # The setting is private to transformers. Without it, the model keeps its own attention.
        config = module.config if isinstance(module, PreTrainedModel) else None
        if config and getattr(config, "_attn_implementation", None) == "sdpa":
            config._attn_implementation = "matmul"
    return getattr(network.config, "_attn_implementation", None) == "matmul"


def _attention(
    module: nn.Module,
    query: Tensor,  # (rows, heads, queries, size)
    key: Tensor,  # (rows, key heads, keys, size)
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    dropout: float = 0.0,
    position_bias: Tensor | None = None,
    cu_seq_lens_q: Tensor | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    heads, queries, size = query.shape[1:]
    scaling = size**-0.5 if scaling is None else scaling
    if cu_seq_lens_q is not None:
        parts = (x.split(cu_seq_lens_q.diff().tolist(), 2) for x in (query * scaling, key, value))
        return torch.cat([_attend_all(q, k, v, dropout) for q, k, v in zip(*parts, strict=True)], 1), None
    biases = [bias for bias in (position_bias, attention_mask) if bias is not None]
    plan = _plans.get(biases[0]) if biases else None
    if plan is None:
        plan = _plan(query, key, biases)
        if biases:
            _plans[biases[0]] = plan
    if plan.seen is not None:
        # Each block becomes a row of its own.
        query = _padded(query, len(plan.seen) * BLOCK).reshape(heads, -1, BLOCK, size).transpose(0, 1)
        places, shape = plan.seen.flatten(), (*plan.seen.shape, size)
        key, value = (x.reshape(-1, size).index_select(0, places).view(shape) for x in (key, value))
    elif plan.bias is not None:
        key, value = _padded(key, plan.bias.shape[3]), _padded(value, plan.bias.shape[3])
    output = _attend(query if scaling == 1 else query * scaling, key, value, plan.bias, dropout)
    return output if plan.seen is None else output.flatten(0, 1)[None, :queries], None


def _attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, dropout: float) -> Tensor:
    """-> (rows, queries, heads, size)"""
    rows, heads, queries, size = query.shape
    # Heads that share keys stand together as more queries, so the keys are never repeated.
    grouped = query.reshape(rows, key.shape[1], -1, size)
    # With one query, the product is faster with the keys on the left.
    scores = (key @ grouped.mT).mT.contiguous() if queries == 1 else grouped @ key.mT
    by_head = scores.view(rows, heads, queries, -1)
    if scores.requires_grad:
        weights = (by_head if bias is None else by_head + bias).softmax(-1)
    else:
        weights = torch.softmax(by_head if bias is None else by_head.add_(bias), -1, out=by_head)
    output = drop(weights, dropout).view_as(scores) @ value
    return output.view(rows, heads, queries, -1).transpose(1, 2).contiguous()


def _attend_all(query: Tensor, key: Tensor, value: Tensor, dropout: float) -> Tensor:
    """One sequence, with no mask to add. -> (1, queries, heads, size)"""
    if torch.is_grad_enabled():
        return (drop((query @ key.mT).softmax(-1), dropout) @ value).transpose(1, 2)
    keys = key.shape[2]
    key, value = (functional.pad(x, (0, 0, 0, -keys % VECTOR)) for x in (key, value))
    scores = query @ key.mT
    scores[..., keys:] = -torch.inf
    return (torch.softmax(scores, -1, out=scores) @ value).transpose(1, 2)


def _plan(query: Tensor, key: Tensor, biases: list[Tensor]) -> _Plan:
    rows, _, queries, _ = query.shape
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else query.dtype
    keys, least = key.shape[2], torch.finfo(dtype).min
    # One query reads its cache in place, spare room included.
    spare = _room(key) - keys if queries == 1 else 0 if torch.is_grad_enabled() else -keys % VECTOR
    if not biases and not spare:
        return _Plan(None)
    # Under autocast a mask is in fp32, whose least is bf16's -inf.
    bias = sum(biases, query.new_zeros(1, 1, 1, keys)).clamp(min=least).to(dtype)
    if rows == 1 and bias.shape[:3] == (1, 1, queries) and queries > 2 * BLOCK:
        # In a prefix tree, neighbouring tokens see few of the pass's keys, and nearly the same ones.
        padded = functional.pad(bias[0, 0], (0, spare, 0, -queries % BLOCK), value=least)
        blocks = padded.unflatten(0, (-1, BLOCK))
        is_seen = blocks.amax(1) > least
        most = int(is_seen.sum(1).max())
        if most < 0.8 * keys:
            seen = is_seen.argsort(dim=1, descending=True, stable=True)[:, : most + -most % VECTOR]
            places = seen.clamp(max=keys - 1)[:, None] + keys * torch.arange(key.shape[1])[:, None]
            return _Plan(blocks.take_along_dim(seen[:, None], 2)[:, None], places)
    return _Plan(functional.pad(bias, (0, spare), value=least).contiguous())


def _padded(states: Tensor, length: int) -> Tensor:
    """With zeros up to so many tokens. This takes the place of the copy that a product would make."""
    rows, heads, tokens, size = states.shape
    if length == tokens:
        return states
    if length == _room(states):
        return states.as_strided((rows, heads, length, size), states.stride())
    return functional.pad(states, (0, 0, 0, length - tokens))


def _room(states: Tensor) -> int:
    """The tokens that fit the cache's buffer of which these states are the start."""
    _, _, tokens, size = states.shape
    is_start = states.storage_offset() == 0 and states.stride(2) == size
    return max(tokens, states.stride(1) // size) if is_start else tokens
