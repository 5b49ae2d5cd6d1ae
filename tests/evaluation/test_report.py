import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from conftest import read_rows, write
from mock_server import prompt_of
from sklearn import metrics

from llm_etre import write_report
from llm_etre.evaluation import statistics
from llm_etre.metrics import score

LABELS = ["BEFORE", "AFTER", "INCLUDES", "IS_INCLUDED", "SIMULTANEOUS", "VAGUE"]
AWKWARD = ["007", "NA", "=1+1", "<script>", "50% & _x_"]
RESULTS = Path(__file__).parents[2] / "results"
SIZES = [410, 280, 230, 160, 120, 90, 70, 42, 25]


def write_run(name, rows, header="doc_id,event1_id,event2_id,gold,label"):
    write(f"runs/{name}.csv", "\n".join([header, *(",".join(map(str, row)) for row in rows)]))


def by_run(report, table):
    return {row["run"]: row for row in report.tables[table]}


@pytest.fixture
def experiment(server):
    rows = [
        f"{id},🙂 Ship {n} <e2>docked</e2> and {id} then <e1>sailed</e1>.,{LABELS[n % 3]}"
        for n, id in enumerate(AWKWARD * 2)
    ]
    write("exp/pairs.csv", "\n".join(["id,text,label", *rows]))
    model = f'models.m = {{model = "openai:m", base_url = "{server.url}"}}'
    strategies = ["classification", "before-first", "cot-self-consistency", "unified"]
    grid = f"[grid]\nstrategy = {strategies}\nseed = [0, 1]"
    return write("exp/experiment.toml", f'input = "pairs.csv"\n{model}\n{grid}')


@pytest.mark.parametrize("seed", range(20))
def test_metrics_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    gold, labels = (rng.choice(LABELS, 200, p=rng.dirichlet([2] * 6)) for _ in range(2))
    ours, definite = score(gold.tolist(), labels.tolist()), sorted({*gold, *labels} - {"VAGUE"})
    known, both = gold != "VAGUE", (gold != "VAGUE") & (labels != "VAGUE")
    theirs = [
        *metrics.precision_recall_fscore_support(gold, labels, labels=definite, average="micro")[:3],
        *(metrics.accuracy_score(gold[kept], labels[kept]) for kept in (slice(None), known, both)),
        metrics.f1_score(gold, labels, labels=definite, average="macro"),
    ]
    assert list(vars(ours).values())[1:8] == pytest.approx([100 * value for value in theirs])


def test_label_scores_and_confusion_equal_scikit_learns():
    gold, labels = np.random.default_rng(0).choice(LABELS, (2, 300))
    write_run("a", [(i % 7, f"e{i}", "x", g, p) for i, (g, p) in enumerate(zip(gold, labels, strict=True))])
    tables = write_report("runs").tables
    expected = 100 * metrics.f1_score(gold, labels, labels=LABELS, average=None)
    assert [row["f1"] for row in tables["labels"]] == pytest.approx(expected)
    counts = [row["pairs"] for row in tables["confusion"] if row["label"] != "none"]
    assert counts == metrics.confusion_matrix(gold, labels, labels=LABELS).flatten().tolist()


def simulate(rng):
    """Two equally good systems. Documents differ in difficulty, and in which system they suit."""
    definite = rng.binomial(SIZES, rng.beta(11, 9, 9))
    skill = 0.6 + rng.normal(0, 0.08, 9) + rng.normal(0, 0.05, (2, 9))
    correct = rng.binomial(definite, skill.clip(0, 1))
    predicted = correct + rng.binomial(SIZES - correct, 0.4)
    return np.stack([2 * correct, definite + predicted], -1)


def test_the_paired_test_keeps_its_level_and_intervals_cover():
    rng = np.random.default_rng(0)
    draws = np.array([simulate(rng) for _ in range(4000)])
    assert 0.03 < np.mean([statistics.paired_test(*pair) <= 0.05 for pair in draws]) <= 0.06
    truth = statistics.f1(draws.sum((0, 1, 2)))
    assert np.mean([low <= truth <= high for low, high in map(statistics.interval, draws[:, 0])]) > 0.92


def test_many_documents_are_tested_by_random_swaps():
    worse = np.tile([0, 2], (40, 1))
    better = worse + np.array([[2, 0]] * 26 + [[0, 0]] * 14)
    mixed = worse + np.array([[0, 0]] * 26 + [[2, 0]] * 14)
    assert statistics.paired_test(better, mixed) == pytest.approx(0.081, abs=0.01)  # the sign test's value
    assert statistics.paired_test(better, better) == 1


