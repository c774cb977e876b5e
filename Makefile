PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo lint check test gpu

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

# PARTS narrows it, as in: make gpu PARTS="tests layers"
gpu: .venv/.product
	$(BIN)/pip install --quiet pytest hypothesis
	$(BIN)/python benchmarks/gpu.py $(PARTS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
