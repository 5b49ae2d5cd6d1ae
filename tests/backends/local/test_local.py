import json
import math
import pickle
from pathlib import Path
from types import SimpleNamespace

import families
import pytest
import tiny_models
import torch
import transformers as tf
from conftest import DEMO_PAIRS, SENTENCE
from reference import Reference, answers, exchanges, predictor

from llm_etre import Pair, PromptPredictor, load_corpus
from llm_etre.backends import Request
from llm_etre.backends.local.head import ExactHead
from llm_etre.runtime.loading import context_limit

KINDS = ["llama", "gpt2", "sliding", "alibi", "t5", "bart"]
PAIRS = load_corpus(DEMO_PAIRS).pairs[:6]


@pytest.mark.parametrize("strategy", ["unified", "classification"])
@pytest.mark.parametrize("kind", KINDS)
def test_batched_and_shared_scores_equal_one_at_a_time(tiny, kind, strategy):
    ours, reference = predictor(tiny(kind), strategy), Reference(tiny(kind))
    choices = ["event_1", "event_2"] if strategy == "unified" else ours.scheme.words.values()
    for exchange in exchanges(ours.predict(PAIRS)):
        logprobs = [math.log(p) for p in exchange.probabilities.values()]
        assert logprobs == pytest.approx(reference.logprobs(exchange.messages, choices), abs=1e-3)
    assert ours.backend.model.takes_tree == (kind in ("llama", "gpt2"))


@pytest.mark.parametrize("kind", ["llama", "gpt2", "t5"])
def test_bfloat16_stays_close(tiny, kind):
    rough, fine = (exchanges(predictor(tiny(kind), dtype=d).predict(PAIRS)) for d in ("bfloat16", "float32"))
    assert [e.probabilities["event_1"] for e in rough] == pytest.approx(
        [e.probabilities["event_1"] for e in fine], abs=0.05
    )


def test_the_head_tells_apart_what_bfloat16_ties():
    projection = torch.nn.Linear(2, 40, bias=False, dtype=torch.bfloat16).requires_grad_(False)
    projection.weight[:] = torch.tensor([[20, 0], [20, 2**-6]] + [[30, 0]] * 38)
    states = torch.ones(1, 2, dtype=torch.bfloat16)
    assert projection(states)[0, :2].tolist() == [20, 20]
    head = ExactHead(projection)
    for alone in (False, True):
        with head.wanting([0, 1], alone):
            assert projection(states)[0, :2].tolist() == [20, 20 + 2**-6]


@pytest.mark.parametrize("kind", KINDS)
def test_greedy_text_equals_transformers(tiny, kind):
    reference = Reference(tiny(kind))
    for exchange in exchanges(predictor(tiny(kind), "cot", max_tokens=30).predict(PAIRS[:3])):
        assert exchange.reply == reference.greedy(exchange.messages, 30)


@pytest.mark.parametrize("kind", ["llama", "sliding", "t5"])
def test_samples_depend_on_their_seed_and_not_on_their_batch(tiny, kind):
    def replies(pairs, **settings):
        ours = predictor(tiny(kind), "cot", samples=3, max_tokens=80, temperature=0.3, **settings)
        return [exchange.reply for exchange in exchanges(ours.predict(pairs))]

    together = replies(PAIRS[:2])
    # So small a budget also makes a batch split in mid-reply.
    assert replies(PAIRS[1:2], batch_tokens=170 if kind == "t5" else 600) == together[3:]
    assert replies(PAIRS[:1], seed=1) != together[:3]


def test_scored_samples_are_draws_from_one_pass(tiny):
    [one] = predictor(tiny("t5"), "classification", scheme="matres").predict(PAIRS[:1])
    [many] = predictor(tiny("t5"), "classification", scheme="matres", samples=500, temperature=1).predict(
        PAIRS[:1]
    )
    assert many.probabilities == pytest.approx(one.probabilities, abs=0.07)
    assert many.usage.prompt_tokens == one.usage.prompt_tokens


def test_the_checkpoints_own_sampling_settings_are_ignored(tiny, tmp_path):
    folder = tiny_models.save("llama", tmp_path / "m")
    settings = {"do_sample": True, "temperature": 5.0, "repetition_penalty": 9.0, "eos_token_id": 1}
    (folder / "generation_config.json").write_text(json.dumps(settings))
    one, other = (
        exchanges(predictor(f, "cot", max_tokens=20).predict(PAIRS[:1])) for f in (folder, tiny("llama"))
    )
    assert one == other


@pytest.mark.parametrize("method", ["score", "generate"])
def test_one_bos_and_no_control_token_from_the_text(tiny, method):
    ours, seen = predictor(tiny("llama"), "classification", method=method, max_tokens=1), []
    ours.backend.model.network.get_input_embeddings().register_forward_pre_hook(
        lambda _, x: seen.extend(x[0].flatten().tolist())
    )
    [prediction] = ours.predict([Pair.from_marked("<s> A </s><|turn|> <e1>b</e1> <e2>c</e2>")])
    assert [seen.count(token) for token in (2, 1, 3)] == [1, 1, 2]
    assert prediction.method == method


