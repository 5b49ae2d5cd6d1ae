import pickle
from itertools import combinations, product

import numpy as np
import pytest
import torch
from conftest import write

from llm_etre import InputError, load_scheme
from llm_etre.algebra import SCHEMES, PointRelation, mirror_answers, point_distributions
from llm_etre.algebra.order import PointOrder, start
from llm_etre.algebra.points import STATE_ANSWERS
from llm_etre.metrics import score

INTERVALS = list(combinations(range(4), 2))


def answers_of(one, other):
    (s1, e1), (s2, e2) = one, other
    return np.array([[a < b, b < a] for a, b in ((s1, s2), (e1, e2), (s1, e2), (e1, s2))], dtype=float)


def decode(scheme, answers):
    scheme = load_scheme(scheme)
    return scheme.labels[scheme.rules.hard(answers)]


def test_table_1():
    distributions = point_distributions(np.array([[1, 0], [0, 1], [0, 0], [1, 1]]))
    assert [list(PointRelation)[i] for i in distributions.argmax(-1)] == ["before", "after", "equal", "vague"]


@pytest.mark.parametrize(
    ("one", "other", "labels"),
    [
        ((0, 1), (2, 3), "BEFORE BEFORE BEFORE"),
        ((0, 1), (1, 3), "MEETS BEFORE BEFORE"),
        ((0, 2), (1, 3), "OVERLAPS VAGUE BEFORE"),
        ((0, 1), (0, 3), "STARTS IS_INCLUDED EQUAL"),
        ((1, 2), (0, 3), "DURING IS_INCLUDED AFTER"),
        ((0, 3), (1, 3), "FINISHED_BY INCLUDES BEFORE"),
        ((1, 2), (1, 2), "EQUAL SIMULTANEOUS EQUAL"),
    ],
)
def test_intervals_decode_in_every_scheme(one, other, labels):
    assert [decode(s, answers_of(one, other)) for s in ("allen", "tbdense", "matres")] == labels.split()


def test_real_intervals_give_exactly_allens_13():
    found = {decode("allen", answers_of(a, b)) for a, b in product(INTERVALS, repeat=2)}
    assert len(found) == 13
    assert "VAGUE" not in found


def test_mirroring_answers_is_swapping_intervals():
    for a, b in product(INTERVALS, repeat=2):
        assert (mirror_answers(answers_of(a, b)) == answers_of(b, a)).all()


def test_table_6():
    pairs = [("BEFORE", "AFTER"), ("INCLUDES", "IS_INCLUDED"), ("SIMULTANEOUS",) * 2, ("VAGUE",) * 2]
    assert load_scheme("tbdense").mirrors == dict(pairs) | {b: a for a, b in pairs}


@pytest.mark.parametrize("name", SCHEMES)
def test_mirrored_answers_decode_to_mirrored_labels(name):
    scheme = load_scheme(name)
    for answers in STATE_ANSWERS:
        assert decode(name, mirror_answers(answers)) == scheme.mirrors[decode(name, answers)]


@pytest.mark.parametrize("name", SCHEMES)
def test_arrays_and_tensors_agree_and_exact_sums_to_one(name):
    rules, answers = load_scheme(name).rules, np.random.default_rng(0).random((3, 5, 4, 2))
    for decoder in (rules.soft, rules.hard, lambda q: rules.exact(point_distributions(q))):
        assert np.allclose(decoder(answers), decoder(torch.tensor(answers)).numpy())
    assert np.allclose(rules.exact(point_distributions(answers)).sum(-1), 1)


def test_soft_and_exact_logic_differ_and_both_have_gradients():
    rules, answers = load_scheme("tbdense").rules, torch.full((4, 2), 0.5, requires_grad=True)
    includes = rules.labels.index("INCLUDES")
    for value, expected in (
        (rules.soft(answers), 0.234375),
        (rules.exact(point_distributions(answers)), 0.1875),
    ):
        assert value[includes].item() == expected
        assert torch.autograd.grad(value[includes], answers)[0].abs().sum() > 0


