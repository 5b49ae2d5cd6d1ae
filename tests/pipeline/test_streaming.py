import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from conftest import DEMO_PAIRS, numbered_pairs, read_rows, write
from mock_server import error
from processes import start, wait_until

from llm_etre import train_encoder
from llm_etre.pipeline.pairs import PairJob
from llm_etre.timeline.job import TimelineJob


@pytest.fixture(scope="module")
def encoder(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    train_encoder(DEMO_PAIRS, folder, base=str(tiny("bert")), epochs=10, head_learning_rate=0.01)
    return f"encoder:{folder}"


def stories(count):
    text = "On 2020-01-0{} ship {} docked. The crew rested and left."
    lines = (json.dumps({"id": f"s{n}", "text": text.format(n % 9 + 1, n)}) for n in range(count))
    return write("stories.jsonl", "\n".join(lines))


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def interrupt(monkeypatch, job, at):
    """Returns the chunks that are worked on."""
    call, calls = job.__call__, []

    def dying(self, chunk):
        calls.append(chunk)
        if len(calls) == at:
            raise KeyboardInterrupt
        return call(self, chunk)

    monkeypatch.setattr("llm_etre.pipeline.jobs.LOCAL_CHUNK", 10)
    monkeypatch.setattr(job, "__call__", dying)
    return calls


def test_predictions_are_written_as_they_finish_and_resumed(cli, encoder, monkeypatch):
    calls = interrupt(monkeypatch, PairJob, at=3)
    command = ("predict", numbered_pairs(50), "-m", encoder, "-o")
    cli(*command, "a/p.csv", "--limit", 1)
    calls.clear()
    cli(*command, "a/p.csv", code=130)
    assert (len(read_rows("a/p.csv")), len(read_rows("a/p.csv.partial"))) == (1, 20)
    with Path("a/p.csv.partial").open("a") as file:
        file.write("half a ro")
    resumed = cli(*command, "a/p.csv")
    assert len(calls) == 5 + 1
    assert resumed.err.splitlines()[-1] == cli(*command, "b/p.csv").err.splitlines()[-1]
    assert files("a") == files("b")


@pytest.mark.parametrize("change", ["input", "settings"])
def test_other_work_is_not_resumed(cli, encoder, monkeypatch, change):
    calls = interrupt(monkeypatch, PairJob, at=3)
    cli("predict", numbered_pairs(50), "-m", encoder, "-o", "p.csv", code=130)
    if change == "input":
        write("pairs.csv", Path("pairs.csv").read_text().replace("Ship 3 ", "Boat 3 "))
    cli(
        "predict",
        "pairs.csv",
        "-m",
        encoder,
        "-o",
        "p.csv",
        *["--decoding", "argmax"] * (change == "settings"),
    )
    assert (len(calls), len(read_rows("p.csv"))) == (3 + 5, 50)


def test_a_file_that_moves_between_subfolders_starts_the_run_over(cli, encoder, monkeypatch):
    interrupt(monkeypatch, PairJob, at=3)
    Path("in/a").mkdir(parents=True)
    Path(numbered_pairs(50)).rename("in/a/pairs.csv")
    cli("predict", "in", "-m", encoder, "-o", "p.csv", code=130)
    Path("in/a").rename("in/b")
    assert "resuming" not in cli("predict", "in", "-m", encoder, "-o", "p.csv").err


@pytest.mark.parametrize("name", ["folder", "all.json"])
def test_timelines_are_resumed(cli, encoder, monkeypatch, name):
    calls = interrupt(monkeypatch, TimelineJob, at=3)

    def run(folder, code=0):
        cli(
            "timeline",
            stories(10),
            "-m",
            encoder,
            "-o",
            f"{folder}/{name}",
            "--sheet",
            f"{folder}/s.csv",
            code=code,
        )

    run("a", code=130)
    run("a")
    assert len(calls) == 5 + 1
    run("b")
    assert files("a") == files("b")


def test_a_stop_keeps_the_finished_chunks_and_a_large_run_is_approved_as_a_whole(ask, server, monkeypatch):
    monkeypatch.setattr("llm_etre.pipeline.jobs.SERVER_CHUNK", 10)
    command = (numbered_pairs(40), "-s", "classification", "-o", "p.csv")
    assert "40 requests" in ask(*command, "--price", "300,300", code=2).err
    server.script = lambda body: error(429, type="insufficient_quota") if len(server.bodies) > 25 else None
    assert "p.csv.partial" in ask(*command, code=1).err
    server.script = lambda body: None
    assert "resuming after 20" in ask(*command).err
    assert [row["status"] for row in read_rows("p.csv")] == ["ok"] * 40


def workers_of(process):
    """Its own Ray's workers: the descendants of that process alone."""
    listing = subprocess.run(["ps", "-eo", "pid=,ppid=,args="], capture_output=True, text=True, check=True)
    rows = [line.split(maxsplit=2) for line in listing.stdout.splitlines()]
    family = {str(process.pid)}
    for _ in range(3):
        family |= {pid for pid, parent, _ in rows if parent in family}
    assert not [args for pid, _, args in rows if pid in family and "dashboard.py" in args]
    return [int(pid) for pid, _, args in rows if pid in family and args.startswith("ray::_Worker")]


@pytest.mark.parametrize("command", ["predict", "timeline"])
def test_two_ray_workers_equal_one_process_also_when_one_is_killed(cli, encoder, command):
    pytest.importorskip("ray", reason='needs the "ray" extra')
    source, name = (numbered_pairs(9000), "out.csv") if command == "predict" else (stories(1500), "out.jsonl")
    cli(command, source, "-m", encoder, "-o", f"one/{name}")
    process = start(command, source, "-m", encoder, "-o", f"two/{name}", "--workers", 2)
    partial = Path(f"two/{name}.partial")
    wait_until(lambda: partial.exists() and partial.stat().st_size, process)
    process.send_signal(signal.SIGSTOP)  # or it might finish while we look
    try:
        first, _ = workers_of(process)
        os.kill(first, signal.SIGKILL)
        assert partial.stat().st_size < Path(f"one/{name}").stat().st_size / 2
    finally:
        process.send_signal(signal.SIGCONT)
    assert process.wait(timeout=200) == 0, process.communicate()
    assert files("one") == files("two")


def test_a_server_that_changes_its_model_between_commands_is_noticed(cli, ask, server, monkeypatch):
    monkeypatch.setattr("llm_etre.pipeline.jobs.SERVER_CHUNK", 1)
    command = (numbered_pairs(4), "-s", "classification", "-o", "p.csv")
    model = f'[models.m]\nmodel = "openai:other"\nbase_url = "{server.url}"'
    write("e.toml", f'input = "pairs.csv"\ngrid.strategy = ["classification", "cot"]\n{model}')
    server.model = "old"
    cli("run", "e.toml", "--only", "cot")
    server.script = lambda body: error(401) if "Ship 2" in str(body) or "Ship 3" in str(body) else None
    ask(*command, code=1)
    server.model, server.script = "new", lambda body: None
    assert "old and new" in ask(*command, code=1).err
    ask(*command, "--allow-mixed-models")
    assert "new and old" in cli("run", "e.toml", "--only", "classification", code=1).err
