"""What 6a05f9e wrote still opens, and what its manual shows still works. make_fixtures.py made the files."""

import json
import shlex
import shutil
import zipfile
from pathlib import Path

import pytest
from conftest import DEMO_PAIRS, read_rows, write

from llm_etre._util.files import PACKAGE


@pytest.fixture(autouse=True)
def files(home):
    with zipfile.ZipFile(Path(__file__).with_name("fixtures.zip")) as archive:
        archive.extractall()


@pytest.fixture
def stored(cli):
    """A command whose replies must all be in the store. Their server is gone, so a dry run goes first."""

    def run(*args, code=0):
        model = ("-m", "openai:mock", "--base-url", Path("url").read_text())
        args = args if args[0] == "run" else (args[0], "-s", "classification", *args[1:], *model)
        assert cli(*args, "--dry-run").out.splitlines()[-1].split()[1] == "0"
        return cli(*args, code=code)

    return run


def scores(folder):
    return [
        (row["cell"], row["f1"], row["tokens"], row["state"]) for row in read_rows(f"{folder}/summary.csv")
    ]


def test_a_run_folder_opens_whole_and_buys_nothing_again(cli, stored):
    before, board = scores("exp"), [(r["run"], r["f1"]) for r in read_rows("exp/report/leaderboard.csv")]
    write("exp/report/figures/samples.png", "of an earlier report")
    cli("report", "exp")
    assert [(r["run"], r["f1"]) for r in read_rows("exp/report/leaderboard.csv")] == board
    assert not Path("exp/report/figures/samples.png").exists()
    stored("run", "exp/experiment.toml", "--only", "plain")
    assert scores("exp") == before
    cli("bundle", "exp/experiment.toml", "-o", "run.zip")


def test_a_bundle_replays(cli):
    shutil.rmtree("store")
    cli("replay", "run.zip", "-o", "again")
    assert scores("again") == scores("exp")


def test_a_calibration_applies(stored):
    result = stored("predict", "dev.csv", "-s", "both-orders", "--calibration", "calibration.json")
    assert set(result.column("labelled_data")) == {"calibrated on dev.csv"}


def test_a_checkpoint_predicts_and_knows_its_documents(cli):
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    shapes, metadata = json.loads(Path("shapes.json").read_text())
    save_file(
        {name: torch.randn(shape) for name, shape in shapes.items()}, "checkpoint/model.safetensors", metadata
    )
    assert cli("predict", "long.csv", "-m", "encoder:checkpoint").column("status") == ["ok"] * 6
    write("bare.csv", Path("dev.csv").read_text().replace(".,", ","))
    assert "24 labelled pairs" in cli("predict", "bare.csv", "-m", "encoder:checkpoint", code=2).err


def test_an_unfinished_output_is_finished(stored, monkeypatch):
    monkeypatch.setattr("llm_etre.pipeline.jobs.SERVER_CHUNK", 2)
    assert "resuming after 2 pairs" in stored("predict", "long.csv", "-o", "unfinished.csv").err
    assert [row["doc_id"] for row in read_rows("unfinished.csv")] == [f"p{n}" for n in range(100, 106)]


def test_lone_predictions_are_ours(stored):
    for source, output in [("exp/pairs.csv", "labelled-out.csv")] + [
        ("unlabelled.csv", f"out.{ending}") for ending in ("csv", "jsonl", "tml")
    ]:
        before = Path(output).stat().st_ino
        stored("predict", source, "-o", output)
        assert Path(output).stat().st_ino != before


@pytest.mark.parametrize(
    "edit", [("packed,left,,", "packed,left,BEFORE,"), ("labelled_data", "labelled_data,mine")]
)
def test_predictions_with_a_label_or_column_of_the_users_are_not(stored, edit):
    edited = write("out.csv", Path("out.csv").read_text().replace(*edit)).read_text()
    assert "--overwrite" in stored("predict", "unlabelled.csv", "-o", "out.csv", code=2).err
    assert Path("out.csv").read_text() == edited


@pytest.fixture
def timeline(cli, server):
    return lambda *args, **options: cli(
        "timeline", *args, "-m", "openai:mock", "--base-url", server.url, "-s", "classification", **options
    )


