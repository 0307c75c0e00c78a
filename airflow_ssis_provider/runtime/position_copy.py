"""
A clear in the UI discards a task's state, and a loop that is one task has no ``plan`` to hold its position.

So from a failure until the task succeeds, an Airflow Variable holds a copy.
"""

from __future__ import annotations

import json
import logging
from typing import Any

from airflow.sdk import Context, Variable

from airflow_ssis_provider.engine.databases.pool import has_lost_sessions
from airflow_ssis_provider.runtime.compat import put_variable
from airflow_ssis_provider.runtime.store import StateStore
from airflow_ssis_provider.runtime.task_host import TaskHost
from airflow_ssis_provider.runtime.task_state import DESCRIPTION, position_variable, state_of
from airflow_ssis_provider.runtime.variables import LARGEST_VARIABLE, read_variable

log = logging.getLogger(__name__)


class _InMemory(StateStore):
    """Records as the task's state would hold them."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.records: dict[str, Any] = {}

    def write(self, key: str, value: Any) -> None:
        self.records[key] = value


def save(task: TaskHost, key: str) -> None:
    """Copy the record under this key. It is the task's own failure that must be reported, so this never raises."""
    try:
        record = StateStore(task.context).get(key)
        if record is None or not record.position.frames or has_lost_sessions(record.position.notes):
            return
        in_memory = _InMemory(task.context)
        in_memory.put(key, record)
        if len(text := json.dumps(in_memory.records)) > LARGEST_VARIABLE:
            raise ValueError(f"it is larger than {LARGEST_VARIABLE >> 20} MiB")
        put_variable(position_variable(task.ti), text, DESCRIPTION)
        log.info(
            "A clear will resume this task. To start it again, first delete the Variable %s", position_variable(task.ti)
        )
    except Exception as error:
        log.warning("Keep this task's state when you clear it, as its position has no copy: %s", error)


def restore(task: TaskHost, key: str) -> bool:
    """Put the copy back if the state has been discarded. The copy stays, as this try may be cleared too."""
    if (text := read_variable(position_variable(task.ti))) is None:
        return False
    state = state_of(task.context)
    if state.get(key) is None:
        for name, value in json.loads(text).items():
            state.set(name, value)
    return True


def discard(task: TaskHost) -> None:
    Variable.delete(position_variable(task.ti))