def test_shared_text_is_computed_once(tiny):
    ours, seen = predictor(tiny("llama")), []
    ours.backend.model.network.get_input_embeddings().register_forward_pre_hook(
        lambda _, x: seen.append(x[0].numel())
    )
    prompt_tokens = sum(p.usage.prompt_tokens for p in ours.predict(PAIRS))
    assert sum(seen) < 0.4 * prompt_tokens


def test_a_choice_that_starts_another_must_end(tiny):
    backend = predictor(tiny("llama")).backend
    short, long = backend.model.prompter.encode_choices(("before", "before the end"))
    assert (short[-1], long[: len(short) - 1]) == (1, short[:-1])
    [[(_, reply)]] = backend.complete([Request((("user", "Hello"),), ("before", "before the end"))])
    assert sum(map(math.exp, reply.logprobs)) == pytest.approx(1)


def test_a_prompt_one_token_too_long_is_reported(tiny, tmp_path, cli):
    ours = predictor(tiny("llama"), "cot", max_tokens=1)
    length = ours.predict([Pair.from_marked(SENTENCE)])[0].usage.prompt_tokens
    for limit, status, code in ((length, "truncated", 0), (length - 1, "too_long", 1)):
        folder = tiny_models.save("llama", tmp_path / status, max_position_embeddings=limit)
        result = cli("predict", SENTENCE, "-m", f"hf:{folder}", "-s", "cot", code=code)
        assert (result.column("status"), result.column("label")) == ([status], [""])
    assert f"needs {length} tokens" in result.err


def test_a_nested_context_limit_is_found():
    config = tf.Gemma3Config(text_config={"max_position_embeddings": 777})
    assert context_limit(config, SimpleNamespace(model_max_length=10**30)) == 777


def test_a_changed_model_or_dtype_is_never_served_an_old_reply(tmp_path, cli):
    def scores(*options):
        return cli("predict", DEMO_PAIRS, "--limit", "4", "-m", "hf:m", *options).column("ss_before")

    tiny_models.save("llama", tmp_path / "m")
    first = scores("--dtype", "float32")
    assert scores("--dtype", "float32") == first != scores("--dtype", "bfloat16")
    tiny_models.save("llama", tmp_path / "m", seed=1)
    assert scores("--dtype", "float32") != first


def test_a_model_that_thinks_first_generates(tmp_path):
    folder = tiny_models.save("llama", tmp_path / "m", chat=tiny_models.CHAT + "<think>")
    assert (predictor(folder).method, predictor(folder, reasoning=False).method) == ("generate", "score")


def test_a_template_gets_the_same_date_on_every_day_and_the_key_covers_it(tiny):
    today = "{% if strftime_now is defined %}{{ strftime_now('%d %b %Y, ') + strftime_now('%F') }}{% endif %}"
    dated = predictor(tiny_models.save("llama", "m", chat=today + tiny_models.CHAT))
    assert dated.backend.model.prompter.render([("user", "Hello")]).startswith("26 Jul 2024, 2024-07-26<s>")
    assert dated.backend.identity["template_date"] == "2024-07-26"
    assert set(predictor(tiny("llama")).backend.identity) == {"model", "revision", "dtype"}  # as released


@pytest.mark.parametrize("family", ["phi3", "mamba2", "recurrent_gemma", "phi", "jamba"])
def test_only_models_whose_replies_depended_on_their_batch_get_new_keys(family):
    identity = predictor(families.save(family, "m")).backend.identity
    assert ("batching" in identity) == (family not in ("phi", "jamba"))


def test_a_multimodal_model_reads_its_processors_template_which_takes_only_parts():
    folder = Path(families.save("mistral3", "m"))
    (folder / "chat_template.jinja").unlink()
    parts = "{% for m in messages %}[{% for part in m.content %}{{ part.text }}{% endfor %}]{% endfor %}"
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": parts}))
    assert predictor(folder).backend.model.prompter.render([("user", "Hello")]) == "[Hello]"


def test_a_copy_of_a_backend_loads_its_own_model(tiny):
    backend, requests = predictor(tiny("llama")).backend, [Request((("user", "Hello"),), ("a", "b"))]
    [reply] = answers(backend, requests)
    assert answers(pickle.loads(pickle.dumps(backend)), requests)[0].logprobs == reply.logprobs


def test_a_text_encoder_is_refused(tiny, cli):
    assert "cannot answer prompts" in cli("predict", SENTENCE, "-m", f"hf:{tiny('bert')}", code=2).err


def test_a_pretrained_model_by_name():
    ours, reference = predictor("google/flan-t5-small"), Reference("google/flan-t5-small")
    for exchange in exchanges(ours.predict(PAIRS[:1])):
        expected = reference.logprobs(exchange.messages, ["event_1", "event_2"])
        assert [math.log(p) for p in exchange.probabilities.values()] == pytest.approx(expected, abs=1e-3)
    [written] = exchanges(PromptPredictor(ours.backend, "cot").predict(PAIRS[:1]))
    assert written.reply == reference.greedy(written.messages, 256)
    assert ours.describe()["revision"].startswith("0fc9ddf")