def test_timelines_are_ours(timeline):
    write("notes/a.txt", "The crew <e1>rested</e1> and <e2>sailed</e2>.")
    for ending in ("json", "jsonl", "html", "csv", "tml"):
        timeline("notes/a.txt", "-o", f"timeline.{ending}", "--relations", "relations.csv")
        assert "rested" in Path(f"timeline.{ending}").read_text()
    Path("notes/b.txt").unlink()
    write("site/documents/2-mine.html", "<p>my own page</p>")
    timeline("notes", "-o", "site", "--sheet", "sheet.csv")
    assert sorted(p.name for p in Path("site/documents").iterdir()) == ["1-a.html", "1-a.tml", "2-mine.html"]


def test_timelines_with_a_label_or_column_of_the_users_are_not(timeline):
    write("sheet.csv", Path("sheet.csv").read_text().replace(",,BEFORE", ",AFTER,BEFORE"))
    write("site/events.csv", Path("site/events.csv").read_text().replace("phrase", "phrase,mine"))
    assert "sheet.csv" in timeline("notes", "--sheet", "sheet.csv", code=2).err
    assert "events.csv" in timeline("notes", "-o", "site", code=2).err


# These install, download, or start other programs. The tests of fetching, Ray and training cover ours.
ELSEWHERE = ("data fetch", "--workers")
PAGES = (
    "README",
    "api-models",
    "encoder",
    "experiments",
    "inputs",
    "reports",
    "schemes",
    "strategies",
    "timelines",
)


@pytest.mark.parametrize("page", PAGES)
def test_the_manuals_commands_and_snippets(cli, server, tiny, monkeypatch, page):
    """On tiny models and tables. The page own-data is run as it stands, in test_own_files.py."""
    served = f'model = "openai:mock"\nbase_url = "{server.url}"'
    monkeypatch.setattr("llm_etre.predictors.factory.default_model", lambda _: f"hf:{tiny('t5')}")
    shutil.copytree(PACKAGE / "demo", "llm_etre/demo")
    for name in ("pairs.csv", "my-pairs.csv", "tbdense.csv"):
        shutil.copy(DEMO_PAIRS, name)
    write("story.txt", "She packed her bags and left. On 5 May 2020 he had a call.")
    write(
        "results/table5/experiment.toml",
        f'input = "../../dev.csv"\nstrategy = "classification"\n[models.flan-t5-base]\n{served}',
    )
    base = f'base="{tiny("bert")}"'
    small = {
        "hf:flan-t5-base": f"hf:{tiny('t5')}",
        "hf:smollm2-135m": f"hf:{tiny('llama')}",
        "FacebookAI/roberta-base": str(tiny("bert")),
        "google-bert/bert-base-uncased": str(tiny("bert")),
        "http://localhost:8000/v1": server.url,
        "gpt-5.6-luna": f"gpt-5.6-luna --base-url {server.url} --price 1,6",
        "train tbdense matres": f"train tbdense.csv --base {tiny('bert')}",
        '["tbdense", "matres"], "local_models/default"': f'["tbdense.csv"], "local_models/default", {base}',
        '["tbdense"]': '["tbdense.csv"]',
        "../local_models": "local_models",
        "[0.1, 0.3]": "[0.3]",
        "[0, 1, 2]": "[0]",
        "tbdense:dev": "dev.csv",
        "tbdense:test": "long.csv",
        "dev.csv -o dev.csv": "dev.csv -o exported.csv",
        'write_predictions("dev.csv"': 'write_predictions("predicted.csv"',
        "data stats": "data stats dev.csv",
    }
    if page == "reports":
        cli("run", "results/table5/experiment.toml")
    if page in ("inputs", "schemes"):
        cli(
            "predict",
            "pairs.csv",
            "-m",
            "openai:mock",
            "--base-url",
            server.url,
            "-s",
            "cot",
            "-o",
            "predictions.csv",
        )
        write("theirs.csv", "doc_id,label\np100,before\n")

    ran = 0
    for language, text in json.loads(Path("manual.json").read_text())[f"{page}.md"]:
        for old, new in small.items():
            text = text.replace(old, new)
        if language == "toml" and "[models." in text:
            cli("run", write("experiment.toml", text), "--dry-run")
        elif language == "python":
            exec(text, {})
        for line in text.splitlines() if language == "sh" else ():
            if line.startswith("llm-etre ") and not any(each in line for each in ELSEWHERE):
                if "score check.csv" in line:
                    write("check.csv", Path("check.csv").read_text().replace(",,BEFORE", ",AFTER,BEFORE"))
                cli(*shlex.split(line, comments=True)[1:])
                ran += 1
    assert ran
