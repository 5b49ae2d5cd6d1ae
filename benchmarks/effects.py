"""A grid of 1,500 cells: the wait for its first request, and the time to its table of effects.

python benchmarks/effects.py [PAIRS]      (1,427 by default, in nine uneven documents, as in TB-Dense test)
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import measured, timed
from mock_server import MockServer

from llm_etre import Prediction, load_corpus, write_predictions
from llm_etre.evaluation.effects import effects
from llm_etre.evaluation.runs import read_comparisons
from llm_etre.experiments.grid import load_experiment

PAIRS = int(sys.argv[1]) if sys.argv[1:] else 1427
LABELS = ["BEFORE", "AFTER", "INCLUDES", "IS_INCLUDED", "SIMULTANEOUS", "VAGUE"]
SHARES = np.array([410, 280, 230, 160, 120, 90, 70, 42, 25]) / 1427
EXPERIMENT = """
input = "pairs.csv"
prompts = "."
strategy = "ask"
models.m = {{ model = "openai:m", base_url = "{url}", price = {{ input = 0.0001, output = 0.0001 }} }}

[grid]
vars.tone = ["a", "b", "c", "d", "e"]
vars.role = ["a", "b", "c", "d", "e"]
context = [0, 1, 2, 3, 4]
label_order = ["shuffled", "scheme"]
markers = [["[", "]", "[", "]"], ["", "", "", ""]]
seed = [0, 1, 2]
"""


def first_request(path, server):
    """The price makes it estimate the cost first, as a paid run does."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "llm_etre", "run", path, "-o", path.parent / "started"]
    with subprocess.Popen(command) as process:
        while not server.bodies and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    return time.perf_counter() - started if server.bodies else sys.exit("the run sent no request")


def simulated_run(path, rng):
    """The folder that the grid would write, if only tone `b` mattered."""
    corpus, folder, cells = load_corpus(path.parent / "pairs.csv"), path.parent / "run", {}
    answers = [Prediction(pair, corpus.scheme, "?", probabilities={"?": 0.5}) for pair in corpus.pairs]
    write_predictions(path.parent / "pattern.csv", answers, corpus)
    pattern = (path.parent / "pattern.csv").read_text().replace(",?,ok,0.5,", ",%s,ok,%.4f,")
    folder.mkdir()
    for cell in load_experiment(path).cells:
        is_right = rng.random(PAIRS) < 0.4 + 0.05 * (cell.levels["vars.tone"].label == "b")
        labels = np.where(is_right, corpus.labels, rng.choice(LABELS, PAIRS)).tolist()
        values = (value for row in zip(labels, rng.random(PAIRS), strict=True) for value in row)
        (folder / f"{cell.name}.csv").write_text(pattern % tuple(values))
        cells[cell.name] = {
            "scheme": corpus.scheme.describe(),
            "predictor": {"seed": cell.settings.seed},
            "levels": {key: [level.rank, level.label] for key, level in cell.levels.items()},
        }
    (folder / "manifest.json").write_text(json.dumps({"cells": cells}))
    return folder, len(cells)


with tempfile.TemporaryDirectory() as scratch, MockServer() as server:
    os.environ |= {f"LLM_ETRE_{name}": f"{scratch}/{name}" for name in ("STORE", "OUTPUTS")}
    rng, path = np.random.default_rng(0), Path(scratch, "experiment.toml")
    rows = [
        f"d{document},Ship {number} <e1>docked</e1> at noon and then <e2>sailed</e2>.,{rng.choice(LABELS)}"
        for number, document in enumerate(np.sort(rng.choice(9, PAIRS, p=SHARES)))
    ]
    Path(scratch, "pairs.csv").write_text("\n".join(["id,text,label", *rows]))
    Path(scratch, "ask.jinja").write_text("{{ role }} {{ tone }} {{ text }} {{ labels | join(', ') }}")
    path.write_text(EXPERIMENT.format(url=server.url))
    print(f"first request: {first_request(path, server):.1f} s", flush=True)

    folder, count = simulated_run(path, rng)
    [comparison], reading = timed(lambda: read_comparisons(folder))
    found, computing = timed(lambda: effects(comparison))
    print(
        f"effects of {count} cells: {reading + computing:.1f} s, of which reading {reading:.1f}", flush=True
    )
    print("the planted effect:", *found.main.cells[1], flush=True)
    _, seconds, peak = measured("-m", "llm_etre", "report", folder)
    print(f"the whole report: {seconds:.1f} s, {peak:.0f} MB")
