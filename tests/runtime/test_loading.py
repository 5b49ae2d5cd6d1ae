"""What a load refuses, what it says, and what it leaves alone."""

import json
import os
import subprocess
import sys
from pathlib import Path

import families
import pytest
import safetensors.torch
import sentencepiece
import tiny_models
import torch
import transformers as tf
from conftest import DEMO_PAIRS, SENTENCE
from fake_devices import FakeDevices
from reference import answers, predictor
from transformers.integrations import hub_kernels

from llm_etre import EncoderPredictor, InputError, Pair, train_encoder
from llm_etre.backends import Request
from llm_etre.runtime.loading import loading
from llm_etre.runtime.process import ENVIRONMENT

ASKED = [Request((("user", "She packed and left"),), ("a", "b"))]
QUICK = {"epochs": 1, "fraction": 0.2, "dtype": "float32"}


def edit(folder, file="config.json", part=None, **changes):
    path = Path(folder, file)
    config = json.loads(path.read_text())
    (config[part] if part else config).update(changes)
    path.write_text(json.dumps(config))


def logprobs(folder):
    return answers(predictor(folder).backend, ASKED)[0].logprobs


@pytest.fixture(autouse=True)
def fetched(monkeypatch):
    """Stands in for transformers' two ways to the Hub's kernels, so that no test here can reach it."""
    calls = []

    def fetch(wanted, *_, **__):
        calls.append(wanted)
        raise FileNotFoundError("no Hub here")

    monkeypatch.setattr(hub_kernels, "get_kernel_hub", fetch)
    monkeypatch.setattr(hub_kernels, "_kernels_kernelize", lambda *_, **__: calls.append("layers"))
    monkeypatch.setattr("kernels.get_kernel", fetch)
    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)
    return calls


def test_transformers_alone_would_fetch_kernels(fetched):
    tf.AutoModel.from_pretrained(families.save("llama", "m"), trust_remote_code=False)
    edit("m", attn_implementation="someone/kernel")
    with pytest.raises(ValueError, match="no Hub here"):
        tf.AutoModel.from_pretrained("m", trust_remote_code=False)
    assert fetched == ["layers", "someone/kernel"]


@pytest.mark.parametrize(
    ("family", "part", "named"),
    [
        ("llama", None, {"attn_implementation": "someone/kernel"}),
        ("llama", None, {"attn_implementation": "flash_attention_2"}),  # it falls back on the Hub's
        ("mistral3", None, {"attn_implementation": {"text_config": "someone/kernel"}}),
        ("mistral3", "text_config", {"attn_implementation": "someone/kernel"}),
        ("mixtral", None, {"experts_implementation": "sonicmoe"}),  # fetched at the first pass
    ],
)
def test_a_kernel_that_a_config_names_gives_way_to_torchs_own(fetched, family, part, named):
    expected = logprobs(families.save(family, "m"))
    edit("m", part=part, **named)
    assert logprobs("m") == expected
    assert not fetched


def test_an_encoders_base_and_checkpoint_fetch_no_kernel(fetched):
    edit(tiny_models.save("modernbert", "base"), attn_implementation="someone/kernel")
    pairs = [Pair.from_marked(SENTENCE)]
    [expected] = train_encoder(DEMO_PAIRS, "m", base="base", **QUICK).predict(pairs)
    edit("m", attn_implementation="someone/kernel")
    assert EncoderPredictor("m", dtype="float32").predict(pairs)[0].probabilities == expected.probabilities
    assert not fetched


def test_a_layer_that_asks_for_a_kernel_is_refused(fetched):
    with pytest.raises(InputError, match="remote code is never run"), loading("m"):
        hub_kernels.load_and_register_attn_kernel("someone/kernel")
    assert not fetched


def test_a_models_own_code_is_not_run(cli):
    Path(tiny_models.save("llama", "m"), "own.py").write_text("open('ran', 'w')")
    edit("m", model_type="own", auto_map={"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"})
    assert "custom code" in cli("predict", SENTENCE, "-m", "hf:m", code=2).err
    assert not Path("ran").exists()


