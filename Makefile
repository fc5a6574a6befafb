PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

# The engine's tests, less the slowest files: under four minutes of CPU.
QUICK := $(addprefix tests/,core engine drift slices control feedback rollouts tasks commands groups \
	fleet/test_causes.py fleet/test_series.py fleet/test_forwards.py \
	project/test_layout.py languages/test_schemas.py)
SLOW := tests/engine/test_properties.py tests/slices/test_accepting.py

.PHONY: demo quick test lint runbook

demo: .venv/product
	$(BIN)/trimtab demo

quick: .venv/dev
	$(BIN)/python -m pytest --numprocesses auto --dist loadfile -m 'not servers' \
		$(QUICK) $(addprefix --ignore ,$(SLOW))

test: .venv/dev
	$(BIN)/python -m pytest --numprocesses 3 --dist loadfile

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

runbook: .venv/product
	$(BIN)/python -m trimtab.alerts.runbook > docs/runbook.md

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Trimtab needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@ .venv/product
