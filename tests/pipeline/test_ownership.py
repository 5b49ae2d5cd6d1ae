"""Nothing of the user's is lost, nothing stale is served, and a folder stays inside itself."""

import asyncio
import json
import re
import zipfile
from pathlib import Path

import pytest
from conftest import DEMO_PAIRS, SENTENCE, numbered_pairs, read_rows, write
from mock_server import error
from processes import start

from llm_etre import train_encoder

MARKED = "She <e1>packed</e1> and <e2>left</e2>."


@pytest.fixture
def timeline(cli, server):
    write("notes/a.txt", MARKED)
    write("notes/b.txt", "He <e1>called</e1> and <e2>waited</e2>.")
    model = ("-m", "openai:mock", "--base-url", server.url, "-s", "classification", "--max-wait", 0.01)
    return lambda *args, **options: cli("timeline", *args, *model, **options)


@pytest.fixture
def experiment(server):
    numbered_pairs(4, "exp/pairs.csv")
    write("exp/prompts/own.jinja", "{{ text }} {{ labels }}")
    model = (
        f'[models.m]\nmodel = "openai:mock"\nbase_url = "{server.url}"\nprice = {{ input = 1, output = 1 }}'
    )
    head = 'input = "pairs.csv"\nprompts = "prompts"\ngrid.strategy = ["classification", "own"]'
    return write("exp/experiment.toml", f"{head}\n{model}")


def contents(*paths):
    every = (each for path in map(Path, paths) for each in ([path] if path.is_file() else path.rglob("*")))
    return {path: path.read_bytes() for path in every if path.is_file() and "partial" not in path.name}


def test_a_users_file_is_replaced_only_with_overwrite(cli, ask, timeline, experiment, server):
    table = "id,text,label\n1,<e1>a</e1> <e2>b</e2>,before\n"
    cases = {
        "gold.csv": lambda *a, **k: ask(SENTENCE, "-o", "gold.csv", *a, **k),
        "gold.tml": lambda *a, **k: ask(SENTENCE, "-o", "gold.tml", *a, **k),
        "site/index.html": lambda *a, **k: timeline("notes", "-o", "site", *a, **k),
        "other/documents/2-b.tml": lambda *a, **k: timeline("notes", "-o", "other", *a, **k),
        "t.json": lambda *a, **k: timeline("notes", "-o", "t.json", *a, **k),
        "exp/summary.csv": lambda *a, **k: cli("run", experiment, *a, **k),
        "run/m.own.csv": lambda *a, **k: cli("run", experiment, "-o", "run", *a, **k),
        "paper/labels.csv": lambda *a, **k: cli("report", "exp", "-o", "paper", *a, **k),
        "mine.zip": lambda *a, **k: cli("bundle", experiment, "-o", "mine.zip", *a, **k),
        "export.csv": lambda *a, **k: cli("data", "export", SENTENCE, "-o", "export.csv", *a, **k),
    }
    for name, command in cases.items():
        path, asked = write(name, table), len(server.bodies)
        assert f"{name} exists" in command(code=2).err
        assert (path.read_text(), len(server.bodies)) == (table, asked)
        command("--overwrite")
        assert path.read_bytes() != table.encode()
        if name != "paper/labels.csv":
            command()  # now it is ours


def test_an_edited_output_and_another_kind_of_output_stay(cli, ask, timeline):
    ask(SENTENCE, "-o", "p.csv")
    ask(numbered_pairs(2), "-o", "p.csv")
    ask(SENTENCE, "-o", "p.csv")
    write("p.csv", Path("p.csv").read_text().replace("left,,", "left,AFTER,"))
    timeline("notes", "--sheet", "check.csv")
    write("check.csv", Path("check.csv").read_text().replace(",,BEFORE", ",AFTER,BEFORE"))
    cli("data", "export", "pairs.csv", "-o", "gold.csv")
    before = contents("p.csv", "check.csv", "gold.csv")
    assert "was edited" in ask(SENTENCE, "-o", "p.csv", code=2).err
    timeline("notes", "-o", "check.csv", code=2)
    ask(SENTENCE, "-o", "gold.csv", code=2)
    assert contents("p.csv", "check.csv", "gold.csv") == before


