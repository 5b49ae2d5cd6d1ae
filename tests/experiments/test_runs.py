import json
import re
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest
from conftest import DEMO_PAIRS, SENTENCE, numbered_pairs, read_rows, write
from processes import heavy_imports, start, wait_until

from llm_etre import InputError, PromptPredictor, evaluate, load_corpus, run_experiment, write_predictions
from llm_etre.backends.store import Store


@pytest.fixture
def experiment(server):
    numbered_pairs(6, "exp/pairs.csv")
    model = f'[models.mock]\nmodel = "openai:m"\nbase_url = "{server.url}"'
    grid = '[grid]\nstrategy = ["classification", "unified"]\nseed = [0, 1]'
    return write("exp/experiment.toml", f'input = "pairs.csv"\n{model}\n{grid}')


def states():
    return [row["state"] for row in read_rows("exp/summary.csv")][:-1]


def test_a_grid_writes_its_folder(cli, experiment, server):
    cli("run", experiment)
    rows = read_rows("exp/summary.csv")
    assert [(r["strategy"], r["seed"], r["pairs"], r["tokens"]) for r in rows] == [
        *(("classification", seed, "6", "612") for seed in "01"),
        *(("unified", seed, "6", "2448") for seed in "01"),
        ("always-before", "", "6", ""),
    ]
    assert len(server.bodies) == 12 + 24  # no seed changes unified's prompts
    scores = json.loads(cli("score", "exp/mock.unified.seed-0.csv", "--json").out)
    assert round(scores["f1"], 2) == float(rows[2]["f1"])
    quoting = [path for path in Path("exp").rglob("*") if path.is_file() and "Ship 1" in path.read_text()]
    assert {path.parent.name for path in quoting if path.name != "pairs.csv"} == {"details"}
    assert Path("exp/details/.gitignore").read_text().endswith("*\n")


def test_only_keeps_other_cells_until_they_are_outdated(cli, experiment):
    cli("run", experiment, "--only", "strategy=unified", "--only", "seed=1")
    assert states() == ["not run"] * 3 + ["complete"]
    cli("run", experiment, "--only", "classification")
    assert states() == ["complete", "complete", "not run", "complete"]
    numbered_pairs(7, "exp/pairs.csv")
    cli("run", experiment, "--only", "mock.unified.seed-0")
    assert states() == ["not run", "not run", "complete", "not run"]


def test_a_limited_run_never_replaces_a_full_one(cli, ask, experiment):
    cli("run", experiment)
    cli("run", experiment, "--limit", 2, "-o", "exp")
    assert [read_rows(f"{f}/summary.csv")[0]["pairs"] for f in ("exp", "exp/limit-2")] == ["6", "2"]
    ask("exp/pairs.csv", "-o", "out.csv")
    assert "holds 6 rows" in ask("exp/pairs.csv", "-o", "out.csv", "--limit", 2, code=2).err
    assert "also an input" in ask("exp/pairs.csv", "-o", "exp/../exp/pairs.csv", code=2).err


def test_the_python_api(server, experiment):
    server.script = lambda body: "before"
    corpus = load_corpus(DEMO_PAIRS)
    predictions = PromptPredictor("openai:m", "cot", base_url=server.url).predict(corpus.pairs)
    assert evaluate(predictions, corpus).f1 == 32
    write_predictions("p.csv", predictions[::-1], corpus)
    assert [row["gold"] for row in read_rows("p.csv")] == corpus.labels[::-1]
    assert run_experiment(experiment).summary["f1"].tolist() == [100, 100, 0, 0, 100]
    with pytest.raises(InputError, match=r"scheme=corpus\.scheme"):
        evaluate(predictions, load_corpus(DEMO_PAIRS, "allen"))


def test_score_matches_gold_either_way_round(cli):
    numbered_pairs(3)
    write("p.csv", "doc_id,event1_id,event2_id,label\np1,e2,e1,after\np0,e1,e2,Vague\n")
    result = cli("score", "p.csv", "--gold", "pairs.csv", "--json")
    assert {"n_pairs": 2, "precision": 100, "recall": 50, "complete": False}.items() <= json.loads(
        result.out
    ).items()
    assert "p2 e1 e2" in result.err
    write("p.csv", "doc_id,label\np9,after\n")
    assert "not in pairs.csv: line 2: p9 e1 e2" in cli("score", "p.csv", "--gold", "pairs.csv", code=2).err


def test_a_killed_run_resumes_to_the_same_files(cli, tiny, monkeypatch):
    model = (
        f'[models.m]\nmodel = "hf:{tiny("llama")}"\ndtype = "bfloat16"\nbatch_tokens = 200\nmax_tokens = 12'
    )
    grid = '[grid]\nstrategy = ["unified", "cot-self-consistency"]'
    write("experiment.toml", f'input = "{DEMO_PAIRS}"\n{model}\n{grid}')

    def files(folder):
        found = {p.relative_to(folder): p for p in Path(folder).rglob("*") if p.is_file()}
        del found[Path(".llm-etre.json")]  # its hashes cover the timings
        timings = r'"seconds": [\d.e-]+|[\d.]+(?=,0\.0,/)'
        return {name: re.sub(timings, "", path.read_text()) for name, path in found.items()}

    def journalled():
        return sum(path.read_text().count("logprobs") for path in Path("store/pending").glob("*.jsonl"))

    process = start("run", "experiment.toml", "-o", "killed")
    wait_until(lambda: journalled() > 20, process)
    process.kill()
    process.communicate()
    kept = journalled()
    assert kept < 160
    to_do = cli("run", "experiment.toml", "--dry-run", "--only", "unified").out.splitlines()[1].split()[1]
    assert int(to_do) == 160 - kept
    cli("run", "experiment.toml", "-o", "killed")
    assert heavy_imports("run", "experiment.toml", "-o", "again") == set()
    assert Path("again/summary.csv").read_text() == Path("killed/summary.csv").read_text()

    monkeypatch.setenv("LLM_ETRE_STORE", "other")
    cli("run", "experiment.toml", "-o", "unbroken")
    assert files("killed") == files("unbroken")


