import json
import re
import zlib
from functools import partial
from pathlib import Path

import pytest
from conftest import numbered_pairs, read_rows, write
from mock_server import error, prompt_of

from llm_etre import InputError
from llm_etre.experiments.grid import load_experiment
from llm_etre.experiments.runner import Runner

ROOT = Path(__file__).parents[2]


@pytest.fixture
def grid(server):
    numbered_pairs(3)
    write("mine.jinja", "{{ tone }} {{ text }} {{ labels | join('/') }}")
    model = f'models.m = {{ model = "openai:m", base_url = "{server.url}" }}'
    return lambda text: write("e.toml", f'input = "pairs.csv"\nprompts = "."\n{model}\n{text}')


def names(path):
    return [cell.name for cell in load_experiment(path).cells]


def test_the_manual_goes_from_two_files_to_a_table_of_effects(cli, server):
    page = (ROOT / "docs" / "ablations.md").read_text()
    experiment, template, commands = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)[:3]
    kept = [(ROOT / "results" / "factors" / name).read_text() for name in ("experiment.toml", "ask.jinja")]
    assert [experiment, template] == kept and experiment.count("\n") < 30

    def answer(body):
        """Of the five factors, only the hint helps."""
        text = prompt_of(body)
        is_right = zlib.crc32(text.encode()) % 100 < (85 if "Go by" in text else 35)
        return re.search("before|earlier" if is_right else "after|later", text.rpartition(":")[2])[0]

    server.script = answer
    model = f'models.m = {{ model = "openai:m", base_url = "{server.url}" }}'
    experiment = experiment.replace("matres:dev", str(numbered_pairs(12)))
    write("experiment.toml", experiment.replace('model = "hf:flan-t5-base"', model))
    write("ask.jinja", template)
    printed = [cli(*line.split()[1:]).out for line in commands.splitlines()]

    written = [json.loads(line)["messages"] for line in Path("prompts.jsonl").read_text().splitlines()]
    assert sorted(map(str, written)) == sorted(str(body["messages"]) for body in server.bodies)
    assert len(written) == 32 * 12
    rows = read_rows("report/effects.csv")
    assert list(rows[0])[:8] == "factor level reference f1 difference low high p_holm".split()
    assert [(row["factor"], row["level"]) for row in rows[::2]] == [
        *(("label_order", "scheme"), ("markers", "brackets"), ("words", "plain")),
        *(("vars.question", "relation"), ("vars.hint", "false")),
    ]
    assert [row["factor"] for row in rows[1::2] if float(row["p_holm"]) <= 0.05] == ["vars.hint"]
    assert float(rows[-1]["low"]) < 50 < float(rows[-1]["high"])
    assert len(read_rows("report/interactions.csv")) == 10
    assert printed[2].startswith("On pairs.csv (12 pairs), the best system is m.ask.")
    assert 'it trails the baseline "always BEFORE"' in printed[2].splitlines()[0]
    assert all(re.search(r"vars\.hint +false", text) for text in printed[1:])
    assert Path("report/effects.tex").read_text().count(r"\\") == 11
    assert Path("report/figures/effects.pdf").exists()
    assert len(Path("report/tables.tex").read_text().splitlines()) < 600


def test_any_key_of_a_strategy_reaches_the_prompt(cli, grid, server):
    write("_expert.jinja", "You are an expert.")
    text = """strategy = "mine"
        markers = ["[", "]", "{", "}"]
        label_order = "scheme"
        vars.tone = "Hello."
        [variants]
        a = {}
        b = { vars.tone = "Hi.", words = { AFTER = "later" } }
        [grid]
        system = ["", "_expert.jinja"]
        "words.BEFORE" = ["before", "earlier"]"""
    cli("run", grid(text), "--only", "b,words.BEFORE=earlier,system=_expert.jinja", "--limit", 1)
    [[system, user]] = [body["messages"] for body in server.bodies]
    assert system["content"] == "You are an expert."
    assert user["content"].startswith("Hi. Ship 0 [docked] and then {sailed}. earlier/later/")


def test_levels_that_look_alike_or_are_long_get_files_of_their_own(cli, grid):
    tones = ["Hi", "hi", "hi!", "", "../x", "é" * 300, "é" * 301]
    wide = "\n".join(f'vars.{"v" * 40}{n} = ["a"]' for n in range(8))
    cli("run", grid(f'strategy = "mine"\n[grid]\nvars.tone = {json.dumps(tones)}\n{wide}'))
    cli("report", "e")
    assert [row["level"] for row in read_rows("e/report/effects.csv")] == tones


