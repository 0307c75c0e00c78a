PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Each stamp records that one extra is installed.
DEV := $(VENV)/.dev
DEV_SERVERS := $(VENV)/.dev-servers

.PHONY: test lint demo bench chaos cluster install install-all

test: $(DEV)
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: $(DEV)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

demo: $(DEV)
	$(BIN)/python -m dev.demo $(if $(ONCE),--once) $(ARGS)

bench chaos: $(DEV)
	$(BIN)/python -m dev.$@ $(ARGS)

cluster: $(DEV_SERVERS)
	$(BIN)/python -m dev.cluster $(ARGS)

install: $(DEV)

install-all: $(DEV_SERVERS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# A venv that another tool made may have no pip.
$(BIN)/pip: | $(BIN)/python
	$(BIN)/python -m ensurepip --default-pip >/dev/null

$(DEV): pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@

$(DEV_SERVERS): pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev,dev-servers]'
	@touch $@ $(DEV)
