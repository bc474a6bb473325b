PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt
PYTEST := $(BIN)/pytest --dist loadfile --no-loadscope-reorder
# One process more than two cores, since tests on real Ray spend much of their time waiting.
PYTEST_ALL := $(PYTEST) --numprocesses 3

.PHONY: demo quick test test-long lint bench scorecard hardware gpu-check drill

demo: .venv/installed
	$(BIN)/farm submit jobs/quickstart.yaml

quick: .venv/installed-quick
	$(PYTEST) --numprocesses 2 -m "not (slow or long or tools or gpu)" $(ARGS)

test: tools
	$(PYTEST_ALL) -m "not long" $(ARGS)

test-long: tools
	$(PYTEST_ALL) -m long $(ARGS)

lint: .venv/installed-quick
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/deptry farm workers migrations

bench: tools
	$(BIN)/python -m benchmarks $(ARGS)

scorecard: tools
	$(BIN)/python -m scorecard $(ARGS)

hardware: .venv/installed-dev
	$(BIN)/python -m scorecard.hardware $(ARGS)

# With RESULT=FILE, it judges what the bundle wrote.
gpu-check: .venv/installed
	$(BIN)/python -m scorecard.gpu_check $(RESULT) $(ARGS)

drill: .venv/installed-quick
	$(BIN)/python -m tests.drill $(ARGS)

# The real engines and programs that tests and the scorecard use.
.PHONY: tools
export FARM_TEST_VLLM_PYTHON ?= $(CURDIR)/.venv-vllm/bin/python
tools: .venv/installed-dev
	.ci/vllm-env
	if command -v micromamba >/dev/null; then .ci/llama-tools; fi

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

# Wheels only, so it needs no compiler.
.venv/installed-quick: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev,parquet,postgres]'
	touch .venv/installed $@

# llama-cpp-python builds from source the first time, which takes minutes.
.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev,llama,parquet,postgres]'
	touch .venv/installed .venv/installed-quick $@
