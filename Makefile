PYTHON ?= python3
BIN := .venv/bin
FRACTION ?= 1

.PHONY: demo test bench model gpu

demo: .venv/installed
	$(BIN)/llm-etre demo

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

# Needs the corpora, and a machine with nothing else to do for nearly two hours.
bench: .venv/installed
	$(BIN)/pip install -q -c constraints.txt -e '.[local,bench]'
	for name in features timelines chronology pages effects presets local commands report loading encoder streaming; do \
		$(BIN)/python benchmarks/$$name.py || exit; done
	@# inspect_ai needs an older python-dateutil than constraints.txt allows, so it has its own environment.
	$(PYTHON) -m venv .venv/inspect
	.venv/inspect/bin/pip install -q inspect-ai openai
	$(BIN)/python benchmarks/api.py --inspect-python "$(CURDIR)/.venv/inspect/bin/python"

# Rebuilds the bundled model, in about an hour on one core. TDG names a copy of the Wikinews source, or else it is fetched.
model: .venv/installed
	$(BIN)/python corpus/wikinews.py $(TDG)
	$(BIN)/llm-etre train corpus/train --dev corpus/dev --base FacebookAI/roberta-base --epochs 4 --batch-tokens 512 \
		--learning-rate 8e-4 --head-learning-rate 1.5e-3 --fraction $(FRACTION) -o local_models/general-$(FRACTION)
	[ $(FRACTION) != 1 ] || cp local_models/general-1/adapter.safetensors local_models/general-1/encoder.json llm_etre/encoder/general/

# Needs no corpora, and downloads only the bundled model's base.
gpu: .venv/installed
	$(BIN)/python benchmarks/gpu.py

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.[local,ray,dev]'
	@# Tests read our TimeML with it. Its unused downloader would hold back filelock and rich.
	$(BIN)/pip install -q --no-deps tieval==0.1.11
	touch $@