def test_one_at_a_time_from_a_base(grid):
    text = """design = "one-at-a-time"
        base.context = 1
        grid = { context = [0, 1, 2], samples = [1, 3], seed = [0, 1] }"""
    expected = [(1, 1), (0, 1), (2, 1), (1, 3)]
    assert names(grid(text)) == [
        f"m.cues.context-{c}.samples-{s}.seed-{n}" for c, s in expected for n in "01"
    ]


def test_excluded_cells_leave_the_reference_as_it_was(cli, grid):
    text = """strategy = "mine"
        exclude = [{ vars.tone = "a", context = [0, 2] }]
        [grid]
        vars.tone = ["a", "b"]
        context = [0, 1, 2]"""
    assert len(names(grid(text))) == 4
    cli("run", "e.toml"), cli("report", "e")
    assert {row["reference"] for row in read_rows("e/report/effects.csv")} == {"a", "0"}


def test_what_means_nothing_is_skipped_or_run_once(cli, grid):
    path = grid("[grid]\nsamples = [1, 5]\ntemperature = [0, 0.7]")
    assert "skipped 1 " in cli("run", path, "--dry-run").err and len(names(path)) == 3
    text = """[grid]
        strategy = ["mine", "unified"]
        vars.tone = ["a", "b"]
        label_order = ["scheme", "reversed"]
        selection = ["balanced", "similar"]
        vote = ["majority", "confidence"]"""
    mine = [f"m.mine.tone-{tone}.label_order-{order}" for tone in "ab" for order in ("scheme", "reversed")]
    assert names(grid(text)) == [*mine, "m.unified"]
    path = grid('strategy = "cot"\ngrid.vars.typo = [1, 2]')
    assert "uses the variable typo" in cli("run", path, "--dry-run").err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("grid.marker = [1]", "did you mean 'markers'"),
        ("grid.context = 1", "takes a list"),
        ("grid.context = []", "is empty"),
        ('grid.label_order = ["sideways"]', "label_order"),
        ('vars.tone = "a"\ngrid.vars.tone = ["b"]', "also set outside the grid"),
        ('label_order = ["scheme"]', r"only under \[grid\]"),
        ("exclude = [{ context = 3 }]\ngrid.context = [0, 1]", "unknown level '3'"),
        ("exclude = [{ seed = 3 }]\ngrid.context = [0, 1]", "unknown factor 'seed'"),
        ("exclude = [{ context = [0, 1] }]\ngrid.context = [0, 1]", "no cell"),
        ("[grid]\ncontext = [0]\nexclude = [{ context = 0 }]", "move it above"),
        ("temperature = 0\ngrid.samples = [3, 5]", "would all be the same"),
        ("\n".join(f"grid.vars.v{n} = [0, 1]" for n in range(40)), "the limit is 100,000"),
    ],
)
def test_bad_grids(grid, text, message):
    with pytest.raises(InputError, match=message):
        Runner(grid(text))


def test_a_large_grids_cost_is_estimated_from_a_sample(grid, monkeypatch):
    path = grid('strategy = "mine"\ngrid.vars.tone = ["a", "b", "c"]')
    numbered_pairs(90)
    exact = Runner(path).estimate()["m.mine.tone-b"]
    monkeypatch.setattr("llm_etre.experiments.estimates.MOST_PAIRS", 30)
    sampled = Runner(path).estimate()["m.mine.tone-b"]
    assert (sampled.requests, sampled.prompt_tokens) == (90, pytest.approx(exact.prompt_tokens, rel=0.01))


def test_a_large_grid_that_stops_keeps_its_finished_cells(cli, grid, server, monkeypatch):
    monkeypatch.setattr("llm_etre.experiments.runner.LARGE_GRID", 1)
    path = grid('strategy = "mine"\ngrid.vars.tone = ["a", "b", "c"]')
    spent = partial(error, 429, "quota", code="insufficient_quota")
    server.script = lambda body: spent() if prompt_of(body).startswith("c") else "before"
    cli("run", path, code=1)
    rows = read_rows("e/summary.csv")[:3]
    assert [(row["vars.tone"], row["state"]) for row in rows] == [
        ("a", "complete"),
        ("b", "complete"),
        ("c", "not run"),
    ]


def test_a_copied_folders_summary_is_replaced(cli, grid):
    cli("run", path := grid('strategy = "mine"\ngrid.vars.tone = ["a", "b"]'))
    Path("e/.llm-etre.json").unlink()
    numbered_pairs(4)
    cli("run", path)
    assert read_rows("e/summary.csv")[0]["pairs"] == "4"


def test_written_prompts_replace_no_other_file(cli, grid):
    path = grid('strategy = "cot"')
    for _ in range(2):
        cli("run", path, "--write-prompts", "p.jsonl")
    assert not Path("e").exists()
    write("notes.jsonl", "{}")
    assert "--overwrite" in cli("run", path, "--write-prompts", "notes.jsonl", code=2).err
