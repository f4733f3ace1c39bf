# Without make, as on Windows, README.md gives the same steps as plain commands.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile -c constraints.txt --config-settings editable_mode=strict
# Bytecode is written as modules are first used. Without it, each command would compile them again.
unexport PYTHONDONTWRITEBYTECODE
# A strict editable install lists its files, so a new one needs another install.
FOLDERS := $(shell find analysis cli core features models service streams -type f ! -name '*.pyc' ! -name '*.nb?' | sort | cksum | cut -d' ' -f1)

.PHONY: demo install tools test lint

demo: install
	$(BIN)/physiotrust demo $(ARGS)

install: .venv/run-$(FOLDERS)

tools: .venv/dev-$(FOLDERS)

test: .venv/dev-$(FOLDERS)
	$(BIN)/python -m pytest $(ARGS)

lint: .venv/dev-$(FOLDERS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/run-$(FOLDERS): pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	touch $@

.venv/dev-$(FOLDERS): pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[test,lint]'
	touch $@ .venv/run-$(FOLDERS)
