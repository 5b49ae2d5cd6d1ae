"""A loaded language model, and what its architecture allows."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch
from torch import nn
from transformers.cache_utils import DynamicCache, DynamicLayer

from llm_etre.backends.local.head import ExactHead
from llm_etre.backends.local.prompter import Prompter
from llm_etre.backends.local.t5 import absorb_cross_attention
from llm_etre.backends.local.weights import load_network
from llm_etre.runtime.attention import use_matmul_attention
from llm_etre.runtime.kernels import LLAMAS, fuse
from llm_etre.runtime.lanes import Lanes
from llm_etre.runtime.loading import context_limit
from llm_etre.runtime.source import Source

Row = TypeVar("Row")

CPU_CACHE_BYTES = 360e6  # keys and values of one batch


class LanguageModel:
    def __init__(self, source: Source, device: str, dtype: str, batch_tokens: int | None = None) -> None:
        self.device, self.dtype = torch.device(device), getattr(torch, dtype)
        on_cpu = self.device.type == "cpu"
        self.network, tokenizer = load_network(source, self.dtype, self.device)
        config = self.network.config
        self.is_causal = not config.is_encoder_decoder
        self.prompter = Prompter(tokenizer, self.is_causal)
        self.limit = context_limit(config, tokenizer)

        # Ours needs the weights at hand, and T5's own layers guard against its overflows in float16.
        is_plain = all(type(w) is nn.Parameter and not w.is_meta for w in self.network.parameters())
        is_plain &= not hasattr(config, "quantization_config")
        self.caches_prompt = config.model_type != "t5" or dtype == "float16" or not is_plain
        if not self.caches_prompt:
            absorb_cross_attention(self.network)
        if config.model_type != "rwkv":  # which rescales its weights in place
            fuse(self.network)
        self.head = ExactHead(self.network.get_output_embeddings())
        # Others may add to their logits by column.
        self.has_plain_head = self.head.is_exact and config.model_type in ("t5", *map(str.lower, LLAMAS))
        self.lanes = Lanes(self.network, self.device)

        self.parameters = inspect.signature(self.network.forward).parameters
        self.cache_name = "cache" if "cache" in self.parameters else "past_key_values"
        layers = DynamicCache(config=config).layers if self.is_causal else []
        self.attends = not layers or any(isinstance(layer, DynamicLayer) for layer in layers)
        self.rope_switch = _rope_switch(config)
        # RecurrentGemma keeps its state in its layers, where rows cannot be padded or dropped.
        self.writes_alone = config.model_type == "recurrent_gemma"
        # A pass of these writes into the network, where the other lane would read it.
        self.takes_lanes = not (self.rope_switch or self.writes_alone)
        # A 4D mask replaces the model's own, so sliding windows, ALiBi and recurrent layers cannot take it.
        self.takes_tree = (
            self.is_causal
            and self.network.is_backend_compatible()
            and {"position_ids", "logits_to_keep", self.cache_name} <= self.parameters.keys()
            and all(type(layer) is DynamicLayer for layer in layers)
            and not self.rope_switch
        )

        generation = self.network.generation_config
        ends = (
            generation.eos_token_id
            if isinstance(generation.eos_token_id, list)
            else [generation.eos_token_id]
        )
        self.end_tokens = {*ends, tokenizer.eos_token_id} - {None}
        # As in transformers, a decoder that names no start begins with BOS.
        first = generation.decoder_start_token_id
        start = (generation.bos_token_id if first is None else first, generation.forced_bos_token_id)
        self.decoder_start = [token for token in start if token is not None]

        is_ours = on_cpu and dtype == "bfloat16" and (self.takes_tree or config.model_type == "t5")
        if is_ours:
            use_matmul_attention(self.network)
        # Tokens in one pass. More would leave a CPU's caches, and only our attention skips masked keys.
        self.pass_tokens = batch_tokens or (1024 if on_cpu else 8192)
        self.tree_tokens = min(self.pass_tokens, 512 if is_ours else 256 if on_cpu else 2048)
        room = torch.cuda.mem_get_info(self.device)[0] / 4 if self.device.type == "cuda" else CPU_CACHE_BYTES
        # A power of two on a GPU, so that small changes in free memory leave the batches as they are.
        room = room if on_cpu else 2 ** (int(room).bit_length() - 1)
        self.cache_tokens = batch_tokens or int(room / (_cache_width(config) * self.dtype.itemsize))

    def tensor(self, values: Any) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.device)

    def by_rope(self, rows: Iterable[Row], length: Callable[[Row], int]) -> list[list[Row]]:
        """The groups of rows that may share a pass."""
        groups: dict[bool, list[Row]] = {}
        for row in rows:
            groups.setdefault(length(row) > (self.rope_switch or self.limit), []).append(row)
        return list(groups.values())

    def forward(self, cache: Any = None, **inputs: Any) -> Any:
        """Call the network, without the optional inputs that it does not know."""
        for optional in {"position_ids", "logits_to_keep"} - self.parameters.keys():
            inputs.pop(optional, None)
        if cache is not None:
            inputs[self.cache_name] = cache
        return self.network(**inputs, use_cache=cache is not None)


def _rope_switch(config: Any) -> int | None:
    """LongRoPE (Phi) gives all rows of a pass other frequencies once one has more tokens than this."""
    rope = getattr(config.get_text_config(), "rope_parameters", None) or {}
    kinds = [rope, *(each for each in rope.values() if isinstance(each, dict))]  # one for each kind of layer
    return next(
        (k["original_max_position_embeddings"] for k in kinds if k.get("rope_type") == "longrope"), None
    )


def _cache_width(config: Any) -> int:
    """About how many numbers the cache holds for one token."""
    text = config.get_text_config(decoder=True)
    if getattr(text, "is_heterogeneous", False):  # Gemma 4's layers differ in their heads
        return sum(map(_layer_width, text.per_layer_config))
    return int(getattr(text, "num_hidden_layers", None) or 1) * _layer_width(text)


def _layer_width(layer: Any) -> int:
    heads = getattr(layer, "num_attention_heads", 1)
    head_size = getattr(layer, "head_dim", None) or layer.hidden_size // heads
    return int(2 * (getattr(layer, "num_key_value_heads", None) or heads) * head_size)