def test_a_report_deletes_only_its_own_files(cli, experiment):
    cli(
        "run", write(experiment, experiment.read_text().replace("\n[models", "\ngrid.seed = [0, 1]\n[models"))
    )
    mine = [write(f"paper/{name}", "a,b\n1,2\n") for name in ("samples.csv", "figures/errors_by_ward.png")]
    cli("report", "exp", "-o", "paper")
    assert Path("paper/seeds.csv").exists()
    for path in Path("exp").glob("*seed-1.csv"):
        path.unlink()
    cli("report", "exp", "-o", "paper")
    assert not Path("paper/seeds.csv").exists()
    assert [path.read_text() for path in mine] == ["a,b\n1,2\n"] * 2


@pytest.mark.parametrize("failure", [400, 401, "cost"])
def test_a_rerun_that_fails_leaves_the_complete_result(cli, ask, timeline, experiment, server, failure):
    commands = [
        lambda *a, **k: ask("exp/pairs.csv", "-o", "p.csv", "--price", "1,1", *a, **k),
        lambda *a, **k: ask("exp/pairs.csv", "-o", "p.tml", "--price", "1,1", *a, **k),
        lambda *a, **k: timeline("notes", "-o", "site", "--price", "1,1", *a, **k),
        lambda *a, **k: cli("run", experiment, *a, **k),
    ]
    for command in commands:
        command()
    kept = (
        "p.csv",
        "p",
        "site/documents",
        "site/events.csv",
        "exp/summary.csv",
        "exp/m.own.csv",
        "exp/details",
    )
    before = contents(*kept)
    if failure != "cost":
        server.script = lambda body: (
            error(failure) if "Ship 3" in str(body) or "called" in str(body) else None
        )
    for command in commands:
        command("--no-store", *["--max-cost", 0.0001] * (failure == "cost"), code=1)
    assert contents(*kept) == before
    server.script = lambda body: None
    for command in commands:
        command("--no-store")
    assert not list(Path().rglob("*.partial"))


def test_an_incomplete_result_gives_way_to_a_better_one(ask, server):
    for failing, missing in (("Ship [12]", 2), ("Ship 2", 1), ("Ship [12]", 1)):
        server.script = lambda body, failing=failing: error(400) if re.search(failing, str(body)) else None
        ask(numbered_pairs(4), "-s", "classification", "-o", "p.csv", "--no-store", code=1)
        assert [row["status"] for row in read_rows("p.csv")].count("error") == missing


def test_a_timeline_says_that_its_requests_failed(timeline, server):
    server.script = lambda body: error(400) if "called" in str(body) else None
    timeline("notes", "-o", "t.json", code=1)
    assert [(t["complete"], t["unanswered"]) for t in json.loads(Path("t.json").read_text())] == [
        (True, 0),
        (False, 2),  # its passage and its pair
    ]
    timeline("notes", "-o", "site", code=1)
    assert ["Incomplete" in Path(f"site/documents/{n}.html").read_text() for n in ("1-a", "2-b")] == [
        False,
        True,
    ]
    assert Path("site/index.html").read_text().count("(incomplete)") == 1


@pytest.mark.parametrize("name", ["My Note", "Case notes from March", "data/My Notes", "My Notes."])
def test_a_mistyped_name_is_no_text(timeline, name):
    Path("notes").rename("My Notes")
    assert "no such file or folder" in timeline(name, "-o", "site", code=2).err
    timeline("She packed and left.", "-o", "site")


def test_a_removed_document_leaves_the_output(timeline, ask):
    timeline("notes", "-o", "site")
    ask("notes", "-o", "export.tml")
    Path("notes/a.txt").unlink()
    write("site/documents/mine.html", "mine")
    timeline("notes", "-o", "site")
    ask("notes", "-o", "export")
    assert not [path for path, data in contents("site", "export").items() if b"packed" in data]
    assert Path("site/documents/mine.html").exists()