def test_fp8_is_unpacked_on_a_card_that_would_fetch_its_kernel(fetched, monkeypatch):
    path = Path(families.save("llama", "m"), "model.safetensors")
    weights = safetensors.torch.load_file(path)
    packed = {name: (4 * w).to(torch.float8_e4m3fn) for name, w in weights.items() if "_proj" in name}
    safetensors.torch.save_file(weights | {name: w.float() / 4 for name, w in packed.items()}, path)
    expected = logprobs("m")
    scales = {f"{name}_scale_inv": torch.full([n // 16 for n in w.shape], 0.25) for name, w in packed.items()}
    safetensors.torch.save_file(weights | packed | scales, path)
    edit("m", quantization_config={"quant_method": "fp8", "weight_block_size": [16, 16]})
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (9, 0))
    with FakeDevices(2**30):
        assert logprobs("m") == pytest.approx(expected, abs=1e-3)
    assert not fetched


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"quantization_config": {"quant_method": "bitsandbytes", "load_in_4bit": True}}, "bitsandbytes"),
        ({"quantization_config": {"quant_method": "gptq", "bits": 4}}, "optimum"),
        ({"quantization_config": {"quant_method": "awq", "bits": 4}}, "gptqmodel"),
        ({"quantization_config": {"quant_method": "compressed-tensors"}}, "compressed"),
        ({"quantization_config": {"quant_method": "eetq"}}, "remote code is never run"),
        ({"quantization_config": {"quant_method": "homemade"}}, "does not know its quantisation, homemade"),
        ({"intermediate_size": 8}, "do not have the shapes"),
        ({"num_hidden_layers": 3}, "weights lack model.layers.2"),
        ({"hidden_size": "wide"}, "hidden_size"),
    ],
)
def test_a_model_that_cannot_load_takes_one_line_with_its_cause(cli, changes, cause):
    edit(tiny_models.save("llama", "m"), **changes)
    [line] = [x for x in cli("predict", SENTENCE, "-m", "hf:m", code=2).err.splitlines() if "error" in x]
    assert line.startswith("error: cannot load the model m: ") and cause in line


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"num_hidden_layers": 3}, "they lack encoder.layer.2"),
        ({"model_type": "distilbert", "dim": 32, "n_heads": 4}, "its weights do not"),
        ({"intermediate_size": 8}, "do not have the shapes"),
    ],
)
def test_an_encoder_never_trains_from_weights_that_do_not_match(cli, changes, cause):
    edit(tiny_models.save("bert", "base"), **changes)
    assert cause in cli("train", DEMO_PAIRS, "--base", "base", "-o", "m", code=2).err


def save_deberta(folder):
    """As DeBERTa-v3 is published: its tokenizer is a SentencePiece file alone."""
    config = tf.DebertaV2Config(vocab_size=300, relative_attention=True, **tiny_models.SMALL)
    tf.AutoModel.from_config(config).save_pretrained(folder)
    special = {"pad": "[PAD]", "bos": "[CLS]", "eos": "[SEP]", "unk": "[UNK]"}
    sentencepiece.SentencePieceTrainer.train(
        input=str(DEMO_PAIRS),
        model_prefix=f"{folder}/spm",
        vocab_size=200,
        minloglevel=2,
        **{f"{name}_piece": piece for name, piece in special.items()},
        **{f"{name}_id": number for number, name in enumerate(special)},
    )
    Path(folder, "tokenizer_config.json").write_text('{"do_lower_case": false, "vocab_type": "spm"}')
    return folder


def test_a_sentencepiece_tokenizer_loads_or_names_its_package(monkeypatch):
    folder = save_deberta("m")
    tokenizer = train_encoder(DEMO_PAIRS, "trained", base=folder, **QUICK).network.inputs.tokenizer
    assert tokenizer.decode(tokenizer.encode("the ship")) == "[CLS] the ship[SEP]"
    monkeypatch.setitem(sys.modules, "sentencepiece", None)
    with pytest.raises(InputError, match="pip install sentencepiece"):
        train_encoder(DEMO_PAIRS, "other", base=folder, **QUICK)


HOST = """
import atexit, ctypes, gc, os, sys
import torch, transformers
from transformers import AutoModelForCausalLM, LlamaForCausalLM  # their imports set variables of their own
import llm_etre

calls = []
sys.addaudithook(lambda event, args: event == "ctypes.dlsym" and args[1] == "mallopt" and calls.append(event))
gc.set_threshold = lambda *_: calls.append("gc")


def state():
    read = transformers.PreTrainedConfig.get_config_dict
    return dict(os.environ), read, transformers.logging.get_verbosity(), torch.get_num_threads(), calls[:]


before, pairs = state(), [llm_etre.Pair.from_marked("She <e1>packed</e1> and <e2>left</e2>.")]
llm_etre.PromptPredictor(sys.argv[1], "unified", store=False).predict(pairs)
llm_etre.EncoderPredictor(sys.argv[2]).predict(pairs)
assert state() == before, (set(os.environ.items()) ^ set(before[0].items()), calls)
llm_etre.tune_process()
assert "gc" in calls and (os.environ["LRU_CACHE_CAPACITY"], os.environ["USE_HUB_KERNELS"]) == ("16", "YES")
"""


def test_only_tune_process_changes_the_host_process(tiny):
    environment = {name: value for name, value in os.environ.items() if name not in ENVIRONMENT}
    train_encoder(DEMO_PAIRS, "m", base=str(tiny("bert")), **QUICK)
    command = [sys.executable, "-c", HOST, f"hf:{tiny('llama')}", "m"]
    subprocess.run(command, env=environment | {"USE_HUB_KERNELS": "YES"}, check=True)
