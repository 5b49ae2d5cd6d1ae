PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench gpu

demo: .venv/installed
	$(BIN)/llm-etre demo

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest -q

# Needs the corpora, and a machine with nothing else to do.
bench: .venv/installed
	$(BIN)/pip install -q -c constraints.txt -e '.[local,bench]'
	for name in features local api commands report loading streaming; do $(BIN)/python benchmarks/$$name.py || exit; done

# Needs no network and no corpora.
gpu: .venv/installed
	$(BIN)/python benchmarks/gpu.py

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.[local,ray,dev]'
	@# Tests read our TimeML with it. Its unused downloader would hold back filelock and rich.
	$(BIN)/pip install -q --no-deps tieval==0.1.11
	touch $@
