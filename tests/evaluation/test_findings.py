"""What a report concludes about seeds, systems and replies that were cut short."""

import json
import re
import shutil
from pathlib import Path

import pytest
from conftest import numbered_pairs, read_rows, write
from mock_server import completion, error, prompt_of

from llm_etre import write_report


@pytest.fixture
def run(cli, server):
    def run(text, pairs=9):
        numbered_pairs(pairs)
        model = f'models.m = {{ model = "openai:m", base_url = "{server.url}" }}'
        return cli("run", write("e.toml", f'input = "pairs.csv"\n{model}\n{text}'))

    return run


def test_seeds_are_no_hypotheses(cli, run, server):
    server.script = lambda body: "after" if "between" in prompt_of(body) else "before"
    run(f'[grid]\nstrategy = ["no-direction", "classification"]\nseed = {list(range(9))}')
    report = write_report("e", reference="m.no-direction.seed-0")
    assert report.tables["effects"][1]["p_holm"] == 2 / 2**9
    board = {row["run"]: row["p_holm"] for row in report.tables["leaderboard"]}
    assert board["m.classification.seed-4"] == 2 / 2**9
    assert "m.classification with F1 100.0 over 9 seeds, tied with the baseline" in cli("report", "e").out


@pytest.mark.parametrize(
    ("documents", "wrong", "ending"),
    [
        (9, 9, '50.0 over the baseline "always AFTER" is significant (p = 0.0039).'),
        (9, 1, "11.1 over other is not significant (p = 1)."),
        (4, 4, '"always AFTER" is not significant, and no lead could be on 4 documents.'),
    ],
)
def test_the_opening_sentence(cli, documents, wrong, ending):
    golds = ["AFTER", "INCLUDES"] * documents
    for name, errors in (("best", 0), ("other", wrong)):
        rows = (f"{i // 2},{g},{'BEFORE' if i // 2 < errors else g}" for i, g in enumerate(golds))
        write(f"runs/{name}.csv", "\n".join(["doc_id,gold,label", *rows]))
    sentence = cli("report", "runs").out.splitlines()[0]
    assert sentence.startswith(
        f"On set ({2 * documents} pairs), the best system is best with F1 100.0; its lead"
    )
    assert sentence.endswith(ending)
    assert Path("runs/report/tables.md").read_text().startswith(sentence)


def test_few_shot_runs_are_grouped_by_seed_and_by_label_order(run):
    labels = ["before", "after", "includes", "vague"]
    for name in "ab":
        rows = (f"A {name}{n} <e1>came</e1> and <e2>went</e2>.,{labels[n % 4]}" for n in range(12))
        write(f"{name}.csv", "\n".join(["text,label", *rows]))
    grid = 'strategy = ["before-first", "before-last"]\nseed = [0, 1, 2]'
    run(f"shots = 2\n[grid]\n{grid}\nexamples = ['a.csv', 'b.csv']")
    tables = write_report("e").tables
    assert [(row["seeds"], row["f1_sd"] is not None) for row in tables["seeds"]] == [(3, True)] * 4
    assert len(tables["label_order"]) == 12


def test_seeds_that_share_one_random_draw_count_once(cli, run, server):
    refusal = {"param": "temperature", "code": "unsupported_value"}
    server.script = lambda body: error(400, "Unsupported value", **refusal) if "temperature" in body else None
    assert "own temperature" in run('strategy = "before-first"\ngrid.seed = [0, 1, 2]').err
    assert "set temperature = 1" in cli("report", "e").out
    assert [(row["seeds"], row["f1_sd"]) for row in read_rows("e/report/seeds.csv")] == [("1", "")]


def test_replies_that_were_cut_short_are_named(cli, run, server):
    server.script = lambda body: (
        completion("Hm", finish="length") if "Ship 1" in prompt_of(body) else "before"
    )
    result = run('strategy = "cot"', 4)
    for text in (result.err, cli("report", "e").out):
        assert re.search(r"m\.cot.*25% of its pairs .*truncated.*max_tokens", text)
    assert "truncated" in result.out.splitlines()[0]
    assert read_rows("e/report/diagnostics.csv")[0]["truncated"] == "25.0"


def test_run_and_report_round_alike(cli, run, server):
    server.script = lambda body: (
        "before" if int(re.search(r"Ship (\d+)", prompt_of(body))[1]) < 59 else "after"
    )
    printed = run('strategy = "before-first"', 111)  # 53.153
    for text in (printed.out, printed.err, cli("report", "e").out):
        assert "53.2" in text and "53.1" not in text
    assert read_rows("e/summary.csv")[0]["f1"] == "53.15"


def test_the_samples_curve_is_the_mean_over_seeds(run):
    run(
        'strategy = "classification"\nsamples = 3\n[grid]\nseed = [0, 1]\nvote = ["majority", "confidence"]',
        30,
    )
    rows = [row for row in write_report("e").tables["samples"] if row["samples"] == 1]
    assert len(rows) == 2 and rows[0]["f1"] != rows[1]["f1"]
    assert [row["f1_mean"] for row in rows] == pytest.approx([(rows[0]["f1"] + rows[1]["f1"]) / 2] * 2)


def test_users_published_figures(cli, run):
    figures = (
        '[[published]]\nname = "Lee 2024"\nf1 = 71.5\n[[published]]\nname = "x"\nf1 = 9\ninput = "other.csv"'
    )
    run(f'strategy = "cot"\n{figures}')
    write("more.toml", '[[published]]\nname = "Kim 2025"\nf1 = 80')
    assert "Lee 2024" in cli("report", "e", "--published", "more.toml").out
    rows = [row for row in read_rows("e/report/leaderboard.csv") if row["state"] == "published"]
    assert [(row["run"], row["f1"]) for row in rows] == [("Kim 2025", "80.0"), ("Lee 2024", "71.5")]
    cli("run", "e.toml", "--limit", 3)
    assert "Lee 2024" not in cli("report", "e/limit-3").out
    assert "no [[published]]" in cli("report", "e", "--published", write("no.toml", ""), code=2).err


def test_a_changed_strategy_gets_no_figure_from_the_paper(cli, server, corpora):
    model = f'models.m = {{ model = "openai:m", base_url = "{server.url}" }}'
    variants = "paper = {}\nwords = { words.BEFORE = 'before' }\ntemplate = { strategy = 'no-direction' }"
    write("no-direction.jinja", "{{ text }} {{ labels }}")
    head = f'input = "tbdense:test"\nprompts = "."\nstrategy = "before-first"\n{model}'
    write("e.toml", f"{head}\n[variants]\n{variants}")
    cli("run", "e.toml")
    board = {row["run"]: row["published_f1"] for row in write_report("e").tables["leaderboard"]}
    assert (board["m.paper"], board["m.words"], board["m.template"]) == (33.4, None, None)


def test_an_encoders_seeds_are_one_system_whatever_thresholds_they_fitted():
    folder = Path(shutil.copytree(Path(__file__).parents[2] / "results" / "table3", "runs"))
    before = write_report(folder, "before").tables["low_data"]
    manifest = json.loads((folder / "manifest.json").read_text())
    for number, cell in enumerate(manifest["cells"].values()):
        cell["predictor"]["equal_threshold"] = number / 100
    (folder / "manifest.json").write_text(json.dumps(manifest))
    assert write_report(folder, "after").tables["low_data"] == before
    assert all(point["f1_sd"] for point in before)