def test_holm():
    assert statistics.holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_a_reference_and_too_few_documents(cli):
    for name, label in (("good", "AFTER"), ("bad", "INCLUDES")):
        write_run(name, [(i % 5, f"e{i}", "x", "AFTER", label) for i in range(100)])
    assert "Too few documents" in cli("report", "runs", "--reference", "bad").out
    rows = {row["run"]: row for row in read_rows("runs/report/leaderboard.csv")}
    assert [rows["good"][key] for key in ("reference", "difference", "p")] == ["bad", "100.0", "0.0625"]
    assert set(rows) == {"good", "bad", "always BEFORE", "always AFTER"}
    assert "did you mean 'good'" in cli("report", "runs", "--reference", "god", code=2).err


def test_runs_on_other_pairs_or_with_failed_calls_are_not_compared():
    rows = [(i, "a", "b", "BEFORE", "BEFORE", "ok") for i in range(8)]
    header = "doc_id,event1_id,event2_id,gold,label,status"
    for name, part in (("full", rows), ("shuffled", rows[::-1]), ("limited", rows[:3])):
        write_run(name, part, header)
    write_run("failed", [*rows[1:], (0, "a", "b", "BEFORE", "", "error")], header)
    report = write_report("runs")
    board = by_run(report, "leaderboard")
    assert board["full"]["pairs_set"] == board["shuffled"]["pairs_set"] != board["limited"]["pairs_set"]
    assert (board["failed"]["state"], board["failed"]["p"]) == ("incomplete", None)
    assert all("cannot be compared" in table.notes[-1] for table in report.headlines)


def test_errors_and_diagnostics():
    header = "doc_id,event1_id,event2_id,gold,label,status,confidence,distance,first_in_text"
    rows = [
        ("d", "a", "b", "BEFORE", "BEFORE", "ok", 0.9, 0, 1),
        ("d", "c", "b", "BEFORE", "AFTER", "ok", 0.9, 0, 2),
        ("d", "a", "c", "INCLUDES", "AFTER", "ok", 0.6, 1, 1),  # a < b < c < a
        ("d", "a", "x", "VAGUE", "BEFORE", "ok", "", 1, 1),
        ("d", "b", "x", "AFTER", "VAGUE", "contradictory", "", 5, 1),
    ]
    write_run("r", rows, header)
    report = write_report("runs")
    assert list(by_run(report, "errors")["r"].values())[2:] == [1, 1, 1, 1, 0]
    found = by_run(report, "diagnostics")["r"]
    assert [found[key] for key in ("follows_text", "contradictory", "triangles", "intransitive")] == [
        75,
        20,
        1,
        100,
    ]
    assert found["calibration_error"] == pytest.approx((2 * 40 + 60) / 3)
    assert [(row["sentences_apart"], row["accuracy"]) for row in report.tables["distance"]] == [
        ("0", 50),
        ("1", 0),
        ("3+", 0),
    ]
    assert by_run(report, "leaderboard")["text order"]["accuracy"] == 20


def test_seeds_label_order_and_samples(cli, server, experiment):
    cli("run", experiment)
    report = write_report("exp")
    spreads = {row["runs"]: row["f1_sd"] is not None for row in report.tables["seeds"]}
    assert spreads == {
        "m.classification": True,
        "m.before-first": False,
        "m.cot-self-consistency": True,
        "m.unified": False,
    }
    assert [row["order"] for row in report.tables["label_order"]] == ["shuffled", "scheme"] * 2

    curve = [row["f1"] for row in report.tables["samples"] if row["run"].endswith("seed-0")]
    calls = len(server.bodies)
    for samples in (2, 3, 5):
        options = (
            "-m",
            "openai:m",
            "--base-url",
            server.url,
            "-s",
            "cot",
            "--samples",
            samples,
            "-o",
            "k.csv",
        )
        cli("predict", "exp/pairs.csv", *options)
        assert curve[samples - 1] == json.loads(cli("score", "k.csv", "--json").out)["f1"]
    assert len(server.bodies) == calls
    assert {"samples.pdf", "efficiency.png"} <= {path.name for path in Path("exp/report/figures").iterdir()}


