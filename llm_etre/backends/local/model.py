"""A loaded language model, and what its architecture allows."""

import inspect
from typing import Any

import torch
import transformers
from transformers.cache_utils import DynamicCache, DynamicLayer

from llm_etre.backends.local.head import ExactHead
from llm_etre.backends.local.prompter import Prompter
from llm_etre.backends.local.t5 import absorb_cross_attention
from llm_etre.runtime.attention import use_matmul_attention
from llm_etre.runtime.kernels import LLAMAS, fuse
from llm_etre.runtime.lanes import Lanes
from llm_etre.runtime.loading import context_limit, loading
from llm_etre.runtime.memory import placement, prepare_cpu
from llm_etre.runtime.source import Source

CPU_CACHE_BYTES = 360e6  # keys and values of one batch


class LanguageModel:
    def __init__(self, source: Source, device: str, dtype: str, batch_tokens: int | None = None) -> None:
        self.device, self.dtype = torch.device(device), getattr(torch, dtype)
        if on_cpu := self.device.type == "cpu":
            prepare_cpu()
        self.network, tokenizer = load_network(source, self.dtype, self.device)
        config = self.network.config
        self.is_causal = not config.is_encoder_decoder
        self.prompter = Prompter(tokenizer, self.is_causal)
        self.limit = context_limit(config, tokenizer)

        # float16 keeps T5's own layers, which guard against its overflows.
        self.caches_prompt = config.model_type != "t5" or dtype == "float16"
        if not self.caches_prompt:
            absorb_cross_attention(self.network)
        fuse(self.network)
        self.head = ExactHead(self.network.get_output_embeddings())
        # Others may add to their logits by column.
        self.has_plain_head = config.model_type in ("t5", *map(str.lower, LLAMAS))
        self.lanes = Lanes(self.network, self.device)

        self.parameters = inspect.signature(self.network.forward).parameters
        self.cache_name = "cache" if "cache" in self.parameters else "past_key_values"
        # A 4D mask replaces the model's own, so sliding windows, ALiBi and recurrent layers cannot take it.
        self.takes_tree = (
            self.is_causal
            and self.network.is_backend_compatible()
            and {"position_ids", "logits_to_keep", self.cache_name} <= self.parameters.keys()
            and all(type(layer) is DynamicLayer for layer in DynamicCache(config=config).layers)
            # LongRoPE rescales with the longest position in a pass, which ties its prompts together.
            and "longrope" not in str(getattr(config, "rope_parameters", ""))
        )

        generation = self.network.generation_config
        ends = (
            generation.eos_token_id
            if isinstance(generation.eos_token_id, list)
            else [generation.eos_token_id]
        )
        self.end_tokens = {*ends, tokenizer.eos_token_id} - {None}
        start = (generation.decoder_start_token_id, generation.forced_bos_token_id)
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

    def forward(self, cache: Any = None, **inputs: Any) -> Any:
        """Call the network, without the optional inputs that it does not know."""
        for optional in {"position_ids", "logits_to_keep"} - self.parameters.keys():
            inputs.pop(optional, None)
        if cache is not None:
            inputs[self.cache_name] = cache
        return self.network(**inputs, use_cache=cache is not None)


def _cache_width(config: Any) -> int:
    """About how many numbers the cache holds for one token."""
    text = config.get_text_config()
    heads = getattr(text, "num_attention_heads", 1)
    head_size = getattr(text, "head_dim", None) or text.hidden_size // heads
    return int(2 * text.num_hidden_layers * (getattr(text, "num_key_value_heads", None) or heads) * head_size)


def load_network(source: Source, dtype: torch.dtype, device: torch.device) -> tuple[Any, Any]:
    options: dict[str, Any] = source.load_options()
    with loading(source.name):
        config = transformers.AutoConfig.from_pretrained(source.location, **options)
        kind: Any = (
            transformers.AutoModelForSeq2SeqLM
            if config.is_encoder_decoder
            else transformers.AutoModelForCausalLM
        )
        if (
            not config.is_encoder_decoder
            and not getattr(config, "is_decoder", True)
            and hasattr(config, "type_vocab_size")
        ):
            raise ValueError("it is a text encoder, and cannot answer prompts")
        tokenizer = transformers.AutoTokenizer.from_pretrained(source.location, **options)
        if device.type == "cuda":
            with torch.device("meta"):
                size = kind.from_config(config, trust_remote_code=False).num_parameters() * dtype.itemsize
            if isinstance(rooms := placement(device, size), dict):
                options |= {"device_map": "auto", "max_memory": rooms}
        network, report = kind.from_pretrained(
            source.location, dtype=dtype, output_loading_info=True, **{"device_map": device} | options
        )
        if report["missing_keys"]:
            raise ValueError(f"its weights lack {min(report['missing_keys'])}")
    return network.eval().requires_grad_(False), tokenizer
