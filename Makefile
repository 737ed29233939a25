PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test bench docs

demo: $(VENV)/installed-demo
	$(BIN)/hypermargin demo --overwrite

test: $(VENV)/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n 2

bench: $(VENV)/installed-bench
	$(BIN)/python benchmarks/svm.py

docs: $(VENV)/installed-docs
	$(BIN)/python docs/build_api.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
