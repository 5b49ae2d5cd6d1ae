"""A user's own Backend needs only `identity` and `complete`."""

import re
from pathlib import Path

import pytest
from conftest import DEMO_PAIRS, numbered_pairs, read_rows, write

from llm_etre import InputError, PromptPredictor, Reply, RunStopped, Status, load_corpus

MANUAL = Path(__file__).parents[2] / "docs" / "own-code.md"


class Scripted:
    identity = "scripted"

    def __init__(self, script, **members):
        self.script, self.asked = script, 0
        vars(self).update(members)

    def complete(self, requests):
        self.asked += len(requests)
        return self.script(requests)


def predict(backend, pairs=3, **settings):
    return PromptPredictor(backend, "cot", **settings).predict(load_corpus(numbered_pairs(pairs)).pairs)


def test_the_manuals_backend_has_its_tokens_and_cost_in_the_report(cli):
    write("mine.py", re.search(r"## A backend.*?```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1])
    result = cli("predict", numbered_pairs(4), "-m", "py:mine:MyModel", "-s", "classification")
    assert result.column("label") == ["BEFORE"] * 4
    write("experiment.toml", 'input = "pairs.csv"\nstrategy = "cot"\nmodel = "py:mine:MyModel"')
    cli("run", "experiment.toml", "-o", "run", "--allow-code")
    row = read_rows("run/summary.csv")[0]
    assert (row["completion_tokens"], float(row["cost"])) == ("4", 0.004)
    cli("report", "run", "-o", "report")
    assert float(read_rows("report/leaderboard.csv")[0]["cost"]) == 0.004


@pytest.mark.parametrize(
    "script",
    [
        lambda requests: ["after"] * len(requests),
        lambda requests: (Reply(text="after") for _ in requests),
        lambda requests: ([(index, Reply(text="after"))] for index in reversed(range(len(requests)))),
    ],
)
def test_each_way_of_replying_is_stored(script):
    backend = Scripted(script)
    assert [p.label for _ in range(2) for p in predict(backend)] == ["AFTER"] * 6
    assert backend.asked == 3


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (lambda requests: ["after"], "1 reply for 3"),
        (lambda requests: iter(["after"]), "1 reply for 3"),
        (lambda requests: iter(["after"] * 4), "more replies"),
        (lambda requests: "yes", "list of replies"),
        (lambda requests: None, "list of replies"),
        (lambda requests: [None] * 3, "give a string"),
        (lambda requests: [Reply("after")] * 3, r"Reply\(text="),
    ],
)
def test_wrong_replies_get_a_clear_error(script, cause):
    with pytest.raises(InputError, match=cause):
        predict(Scripted(script))


def test_a_failed_call_is_not_stored():
    backend = Scripted(lambda requests: [Reply(Status.ERROR, problem="down")] * len(requests))
    assert [p.label for _ in range(2) for p in predict(backend)] == [None] * 6
    assert backend.asked == 6


def test_max_cost_holds_for_a_backend_with_a_price():
    reply = Reply(text="after", prompt_tokens=10, completion_tokens=200)  # $0.20, and $0.256 at worst
    backend = Scripted(lambda requests: [reply] * len(requests), price={"input": 0, "output": 1000})
    with pytest.raises(RunStopped, match=r"\$1.80 spent") as stop:
        predict(backend, 40, max_cost=2)
    assert (backend.asked, sum(p.usage.cost for p in stop.value.predictions)) == (9, pytest.approx(1.8))


@pytest.mark.parametrize(
    ("setting", "cause"),
    [({"max_cost": 1}, "needs a price"), ({"api_key": "k"}, "api_key"), ({"timeout": 1}, "timeout")],
)
def test_a_setting_that_cannot_reach_the_backend_is_refused(setting, cause):
    with pytest.raises(InputError, match=cause):
        predict(Scripted(list), **setting)


def test_a_predictor_takes_a_corpus_as_its_pairs():
    predictor = PromptPredictor(Scripted(lambda requests: ["after"] * len(requests)), "cot")
    assert [each.label for each in predictor.predict(load_corpus(numbered_pairs(2)))] == ["AFTER"] * 2


def test_a_backend_that_scores_is_calibrated_from_the_command_line(cli):
    code = """
from llm_etre import Reply

class Biased:
    identity, can_score = "biased", True

    def complete(self, requests):
        return [Reply(logprobs=[-0.1, -2.35]) for _ in requests]
"""
    write("mine.py", code)
    model = ("-m", "py:mine:Biased", "-s", "unified")
    cli("calibrate", DEMO_PAIRS, *model, "-o", "c.json")
    assert cli("predict", numbered_pairs(2), *model, "--calibration", "c.json").column("status") == ["ok"] * 2
