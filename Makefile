PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo install test lint format

demo: install ## Install, then train and compare the quickstart sweep
	@PATH="$(abspath $(BIN)):$$PATH" fuzzy-rllib run quickstart
	@echo
	@echo "To type these commands, first: source $(BIN)/activate"

install: $(VENV)/.installed ## Make a virtual environment with the versions that CI tests

test: $(VENV)/.installed-tools ## Install, then run the tests
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(PYTEST_FLAGS)

lint: $(VENV)/.installed-tools ## Check style, types and the rules on imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.installed-tools ## Lay the code out as `make lint` wants it
	$(BIN)/ruff format .

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Python 3.11 or newer is needed. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into $(VENV). The first time, this takes a few minutes."
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

$(VENV)/.installed-tools: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into $(VENV), with the tools for tests. The first time, this takes a few minutes."
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test,lint,cluster,server,box2d,mujoco]'
	@# It checks the FLL export. It asks for NumPy 1, but the part that the tests use works with NumPy 2.
	$(BIN)/pip install --quiet --constraint constraints.txt --no-deps pyfuzzylite
	@touch $@ $(VENV)/.installed
