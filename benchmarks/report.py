"""`llm-etre report` on 20 runs of TB-Dense test, and on ten times as many, with prompts and replies.

python benchmarks/report.py      (the runs are of Table 5's strategies, on a loopback server)
"""

import itertools
import json
import os
import shutil
import tempfile
from pathlib import Path

from common import measured
from mock_server import MockServer, normal, prompt_of

from llm_etre import run_experiment

EXPERIMENT = (Path(__file__).parents[1] / "results" / "table5" / "experiment.toml").read_text()


def answer(body):
    """With a count of tokens that does not look like a prompt cut short."""
    return normal(body) | {"usage": {"prompt_tokens": len(prompt_of(body)) // 4, "completion_tokens": 2}}


with tempfile.TemporaryDirectory() as scratch, MockServer() as server:
    os.environ |= {f"LLM_ETRE_{name}": f"{scratch}/{name}" for name in ("STORE", "OUTPUTS")}
    server.script = answer
    path = Path(scratch, "experiment.toml")
    path.write_text(EXPERIMENT.replace('"hf:google/flan-t5-base"', f'"openai:m"\nbase_url = "{server.url}"'))
    source = run_experiment(path, Path(scratch, "source")).folder
    manifest = json.loads((source / "manifest.json").read_text())
    for count in (20, 200):
        folder, cells = Path(scratch, str(count)), {}
        (folder / "details").mkdir(parents=True)
        for number, (cell, entry) in zip(range(count), itertools.cycle(manifest["cells"].items())):
            cells[name := f"{cell}.seed-{number}"] = entry
            for pattern in ("{}.csv", "details/{}.jsonl"):
                shutil.copyfile(source / pattern.format(cell), folder / pattern.format(name))
        (folder / "manifest.json").write_text(json.dumps(manifest | {"cells": cells}))
        _, seconds, peak = measured("-m", "llm_etre", "report", folder)
        size = (folder / "report" / "details" / "report.html").stat().st_size / 1e6
        print(f"{count} runs: {seconds:.1f} s, {peak:.0f} MB, a page of {size:.0f} MB", flush=True)
