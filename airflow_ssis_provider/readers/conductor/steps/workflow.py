"""A workflow as a container, and its state as ``${...}`` sees it. All of that state is in variables."""

from __future__ import annotations

import json
import logging
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import RunError, StepError
from airflow_ssis_provider.model.nodes import SequenceNode
from airflow_ssis_provider.model.secret_names import SECRET_NAME
from airflow_ssis_provider.readers.conductor.steps.paths import JsonPath, Key, walk
from airflow_ssis_provider.readers.conductor.steps.placeholders import compile_pieces, compile_template
from airflow_ssis_provider.steps.loops.do_while import DoWhileDriver, copy_history, history_of

log = logging.getLogger(__name__)

Json = dict[str, Any]

TASK, VARIABLE, PARAMETER = "$Task", "User", "$Package"
CALL = "$Workflow::call"  # a sub-workflow's input, id and start
ENDED = "$Workflow::ended"  # a TERMINATE task has run
RESULT = "$Workflow::result"  # and has given this output
RUNNING = "IN_PROGRESS"
SETTINGS = ("secrets", "env", "globalVariables")

_SERVER_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]*")


def variable_name(namespace: str, name: Key) -> str:
    """Name the variable that holds a task's record, a workflow variable or a workflow input."""
    return f"{namespace}::{name}"


@dataclass(frozen=True, kw_only=True)
class Workflow(SequenceNode):
    """
    The tasks of one workflow. References and variables do not reach into it or out of it.

    :param called: it is a sub-workflow
    :param defaults: its ``inputTemplate``
    :param outputs: its ``outputParameters``
    :param last: the references of which the last to run gives the output, if there are no ``outputs``
    :param setters: for each variable that has no initial value, the references of the tasks that set it
    """

    workflow_type: str
    version: int = 1
    called: bool = False
    defaults: Mapping[str, Any] = field(default_factory=dict, repr=False)
    outputs: Mapping[str, Any] = field(default_factory=dict, repr=False)
    last: tuple[str, ...] = ()
    setters: Mapping[str, list[str]] = field(default_factory=dict)
    timeout: float | None = None

    @property
    def kind(self) -> str:
        return "Workflow"


