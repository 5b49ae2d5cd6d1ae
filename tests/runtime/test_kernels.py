"""The CPU's fast paths give transformers' own numbers."""

import math
import os
import random
import signal
import subprocess
import sys
import threading

import pytest
import safetensors.torch
import tiny_models
import torch
from conftest import DEMO_PAIRS
from reference import Reference, answers, exchanges, predictor

from llm_etre import PromptPredictor, load_corpus
from llm_etre.backends import Request
from llm_etre.runtime import hardware
from llm_etre.runtime.attention import use_matmul_attention
from llm_etre.runtime.kernels import LLAMAS, GatedLayer, PackedLinear, RootMeanSquare, packing_works
from llm_etre.runtime.process import ENVIRONMENT

PAIRS = load_corpus(DEMO_PAIRS).pairs


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def random_requests(seed, choices):
    """Prompts that share starts of any length."""
    draws, texts = random.Random(seed), [""]
    for _ in range(40):
        other = draws.choice(texts)
        words = draws.choices(["the", "event", "starts", "ends", "first", "later"], k=draws.randint(1, 50))
        texts.append(other[: draws.randint(0, len(other))] + " ".join(words))
    return [Request((("user", text),), choices) for text in dict.fromkeys(texts[1:])]


@pytest.mark.parametrize("choices", [("a", "b"), ("a", "before the end", "before it")])
@pytest.mark.parametrize("kind", [*map(str.lower, LLAMAS), "gpt2", "t5"])
def test_fused_layers_and_sparse_attention_score_like_transformers(tmp_path, two_threads, kind, choices):
    folder = tiny_models.save(kind, tmp_path / "m")
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    for name in weights:
        if "norm" in name:  # they start as ones, which would hide their loss
            weights[name] += 0.3 * torch.randn_like(weights[name])
    safetensors.torch.save_file(weights, folder / "model.safetensors", {"format": "pt"})
    backend, reference, requests = (
        predictor(folder).backend,
        Reference(folder),
        random_requests(kind, choices),
    )
    use_matmul_attention(backend.model.network)  # in fp32, where rounding hides no fault
    replies = answers(backend, requests)
    for index, request in enumerate(requests):
        assert replies[index].logprobs == pytest.approx(
            reference.logprobs(request.messages, choices), abs=1e-3
        )
    if kind != "gpt2":
        assert {GatedLayer, RootMeanSquare} <= set(map(type, backend.model.network.modules()))


@pytest.mark.parametrize("kind", ["llama", "t5"])
def test_a_cache_read_in_place_writes_transformers_text(tiny, kind):
    ours, reference = predictor(tiny(kind), "cot", max_tokens=70), Reference(tiny(kind))
    use_matmul_attention(ours.backend.model.network)
    for exchange in exchanges(ours.predict(PAIRS[:3])):
        assert exchange.reply == reference.greedy(exchange.messages, 70)


@pytest.mark.parametrize("kind", ["llama", "t5"])
def test_two_lanes_give_the_numbers_of_one_thread(tiny, two_threads, kind):
    def run(threads):
        torch.set_num_threads(threads)
        ours, lanes = predictor(tiny(kind), dtype="bfloat16"), set()
        ours.backend.model.network.get_output_embeddings().register_forward_pre_hook(
            lambda *_: lanes.add((threading.get_ident(), torch.get_num_threads()))
        )
        return [math.log(e.probabilities["event_1"]) for e in exchanges(ours.predict(PAIRS))], lanes

    (one, _), (two, lanes) = run(1), run(2)
    assert one == two
    assert [threads for lane, threads in lanes if lane != threading.get_ident()] == [1, 1]
    later = []
    thread = threading.Thread(target=lambda: later.append(torch.get_num_threads()))
    thread.start()
    thread.join()
    assert [torch.get_num_threads(), *later] == [2, 2]


