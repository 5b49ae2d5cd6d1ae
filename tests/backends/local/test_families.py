"""Each family's scores, and each step of its replies, equal a plain forward pass over one prompt."""

from unittest.mock import patch

import families
import numpy as np
import pytest
from reference import Reference, answers, predictor

from llm_etre import InputError
from llm_etre.backends import Request
from llm_etre.backends.local import generation
from llm_etre.runtime.attention import use_matmul_attention

PREFIX_TREE = """
    llama mistral mixtral ministral3 mistral3 qwen2 qwen3 qwen3_moe gemma phi deepseek_v2 deepseek_v3 glm4
    glm4_moe granite olmo2 olmoe smollm3 apertus seed_oss ernie4_5 minimax_m2 gpt_neox gpt2 opt
"""
PADDED = """
    gemma2 gemma3 gemma3n_text gemma4 phi3 llama4_text gpt_oss olmo3 cohere2 exaone4 starcoder2 falcon bloom
    qwen3_next qwen3_5_text qwen4_text granitemoehybrid lfm2 falcon_h1 jamba mamba mamba2 falcon_mamba
    recurrent_gemma t5 mt5 umt5 longt5 switch_transformers bart t5gemma t5gemma2
"""
STORY = "She packed her bags, and then she left for the station before the train had arrived there"
PROMPTS = [(("user", text),) for text in (STORY[:12], STORY[:40], STORY[:40] + " home", f"{STORY}. {STORY}")]
# Choices that part at one token get a narrower head, so they are asked apart.
SCORED = [
    [Request(p, choices) for p in PROMPTS] for choices in (("a", "before the end", "before it"), ("a", "b"))
]
# Two samples share a prompt, and the rows end at different steps.
WRITTEN = [
    Request(PROMPTS[prompt], max_tokens=tokens, temperature=1, seed=n, sample=n)
    for n, (prompt, tokens) in enumerate([(0, 5), (0, 5), (3, 3)])
]


def scores(backend):
    return [p for part in SCORED for reply in answers(backend, part) for p in reply.logprobs]


def check_steps(backend, reference, requests):
    """A random model's text hides most faults, so this compares what each token was drawn from."""
    steps, draw = [], generation._next_tokens

    def watch(logits, batch):
        steps.extend(
            (s.index, [*s.tokens], row) for s, row in zip(batch, logits, strict=True) if not s.status
        )
        return draw(logits, batch)

    with patch.object(generation, "_next_tokens", watch):
        replies = answers(backend, requests)
    assert len(steps) == sum(reply.completion_tokens for reply in replies)
    for index, written, logits in steps:
        assert (logits - reference.next_logits(requests[index].messages, written)).abs().max() < 1e-3


def compare(folder):
    backend, reference = predictor(folder).backend, Reference(folder)
    expected = [p for part in SCORED for r in part for p in reference.logprobs(r.messages, r.choices)]
    for _ in range(1 + backend.model.takes_tree):
        assert scores(backend) == pytest.approx(expected, abs=1e-3)
        check_steps(backend, reference, WRITTEN)
        use_matmul_attention(backend.model.network)  # bfloat16's path, where no rounding hides a fault
    rough = predictor(folder, dtype="bfloat16").backend
    assert np.median(np.abs(np.subtract(scores(rough), expected))) < 0.2  # rounding can pick another expert
    assert all(reply.completion_tokens for reply in answers(rough, WRITTEN))
    return backend.model


@pytest.mark.parametrize("family", PREFIX_TREE.split() + PADDED.split())
def test_a_family_equals_its_plain_forward_pass(family):
    assert compare(families.save(family, "m")).takes_tree == (family in PREFIX_TREE.split())


@pytest.mark.parametrize("family", ["rwkv", "minimax"])
def test_a_family_with_a_cache_of_its_own_scores_but_does_not_write(family):
    backend, reference = predictor(families.save(family, "m")).backend, Reference("m")
    expected = [p for part in SCORED for r in part for p in reference.logprobs(r.messages, r.choices)]
    assert scores(backend) == pytest.approx(expected, abs=1e-3)
    with pytest.raises(InputError, match="can score choices, but not generate"):
        answers(backend, WRITTEN)


@pytest.mark.parametrize("family", ["phi3", "mamba2", "gemma4", "llama", "t5gemma"])
def test_replies_that_outgrow_their_batch_or_longropes_short_range_go_on_alike(family):
    backend, reference = predictor(families.save(family, "m"), batch_tokens=300).backend, Reference("m")
    lengths = [len(reference.prompt(prompt)) for prompt in PROMPTS]
    assert lengths[0] < lengths[1] < families.SWITCH < lengths[3]
    backend.model.cache_tokens = 300 if backend.model.is_causal else 200
    requests = [
        Request(PROMPTS[prompt], max_tokens=tokens, temperature=1, seed=n, sample=n)
        for n, (prompt, tokens) in enumerate([(0, 60), (0, 60), (0, 60), (1, 2), (2, 30), (3, 2)])
    ]
    check_steps(backend, reference, requests)
