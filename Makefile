PYTHON ?= python3
BIN := .venv/bin
BASE := local_models/base

.PHONY: demo test bench gpu

demo: .venv/installed
	$(BIN)/llm-etre demo

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest -q

# Needs the corpora, and a machine with nothing else to do for nearly two hours.
bench: .venv/installed
	$(BIN)/pip install -q -c constraints.txt -e '.[local,bench]'
	$(BIN)/llm-etre train tbdense matres --base FacebookAI/roberta-base --epochs 2 -o $(BASE)
	for name in features timelines trials; do $(BIN)/python benchmarks/$$name.py $(BASE) || exit; done
	for name in presets local api commands report loading encoder streaming; do $(BIN)/python benchmarks/$$name.py || exit; done

# Needs no corpora, and downloads only the bundled model's base.
gpu: .venv/installed
	$(BIN)/python benchmarks/gpu.py

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.[local,ray,dev]'
	@# Tests read our TimeML with it. Its unused downloader would hold back filelock and rich.
	$(BIN)/pip install -q --no-deps tieval==0.1.11
	touch $@