def test_a_rule_needs_its_points():
    with pytest.raises(InputError, match="se, es"):
        load_scheme("tbdense").rules.decode({"ss": PointRelation.BEFORE, "ee": PointRelation.BEFORE})


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("ss <=", "A and B overlap: both hold when ss is before"),
        ("__import__('os')", "cannot read"),
        ("ss < ee >", "cannot read"),
    ],
)
def test_bad_schemes_are_refused(rule, message):
    with pytest.raises(InputError, match=message):
        load_scheme(write("s.toml", f'[labels]\nA.rule = "ss <"\nB.rule = "{rule}"'))


def test_the_metrics_test_vector():
    labels = ["BEFORE", "AFTER", "EQUAL", "VAGUE"]
    matrix = [[363, 62, 0, 2], [48, 218, 0, 5], [15, 14, 0, 1], [71, 34, 0, 4]]
    rows = [(labels[g], labels[p]) for g, p in product(range(4), repeat=2) for _ in range(matrix[g][p])]
    s = score(*zip(*rows, strict=True))
    values = (s.f1, s.accuracy, s.accuracy_gold_definite, s.accuracy_both_definite)
    assert [round(value, 1) for value in values] == [74.8, 69.9, 79.8, 80.7]


def test_no_label_is_a_miss_and_never_vague():
    s = score(["VAGUE", "BEFORE", "BEFORE"], [None, None, "BEFORE"])
    assert (round(s.accuracy), s.precision, s.recall, s.n_unlabelled) == (33, 100, 50, 2)


def test_the_bundled_schemes_keep_their_fingerprints():
    assert [load_scheme(name).fingerprint[:8] for name in SCHEMES] == ["4b97a883", "ce28f88a", "0e5beeff"]


def test_a_rule_implies_its_other_points():
    rules = 'BEFORE = "es <="\nAFTER = "se >="\nSAME = "ss = and ee ="\nINCLUDES = "ss < and ee >"'
    scheme = load_scheme(write("s.toml", f"[labels]\n{rules}"))
    for one, other in product(INTERVALS, repeat=2):
        (s, e), (t, f) = one, other
        cases = {"BEFORE": e <= t, "AFTER": f <= s, "SAME": one == other, "INCLUDES": s < t and f < e}
        assert decode(scheme, answers_of(one, other)) == next((k for k in cases if cases[k]), "VAGUE")
    assert decode(scheme, answers_of((1, 1), (1, 1))) == "SAME"
    assert decode(scheme, np.array([[1, 0], [1, 0], [0, 1], [1, 0]])) == "BEFORE"
    assert scheme.mirrors["BEFORE"] == "AFTER"
    assert pickle.loads(pickle.dumps(scheme)).fingerprint == scheme.fingerprint


def test_rules_that_never_overlap_are_taken_as_written():
    scheme = load_scheme(write("s.toml", '[labels]\nBEFORE = "es <"\nNOT_BEFORE = "es >="'))
    assert scheme.rules.points == ("es",)


def test_a_plain_list_of_labels_classifies_and_refuses_to_decode():
    file = write("s.toml", 'labels = ["before", "After", "partly overlaps"]')
    for source in (file, "before, After,partly overlaps", ["before", "After", "partly overlaps"]):
        scheme = load_scheme(source)
        assert scheme.labels == ("BEFORE", "AFTER", "PARTLY_OVERLAPS", "VAGUE")
        assert scheme.mirrors == {"BEFORE": "AFTER", "AFTER": "BEFORE", "VAGUE": "VAGUE"}
        with pytest.raises(InputError, match="no rules"):
            scheme.rules.hard(STATE_ANSWERS)
    assert load_scheme(scheme.name).fingerprint == scheme.fingerprint
    with pytest.raises(InputError, match="named twice"):
        load_scheme("before,BEFORE")


def test_an_order_stays_right_when_the_room_between_two_points_runs_out():
    order, count = PointOrder(800), 800
    for event in range(count - 2):  # each goes between the one before and the last
        assert order.add([(start(event + 1), start(count - 1), 1)])
    assert order.add([(start(0), start(count - 1), 1)])
    for event in range(count - 2, 1, -1):
        assert order.add([(start(event), start(event - 1), 1)])
    assert order.implies((start(count - 2), start(1), 1))
    assert not order.add([(start(1), start(count - 2), 0)])
    assert order.earliest()[start(count - 1)] == count - 2
