"""Runs a model as a task would, one try at a time, with nothing passing between tries but stored text."""

import sqlite3
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

from airflow_ssis_provider.engine.compiler import compile_node
from airflow_ssis_provider.engine.exposures import Exposures, check_repeat
from airflow_ssis_provider.engine.interrupts import Interrupted, SaveFailed
from airflow_ssis_provider.engine.ledger import Ledger
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.runtime.connector import HookConnector
from airflow_ssis_provider.runtime.host import AirflowHost
from airflow_ssis_provider.runtime.store import StateStore


class Killed(BaseException):
    """The process has gone, and saves nothing more."""


class State(dict):
    set, delete = dict.__setitem__, dict.__delitem__


def hide_driver(database, monkeypatch):
    """Make a SQLite database pass for one of an unknown kind."""

    class Wrapped:
        def __init__(self):
            self.inner = sqlite3.connect(database.connect.args[0])

        def __getattr__(self, name):
            return getattr(self.inner, name)

    monkeypatch.setattr(HookConnector, "connect", lambda _: Wrapped())


def store_over(state):
    return StateStore({"ti": SimpleNamespace(run_id="run"), "task_state_store": state})


class Tries:
    def __init__(self, model):
        self.model, self.state, self.number = model, State(), 0
        self.exact, self.saves = True, 0

    def begin(self):
        self.number += 1
        store = self.store = store_over(self.state)
        run = self.run = Run(compile_node(self.model), AirflowHost(), store.get("position"), save=self._save)
        keep_tables = partial(store.put, "markers")
        run.ledger = Ledger(run, "task", f"try {self.number}", store, store.get("markers") or [], keep_tables)
        run.exposures = Exposures(store, "exposed")
        exact, self.exact = self.exact, False
        if not exact:
            run.ledger.recover("base")
        check_repeat(run)
        self.repeated = run.under_way
        run.save()
        run.under_way = None
        return run

    def next(self):
        """Make one more try, and return its outcome, or None if it was cut short."""
        try:
            run = self.begin()
            with suppress(Interrupted):
                run.execute()
            run.prepare_save()
            self._save(run.position())
        except Killed:
            return None
        except SaveFailed:
            return self.run.outcome
        self.exact = True
        return run.outcome

    def _save(self, position):
        self.saves += 1
        self.store.save("position", position)
