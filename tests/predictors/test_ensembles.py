import re
from pathlib import Path

import numpy as np
import pytest
from conftest import numbered_pairs, read_rows, write
from mock_server import error, prompt_of

from llm_etre import (
    Cascade,
    Ensemble,
    InputError,
    Pair,
    Prediction,
    PromptPredictor,
    RunStopped,
    Status,
    Usage,
    load_scheme,
    predict,
    write_report,
)

SCHEME = load_scheme("matres")
PAIRS = [Pair.from_marked(f"Ship {n} <e1>docked</e1>, then <e2>sailed</e2>.") for n in range(200)]


class Scripted:
    """An answer is a label, a status, or probabilities by label."""

    scheme = SCHEME

    def __init__(self, *answers):
        self.answers, self.asked = dict(zip(PAIRS, answers, strict=False)), []

    def predict(self, pairs):
        self.asked += pairs
        for pair in pairs:
            answer, usage = self.answers[pair], Usage(1, 10)
            if isinstance(answer, Status):
                yield Prediction(pair, SCHEME, None, answer, usage=usage)
            elif isinstance(answer, str):
                yield Prediction(pair, SCHEME, answer, usage=usage)
            else:
                yield Prediction(pair, SCHEME, max(answer, key=answer.get), probabilities=answer, usage=usage)


def vote(*answers, **settings):
    return Ensemble([Scripted(answer) for answer in answers], **settings).predict(PAIRS[:1])[0]


SURE, UNSURE = {"BEFORE": 0.95, "AFTER": 0.05}, {"BEFORE": 0.3, "AFTER": 0.4, "VAGUE": 0.3}


@pytest.mark.parametrize(
    ("answers", "settings", "label", "status"),
    [
        ((SURE, UNSURE, UNSURE), {}, "BEFORE", "ok"),
        ((SURE, UNSURE, UNSURE), {"vote": "majority"}, "AFTER", "ok"),
        ((SURE, UNSURE, UNSURE), {"vote": "confidence"}, "BEFORE", "ok"),
        ((SURE, UNSURE), {"weights": [1, 20]}, "AFTER", "ok"),
        ((SURE, UNSURE), {"threshold": 0.7}, "VAGUE", "ok"),
        (("VAGUE", UNSURE), {"threshold": 0.1}, "AFTER", "ok"),
        (("VAGUE", "VAGUE"), {"threshold": 0}, "VAGUE", "ok"),
        (("BEFORE", "AFTER"), {}, "VAGUE", "tie"),
        ((Status.TRUNCATED, "AFTER"), {}, "AFTER", "ok"),
        ((Status.TRUNCATED, Status.UNPARSED), {}, None, "truncated"),
        (("BEFORE", "BEFORE", Status.ERROR), {}, None, "error"),
    ],
)
def test_votes(answers, settings, label, status):
    found = vote(*answers, **settings)
    assert (found.label, found.status, found.usage.prompt_tokens) == (label, status, 10 * len(answers))


def test_a_soft_vote_is_the_weighted_mean_in_any_order():
    rng = np.random.default_rng(0)
    tables, weights = rng.dirichlet([1] * 4, (3, len(PAIRS))), [1, 2, 4]
    members = [Scripted(*(dict(zip(SCHEME.labels, row, strict=True)) for row in own)) for own in tables]
    for order in (slice(None), slice(None, None, -1)):
        found = Ensemble(members[order], weights=weights[order]).predict(PAIRS)
        shares = np.array([list(each.probabilities.values()) for each in found])
        assert shares == pytest.approx(np.average(tables, 0, weights))
        assert [each.label for each in found] == [SCHEME.labels[i] for i in shares.argmax(1)]


def test_a_cascade_passes_on_only_the_unsure_pairs():
    cheap = Scripted(SURE, UNSURE, "AFTER", "VAGUE", Status.TOO_LONG, Status.ERROR, UNSURE, UNSURE)
    costly = Scripted(*["BEFORE"] * 6, Status.TRUNCATED, Status.ERROR)
    found = Cascade([cheap, costly]).predict(PAIRS[:8])
    assert [PAIRS.index(pair) for pair in costly.asked] == [1, 3, 4, 6, 7]
    assert [each.label for each in found] == [*["BEFORE"] * 2, "AFTER", *["BEFORE"] * 2, None, "AFTER", None]
    assert [each.usage.requests for each in found] == [1, 2, 1, 2, 2, 1, 2, 2]