def test_a_file_that_comes_or_goes_during_a_run(timeline, server, monkeypatch):
    monkeypatch.setattr("llm_etre.pipeline.jobs.SERVER_CHUNK", 1)
    write("notes/later/c.txt", MARKED)
    server.script = lambda body: write("notes/later/d.txt", MARKED) and None
    timeline("notes", "-o", "t.json")
    assert [each["doc_id"] for each in json.loads(Path("t.json").read_text())] == ["a", "b", "later/c"]
    before = contents("t.json")
    server.script = lambda body: Path("notes/later/d.txt").unlink(missing_ok=True)
    assert "input changed" in timeline("notes", "-o", "t.json", "--no-store", code=1).err
    assert contents("t.json") == before


def test_two_processes_keep_each_others_cells(experiment, server):
    async def together(body):
        while len(server.bodies) < 2:
            await asyncio.sleep(0.01)  # until both processes have read the folder and are asking

    server.script = together
    write("exp/pairs.csv", f'text,label\n"{SENTENCE}",before\n')
    for process in [start("run", experiment, "--only", name) for name in ("classification", "own")]:
        assert process.wait(timeout=100) == 0, process.communicate()
    assert [row["state"] for row in read_rows("exp/summary.csv")] == ["complete"] * 3


def test_an_unwritable_output_is_found_before_any_request(cli, ask, timeline, experiment, server):
    write("file", "x")
    Path("run/m.own.csv").mkdir(parents=True)
    for result in (
        ask(SENTENCE, "-o", "file/p.csv", "--batch", code=2),
        ask(SENTENCE, "-o", "file/p.tml", code=2),
        ask(SENTENCE, "-o", "x" * 300 + ".csv", code=2),
        timeline("notes", "--sheet", "file/s.csv", code=2),
        cli("run", experiment, "-o", "run", code=2),
    ):
        assert "cannot write" in result.err
    assert not server.bodies


def test_skipped_files_are_named(timeline):
    for name in ("x.doc", "y.jpg", "z.msg"):
        write(f"notes/{name}", "text")
    Path("notes/linked.txt").symlink_to(write("secret.txt", MARKED).resolve())
    result = timeline("notes", "-o", "t.json")
    assert [result.err.count(name) for name in ("x.doc", "y.jpg", "z.msg", "linked.txt")] == [1] * 4
    assert len(json.loads(Path("t.json").read_text())) == 2


@pytest.mark.parametrize(
    "name", ["summary.csv", "manifest.json", "m.own.csv", "m.own.csv.partial", "details"]
)
def test_no_write_follows_a_link(cli, experiment, name):
    outside = write("outside/file", "")
    Path("exp", name).symlink_to((outside.parent if name == "details" else outside).resolve())
    cli("run", experiment, code=2)
    assert contents("outside") == {outside: b""}


def test_a_manifest_or_a_link_leads_no_deletion_or_read_out_of_the_folder(cli, experiment):
    cli("run", experiment)
    cli("report", "exp")
    kept = write("kept.csv", Path("exp/report/labels.csv").read_text())
    manifest = json.loads(Path("exp/report/.llm-etre.json").read_text())
    manifest["files"]["../../kept.csv"] = manifest["files"]["labels.csv"]
    write("exp/report/.llm-etre.json", json.dumps(manifest))
    cli("report", "exp")
    assert kept.exists()
    Path("exp/pairs.csv").rename("private.csv")
    Path("exp/pairs.csv").symlink_to(Path("private.csv").resolve())
    assert "link out of" in cli("run", experiment, code=2).err


def test_an_edited_template_is_not_passed_over(cli, experiment):
    cli("run", experiment)
    write("exp/prompts/own.jinja", "Now: {{ text }} {{ labels }}")
    assert "m.own have changed" in cli("bundle", experiment, "-o", "b.zip", code=2).err
    assert "Outdated" in cli("report", "exp").out
    states = {row["run"]: row["state"] for row in read_rows("exp/report/leaderboard.csv")}
    assert (states["m.own"], states["m.classification"]) == ("outdated", "complete")