def test_published_figures_stand_beside_matching_runs_only(tmp_path):
    board = by_run(write_report(RESULTS / "table5", tmp_path / "five"), "leaderboard")
    assert [board[name]["published_f1"] for name in ("flan-t5-base.unified", "always BEFORE")] == [41.0, None]
    board = by_run(write_report(RESULTS / "comparison", tmp_path / "both"), "leaderboard")
    assert board["window-encoder.encoder.input-tbdense-test"]["published_f1"] is None


def test_the_low_data_curve_averages_seeds(tmp_path):
    curve = write_report(RESULTS / "table3", tmp_path / "three").tables["low_data"]
    rows = [row for row in read_rows(RESULTS / "table3" / "summary.csv") if row["cell"] and row["f1"]]
    for point in curve:
        own = [
            r for r in rows if r["head"] in point["runs"] and 100 * float(r["fraction"]) == point["percent"]
        ]
        scores = [float(row["f1"]) for row in own]
        assert (point["f1"], point["f1_sd"]) == pytest.approx(
            (np.mean(scores), np.std(scores, ddof=1)), abs=0.01
        )
    assert 3 * len(curve) == len(rows) > 0


def test_awkward_names_stay_text():
    for name in AWKWARD:
        write_run(name, [("007", "a", "b", "BEFORE", "BEFORE")])
    write_report("runs")
    assert {row["run"] for row in read_rows("runs/report/errors.csv")} == {*AWKWARD, "'=1+1"} - {"=1+1"}
    for name, escaped in (
        ("tex", [r"50\% \& \_x\_", r"\textless{}script"]),
        ("md", [r"50% \& \_x\_", r"\<script\>"]),
    ):
        assert all(text in Path(f"runs/report/tables.{name}").read_text() for text in escaped)


def test_stored_points_decode_in_another_scheme(cli, ask, server):
    write("starts.csv", "text,label\n<e1>a</e1> <e2>b</e2>,before\n<e1>c</e1> <e2>d</e2>,equal\n")
    inside = ("starts first?", "ends later?")
    server.script = lambda body: "event_1" if prompt_of(body).endswith(inside) else "event_2"
    ask("starts.csv", "--scheme", "tbdense", "-o", "p.csv")
    assert "--scheme matres" in cli("score", "p.csv", "--gold", "starts.csv", code=2).err
    options = ("--gold", "starts.csv", "--scheme", "matres", "--json")
    assert json.loads(cli("score", "p.csv", *options).out)["f1"] == 50
    server.script = lambda body: "before"
    ask("starts.csv", "--scheme", "tbdense", "-o", "labels.csv", "-s", "classification")
    assert "ss, which were not predicted" in cli("score", "labels.csv", *options, code=2).err


def test_a_bundle_replays_with_no_store_server_or_input(cli, server, experiment, tiny):
    write("exp/mine/_passage.jinja", "My text: {{ text }}\n")
    write("exp/s.toml", '[labels]\nBEFORE.rule = "ss <"\nAFTER.rule = "ss >"\nINCLUDES.rule = "ss ="')
    shutil.copytree(tiny("t5"), "exp/t5")
    more = 'prompts = "mine"\nscheme = "s.toml"\nmodels.t5 = {model = "hf:t5", max_tokens = 4}\n'
    write(experiment, experiment.read_text().replace("[grid]", more + "[grid]"))
    cli("run", experiment, "--only", "seed=1")
    cli("report", "exp")
    assert "replies" in cli("bundle", experiment, "-o", "run.zip").err
    server.__exit__()
    for folder in ("store", "exp/mine", "exp/t5"):
        shutil.rmtree(folder)
    Path("exp/pairs.csv").unlink()
    Path("exp/s.toml").unlink()

    cli("replay", "run.zip", "-o", "again")
    tables = [
        p.relative_to("exp") for kind in ("csv", "md", "tex", "jsonl") for p in Path("exp").rglob(f"*.{kind}")
    ]
    assert len(tables) > 25
    assert [
        name for name in tables if Path("exp", name).read_bytes() != Path("again", name).read_bytes()
    ] == []

    with zipfile.ZipFile("run.zip") as whole, zipfile.ZipFile("cut.zip", "w") as cut:
        for name in whole.namelist():
            cut.writestr(
                name, whole.read(name).partition(b"\n")[2] if name == "replies.jsonl" else whole.read(name)
            )
    assert "lacks 1 reply" in cli("replay", "cut.zip", "-o", "cut", code=2).err
    assert not Path("cut").exists()
