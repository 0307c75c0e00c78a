"""
A task's own state, which unlike its XCom outlives a retry.

A clear in the UI discards Airflow's task state, and 3.2 has none. So there, and for any loop, Variables hold it.
"""

from __future__ import annotations

import json
from functools import cached_property
from typing import Any

from airflow.sdk import Variable

from airflow_ssis_provider.runtime import compat
from airflow_ssis_provider.runtime.variables import put_variable, variable_key

POSITION = "ssis_position"
DESCRIPTION = "Where a loop or a step resumes. It is deleted when its task succeeds."
_PARTS, _CURRENT = "ssis_parts", "ssis_current"


def position_variable(ti: Any, *more: str) -> str:
    index = [str(ti.map_index)] if ti.map_index is not None and ti.map_index >= 0 else []
    return variable_key("position", ti.dag_id, ti.task_id, ti.run_id, *index, *more)


def state_of(context: Any, *, outlives_clear: bool = False) -> Any:
    """Once ``outlives_clear`` has been asked for, later calls give that kind too."""
    if not isinstance(context.get("ssis_state"), VariableState):
        state = compat.task_state(context)
        context["ssis_state"] = VariableState(context["ti"], state) if outlives_clear or state is None else state
    return context["ssis_state"]


class VariableState:
    """
    One Variable holds the position and names the others, so deleting that one starts the task again.

    :param earlier: Airflow's task state, in which format 1 kept a loop's position
    """

    def __init__(self, ti: Any, earlier: Any) -> None:
        self._ti, self._earlier = ti, earlier

    def get(self, key: str) -> Any:
        if key in self._main[_PARTS]:
            return json.loads(compat.fetch_variable(position_variable(self._ti, key)) or "null")
        stored = self._earlier and self._earlier.get(key)
        # Format 1 copied its position to the Variable only when the task failed, so the task's state may be later.
        return stored if stored and not self._main.get(_CURRENT) else self._main.get(key, stored)

    def set(self, key: str, value: Any) -> None:
        if key == POSITION:
            self._save({key: value, _CURRENT: True})
            return
        if key not in self._main[_PARTS]:
            self._save({_PARTS: [*self._main[_PARTS], key]})
        put_variable(position_variable(self._ti, key), json.dumps(value), DESCRIPTION)

    def delete(self, key: str) -> None:
        if key in self._main[_PARTS]:
            Variable.delete(position_variable(self._ti, key))
            self._main[_PARTS].remove(key)

    def clear(self) -> None:
        if self._earlier:
            self._earlier.delete(POSITION)
        parts, self._main = self._main[_PARTS], {_PARTS: []}
        for more in ([], *([key] for key in parts)):
            Variable.delete(position_variable(self._ti, *more))

    @cached_property
    def _main(self) -> dict[str, Any]:
        return {_PARTS: [], **json.loads(compat.fetch_variable(position_variable(self._ti)) or "{}")}

    def _save(self, changes: dict[str, Any]) -> None:
        put_variable(position_variable(self._ti), json.dumps(self._main | changes), DESCRIPTION)
        self._main |= changes
