PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: setup demo test lint mfa bench accuracy

setup: .venv/.with-dev

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One marker file per extra, so that each is installed once.
.venv/.with-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[build,$*]"
	touch $@

demo: setup
	$(BIN)/turnloom demo out/demo

test: setup
	$(BIN)/pytest -q

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

mfa: .mfa/bin/mfa

.mfa/bin/mfa:
	@command -v micromamba >/dev/null || { echo "make mfa needs micromamba: see https://mamba.readthedocs.io"; exit 2; }
	micromamba create --yes --quiet --prefix $(CURDIR)/.mfa --channel conda-forge montreal-forced-aligner=3.3.9

bench: .venv/.with-bench
	$(BIN)/python -m benchmarks.speed --data "$(TURNLOOM_TEST_DATA)"

accuracy: .venv/.with-bench
	$(BIN)/python -m benchmarks.accuracy --data "$(TURNLOOM_TEST_DATA)"
