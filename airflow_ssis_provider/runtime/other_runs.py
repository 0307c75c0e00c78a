"""How far a task has come that was killed, and never resumed."""

from __future__ import annotations

from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from airflow_ssis_provider.engine.ledger import Ledger
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.runtime.store import StateStore, Store, XComStore
from airflow_ssis_provider.runtime.task_state import POSITION, VariableState

if TYPE_CHECKING:
    from airflow_ssis_provider.runtime.task_host import TaskHost


class Instance(NamedTuple):
    """A task instance of this DAG."""

    run_id: str
    task_id: str
    map_index: int

    def marker_key(self, dag_id: str) -> str:
        return "/".join([dag_id, self.run_id, self.task_id, str(self.map_index)])


def batch_key(number: int) -> str:
    return f"ssis_batch_{number}"


def last_run(task: TaskHost, instance: Instance) -> Run | None:
    """Give the run at its last commit, for an instance that had the same node as this task. It can commit no more."""
    ti, (run_id, task_id, index) = task.ti, instance
    states = ti.get_task_states(dag_id=ti.dag_id, run_ids=[run_id], task_ids=[task_id]).get(run_id, {})
    if states.get(task_id if index < 0 else f"{task_id}_{index}") in ("running", "restarting"):
        raise StepError(f"task {task_id!r} of run {run_id!r} is still at work; try again when it has ended", fatal=True)
    store: Store
    if index < 0:
        other = SimpleNamespace(dag_id=ti.dag_id, **instance._asdict())
        context: Any = {"ti": other, "ssis_state": VariableState(other, None)}
        store, key = StateStore(context), POSITION
    else:
        plan_id = task.package.ends[task.executable.ctx.path].first
        store, key = XComStore(task.context, plan_id, run_id=run_id), batch_key(index)
    if (progress := store.get(key)) is None:
        return None
    run = Run(task.executable, task, progress.position)
    if not progress.exact and (tables := store.get(f"{key}_markers")):
        Ledger(run, instance.marker_key(ti.dag_id), str(ti.id), store, tables, lambda _: None).recover(progress.base)
    return run
