PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt
# One process more than two cores, since tests spend much of their time waiting.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-long lint bench scorecard drill

demo: .venv/installed
	$(BIN)/farm submit jobs/quickstart.yaml

test: tools
	$(PYTEST) -m "not long" $(ARGS)

test-long: tools
	$(PYTEST) -m long $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: tools
	$(BIN)/python -m benchmarks $(ARGS)

scorecard: tools
	$(BIN)/python -m scorecard $(ARGS)

drill: .venv/installed-dev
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

# llama-cpp-python builds from source the first time, which takes about ten minutes of CPU.
.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev,llama,postgres]'
	touch .venv/installed $@
