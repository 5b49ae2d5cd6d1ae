"""What the benchmarks share."""

import os
import subprocess
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for the tiny models and the mock server


def timed(work):
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def measured(*arguments, codes=(0,), **environment):
    """Run Python in a process of its own. Returns its last line of output, its seconds and its peak MB."""
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | environment,
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in codes:
        sys.exit(output[-2000:])
    return output.strip().rpartition("\n")[2], time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6


def matmul_peak(dtype, device="cpu"):
    """The best rate, in operations a second, of plain and of packed matrix products of a few sizes."""
    import torch

    from llm_etre.backends.local.kernels import PackedLinear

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


def encoder_operations(config, tokens):
    """The matrix products of an encoder's layers for so many tokens, without attention's own and the head."""
    width = config.hidden_size
    return 2 * tokens * config.num_hidden_layers * (4 * width**2 + 2 * width * config.intermediate_size)


def scoring_operations(predictor, predictions):
    """The least work that the prompts need: a shared prefix counts once, and padding not at all."""
    from llm_etre.backends.local.prefix_tree import PrefixTree

    model = predictor.backend.model
    config, messages = model.network.config, {e.messages for p in predictions for e in p.exchanges}
    prompts, width = model.prompter.encode(list(messages)), config.hidden_size
    answers = len(prompts) * width * config.vocab_size
    if model.is_causal:
        keys = width * config.num_key_value_heads // config.num_attention_heads
        layer = 2 * width**2 + 2 * width * keys + 3 * width * config.intermediate_size
        return 2 * (len(PrefixTree(prompts).tokens) * config.num_hidden_layers * layer + answers)
    attention, rest = 4 * width * config.num_heads * config.d_kv, 3 * width * config.d_ff
    encoding = sum(map(len, prompts)) * config.num_layers * (attention + rest)
    return 2 * (encoding + len(prompts) * config.num_decoder_layers * (2 * attention + rest) + answers)
