"""This machine's rate of matrix products, and the least that a piece of work needs.

Padding, masked keys and a second copy of a shared prefix count for nothing. Nor does anything but products.
"""

from contextlib import contextmanager

import torch
from common import timed

from llm_etre.backends.local.prefix_tree import PrefixTree
from llm_etre.runtime.kernels import PackedLinear


def matmul_peak(dtype, device="cpu"):
    """The best rate, in operations a second, of plain and of packed matrix products of a few sizes."""
    best, wait = 0.0, torch.cuda.synchronize if device.startswith("cuda") else lambda: None
    for size in (768, 1024, 2048) if device == "cpu" else (8192,):
        linear = torch.nn.Linear(size, size, bias=False, dtype=dtype, device=device)
        states = torch.randn(max(size, 2048), size, dtype=dtype, device=device)
        for layer in (linear, PackedLinear(linear)) if device == "cpu" else (linear,):
            with torch.inference_mode():
                for _ in range(12):
                    seconds = timed(lambda layer=layer, states=states: (layer(states), wait()))[1]
                    best = max(best, 2 * states.numel() * size / seconds)
    return best


@contextmanager
def encoder_operations():
    """Yields a list that gains the operations of each batch that an encoder runs, or trains on."""
    from llm_etre.encoder.network import Network

    counts, states = [], Network._states

    def counting(network, examples):
        config, frozen = network.encoder.config, network._frozen
        width, lengths = config.hidden_size, [len(example.tokens) for example in examples]
        layer = sum(2 * n * width * (4 * width + 2 * config.intermediate_size + 2 * n) for n in lengths)
        others = config.num_hidden_layers - frozen.count
        if frozen.is_recording:
            counts.append(layer * frozen.count)
        elif network.training:
            counts.append(3 * layer * others)  # the backward pass takes two products for each
        elif not frozen.count:  # a training's seconds leave out its dev scores
            counts.append(layer * others)
        return states(network, examples)

    Network._states = counting
    try:
        yield counts
    finally:
        Network._states = states


def prompt_operations(predictor, predictions):
    """For choices of one token, and for a T5's written replies."""
    model = predictor.backend.model
    config, messages = model.network.config, {e.messages for p in predictions for e in p.exchanges}
    prompts, width = model.prompter.encode(list(messages)), config.hidden_size
    if model.is_causal:
        keys = width * config.num_key_value_heads // config.num_attention_heads
        weights = 2 * width**2 + 2 * width * keys + 3 * width * config.intermediate_size
        layer = sum(weights + 2 * width * (depth + 1) for depth in PrefixTree(prompts).depths)
        return 2 * config.num_hidden_layers * layer
    inner, rest = config.num_heads * config.d_kv, 3 * width * config.d_ff
    encoding = sum(n * (4 * width * inner + rest + 2 * n * inner) for n in map(len, prompts))
    written = sum(prediction.usage.completion_tokens for prediction in predictions)
    decoding = (written or len(prompts)) * config.num_decoder_layers * (8 * width * inner + rest)
    return 2 * (encoding * config.num_layers + decoding + written * width * config.vocab_size)
