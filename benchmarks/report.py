"""`llm-etre report` on 20 runs of TB-Dense test, and on ten times as many, with prompts and replies.

python benchmarks/report.py      (it runs results/table5 first, from the store if it can)
"""

import itertools
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from llm_etre import run_experiment

with tempfile.TemporaryDirectory() as scratch:
    source = run_experiment(Path(__file__).parents[1] / "results" / "table5", Path(scratch, "source")).folder
    manifest = json.loads((source / "manifest.json").read_text())
    for count in (20, 200):
        folder, cells = Path(scratch, str(count)), {}
        (folder / "details").mkdir(parents=True)
        for number, (cell, entry) in zip(range(count), itertools.cycle(manifest["cells"].items())):
            cells[name := f"{cell}.seed-{number}"] = entry
            for pattern in ("{}.csv", "details/{}.jsonl"):
                shutil.copyfile(source / pattern.format(cell), folder / pattern.format(name))
        (folder / "manifest.json").write_text(json.dumps(manifest | {"cells": cells}))
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "llm_etre", "report", folder], check=True, capture_output=True)
        size = (folder / "report" / "details" / "report.html").stat().st_size / 1e6
        print(f"{count} runs: {time.perf_counter() - started:.1f} s, a page of {size:.0f} MB", flush=True)