def test_help_imports_nothing_heavy():
    assert heavy_imports("--help") == set()


def test_the_store_is_private_and_can_be_left_out_or_cleared(cli, ask, server):
    ask(SENTENCE, "--no-store")
    assert not Path("store").exists()
    ask(SENTENCE)
    assert all(
        stat.S_IMODE(path.stat().st_mode) & 0o077 == 0 for path in (Path("store"), *Path("store").rglob("*"))
    )
    assert cli("store", "stats").out.splitlines()[1].split()[:3] == ["openai:mock", "4", "400"]
    assert cli("store", "clear", "--yes").out == "4 replies deleted\n"
    ask(SENTENCE)
    assert len(server.bodies) == 12


def test_a_damaged_or_newer_store_is_left_alone(ask, server):
    path = write("store/replies.sqlite", "not a database" * 99)
    assert "left as it is" in ask(SENTENCE, code=2).err
    assert path.read_text() == "not a database" * 99
    path.unlink()
    with closing(sqlite3.connect(Store().path)) as db:
        db.execute("PRAGMA user_version = 99")
    assert "upgrade" in ask(SENTENCE, code=2).err
    assert not server.bodies


def test_a_failed_write_stops_new_requests_and_loses_nothing(ask, server, monkeypatch):
    monkeypatch.setattr("llm_etre.backends.store.FLUSH_SECONDS", 0)
    with closing(sqlite3.connect(Store().path)) as db:
        db.execute("CREATE TRIGGER t BEFORE INSERT ON replies BEGIN SELECT raise(FAIL, 'disk is full'); END")
        assert "disk is full" in ask(numbered_pairs(50), "-s", "cot", "--concurrency", 1, code=1).err
        assert len(server.bodies) == 1
        db.execute("DROP TRIGGER t")
    ask("pairs.csv", "-s", "cot")
    assert len(server.bodies) == 50


BAD = {
    "no markers": (["predict", "She packed, then left."], "no <e1> or <e2> marker"),
    "one marker": (["predict", "She <e1>packed</e1>."], "no <e2> marker"),
    "unbalanced": (["predict", "She <e1>packed, then <e2>left</e2>."], "close <e1>"),
    "empty marker": (["predict", "<e1> </e1> <e2>left</e2>"], "is empty"),
    "label": (
        ["predict", "bad.csv"],
        "bad.csv, line 2: unknown tbdense label 'befor'; did you mean 'BEFORE'",
    ),
    "model kind": (["predict", SENTENCE, "-m", "gpt"], "unknown model 'gpt'"),
    "preset": (["predict", SENTENCE, "-m", "hf:flan-t5-bas"], "did you mean 'flan-t5-base'"),
    "folder": (["predict", SENTENCE, "-m", "hf:./nowhere"], "no config.json"),
    "strategy": (["predict", SENTENCE, "-s", "unifed"], "did you mean 'unified'"),
    "scheme": (["predict", SENTENCE, "--scheme", "allen", "-s", "unified"], "a start with an end"),
    "samples": (["predict", SENTENCE, "--samples", 3, "--temperature", 0], "would all be the same"),
    "syntax": (["predict", SENTENCE, "--prompts", "p", "-s", "syntax"], "syntax.jinja, line 2"),
    "variable": (["predict", SENTENCE, "--prompts", "p", "-s", "variable"], "line 1: 'txet' is undefined"),
    "sandbox": (["predict", SENTENCE, "--prompts", "p", "-s", "sandbox"], "unsafe"),
    "corpus": (["predict", "tbdense:test"], "llm-etre data fetch tbdense"),
    "corpus name": (["predict", "tbdens:test"], "did you mean 'tbdense'"),
    "file": (["predict", "absent.csv"], "no such file"),
    "key": (["run", "key.toml"], "unknown key 'stratgy'; did you mean 'strategy'"),
    "list": (["run", "list.toml"], "only under [grid]"),
    "last cell": (["run", "last.toml"], "unknown strategy 'nope'"),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_input_gives_one_line_before_any_model(cli, server, case):
    write("bad.csv", "text,label\n<e1>a</e1> <e2>b</e2>,befor\n")
    write("p/syntax.jinja", "{{ text }}\n{% if %}")
    write("p/variable.jinja", "{{ txet }}")
    write("p/sandbox.jinja", "{{ text.__class__.__mro__ }}")
    head = f'input = "{SENTENCE}"\n'
    write("key.toml", head + 'stratgy = "cot"')
    write("list.toml", head + 'strategy = ["cot"]')
    write(
        "last.toml",
        head
        + f'models.m = {{model = "openai:m", base_url = "{server.url}"}}\ngrid.strategy = ["cot", "nope"]',
    )
    args, message = BAD[case]
    result = cli(*args, code=2)
    assert message in result.err
    assert (result.err.count("\n"), result.out, server.bodies) == (1, "", [])
