from itertools import product

import numpy as np
import pytest

from llm_etre.evaluation import statistics
from llm_etre.evaluation.contrasts import Design

SIZES = np.array([410, 280, 230, 160, 120, 90, 70, 42, 25])
GRID = [dict(zip("abc", levels, strict=True)) for levels in product("01", repeat=3) for _seed in range(3)]
IS_ON = np.array([[cell[factor] == "1" for factor in "abc"] for cell in GRID])


def simulate(rng, effect=0.0, interaction=0.0, sizes=SIZES):
    """`a` has the effect. Documents differ in difficulty, and in which level of each factor suits them."""
    documents = len(sizes)
    definite = rng.binomial(sizes, rng.beta(11, 9, documents))
    suits = (IS_ON - 0.5) @ rng.normal(0, 0.04, (3, documents))
    planted = effect * IS_ON[:, :1] + interaction * (IS_ON[:, :1] & IS_ON[:, 1:2])
    correct = rng.binomial(definite, (0.55 + rng.normal(0, 0.08, documents) + suits + planted).clip(0, 1))
    predicted = correct + rng.binomial(sizes - correct, 0.4)
    return Design(GRID, np.stack([2 * correct, definite + predicted], -1))


def test_a_planted_effect_is_found_and_a_factor_with_none_keeps_the_level():
    rng = np.random.default_rng(0)
    designs = [simulate(rng, effect=0.1) for _ in range(1500)]
    planted, *idle = ([design.effect(factor, "1", "0") for design in designs] for factor in "abc")
    adjusted = np.array([statistics.holm([c.p for c in own]) for own in zip(planted, *idle, strict=True)])
    assert np.mean(adjusted[:, 0] <= 0.05) > 0.95
    assert np.mean((adjusted[:, 1:] <= 0.05).any(1)) <= 0.06
    assert 0.03 < np.mean([c.p <= 0.05 for own in idle for c in own]) <= 0.06
    truth = np.mean([c.difference for c in planted])
    assert np.mean([c.low <= truth <= c.high for c in planted]) >= 0.93
    assert all((c.p <= 0.05) == (c.low > 0 or c.high < 0) for c in idle[0])


def test_a_planted_interaction_is_found_and_no_other():
    rng = np.random.default_rng(1)
    designs = [simulate(rng, interaction=0.1) for _ in range(600)]

    def rate(*factors):
        levels, references = (dict.fromkeys(factors, level) for level in "10")
        return np.mean([design.interaction(levels, references).p <= 0.05 for design in designs])

    assert rate("a", "b") > 0.95
    assert (rate("a", "c") + rate("b", "c")) / 2 <= 0.06


@pytest.mark.parametrize("documents", [40, 1000])
def test_many_small_documents(documents):
    rng = np.random.default_rng(2)
    found = simulate(rng, effect=0.1, sizes=np.full(documents, 4)).effect("a", "1", "0")
    assert 0 < found.low < found.difference < found.high
    assert found.p < 0.01


def test_five_documents_give_no_interval():
    found = simulate(np.random.default_rng(0), effect=0.3, sizes=SIZES[:5]).effect("a", "1", "0")
    assert (found.low, found.high, found.p) == (None, None, 0.0625)


def with_f1(cells):
    return Design([levels for levels, _ in cells], np.array([[[f1, 100]] * 9 for _, f1 in cells]))


def test_only_cells_that_differ_in_the_factor_alone_are_compared():
    design = with_f1([({"a": "0", "b": "0"}, 10), ({"a": "1", "b": "0"}, 15), ({"a": "0", "b": "1"}, 80)])
    found = design.effect("a", "1", "0")
    assert (*found.means, found.difference, found.matches) == pytest.approx((15, 10, 5, 1))
    assert design.interaction({"a": "1", "b": "1"}, {"a": "0", "b": "0"}) is None


def test_a_cell_without_a_factor_matches_each_of_its_levels():
    prompts = [({"model": "llm", "tone": "plain"}, 30), ({"model": "llm", "tone": "formal"}, 40)]
    design = with_f1([({"model": "encoder"}, 60), *prompts, prompts[1]])
    assert design.effect("model", "llm", "encoder").difference == pytest.approx(-25)
    assert design.effect("tone", "formal", "plain").means == pytest.approx([40, 30])
    assert (
        design.interaction({"model": "llm", "tone": "formal"}, {"model": "encoder", "tone": "plain"}) is None
    )