class WorkflowState:
    """
    Reads and writes the state of the workflow that a node is in.

    :param ref: the reference of the task that is there
    """

    def __init__(self, ctx: CompileContext, ref: str = "") -> None:
        self.ctx, self._ref = ctx, ref
        self.home, self.workflow = next((s, s.node) for s in ctx.outward() if isinstance(s.node, Workflow))

    def template(self, value: Any) -> Callable[[Run], Any]:
        with self.ctx.checking("inputParameters"):
            return compile_template(value, self._reader)

    def pieces(self, text: str) -> list[str | Callable[[Run], Any]]:
        with self.ctx.checking("inputParameters"):
            return compile_pieces(text, self._reader)

    def writer(self, name: str) -> Callable[[Run, Any], None]:
        write = self.ctx.writer(name)

        def store(run: Run, value: Any) -> None:
            try:
                write(run.values, value)
            except RunError:
                message = "a secret would be stored between tasks; name it only in the inputs of the task that uses it"
                raise StepError(message, permanent=True) from None

        return store

    def record(self, ref: Key) -> Callable[[Run], Json | None]:
        """Return a function that gives the record of a task's latest instance."""
        return self._variable(variable_name(TASK, ref))

    def outputs(self, refs: tuple[str, ...]) -> Callable[[Run, bool], Json]:
        """Return a function that gives the tasks' latest outputs, or only those of the current iteration."""
        records = {ref: self.record(ref) for ref in refs}

        def read(run: Run, current: bool) -> Json:
            now = loop_indexes(run) if current else []
            found = [(ref, record) for ref, latest in records.items() if (record := latest(run))]
            return {ref: record["output"] for ref, record in found if record["passes"][: len(now)] == now}

        return read

    def ended(self, run: Run) -> bool:
        return bool(run.values[self.home.scope.key(ENDED)])

    def output(self, run: Run) -> Json:
        """Give the workflow's output."""
        output: Json = self._variable(RESULT)(run) or self.template(dict(self.workflow.outputs))(run)
        records = [record for ref in self.workflow.last if (record := self.record(ref)(run))]
        if output or not records:
            return output
        return dict(max(reversed(records), key=lambda record: record["iteration"])["output"])

    def about(self, run: Run) -> Json:
        """Give this run's ``workflowId`` and ``createTime``, and for a sub-workflow also its input and its parent."""
        if self.workflow.called:
            return dict(run.values[self.home.scope.key(CALL)])
        identity = self.ctx.root.reader("System::ExecutionInstanceGUID")(run.values)
        return {"workflowId": identity.strip("{}").lower(), "createTime": int(run.host.started.timestamp() * 1000)}

    def time_left(self, run: Run) -> float:
        """Give the seconds until the first timeout of this workflow or its callers, or raise if it has passed."""
        left = (
            WorkflowState(self.home.parent).time_left(run)
            if self.workflow.called and self.home.parent
            else float("inf")
        )
        if self.workflow.timeout:
            # A run that is cleared starts again, and so gets its time again.
            started = max(run.host.started.timestamp(), self.about(run)["createTime"] / 1000)
            left = min(left, started + self.workflow.timeout - time.time())
            if left <= 0:
                message = (
                    f"workflow {self.workflow.workflow_type!r} has run past timeoutSeconds={self.workflow.timeout}"
                )
                raise StepError(message, permanent=True)
        return left

    def _variable(self, name: str) -> Callable[[Run], Any]:
        if name not in self.home.scope.declared:
            return lambda run: None
        key = self.home.scope.key(name)
        return lambda run: run.values[key]

    def _names(self, namespace: str) -> list[str]:
        return [name.partition("::")[2] for name in self.home.scope.declared if name.startswith(f"{namespace}::")]

    def _reader(self, path: JsonPath) -> Callable[[Run], Any]:
        root, keys = path.keys[0] if path.keys else "", path.keys[1:]
        if root == "workflow":
            read, keys = self._workflow(keys)
        elif variable_name(TASK, root) in self.home.scope.declared:
            read = self._task(root, keys)
        elif root == "CPEWF_TASK_ID":
            return lambda run: self._task_id(run, self._ref, loop_indexes(run))
        elif _SERVER_VARIABLE.fullmatch(path.text):
            return lambda run: self._server_variable(run, path.text)
        else:
            return lambda run: None
        finish = path.finisher()
        return lambda run: finish(walk(read(run), keys))

    def _task(self, ref: Key, keys: tuple[Key, ...]) -> Callable[[Run], Any]:
        latest = self.record(ref)
        # The output of a loop that is running grows, and is copied only for a path that wants all of it.
        output = copy_history if keys in ((), ("output",)) else history_of

        def read(run: Run) -> Any:
            record = latest(run)
            if record and keys in (("taskId",), ("workflowInstanceId",)):
                task_id = self._task_id(run, ref, record["passes"])
                return {"taskId": task_id, "workflowInstanceId": self.about(run)["workflowId"]}
            if record and record["status"] == RUNNING:
                for loop, frame in run.loops:
                    named = isinstance(loop.driver, DoWhileDriver) and loop.driver.name == ref
                    if named and WorkflowState(loop.ctx).home is self.home:  # a sub-workflow may use the same reference
                        return record | {"output": output(frame), "iteration": history_of(frame)["iteration"]}
            return record

        return read

    def _task_id(self, run: Run, ref: Key, iteration: list[int]) -> str:
        return str(uuid5(NAMESPACE_URL, f"{self.about(run)['workflowId']}/{ref}/{iteration}"))

    def _workflow(self, keys: tuple[Key, ...]) -> tuple[Callable[[Run], Any], tuple[Key, ...]]:
        """Return a function that reads as little as these keys allow, and the keys that remain."""
        part, name = (*keys, None, None)[:2]
        if part in SETTINGS and name is not None:
            return lambda run: _setting(run, str(name), keys[2:], secret=part == "secrets"), ()
        if part == "variables":
            return (self._variables, ()) if name is None else (self._variable(variable_name(VARIABLE, name)), keys[2:])
        if part == "input":
            return self._input(name), keys[1:]
        fixed = {"workflowType": self.workflow.workflow_type, "version": self.workflow.version}
        fixed |= {"schemaVersion": 2, "status": "RUNNING", "output": {}}
        if keys:
            return lambda run: fixed | self.about(run), keys
        inputs = self._input(None)
        return lambda run: fixed | self.about(run) | {"input": inputs(run), "variables": self._variables(run)}, ()

    def _input(self, only: Key | None) -> Callable[[Run], Json]:
        defaults = self.workflow.defaults
        if self.workflow.called:
            return lambda run: {**defaults, **self.about(run)["input"]}
        names = self._names(PARAMETER) if only is None else [str(only)]
        given = {name: self._variable(variable_name(PARAMETER, name)) for name in names}
        return lambda run: {**defaults, **{n: value for n, read in given.items() if (value := read(run)) is not None}}

    def _variables(self, run: Run) -> Json:
        setters = self.workflow.setters
        names = [n for n in self._names(VARIABLE) if n not in setters or self.outputs(tuple(setters[n]))(run, False)]
        return {name: self._variable(f"{VARIABLE}::{name}")(run) for name in names}

    def _server_variable(self, run: Run, name: str) -> Any:
        """Stand in for an environment variable of Conductor's server; the worker's own are never read."""
        try:
            return _setting(run, name, (), secret=False)
        except StepError:
            log.warning("${%s} is null: there is no Airflow Variable of that name", name)
            return None


def loop_indexes(run: Run) -> list[int]:
    """Identify the current iteration by its index in each loop around it. A task's record has this as ``passes``."""
    return [frame.index for _, frame in run.loops]


def _setting(run: Run, name: str, keys: tuple[Key, ...], *, secret: bool) -> Any:
    try:
        value: Any = run.host.secret(name)
    except LookupError:
        raise StepError(f"the workflow reads the setting {name!r}; add an Airflow Variable of that name") from None
    if keys:
        with suppress(ValueError):
            value = json.loads(value)
        value = walk(value, keys)
    if secret or SECRET_NAME.search(name):
        run.values.secrets.add(f"$Secret::{name}{keys}", value)
    return value
