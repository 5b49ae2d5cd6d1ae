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
    """Yields a list that gains the operations of each batch that an encoder runs, or trains an adapter on."""
    from llm_etre.encoder.network import Network

    counts, forward = [], Network.forward

    def counting(network, examples):
        config, lengths = network.encoder.config, [len(example.tokens) for example in examples]
        width, layers = config.hidden_size, config.num_hidden_layers
        linear = layers * sum(2 * n * width * (4 * width + 2 * config.intermediate_size) for n in lengths)
        attention = layers * sum(4 * n * n * width for n in lengths)
        if network.training:  # backwards, a frozen weight takes one product more, and attention two
            counts.append(2 * linear + 3 * attention)
        elif not any(weight.requires_grad for weight in network.parameters()):  # not a training's dev scores
            counts.append(linear + attention)
        return forward(network, examples)

    Network.forward = counting
    try:
        yield counts
    finally:
        Network.forward = forward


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
