"""Runs a model as a task would, one try at a time, with nothing passing between tries but stored text."""

from types import SimpleNamespace

from airflow_ssis_provider.engine.compiler import compile_node
from airflow_ssis_provider.engine.interrupts import Interrupted
from airflow_ssis_provider.engine.ledger import Ledger
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.runtime.host import AirflowHost
from airflow_ssis_provider.runtime.store import StateStore


class Killed(BaseException):
    """The process has gone, and saves nothing more."""


class State(dict):
    set = dict.__setitem__


def store_over(state):
    return StateStore({"ti": SimpleNamespace(run_id="run"), "task_state_store": state})


class Tries:
    def __init__(self, model):
        self.model, self.state, self.number = model, State(), 0

    def begin(self):
        self.number += 1
        store = self.store = store_over(self.state)
        run = self.run = Run(compile_node(self.model), AirflowHost(), store.get("position"), save=self._save)
        Ledger("task", f"try {self.number}", "base", store).claim(run)
        return run

    def next(self):
        """Make one more try, and return its outcome, or None if it was cut short."""
        run = self.begin()
        try:
            run.execute()
        except Killed:
            return None
        except Interrupted:
            pass
        self._save(run.position())
        return run.outcome

    def _save(self, position):
        self.store.put("position", position)
