"""Finds the host for the task that is running, and gives any task ``ssis``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from airflow.sdk import get_current_context

from airflow_ssis_provider.engine.view import Variables
from airflow_ssis_provider.monitoring.recorder import Recorder, StepRecorder
from airflow_ssis_provider.runtime.registry import find_package
from airflow_ssis_provider.runtime.step_tasks import StepTaskHost
from airflow_ssis_provider.runtime.task_host import TaskHost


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
    return host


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
