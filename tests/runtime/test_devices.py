"""Where tensors lie, on fake GPUs. `make gpu` checks a real one."""

import weakref
from copy import copy
from pathlib import Path

import families
import pytest
import torch
from fake_devices import FakeDevices
from reference import answers, predictor

from llm_etre import InputError, RunStopped
from llm_etre.backends import Request

ROOMY = 2**30
PROMPTS = [(("user", "She packed and left" + " again" * count),) for count in (0, 1, 9)]
REQUESTS = [
    *(Request(prompt, ("a", "before the end", "before it")) for prompt in PROMPTS),
    *(
        Request(PROMPTS[n // 2], max_tokens=2 + n // 2, temperature=n // 2, seed=n, sample=n)
        for n in range(4)
    ),
]
NARROW = [Request(prompt, ("a", "b")) for prompt in PROMPTS]


def results(backend):
    replies = answers(backend, REQUESTS) + answers(backend, NARROW)
    return [p for reply in replies for p in reply.logprobs or [reply.text]]


def test_the_fake_devices_keep_cudas_rules():
    with FakeDevices(ROOMY, ROOMY):
        first, second, here = torch.ones(2, device="cuda"), torch.ones(2).to(1), torch.ones(2)
        places = torch.tensor([0])
        assert [str(t.device) for t in (first * here[0], second[places], first.to(second), second.cpu())] == [
            *("cuda:0", "cuda:1", "cuda:1", "cpu")
        ]
        for wrong in (
            lambda: first + second,
            lambda: first + here,
            lambda: torch.cat([first, here]),
            lambda: second[places.to(0)],
            lambda: here[places.to(0)],
            lambda: first.index_select(0, places),
        ):
            with pytest.raises(RuntimeError, match="same device"):
                wrong()
        with pytest.raises(TypeError):
            first.numpy()
    with FakeDevices(), pytest.raises(TypeError, match="float64"):
        torch.ones(2, device="mps").double()


@pytest.mark.parametrize("machine", ["one card", "mps", "two cards", "two cards and the disk"])
@pytest.mark.parametrize("family", ["llama", "qwen3", "gemma3_text", "phi3", "t5", "t5gemma"])
def test_a_gpu_gives_the_cpus_answers(family, machine):
    # A head that is tied to the embeddings would stay on the first card.
    folder = families.save(family, "m", **({} if "t5" in family else {"tie_word_embeddings": False}))
    expected = results(predictor(folder, device="cpu").backend)
    size = Path("m/model.safetensors").stat().st_size
    free = {"one card": [ROOMY], "mps": [], "two cards": [size * 6 // 5, ROOMY]}.get(
        machine, [size, size // 4]
    )
    with FakeDevices(*free) as devices:
        backend = predictor(folder, batch_tokens=512).backend
        assert results(backend) == pytest.approx(expected, abs=1e-3)
    if "disk" in machine:
        assert "disk" in backend.model.network.hf_device_map.values()
    else:
        assert devices.used == {"one card": {"cuda:0"}, "mps": {"mps:0"}}.get(machine, {"cuda:0", "cuda:1"})


def test_a_named_card_is_the_only_one_used(tiny):
    with FakeDevices(1000, ROOMY) as devices:
        ours = predictor(tiny("llama"), device="cuda:1", dtype="auto")
        results(ours.backend)
        assert (devices.used, ours.backend.dtype) == ({"cuda:1"}, "bfloat16")
        with pytest.raises(InputError, match="no device 'cuda:2'"):
            results(predictor(tiny("llama"), device="cuda:2").backend)


FULL = [
    ([ROOMY], torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")),
    ([ROOMY], RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`")),
    ([], RuntimeError("MPS backend out of memory (MPS allocated: 17.70 GB, max allowed: 18.13 GB)")),
]


def fail(module, error, rows=0):
    """At more than so many rows."""

    def check(_, inputs):
        if len(inputs[0]) > rows:
            raise copy(error)

    module.register_forward_pre_hook(check)


@pytest.mark.parametrize(("free", "error"), FULL)
def test_a_batch_that_does_not_fit_is_halved(tiny, free, error):
    expected = answers(predictor(tiny("sliding"), device="cpu").backend, NARROW)
    with FakeDevices(*free) as devices:
        backend = predictor(tiny("sliding")).backend
        fail(backend.model.network.get_input_embeddings(), error, rows=1)
        for got, wanted in zip(answers(backend, NARROW), expected, strict=True):
            assert got.logprobs == pytest.approx(wanted.logprobs, abs=1e-3)
        assert devices.emptied
        fail(backend.model.network.get_input_embeddings(), error)
        with pytest.raises(RunStopped, match="one input alone"):
            answers(backend, NARROW)


def test_another_error_is_not_taken_for_a_full_memory(tiny):
    backend = predictor(tiny("sliding")).backend
    fail(backend.model.network.get_input_embeddings(), RuntimeError("device-side assert"))
    with pytest.raises(RuntimeError, match="device-side"):
        answers(backend, NARROW)


@pytest.mark.parametrize(("free", "error"), FULL)
def test_a_model_that_does_not_fit_takes_one_line(tiny, free, error):
    folder = tiny("llama")
    with FakeDevices(*free, full=error), pytest.raises(InputError, match="does not fit the GPU's memory"):
        results(predictor(folder).backend)


@pytest.mark.parametrize("free", [[ROOMY], []])
def test_release_frees_the_weights_and_then_torchs_cache(tiny, free):
    folder = tiny("llama")
    with FakeDevices(*free) as devices:
        backend = predictor(folder).backend
        expected, network, before = results(backend), weakref.ref(backend.model.network), devices.emptied
        backend.release()
        assert (network(), devices.emptied) == (None, before + 1)
        assert results(backend) == expected
