"""The tasks that steer a workflow: variables, branches, joins, its end, and the calls of other workflows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.readers.conductor.steps.placeholders import java_text
from airflow_ssis_provider.readers.conductor.steps.task import (
    COMPLETED,
    Perform,
    TaskFailed,
    TaskInfo,
    TaskRecorder,
    Work,
)
from airflow_ssis_provider.readers.conductor.steps.workflow import (
    CALL,
    ENDED,
    RESULT,
    VARIABLE,
    Json,
    WorkflowState,
    variable_name,
)

BRANCH = "$Switch::branch"
DEFAULT_BRANCH = -1
_ENDINGS = (COMPLETED, "FAILED", "TERMINATED")


@dataclass(frozen=True)
class Noop:
    def prepare(self, ctx: CompileContext) -> Perform:
        return lambda run, inputs: {}


@dataclass(frozen=True)
class SetVariable:
    """Each of these inputs overwrites the workflow variable of its name."""

    names: tuple[str, ...]

    def prepare(self, ctx: CompileContext) -> Perform:
        state = WorkflowState(ctx)
        writers = {name: state.writer(variable_name(VARIABLE, name)) for name in self.names}

        def perform(run: Run, inputs: Json) -> Json:
            for name, write in writers.items():
                write(run, inputs[name])
            return {}

        return perform


@dataclass(frozen=True, kw_only=True)
class Switch:
    """
    Sets the variable that the branches' constraints test to the position of the selected case.

    :param selector: gives the value as its ``result``
    :param decision: it is a DECISION task, whose output has another shape
    """

    selector: Work
    cases: tuple[str, ...]
    decision: bool = False

    def prepare(self, ctx: CompileContext) -> Perform:
        select, write = self.selector.prepare(ctx), ctx.writer(BRANCH)
        branches = {case: position for position, case in enumerate(self.cases)}

        def perform(run: Run, inputs: Json) -> Json:
            case = java_text(select(run, inputs).get("result"))
            write(run.values, branches.get(case, DEFAULT_BRANCH))
            return {"caseOutput": [case]} if self.decision else {"evaluationResult": [case], "selectedCase": case}

        return perform


@dataclass(frozen=True, kw_only=True)
class Join:
    """
    Gathers the outputs of the fork before it, all of whose branches have ended.

    :param dynamic_fork: the reference of that fork, if it is dynamic; its output holds those of its tasks
    """

    refs: tuple[str, ...] = ()
    dynamic_fork: str | None = None

    def prepare(self, ctx: CompileContext) -> Perform:
        read = WorkflowState(ctx).outputs((self.dynamic_fork,) if self.dynamic_fork else self.refs)

        def perform(run: Run, inputs: Json) -> Json:
            found = read(run, True)
            outputs = found.get(self.dynamic_fork, {}) if self.dynamic_fork else found
            return {ref: output for ref, output in outputs.items() if output}

        return perform


@dataclass(frozen=True)
class Terminate:
    """Ends its own workflow, and not one that called it: the tasks after it have a constraint on ``ENDED``."""

    def prepare(self, ctx: CompileContext) -> Perform:
        state = WorkflowState(ctx)
        end, give = state.writer(ENDED), state.writer(RESULT)

        def perform(run: Run, inputs: Json) -> Json:
            status = inputs.get("terminationStatus")
            check_ending(status)
            given = inputs.get("workflowOutput", inputs.get("outputParameters"))
            output = given if isinstance(given, dict) else {} if given is None else {"output": given}
            give(run, output)
            end(run, True)
            if status != COMPLETED:
                reason = inputs.get("terminationReason") or "no reason is given"
                raise TaskFailed(f"the workflow ends as {status}: {reason}", output, permanent=True)
            return output

        return perform


def check_ending(status: Any) -> None:
    if status not in _ENDINGS:
        raise StepError(f"terminationStatus must be one of {', '.join(_ENDINGS)}, not {status!r}", permanent=True)


@dataclass(frozen=True)
class EnterWorkflow:
    """The first step of a sub-workflow: hands it the inputs of the task that calls it."""

    caller: TaskInfo

    def prepare(self, ctx: CompileContext) -> Callable[[Run], None]:
        state = WorkflowState(ctx)
        recorder, hand_over = _caller(self.caller, state), state.writer(CALL)

        def enter(run: Run) -> None:
            inputs, identity = recorder.inputs(run), str(uuid4())
            record = recorder.open(run, inputs)
            call = {"workflowId": identity, "parentWorkflowId": recorder.state.about(run)["workflowId"]}
            # If the sub-workflow fails, its last step does not run, and this record stands.
            recorder.write(run, record, self.caller.failed, {"subWorkflowId": identity})
            hand_over(run, call | {"input": inputs, "createTime": record["startTime"]})

        return enter


@dataclass(frozen=True)
class LeaveWorkflow:
    """The last step of a workflow: gives its output, also to the task that called it."""

    caller: TaskInfo | None = None

    def prepare(self, ctx: CompileContext) -> Callable[[Run], Any]:
        state = WorkflowState(ctx)
        state.template(dict(state.workflow.outputs))
        recorder, give = _caller(self.caller, state) if self.caller else None, state.writer(RESULT)

        def leave(run: Run) -> Json:
            state.time_left(run)
            output = state.output(run)
            give(run, output)
            if recorder:
                identity = state.about(run)["workflowId"]
                recorder.write(run, recorder.latest(run), COMPLETED, output | {"subWorkflowId": identity})
            return output

        return leave


def _caller(info: TaskInfo, state: WorkflowState) -> TaskRecorder:
    return TaskRecorder(info, state.home.parent or state.home)