def test_a_bundle_holds_and_lists_just_what_the_run_read(cli, experiment):
    import openpyxl

    book = openpyxl.Workbook()
    for row in (["text", "label"], [MARKED, "before"], ["An <e1>unread</e1> <e2>row</e2>.", "after"]):
        book.active.append(row)
    book.create_sheet("hidden").append(["salaries"])
    book.save("exp/pairs.xlsx")
    words = ("alpha", "bravo", "delta")
    write("exp/shots.csv", "text,label,note\n" + "".join(f"{w} {MARKED},before,private\n" for w in words))
    head = 'input = "pairs.xlsx"\nlimit = 1\nexamples = "shots.csv"\nshots = 1'
    cli("run", write(experiment, experiment.read_text().replace('input = "pairs.csv"', head)))
    listed = cli("bundle", experiment, "-o", "b.zip").err
    with zipfile.ZipFile("b.zip") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    text = b"".join(members.values()).decode()
    assert [word in text for word in ("packed", "unread", "salaries", "private")] == [
        True,
        False,
        False,
        False,
    ]
    assert sum(word in text for word in words) == 1
    assert all(name in listed for name in members.keys() - {"bundle.json"})
    cli("replay", "b.zip", "-o", "again")
    assert read_rows("again/summary.csv") == read_rows("exp/summary.csv")

    index = json.loads(members["bundle.json"])
    del index["cells"]["m.own"]["backend"]["identity"], index["limit"]
    with zipfile.ZipFile("broken.zip", "w") as archive:
        for name, data in (members | {"bundle.json": json.dumps(index)}).items():
            archive.writestr(name, data)
    assert "lacks the key 'limit'" in cli("replay", "broken.zip", "-o", "broken", code=2).err


def test_an_encoders_cell_follows_its_ids_columns_weights_and_code(cli, tiny, monkeypatch):
    train_encoder(DEMO_PAIRS, "model", base=str(tiny("bert")), epochs=1)
    write("e.toml", 'input = "pairs.csv"\nmodels.m.model = "encoder:model"')

    def is_predicted(header, row):
        write("pairs.csv", f"{header}\n{row},{MARKED}\n")
        return "m.encoder:" in cli("run", "e.toml").err

    assert is_predicted("id,text", "a") and not is_predicted("id,text", "a")
    assert is_predicted("id,text", "b") and is_predicted("id,ward,text", "b,B2")
    assert [(row["doc_id"], row["ward"]) for row in read_rows("e/m.encoder.csv")] == [("b", "B2")]
    other = train_encoder(DEMO_PAIRS, "other", base=str(tiny("bert")), epochs=1, seed=1).folder
    (other / "model.safetensors").replace("model/model.safetensors")
    assert is_predicted("id,ward,text", "b,B2")
    monkeypatch.setattr("llm_etre.experiments.runner.code_fingerprint", lambda: "with another default")
    assert is_predicted("id,ward,text", "b,B2")

    write("bare.csv", DEMO_PAIRS.read_text().replace(".,", ",").replace('.",', '",').upper())
    assert "--allow-leak" in cli("predict", "bare.csv", "-m", "encoder:model", code=2).err


def test_a_grid_over_schemes_trains_in_each(cli, tiny):
    numbered_pairs(30, "train.csv")
    model = f'[models.m]\ntrain = ["train.csv"]\nrecipe = {{ base = "{tiny("bert")}", epochs = 1 }}'
    cli("run", write("e.toml", f'input = "{MARKED}"\ngrid.scheme = ["tbdense", "matres"]\n{model}'))
    checkpoints = [json.loads(path.read_text()) for path in Path("checkpoints").glob("*/encoder.json")]
    assert sorted(each["schemes"][0]["name"] for each in checkpoints) == ["matres", "tbdense"]


def test_pins_follow_their_words(timeline):
    write("pins.csv", "event1_id,event2_id,event1,event2,label\ne2,e1,left,packed,before\n")

    def pinned(text, **options):
        result = timeline(write("s.txt", text), "--pins", "pins.csv", "--relations", "r.csv", **options)
        return (
            result.err
            if result.code
            else [(r["event1"], r["event2"]) for r in read_rows("r.csv") if r["source"] == "pin"]
        )

    assert (
        pinned(MARKED)
        == pinned("She <e1>woke</e1>, <e2>packed</e2> and <e3>left</e3>.")
        == [("left", "packed")]
    )
    assert "'left', which is no longer e2" in pinned("She <e1>packed</e1> and <e2>slept</e2>.", code=2)
