"""Which run may move a persisted variable."""

from contextlib import nullcontext
from datetime import UTC, datetime

import pytest

from airflow_ssis_provider import PackageVariable
from airflow_ssis_provider.engine.compiler import compile_node
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.runtime import compat, persistence, variables
from tests.support import package

SCOPE = compile_node(package(variables={"mark": PackageVariable(0, persist=True)})).ctx.scope
KEY = SCOPE.require("mark").symbol.key


@pytest.fixture(autouse=True)
def airflow_variables(monkeypatch):
    stored = {}
    monkeypatch.setattr(persistence, "read_variable", stored.get)
    monkeypatch.setattr(persistence, "put_variable", lambda name, text, description: stored.update({name: text}))


class DagRun:
    """A run that has just read the variable. ``day`` is when it was due."""

    def __init__(self, day, run_type="scheduled", clear_number=0):
        self.dag_id, self.run_id, self.run_after = "dag", f"day {day}", datetime(2026, 1, day, tzinfo=UTC)
        self.run_type, self.clear_number = run_type, clear_number
        self.origin = persistence.load("dag", SCOPE)

    def save(self, value):
        persistence.save(self, SCOPE, {KEY: value}, self.origin)

    def moved_since(self):
        return persistence.moved_since(self, SCOPE, self.origin)


def mark():
    return persistence.load("dag", SCOPE)[KEY]


def test_a_backfill_leaves_it():
    DagRun(1).save(1)
    DagRun(2, "backfill").save(2)
    assert mark() == 1


def test_an_older_run_that_ends_later_leaves_it():
    older = DagRun(1)
    DagRun(2).save(2)
    older.save(1)
    assert mark() == 2


@pytest.mark.parametrize(("clear_number", "left"), [(0, 3), (1, 2)])
def test_an_older_run_that_starts_from_the_newer_value_moves_it_unless_it_was_cleared(clear_number, left):
    DagRun(2, "manual").save(2)
    DagRun(1, clear_number=clear_number).save(3)
    assert mark() == left


def test_a_run_can_tell_that_another_has_moved_it():
    DagRun(1).save(1)
    stopped, later = DagRun(2), DagRun(3)
    assert stopped.moved_since() is None
    later.save(3)
    assert (stopped.moved_since(), later.moved_since()) == ("run 'day 3' has moved ssis.dag.mark", None)


@pytest.mark.parametrize("column", [20, 1000])
def test_a_value_that_the_metadata_database_would_cut_does_not_replace_the_last(monkeypatch, column):
    stored = {"key": "old"}
    monkeypatch.setattr(variables, "LARGEST_VARIABLE", 10)
    monkeypatch.setattr(compat, "put_variable", lambda key, text, description: stored.update({key: text[:column]}))
    monkeypatch.setattr(compat, "fetch_variable", stored.get)
    monkeypatch.setattr(variables.Variable, "delete", stored.pop)
    with pytest.raises(StepError, match="not taken whole") if column < 30 else nullcontext():
        variables.put_variable("key", "x" * 30, "")
    assert stored == {"key": "old" if column < 30 else "x" * 30}
