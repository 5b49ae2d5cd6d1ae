"""Writes fixtures.zip. Run it with a checkout of 6a05f9e, and that checkout's tests/, on PYTHONPATH."""

import json
import os
import re
import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from unittest.mock import patch

import tiny_models
from mock_server import MockServer, error
from safetensors import safe_open
from safetensors.torch import load_file

import llm_etre
from llm_etre.cli import main

CHECKOUT, TARGET = Path(llm_etre.__file__).parents[1], Path(__file__).resolve().with_name("fixtures")
EXPERIMENT = """input = "pairs.csv"
[models.mock]
model = "openai:mock"
base_url = "{url}"
[variants]
plain = {{ strategy = "classification" }}
shots = {{ strategy = "classification", examples = "examples.csv", shots = 2 }}
"""


def cli(*args):
    with suppress(SystemExit):
        main([str(arg) for arg in args])


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def ships(numbers):
    rows = (
        f"p{n},Ship {n} <e1>docked</e1> and <e2>sailed</e2>.,{('before', 'after')[n % 2]},B\n"
        for n in numbers
    )
    return "id,text,label,ward\n" + "".join(rows)


with (
    tempfile.TemporaryDirectory() as scratch,
    tempfile.TemporaryDirectory() as models,
    MockServer() as server,
):
    os.chdir(scratch)
    os.environ.update(LLM_ETRE_STORE="store", LLM_ETRE_DATA="none", LLM_ETRE_CONFIG="none")
    model = ("-m", "openai:mock", "--base-url", server.url, "-s", "classification")
    write("url", server.url)
    write("exp/pairs.csv", ships(range(6)))
    write("exp/examples.csv", ships(range(10, 14)))
    write("exp/experiment.toml", EXPERIMENT.format(url=server.url))
    write("unlabelled.csv", "id,text\na,She <e1>packed</e1> and <e2>left</e2>.\n")
    write("notes/a.txt", "She packed and left.")
    write("notes/b.txt", "He called and waited.")
    write("dev.csv", ships(range(20, 44)))

    cli("run", "exp/experiment.toml")
    cli("report", "exp")
    for figure in Path("exp/report/figures").iterdir():
        figure.write_bytes(figure.read_bytes()[:20])
    page = Path("exp/report/details/report.html")
    page.write_text(re.sub(r"base64,[^\"']+", "base64,", page.read_text()))
    cli("bundle", "exp/experiment.toml", "-o", "run.zip")
    cli("predict", "exp/pairs.csv", *model, "-o", "labelled-out.csv")
    for ending in ("csv", "jsonl", "tml"):
        cli("predict", "unlabelled.csv", *model, "-o", f"out.{ending}")
    cli("timeline", "notes", *model, "-o", "site", "--sheet", "sheet.csv")
    for ending in ("json", "jsonl", "html", "csv", "tml"):
        cli("timeline", "notes/a.txt", *model, "-o", f"timeline.{ending}", "--relations", "relations.csv")
    cli("calibrate", "dev.csv", *model[:4], "-s", "both-orders", "-o", "calibration.json")

    write("long.csv", ships(range(100, 106)))
    server.script = lambda body: error(401) if "Ship 103" in str(body) else None
    with patch("llm_etre.streaming.jobs.SERVER_CHUNK", 2):
        cli("predict", "long.csv", *model, "-o", "unfinished.csv")
    server.script = lambda body: None
    cli("predict", "long.csv", *model)

    # The checkpoint keeps only its weights' shapes.
    base = tiny_models.save("bert", Path(models, "bert"))
    cli("train", "dev.csv", "--dev", "exp/pairs.csv", "--base", base, "--epochs", 1, "-o", "checkpoint")
    weights = Path("checkpoint/model.safetensors")
    with safe_open(weights, "pt") as file:
        shapes = {name: list(each.shape) for name, each in load_file(weights).items()}
        write("shapes.json", json.dumps([shapes, file.metadata()]))
    weights.unlink()

    pages = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
    blocks = {page.name: re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL) for page in pages}
    write("manual.json", json.dumps(blocks, indent=1))
    with closing(sqlite3.connect("store/replies.sqlite")) as db:
        db.execute("VACUUM")
    shutil.make_archive(str(TARGET), "zip", scratch)
