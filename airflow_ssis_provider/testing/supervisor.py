"""Answers from memory what a task asks of Airflow's API server, for a first run of a DAG that is alone there."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NoReturn

from airflow.sdk import conf
from airflow.sdk.exceptions import ErrorType

from airflow_ssis_provider.exceptions import UnsupportedError
from airflow_ssis_provider.runtime.compat import is_looped, reply
from airflow_ssis_provider.runtime.registry import groups_around
from airflow_ssis_provider.testing.scenario import Scenario

_REPORTS = {
    *("AwaitInputTask", "DeferTask", "RescheduleTask", "RetryTask", "SucceedTask", "TaskState", "MaskSecret"),
    *("SetExecutionTimeout", "SetRenderedFields", "SetRenderedMapIndex", "UpdateDagRunNote"),
}


@dataclass
class Instance:
    """:param first_start: as far before now as it has been rescheduled for"""

    task: Any
    index: int = -1
    state: str | None = None
    xcoms: dict[str, str] = field(default_factory=dict)
    store: dict[str, str] = field(default_factory=dict)
    first_start: datetime | None = None

    def xcom(self, key: str) -> Any:
        return json.loads(self.xcoms.get(key, "null"))


def looped_group(task: Any) -> Any:
    return next(filter(is_looped, groups_around(task)), None)


class Supervisor:
    """
    Each method that is named after one of Airflow's messages answers it. Values are kept as JSON, as Airflow does.

    :ivar passes: each task's instances by map index; in one of Airflow's own loops, for each pass
    :ivar refusal: a request that has no true answer here. It must end the test, though the task may tolerate it.
    """

    def __init__(self, scenario: Scenario, run_id: str) -> None:
        self.passes = {task_id: [{-1: Instance(task)}] for task_id, task in scenario.tasks.items()}
        self.current = Instance(None)
        self.refusal: UnsupportedError | None = None
        self.missing_connections: set[str] = set()
        self._scenario, self._run_id = scenario, run_id
        self._variables = dict(scenario.secrets)

    def send(self, msg: Any) -> Any:
        if (kind := type(msg).__name__) in _REPORTS:
            return None
        if getattr(msg, "dag_id", own := self._scenario.dag.dag_id) != own:
            self.refuse(f"needs the DAG {msg.dag_id!r} ({kind})")
        if not hasattr(self, kind):
            self.refuse(f"needs a running Airflow ({kind})")
        return getattr(self, kind)(msg)

    async def asend(self, msg: Any) -> Any:
        return self.send(msg)

    def refuse(self, problem: str, way_out: str = "replace the step that does") -> NoReturn:
        path = self._scenario.package.paths[self.current.task.task_id]
        self.refusal = self.refusal or UnsupportedError(f"{path!r} {problem}, which this test does not have; {way_out}")
        raise self.refusal

    def instances(self, task_id: str) -> dict[int, Instance]:
        return self.passes.get(task_id, [{}])[-1]

    def GetConnection(self, msg: Any) -> Any:
        self.missing_connections.add(msg.conn_id)
        return reply("ErrorResponse", error=ErrorType.CONNECTION_NOT_FOUND)

    def GetVariable(self, msg: Any) -> Any:
        if msg.key not in self._variables:
            return reply("ErrorResponse", error=ErrorType.VARIABLE_NOT_FOUND)
        return reply("VariableResult", key=msg.key, value=self._variables[msg.key])

    def PutVariable(self, msg: Any) -> None:
        self._variables[msg.key] = msg.value

    def DeleteVariable(self, msg: Any) -> Any:
        self._variables.pop(msg.key, None)
        return reply("OKResponse", ok=True)

    def SetXCom(self, msg: Any) -> None:
        if (msg.mapped_length or 0) > (most := conf.getint("core", "max_map_length")):
            raise ValueError(f"the value is too large to map: it has {msg.mapped_length} items, of at most {most}")
        self.instances(msg.task_id)[_index(msg)].xcoms[msg.key] = json.dumps(msg.value, allow_nan=False)

    def DeleteXCom(self, msg: Any) -> None:
        self.instances(msg.task_id)[_index(msg)].xcoms.pop(msg.key, None)

    def GetXCom(self, msg: Any) -> Any:
        found = self._xcoms(msg, _index(msg))
        return reply("XComResult", key=msg.key, value=json.loads(found[-1]) if found else None)

    def GetXComCount(self, msg: Any) -> Any:
        return reply("XComCountResponse", len=len(self._xcoms(msg)))

    def GetXComSequenceItem(self, msg: Any) -> Any:
        try:
            return reply("XComSequenceIndexResult", root=json.loads(self._xcoms(msg)[msg.offset]))
        except IndexError:
            return reply("ErrorResponse", error=ErrorType.XCOM_NOT_FOUND)

    def GetXComSequenceSlice(self, msg: Any) -> Any:
        found = self._xcoms(msg)[msg.start : msg.stop : msg.step]
        return reply("XComSequenceSliceResult", root=list(map(json.loads, found)))

    def _xcoms(self, msg: Any, index: int | None = None) -> list[str]:
        if msg.run_id != self._run_id:
            self.refuse(f"reads an XCom of the run {msg.run_id!r}")
        if not (passes := self.passes.get(msg.task_id, [])):
            if self._scenario.alone and not msg.key.startswith("ssis_") and msg.task_id in self._scenario.package.paths:
                name = self._scenario.package.paths[msg.task_id]
                self.refuse(f"reads the output of {name!r}", f"run the whole DAG, or give {name!r} in replace=")
        elif looped_group(self._scenario.tasks[msg.task_id]) is looped_group(self.current.task):
            passes = passes[-2:-1] if getattr(msg, "previous_iteration", False) else passes[-1:]
        wanted = (each for instances in passes for each in instances.values() if index in (None, each.index))
        return [each.xcoms[msg.key] for each in wanted if msg.key in each.xcoms]

    def GetTaskStates(self, msg: Any) -> Any:
        found = self._chosen(msg)
        states = {each.task.task_id + (f"_{each.index}" if each.index >= 0 else ""): each.state for each in found}
        return reply("TaskStatesResult", task_states={self._run_id: states})

    def GetTICount(self, msg: Any) -> Any:
        return reply("TICount", count=sum(not msg.states or each.state in msg.states for each in self._chosen(msg)))

    def _chosen(self, msg: Any) -> Iterable[Instance]:
        if msg.task_group_id or msg.run_ids != [self._run_id]:
            self.refuse("asks for the states of other runs or of a group")
        found = (each for task_id in msg.task_ids or self.passes for each in self.instances(task_id).values())
        return [each for each in found if msg.map_index in (None, each.index)]

    def GetTaskBreadcrumbs(self, msg: Any) -> Any:
        ended = (
            each for task_id in self.passes for each in self.instances(task_id).values() if each is not self.current
        )
        crumbs = [
            {"task_id": each.task.task_id, "map_index": each.index, "state": each.state, "duration": 0.0}
            for each in ended
            if each.state
        ]
        return reply("TaskBreadcrumbsResult", breadcrumbs=crumbs)

    def SkipDownstreamTasks(self, msg: Any) -> None:
        for named in msg.tasks:
            task_id, index = (named, -1) if isinstance(named, str) else named
            instance = self.instances(self._scenario.merged.get(task_id, task_id)).get(index)
            if instance and not instance.state:
                instance.state = "skipped"

    def GetTaskStateStore(self, msg: Any) -> Any:
        if msg.key not in self.current.store:
            return reply("ErrorResponse", error=ErrorType["TASK_STORE_NOT_FOUND"])
        return reply("TaskStateStoreResult", value=json.loads(self.current.store[msg.key]))

    def SetTaskStateStore(self, msg: Any) -> None:
        self.current.store[msg.key] = json.dumps(msg.value, allow_nan=False)

    def DeleteTaskStateStore(self, msg: Any) -> None:
        self.current.store.pop(msg.key, None)

    def ClearTaskStateStore(self, msg: Any) -> None:
        self.current.store.clear()

    def GetTaskRescheduleStartDate(self, msg: Any) -> Any:
        return reply("TaskRescheduleStartDate", start_date=self.current.first_start)

    def ValidateInletsAndOutlets(self, msg: Any) -> Any:
        return reply("InactiveAssetsResult", inactive_assets=[])

    def GetPrevSuccessfulDagRun(self, msg: Any) -> Any:
        return reply("PrevSuccessfulDagRunResult")

    def GetPreviousDagRun(self, msg: Any) -> Any:
        return reply("PreviousDagRunResult")

    def GetPreviousTI(self, msg: Any) -> Any:
        return reply("PreviousTIResult")


def _index(msg: Any) -> int:
    return -1 if msg.map_index is None else int(msg.map_index)
