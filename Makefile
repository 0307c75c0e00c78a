PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Each stamp records that one extra is installed.
DEV := $(VENV)/.dev
DEV_SERVERS := $(VENV)/.dev-servers

# The behaviour table, the contracts with Airflow, and two resumes from the Loops tab on a real scheduler.
ON_EACH_AIRFLOW := tests/fronts/test_behaviour.py tests/runtime/test_compat.py tests/test_testing.py \
	tests/ui/test_page.py::test_a_running_loop_fails_and_its_item_is_skipped \
	tests/ui/test_page.py::test_a_failure_is_one_click_from_the_run_and_resumes

.PHONY: test test-scheduler test-ui test-integration test-mssql lint demo bench chaos cluster install install-all

test: $(DEV)
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(ARGS)

test-scheduler: $(DEV)
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile -m 'scheduler and not integration and not mssql' $(ARGS)

test-ui: $(DEV)
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile -m integration $(or $(ARGS),tests/ui)

test-integration: $(DEV_SERVERS)
	$(BIN)/python -m pytest -m integration $(or $(ARGS),tests/integration)

# On the server that SSIS_TEST_MSSQL names, as mssql://user:password@host:port. The login must be able to create databases.
test-mssql: $(DEV_SERVERS)
	@test -n "$$SSIS_TEST_MSSQL" || { echo "set SSIS_TEST_MSSQL to mssql://user:password@host:port"; exit 2; }
	$(BIN)/python -m pytest -m mssql $(ARGS)

# As in `make test-3.2`. Those releases warn of their own dependencies, so warnings are no errors there.
test-3.%: .venv-3.%/.dev
	.venv-3.$*/bin/python -m pytest --numprocesses 2 --dist loadfile -m 'not mssql' -W ignore $(or $(ARGS),$(ON_EACH_AIRFLOW))

.PRECIOUS: .venv-3.%/.dev
.venv-3.%/.dev: pyproject.toml dev/constraints/3.%.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check -c dev/constraints/3.$*.txt --editable '.[dev]'
	@touch $@

lint: $(DEV)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo setup.cfg .importlinter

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
