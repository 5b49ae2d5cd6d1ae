"""A real llama.cpp server, on a model that is written here."""

import json
import shutil
import socket
import subprocess
import urllib.request
from contextlib import suppress

import gguf
import numpy as np
import pytest
from conftest import SENTENCE, numbered_pairs
from processes import wait_until
from tiny_models import SPECIAL, train_tokenizer

from llm_etre import Pair, PromptPredictor, load_corpus

WIDTH = 32
# After the prompt, the model says one of these, and then ends.
ANSWERS = {"event_1": 0.7, "event_2": 0.3}


def write_model(path):
    """Its layer adds nothing, so the embeddings and the output matrix are a table of next tokens."""
    bpe = json.loads(train_tokenizer().to_str())["model"]
    tokens = [*sorted(bpe["vocab"], key=bpe["vocab"].get), *ANSWERS]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(1024)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(1)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-9)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in SPECIAL else gguf.TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges([" ".join(merge) for merge in bpe["merges"]])
    writer.add_bos_token_id(2)
    writer.add_eos_token_id(1)
    writer.add_chat_template("{% for m in messages %}{{ m.content }}\n{% endfor %}Reply:")

    embeddings, output = np.zeros((2, len(tokens), WIDTH), np.float32)
    embeddings[: -len(ANSWERS), 0] = embeddings[-len(ANSWERS) :, 1] = 1
    output[-len(ANSWERS) :, 0] = 30 + np.log(list(ANSWERS.values()))
    output[1, 1] = 30
    writer.add_tensor("token_embd.weight", embeddings)
    writer.add_tensor("output.weight", output / np.float32(WIDTH**0.5))
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((WIDTH, WIDTH), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    if not (program := shutil.which("llama-server")):
        pytest.skip("needs llama.cpp's llama-server on PATH")
    folder = tmp_path_factory.mktemp("llama")
    write_model(folder / "tiny.gguf")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_up():
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
            return True

    options = f"--host 127.0.0.1 --port {port} --parallel 2 --ctx-size 2048 --threads 1 --jinja".split()
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([program, "-m", folder / "tiny.gguf", *options], stdout=log, stderr=log)
    try:
        wait_until(is_up, process)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()
        process.wait()


def test_unified_with_the_servers_logprobs(cli, llama):
    rows = cli("predict", numbered_pairs(5), "-s", "unified", "-m", "openai:tiny", "--base-url", llama).rows
    assert {(row["label"], row["status"]) for row in rows} == {("VAGUE", "contradictory")}
    assert [float(row["ss_before"]) for row in rows] == pytest.approx([0.7 * 0.3] * 5, abs=0.005)


def test_the_server_holds_a_passage_reply_to_its_schema(llama):
    predictor = PromptPredictor("openai:tiny", "passage", base_url=llama, max_tokens=12)
    [prediction] = predictor.predict([Pair.from_marked(SENTENCE)])
    assert prediction.exchanges[0].reply.startswith("{")  # left to itself, the model writes an event's name


def test_self_consistency_with_more_samples_than_slots(cli, llama):
    options = ("-s", "unified", "-m", "openai:tiny", "--base-url", llama, "--samples", 5, "--temperature", 1)
    rows = cli("predict", numbered_pairs(10), *options).rows
    assert all(
        sum(float(row[key]) for key in row if key.startswith("p_")) == pytest.approx(1) for row in rows
    )
    # The model never names a label.
    assert cli("predict", SENTENCE, *options, "-s", "cot-self-consistency").column("status") == ["unparsed"]

    predictor = PromptPredictor("openai:tiny", "unified", base_url=llama, samples=5, temperature=1)
    samples = [[e.answer for e in p.exchanges] for p in predictor.predict(load_corpus("pairs.csv").pairs)]
    assert 0.55 < sum(answers.count("event_1") for answers in samples) / 200 < 0.85
    # The two samples of one request must not be copies of each other.
    assert sum(answers[question] != answers[4 + question] for answers in samples for question in range(4)) > 5


def test_an_overlong_prompt(cli, llama):
    result = cli(
        "predict",
        "and on " * 900 + SENTENCE,
        "-s",
        "unified",
        "-m",
        "openai:tiny",
        "--base-url",
        llama,
        code=1,
    )
    assert result.column("status") == ["too_long"]
