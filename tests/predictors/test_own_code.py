import csv
import inspect
import json
import logging
import os
import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import pandas
import pytest
from conftest import DEMO_PAIRS, SENTENCE, numbered_pairs, read_rows, write

import llm_etre
from llm_etre import InputError, Prediction, evaluate, load_corpus, load_scheme, make_timeline, predict
from llm_etre.backends import ModelSettings
from llm_etre.encoder.predictor import EncoderSettings
from llm_etre.predictors.options import ModelOptions
from llm_etre.prompting.predictor import PromptSettings

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = (DOCS / "own-code.md").read_text()
CODE, [EXPERIMENT] = (re.findall(rf"```{kind}\n(.*?)```", MANUAL, re.DOTALL) for kind in ("python", "toml"))


@pytest.fixture(autouse=True)
def mine(home):
    write("mine.py", "\n".join(CODE))
    write("mine.toml", EXPERIMENT)
    write("story.txt", "She packed and left. He called.")
    numbered_pairs(4)


class Own:
    scheme = load_scheme("matres")

    def __init__(self, change=lambda predictions: predictions):
        self.change = change

    def predict(self, pairs):
        return self.change([Prediction(pair, self.scheme, "BEFORE") for pair in pairs])


def test_the_manuals_ten_lines_work_in_every_command(cli):
    assert len(CODE[0].splitlines()) == 10
    *_, backend, detected = (
        cli(*shlex.split(c)) for c in re.findall(r"^llm-etre (.*)", MANUAL, re.MULTILINE)
    )
    assert [row["label"] for row in read_rows("predictions.csv")] == backend.column("label") == ["BEFORE"] * 4
    assert "py:mine:TextOrder" in Path("story.html").read_text()
    [row] = (row for row in read_rows("mine/report/leaderboard.csv") if row["run"] == "mine.own")
    assert (row["f1"], row["tokens"], row["cost"]) == ("100.0", "40", "0.004")
    assert re.findall(r" e\d +(\w+)", detected.out) == ["packed", "called"]


def test_an_experiment_runs_no_code_without_the_flag(cli):
    write("mine.py", "open('ran', 'w')")
    assert "--allow-code" in cli("run", "mine.toml", code=2).err
    assert "--allow-code" in cli("bundle", "mine.toml", "-o", "b.zip", code=2).err
    assert not Path("ran").exists()


def test_a_backend_takes_a_grid_and_replays_without_its_code(cli):
    grid = 'grid = { strategy = ["classification", "cot"], model = ["py:mine:MyModel", "py:mine:TextOrder"] }'
    write("mine.toml", f'input = "pairs.csv"\n{grid}')
    cli("run", "mine.toml", "--allow-code")
    rows = [(row["strategy"], row["f1"], row["cost"]) for row in read_rows("mine/summary.csv")][:-1]
    assert rows == [(name, "100.0", "0.004") for name in ("classification", "cot", "own")]
    cli("bundle", "mine.toml", "-o", "b.zip", "--allow-code")
    Path("mine.py").unlink()
    cli("replay", "b.zip", "-o", "again")
    assert read_rows("again/summary.csv") == read_rows("mine/summary.csv")


def test_edited_code_is_run_again(cli):
    cli("run", "mine.toml", "--allow-code")
    write("mine.py", CODE[0].replace("start <", "start >"))
    cli("run", "mine.toml", "--allow-code")
    assert read_rows("mine/summary.csv")[0]["f1"] == "0.0"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["py:mine"], "py:MODULE:NAME"),
        (["py:absent:X"], "No module named 'absent'"),
        (["py:mine:TextOder"], "did you mean 'TextOrder'"),
        (["py:mine:re"], "no `scheme`"),
        (["py:mine:past_tense"], "cannot call"),
        (["py:mine:TextOrder", "--samples", 3], "takes no samples"),
        (["py:mine:TextOrder", "--scheme", "matres"], "answers in the scheme tbdense"),
    ],
)
def test_a_wrong_name_is_explained(cli, args, message):
    assert message in cli("predict", SENTENCE, "-m", *args, code=2).err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda ps: ps[1:], "3 predictions for 4 pairs"),
        (lambda ps: ps[::-1], "another order"),
        (lambda ps: [p.label for p in ps], "give Prediction"),
        (lambda ps: [replace(p, label="INCLUDES") for p in ps], "unknown matres label 'INCLUDES'"),
    ],
)
def test_wrong_predictions_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        predict("pairs.csv", Own(change))


@pytest.mark.parametrize("spans", [[(0, 99)], [(4, 10), (5, 12)], ["packed"], [(3, 4)]])
def test_wrong_spans_are_refused(spans):
    with pytest.raises(InputError, match="detector"):
        make_timeline("She packed and left.", Own(), detector=lambda _: spans)


def test_evaluate_refuses_labels_outside_the_scheme():
    corpus = load_corpus("pairs.csv")
    with pytest.raises(InputError, match="did you mean 'BEFORE'"):
        evaluate([Prediction(pair, corpus.scheme, "before") for pair in corpus.pairs], corpus)


def test_predict_takes_a_corpus_as_it_takes_its_file():
    by_file = predict(DEMO_PAIRS, "py:mine:TextOrder")
    pandas.testing.assert_frame_equal(predict(load_corpus(DEMO_PAIRS), "py:mine:TextOrder"), by_file)
    with pytest.raises(InputError, match="cannot read a list"):
        predict([SENTENCE], Own())


def test_the_library_logs_and_leaves_the_process_alone(caplog, capsys):
    def state():
        return (
            list(sys.path),
            dict(os.environ),
            csv.field_size_limit(),
            list(logging.getLogger("llm_etre").handlers),
        )

    write("in/scan.pdf", "%PDF")
    numbered_pairs(2, "in/pairs.csv")
    before = state()
    predict("in", "py:mine:TextOrder")
    assert state() == before
    assert [(record.name, record.levelname) for record in caplog.records] == [("llm_etre", "WARNING")]
    assert capsys.readouterr() == ("", "")


def test_every_setting_is_in_the_signatures_and_every_export_in_the_reference():
    keys = {key for kind in (PromptSettings, ModelSettings, EncoderSettings) for key in kind.model_fields}
    assert keys - {"model"} <= set(ModelOptions.__annotations__) <= set(inspect.signature(predict).parameters)
    reference = (DOCS / "api.md").read_text()
    assert [name for name in llm_etre.__all__ if not re.search(rf"`{name}\b", reference)] == []


def test_a_date_column_dates_its_document(cli):
    write("d.jsonl", json.dumps({"text": SENTENCE, "date": "2020-05-06 10:00"}))
    cli("data", "export", "d.jsonl", "-o", "d.tml")
    cli("data", "export", "d.tml", "-o", "d.csv")
    assert [load_corpus(name).pairs[0].document.date for name in ("d.jsonl", "d.tml", "d.csv")] == [
        "2020-05-06"
    ] * 3
