"""What every task does around its own work: fill its inputs, and leave a record for later tasks to read."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Protocol

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.notes import TRIES, Note
from airflow_ssis_provider.engine.outcome import Steer
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.expressions.json_shape import with_leaves
from airflow_ssis_provider.model.nodes import Preparable
from airflow_ssis_provider.readers.conductor.steps.pasted import PastedScript
from airflow_ssis_provider.readers.conductor.steps.workflow import (
    TASK,
    VARIABLE,
    Json,
    WorkflowState,
    loop_indexes,
    variable_name,
)

COMPLETED = "COMPLETED"
ALL_INPUTS = "inputs"

Perform = Callable[[Run, Json], Json]
_START_AT = Note[float]("start")


class Work(Protocol):
    """One type of task. ``prepare`` returns the function from its inputs to its output."""

    def prepare(self, ctx: CompileContext) -> Perform: ...


class TaskFailed(StepError):
    """A failure that still has an output, for the tasks after an optional one."""

    def __init__(self, message: str, output: Json, *, permanent: bool = False) -> None:
        super().__init__(message, permanent=permanent)
        self.output = output


@dataclass(frozen=True, kw_only=True)
class TaskInfo:
    """
    What a definition says of any task.

    :param defaults: stand in for the inputs that are null
    :param kept: the inputs that other tasks read, and that are therefore stored; None is all
    :param loop: the reference of the loop that it is in
    """

    ref: str
    name: str = ""
    type: str = "SIMPLE"
    inputs: Any = field(default_factory=dict, repr=False)
    defaults: Mapping[str, Any] = field(default_factory=dict, repr=False)
    kept: tuple[str, ...] | None = ()
    optional: bool = False
    loop: str | None = None

    @property
    def failed(self) -> str:
        return "COMPLETED_WITH_ERRORS" if self.optional else "FAILED"


class TaskRecorder:
    """Fills the inputs of one task, and keeps its record."""

    def __init__(self, info: TaskInfo, ctx: CompileContext) -> None:
        self.info = info
        self.state = WorkflowState(ctx, info.ref)
        self.latest = self.state.record(info.ref)
        self._fill = self.state.template(info.inputs)
        self._write = self.state.writer(variable_name(TASK, info.ref))
        self._number_key = ctx.variable("System::Iteration").symbol.key if info.loop else None
        self._ctx = ctx

    def inputs(self, run: Run) -> Json:
        inputs: Json = self._fill(run)
        if defaults := self.info.defaults:
            return inputs | {name: value for name, value in defaults.items() if inputs.get(name) is None}
        return inputs

    def open(self, run: Run, inputs: Json) -> Json:
        """Make the record of a new instance."""
        info = self.info
        return {
            "referenceTaskName": info.ref,
            "taskDefName": info.name,
            "taskType": info.type,
            "input": inputs if info.kept is None else {name: inputs[name] for name in info.kept if name in inputs},
            "iteration": run.values[self._number_key] if self._number_key else 0,
            "retryCount": TRIES.get(run, self._ctx) or 0,
            "startTime": _now(),
            "passes": loop_indexes(run),
        }

    def write(self, run: Run, record: Json | None, status: str, output: Json, **more: Any) -> None:
        self._write(run, {**(record or {}), "status": status, "output": output, "endTime": _now(), **more})


@dataclass(frozen=True, kw_only=True)
class WorkflowTask:
    """
    A task as a step. Its output is the step's output.

    :param start_delay: the seconds to wait first
    :param scripts: those of its inputs that are code with placeholders in it
    """

    info: TaskInfo
    work: Work
    start_delay: float = 0
    scripts: tuple[PastedScript, ...] = ()

    def prepare(self, ctx: CompileContext) -> Callable[[Run], Json]:
        recorder, perform = TaskRecorder(self.info, ctx), self.work.prepare(ctx)
        checks = [script.prepare(recorder.state) for script in self.scripts]

        def execute(run: Run) -> Json:
            if self.start_delay:
                run.wait(_START_AT, ctx, self.start_delay)
            inputs = recorder.inputs(run)
            record = recorder.open(run, inputs)
            recorder.state.time_left(run)
            try:
                for check in checks:
                    check(run)
                output = perform(run, inputs)
            except Steer:
                recorder.write(run, record, COMPLETED, {})
                raise
            except BaseException as error:  # a timeout too; the engine undoes this write after any other interruption
                partial = error.output if isinstance(error, TaskFailed) else {}
                if run.values.secrets.found_in(partial):
                    partial = {}
                reason = run.values.secrets.mask(str(error) or type(error).__name__)
                recorder.write(run, record, self.info.failed, partial, reasonForIncompletion=reason)
                run.values.let_stand()
                raise
            recorder.write(run, record, COMPLETED, output)
            return output

        return execute


@dataclass(frozen=True)
class Override:
    """
    The user's function or operator in place of a task.

    The step's own variables are the task's inputs while it runs, and ``inputs`` is all of them.
    A dict that it returns is the output; any other value goes under ``result``.
    """

    action: Preparable

    def prepare(self, ctx: CompileContext) -> Perform:
        act = self.action.prepare(ctx)
        prefix = f"{VARIABLE}::"
        keys = {name.removeprefix(prefix): ctx.scope.key(name) for name in ctx.node.variables}

        def perform(run: Run, inputs: Json) -> Json:
            own = _plain(inputs)  # a copy, as other tasks' records share these values
            shown = {ALL_INPUTS: own} | own
            for name, key in keys.items():
                run.values.show(key, shown.get(name))
            try:
                result = _plain(with_leaves(act(run), _as_number))
            finally:  # they may hold secrets
                for key in keys.values():
                    run.values.erase(key)
            return result if isinstance(result, dict) else {} if result is None else {"result": result}

        return perform


def _plain(value: Any) -> Any:
    """Pass a value through JSON, as Conductor does on the way to a worker and back."""
    from pydantic_core import to_json

    try:
        return json.loads(to_json(value, inf_nan_mode="null"))
    except ValueError as error:
        raise StepError(f"a task's output must be JSON: {error}", permanent=True) from None


def _as_number(value: Any) -> Any:
    """A decimal must not become text, which ``+`` would join in a script."""
    if not isinstance(value, Decimal):
        return value
    if value.is_finite() and value == value.to_integral_value():
        return int(value)
    if value.is_finite() and Decimal(repr(float(value))) != value:
        raise StepError("a decimal in the output has too many digits for JSON; round it or use str()", permanent=True)
    return float(value)


def _now() -> int:
    return time.time_ns() // 1_000_000
