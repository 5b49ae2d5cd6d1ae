"""Votes and cascades: choose their settings on dev, then run them on test.

python benchmarks/ensembles.py [tbdense] [matres]

It runs results/ensembles/dev.toml, and writes and runs CORPUS-test.toml beside it.
"""

import json
import sys
from pathlib import Path

import common  # noqa: F401 - tunes the process

from llm_etre import run_experiment, write_report
from llm_etre._util.settings import read_toml
from llm_etre.experiments.grid import load_experiment

FOLDER = Path(__file__).parents[1] / "results" / "ensembles"
NEAR = 0.2  # F1. Of a cascade's settings so near its best, the cheapest is chosen.

models = read_toml(FOLDER / "dev.toml")["models"]
cells = {cell.name: cell for cell in load_experiment(FOLDER / "dev.toml").cells}

for corpus in sys.argv[1:] or ["tbdense", "matres"]:
    rows = run_experiment(FOLDER / "dev.toml", only=f"input={corpus}:dev").rows
    lines = [f'description = "With the settings that did best on {corpus}:dev"', f'input = "{corpus}:test"']
    for name, table in models.items():
        own = [row for row in rows if (row["model"], row["input"]) == (name, f"{corpus}:dev")]
        least = max(row["f1"] for row in own) - NEAR * ("cascade" in table)
        best = min((row for row in own if row["f1"] >= least), key=lambda row: row["tokens"])
        levels = cells[best["cell"]].levels
        chosen = {key: level.value for key, level in levels.items() if key not in ("model", "input")}
        print(f"{corpus}:dev  {name:28} F1 {best['f1']:.1f}  {best['tokens']:7} tokens  {chosen or ''}")
        lines += ["", f"[models.{name}]", *(f"{k} = {json.dumps(v)}" for k, v in (table | chosen).items())]
    (path := FOLDER / f"{corpus}-test.toml").write_text("\n".join(lines) + "\n")
    folder = run_experiment(path).folder
    report = write_report(folder, reference="general.encoder")
    for row in report.tables["cost"]:
        print(f"{corpus}:test {row['runs']:28} F1 {row['f1']:.1f}  {row['tokens']:7.0f} tokens")
    print(*report.findings, flush=True)