def test_a_stopped_member_leaves_a_row_for_each_pair(server):
    server.script = lambda body: error(429, "quota", code="insufficient_quota")
    prompt = PromptPredictor("openai:m", "classification", scheme=SCHEME, base_url=server.url)
    with pytest.raises(RunStopped) as stop:
        Cascade([Scripted(SURE, UNSURE), prompt]).predict(PAIRS[:2])
    assert [each.label for each in stop.value.predictions] == ["BEFORE", None]


def test_bad_members_and_settings(server):
    other = PromptPredictor("openai:m", base_url=server.url)
    for make, message in [
        (lambda: Ensemble([Scripted()]), "two or more"),
        (lambda: Ensemble([Scripted(), Scripted()], weights=[1]), "1 weight for 2 members"),
        (lambda: Ensemble([Scripted(), other]), "answers in the scheme tbdense"),
        (lambda: Cascade([Scripted(), Scripted()], min_confidence=70), "min_confidence"),
    ]:
        with pytest.raises(InputError, match=message):
            make()


def test_predict_takes_an_ensemble_of_prompts(server):
    server.script = lambda body: "after" if "between" in prompt_of(body) else "before"
    strategies = ("before-first", "before-last", "no-direction")
    members = [PromptPredictor("openai:m", name, base_url=server.url) for name in strategies]
    frame = predict(numbered_pairs(2), model=Ensemble(members))
    assert (list(frame["label"]), list(frame["votes"])) == (["BEFORE"] * 2, ["BEFORE BEFORE AFTER"] * 2)


CHEAP = """
from llm_etre import Prediction, load_scheme

class Cheap:
    scheme = load_scheme("tbdense")

    def predict(self, pairs):
        with open("calls.txt", "a") as file:
            file.write("x")
        for pair in pairs:
            label, p = ("AFTER", 0.5) if "Ship 1" in pair.document.text else ("BEFORE", 0.9)
            yield Prediction(pair, self.scheme, label, probabilities={label: p, "VAGUE": 1 - p})
"""


def test_an_experiment_reports_f1_against_cost(cli, server):
    server.script = lambda body: "before"
    numbered_pairs(10), write("mine.py", CHEAP)
    write(
        "e.toml",
        f"""input = "pairs.csv"
        [models]
        cheap = {{ model = "py:mine:Cheap" }}
        costly = {{ model = "openai:m", base_url = "{server.url}", price = {{ input = 100, output = 0 }} }}
        vote = {{ ensemble = ["cheap", {{ model = "costly", strategy = "before-last" }}], threshold = 0.3 }}
        chain = {{ cascade = ["cheap", "costly"] }}
        [grid]
        strategy = ["before-first"]
        min_confidence = [0.4, 0.6]
        threshold = [0.1, 0.2]""",
    )
    dry = cli("run", "e.toml", "--allow-code", "--only", "chain", "--dry-run", "--write-prompts", "p.jsonl")
    assert re.search(r"total +10 ", dry.out) and '"costly: ' in Path("p.jsonl").read_text()
    cli("run", "e.toml", "--allow-code", "--only", "chain")
    assert (len(server.bodies), Path("calls.txt").read_text()) == (1, "x")
    cli("run", "e.toml", "--allow-code")
    write_report("e")
    rows = {r["runs"]: (r["f1"], r["cost"], r["passed_on"]) for r in read_rows("e/report/cost.csv")}
    assert rows == {
        "cheap.own": ("90.0", "0.0", ""),
        "costly.before-first": ("100.0", "0.1", ""),
        "vote.ensemble": ("100.0", "0.1", ""),
        "chain.cascade.strategy-before-first.min_confidence-0.4": ("90.0", "0.0", "0.0"),
        "chain.cascade.strategy-before-first.min_confidence-0.6": ("100.0", "0.01", "10.0"),
    }
    assert Path("e/report/figures/efficiency.pdf").exists() and not Path("e/report/samples.csv").exists()
    cli("bundle", "e.toml", "-o", "e.zip", "--allow-code")
    cli("replay", "e.zip", "-o", "again")
    assert read_rows("again/report/cost.csv") == read_rows("e/report/cost.csv")


def test_a_members_examples_must_not_be_the_test_set(cli, server):
    numbered_pairs(10)
    members = '["m", { model = "m", strategy = "cot", examples = "pairs.csv", shots = 1 }]'
    model = f'models.m = {{ model = "openai:m", base_url = "{server.url}" }}'
    write("e.toml", f'input = "pairs.csv"\n{model}\nmodels.both.ensemble = {members}')
    assert "--allow-leak" in cli("run", "e.toml", code=2).err
    write("e.toml", f'input = "pairs.csv"\n{model}\nmodels.both.ensemble = ["m", "both"]')
    assert "among its own members" in cli("run", "e.toml", code=2).err
