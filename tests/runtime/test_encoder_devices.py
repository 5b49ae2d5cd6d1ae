"""The encoder's prediction, annotation and training on fake GPUs."""

import pytest
import torch
from conftest import DEMO_PAIRS, write
from fake_devices import FakeDevices

from llm_etre import EncoderPredictor, InputError, RunStopped, load_corpus, make_timeline, train_encoder
from llm_etre.encoder import training

PAIRS = load_corpus(DEMO_PAIRS).pairs[:4]
MACHINES = {"cuda:1": [2**30, 2**30], "mps": []}
RECIPES = {
    "adapter": {},
    "whole": {"rank": 0},
    "window": {"encoding": "window", "head": "classifier"},
    "pair": {"encoding": "pair"},
}
MARKUP = (
    "=== d{0} | note | -\nShip {0} {{sailed|2|2|h|1994}} in {{@1994|1994}}, after it {{loaded|1|1|h|}}.\n"
)
QUICK = {"epochs": 1, "fraction": 0.2, "dtype": "float32"}


def probabilities(predictor):
    return [p for prediction in predictor.predict(PAIRS) for p in prediction.probabilities.values()]


def used(device):
    return {"mps": "mps:0"}.get(device, device)


@pytest.mark.parametrize("device", MACHINES)
@pytest.mark.parametrize("recipe", RECIPES)
def test_a_gpu_trains_a_model_that_answers_alike_on_a_cpu(tiny, recipe, device):
    base = str(tiny("bert"))
    with FakeDevices(*MACHINES[device]) as devices:
        got = probabilities(
            train_encoder(DEMO_PAIRS, "m", base=base, device=device, **QUICK | RECIPES[recipe])
        )
    assert devices.used - {"cpu"} == {used(device)}
    assert got == pytest.approx(probabilities(EncoderPredictor("m", device="cpu", dtype="float32")), abs=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("device", MACHINES)
def test_a_gpu_learns_from_the_markup_and_annotates(tiny, device, dtype):
    base, gold = str(tiny("bert")), write("gold.txt", "\n".join(map(MARKUP.format, range(12))))
    recipe = {"epochs": 8, "patience": 8, "batch_size": 4, "learning_rate": 1e-2, "rank": 0}
    text = "Ship 7 sailed in 1994, after it loaded."
    with FakeDevices(*MACHINES[device]) as devices:
        got = make_timeline(text, train_encoder(gold, "m", base=base, device=device, dtype=dtype, **recipe))
    assert devices.used - {"cpu"} == {used(device)}
    expected = make_timeline(text, EncoderPredictor("m", device="cpu", dtype=dtype))
    events = [[(e.event.text, e.date, e.factuality) for e in each.events] for each in (got, expected)]
    assert events[0] == events[1] != []


@pytest.mark.parametrize("device", MACHINES)
def test_a_training_resumes_on_a_gpu(tiny, monkeypatch, device):
    def stop(*_):
        raise KeyboardInterrupt

    settings = QUICK | {"base": str(tiny("bert")), "device": device, "epochs": 2}
    monkeypatch.setattr(training, "SAVE_SECONDS", 0)
    with FakeDevices(*MACHINES[device]):
        with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
            patched.setattr(training.Trainer, "_end_epoch", stop)
            train_encoder(DEMO_PAIRS, "m", **settings)
        resumed, whole = (
            probabilities(train_encoder(DEMO_PAIRS, name, **settings)) for name in ("m", "whole")
        )
    assert resumed == pytest.approx(whole, abs=1e-6)


FULL = {
    "cuda:1": torch.OutOfMemoryError("CUDA out of memory"),
    "mps": RuntimeError("MPS backend out of memory"),
}


@pytest.mark.parametrize("device", MACHINES)
def test_a_full_gpu_takes_one_line(tiny, monkeypatch, device):
    def fail(*_):
        raise FULL[device]

    settings = QUICK | {"base": str(tiny("bert"))}
    train_encoder(DEMO_PAIRS, "m", **settings)
    with FakeDevices(*MACHINES[device], full=FULL[device]):
        with pytest.raises(InputError, match="does not fit the GPU's memory"):
            EncoderPredictor("m", device=device).predict(PAIRS)
        with pytest.raises(InputError, match="does not fit the GPU's memory"):
            train_encoder(DEMO_PAIRS, "other", device=device, **settings)
    monkeypatch.setattr(torch.optim.AdamW, "step", fail)
    with FakeDevices(*MACHINES[device]), pytest.raises(RunStopped, match="does not fit the GPU's memory"):
        train_encoder(DEMO_PAIRS, "other", device=device, **settings)


def test_release_empties_torchs_cache(tiny):
    train_encoder(DEMO_PAIRS, "m", base=str(tiny("bert")), **QUICK)
    with FakeDevices(2**30) as devices:
        predictor = EncoderPredictor("m")
        predictor.predict(PAIRS)
        predictor.release()
    assert devices.emptied == 1