@pytest.mark.parametrize(("threads", "used"), [(1, {1}), (3, {3}), (4, {2})])
def test_a_thread_count_set_after_loading_is_used_and_kept(tiny, two_threads, threads, used):
    ours, counts = predictor(tiny("t5")), set()
    ours.backend.model.network.get_output_embeddings().register_forward_pre_hook(
        lambda *_: counts.add(torch.get_num_threads())
    )
    torch.set_num_threads(threads)
    ours.predict(PAIRS)
    assert (counts, torch.get_num_threads()) == (used, threads)


def test_the_private_operations_are_still_there(tiny):
    """If this fails after an upgrade, the answers stay right, but a CPU is slower."""
    assert packing_works(torch.float32) == torch.backends.mkldnn.is_available()
    assert packing_works(torch.bfloat16) == torch.ops.mkldnn._is_mkldnn_bf16_supported()
    assert hardware._has_bfloat16("cpu") == torch.cpu._is_avx512_bf16_supported()
    assert (
        predictor(tiny("llama"), dtype="bfloat16").backend.model.network.config._attn_implementation
        == "matmul"
    )


def _changed(*_):
    raise RuntimeError("no overload takes these arguments")


@pytest.mark.parametrize("stand_in", [None, _changed, lambda weight, *_: weight * 2])
@pytest.mark.parametrize("name", ["_reorder_linear_weight", "_linear_pointwise"])
def test_layers_stay_plain_where_a_private_operation_is_gone_or_changed(
    tiny, monkeypatch, request, name, stand_in
):
    requests = random_requests(0, ("a", "b"))[:3]
    expected = answers(predictor(tiny("llama")).backend, requests)
    packing_works.cache_clear()
    request.addfinalizer(packing_works.cache_clear)
    monkeypatch.setattr(torch.ops.mkldnn, name, stand_in)
    backend = predictor(tiny("llama")).backend
    for got, wanted in zip(answers(backend, requests), expected, strict=True):
        assert got.logprobs == pytest.approx(wanted.logprobs, abs=1e-3)
    assert PackedLinear not in set(map(type, backend.model.network.modules()))


def test_a_cpu_that_torch_cannot_describe_gets_float32(monkeypatch):
    expected = hardware._has_bfloat16("cpu")
    private = torch.cpu._is_avx512_bf16_supported()
    monkeypatch.delattr(torch.cpu, "get_capabilities")
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: private)
    assert hardware._has_bfloat16("cpu") == expected
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported")
    assert not hardware._has_bfloat16("cpu")


GROWTH = """
import re, sys
from llm_etre import Pair, PromptPredictor, tune_process

tune_process()
ours = PromptPredictor(sys.argv[1], "both-orders", store=False, dtype="float32")
for lengths in (range(220, 190, -1), range(190, 0, -1)):
    for length in lengths:
        ours.predict([Pair.from_marked("She <e1>packed</e1> and <e2>left</e2>" + " the" * length)])
    print(re.search("RssAnon:(.*)kB", open("/proc/self/status").read())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads its memory from /proc")
def test_memory_does_not_grow_with_the_shapes_that_a_model_has_seen(tiny):
    """In a process of its own, since the kernels' caches take their sizes once."""
    environment = {name: value for name, value in os.environ.items() if name not in ENVIRONMENT}
    command = [sys.executable, "-c", GROWTH, f"hf:{tiny('t5')}"]
    early, late = map(int, subprocess.check_output(command, env=environment).split())
    assert late - early < 30_000  # kB


def test_ctrl_c_stops_both_lanes_and_leaves_the_model_usable(tiny, two_threads):
    ours, passes, first = predictor(tiny("llama")), [], threading.Lock()
    model = ours.backend.model
    expected = exchanges(ours.predict(PAIRS))

    def interrupt(*_):
        passes.append(1)
        if first.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        model.lanes._stop.wait(5)

    hook = model.network.get_output_embeddings().register_forward_pre_hook(interrupt)
    with pytest.raises(KeyboardInterrupt):
        ours.predict(PAIRS)
    hook.remove()
    assert len(passes) <= 2
    [written] = exchanges(PromptPredictor(ours.backend, "cot", store=False).predict(PAIRS[:1]))
    assert written.reply
    assert exchanges(ours.predict(PAIRS)) == expected
