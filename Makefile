PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo lint check test

demo: .venv/.product
	$(BIN)/hyperstrip compare

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

check: lint
	$(BIN)/pytest --quiet -m "not slow and not gpu"

test: lint
	$(BIN)/pytest

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
