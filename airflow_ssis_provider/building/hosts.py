"""Finds the host for the task that is running, and gives any task ``ssis``."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NoReturn

from airflow.sdk import get_current_context
from airflow.sdk.exceptions import AirflowRescheduleException

from airflow_ssis_provider.engine.loop import LoopExecutable
from airflow_ssis_provider.engine.view import Variables
from airflow_ssis_provider.monitoring import unfinished
from airflow_ssis_provider.monitoring.recorder import Recorder, StepRecorder
from airflow_ssis_provider.runtime.registry import find_package
from airflow_ssis_provider.runtime.retry_policies import inform_policy
from airflow_ssis_provider.runtime.step_tasks import StepTaskHost
from airflow_ssis_provider.runtime.task_host import TaskHost

log = logging.getLogger(__name__)

_POLL = 15.0  # any sooner, and Airflow can mistake a reschedule for a crash
_LONGEST_SLEEP = 600.0


def host_of(context: Any) -> TaskHost:
    host: TaskHost | None = context.get("ssis_task")
    if host is None:
        package = find_package(context["dag"])
        assert package
        if not package.executables:
            package.dag.validate()
        in_loop = context["ti"].task_id in package.passes
        host = context["ssis_task"] = (StepTaskHost if in_loop else TaskHost)(context, package)
        if isinstance(host, StepTaskHost) and host.executable is not host.loop:
            host.monitor = StepRecorder(host, host.loop)
        else:
            host.monitor = Recorder(host)
        inform_policy(host)
        _check_unfinished_loops(host)
    return host


def wait(task: TaskHost, wake_at: float | None = None) -> NoReturn:
    """Give up the worker. ``dag.test()`` starts instances in any order, one at a time, so it need not pause."""
    now = time.time()
    earliest = now if task.is_dag_test else now + _POLL
    moment = max(earliest, min((wake_at or 0) + 1, now + _LONGEST_SLEEP))
    raise AirflowRescheduleException(datetime.fromtimestamp(moment, UTC))


def _check_unfinished_loops(task: TaskHost) -> None:
    # Airflow judges a run by its last tasks and takes a skip for a success, so failing would not keep the run red.
    if task.dag_run.clear_number and (problem := next(unfinished.cut_off(task), None)):
        log.warning("This task waits, or the run would end as a success. %s", problem)
        wait(task)
    if task.ti.task_id not in task.package.passes and not _is_within_group(task):
        for _, problem in unfinished.marked(task):
            log.warning("%s", problem)


def _is_within_group(task: TaskHost) -> bool:
    """Whether the task is a batch or the ``finish`` of a loop, whose ``plan`` has looked at the tasks before it."""
    loop = task.executable
    return isinstance(loop, LoopExecutable) and task.package.ends[loop.ctx.path].first != task.ti.task_id


class LazyVariables(Variables):
    """``ssis`` for a task that is not ours: the variables are only fetched if it uses them."""

    def __init__(self, context: Callable[[], Any] = get_current_context) -> None:
        self.__dict__.update(_context=context)

    def __getattr__(self, name: str) -> Any:
        if name in Variables.__slots__:
            return getattr(host_of(self._context()).variables(), name)
        return super().__getattr__(name)

    def __repr__(self) -> str:
        return "ssis"
