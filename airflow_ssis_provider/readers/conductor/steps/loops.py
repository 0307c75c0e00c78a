"""The controls of DO_WHILE and FORK_JOIN_DYNAMIC."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.driver import Driver, brief
from airflow_ssis_provider.engine.position import Frame
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import ExpressionError, StepError
from airflow_ssis_provider.expressions import compile_javascript
from airflow_ssis_provider.readers.conductor.steps.pasted import PastedScript
from airflow_ssis_provider.readers.conductor.steps.task import COMPLETED, TaskInfo, TaskRecorder
from airflow_ssis_provider.readers.conductor.steps.workflow import RUNNING, Json
from airflow_ssis_provider.steps.loops.do_while import DoWhileDriver, copy_history, history_of

log = logging.getLogger(__name__)

FORK_ITEM = "forkTaskInput"


@dataclass(frozen=True, kw_only=True)
class WorkflowLoop:
    """
    Runs the body, and again for as long as the condition holds and, in list mode, items remain.

    :param condition: JavaScript, or with ``by_name`` the name of an input
    :param body: the references of the tasks in it, those in branches too
    :param items: a list or a placeholder that gives one; None outside list mode
    :param item_names: the keys of the loop's output that hold the current item
    """

    info: TaskInfo
    condition: str = ""
    by_name: bool = False
    body: tuple[str, ...] = ()
    items: Any = None
    item_names: tuple[str, ...] = ("loopItem",)
    keep_last: int | None = None

    kind: ClassVar[str] = "DoWhile"

    @property
    def header(self) -> list[Any]:
        return [None, self.condition, None, None]

    def prepare(self, ctx: CompileContext) -> Driver:
        return _WorkflowDoWhile(self, ctx)


class _WorkflowDoWhile(DoWhileDriver):
    """Adds list mode, Conductor's idea of true, and the loop's own task record."""

    def __init__(self, loop: WorkflowLoop, ctx: CompileContext) -> None:
        super().__init__(ctx, loop.info.ref, loop.keep_last)
        self._info = info = loop.info
        self._item_names = loop.item_names
        self._recorder = TaskRecorder(info, ctx)
        self._state = state = self._recorder.state
        # The loop's own output hides an input of its name, so that is not filled for the condition.
        shown = {name: value for name, value in info.inputs.items() if name != info.ref}
        self._inputs = TaskRecorder(replace(info, inputs=shown), ctx).inputs
        self._outputs = state.outputs(loop.body)
        self._items = None if loop.items is None else state.template(loop.items)
        self._text = " ".join(loop.condition.split())
        with ctx.checking("loopCondition"):
            self._script = compile_javascript(loop.condition) if self._text and not loop.by_name else None
        self.summary = "do … while " + " and ".join(filter(None, [self._items and "items remain", self._text]))
        if loop.keep_last is not None or self._items:
            self.max_iterations = None

    def start(self, run: Run, frame: Frame) -> None:
        recorder = self._recorder
        recorder.write(run, recorder.open(run, recorder.inputs(run)), RUNNING, {}, iteration=0)

    def enter(self, run: Run, frame: Frame) -> bool:
        try:
            stop = self._why_stop(run, frame)
        except ExpressionError as error:
            if not self._info.optional:
                raise StepError(f"loopCondition: {error}", permanent=True) from None
            stop = frame.state["stop"] = run.values.secrets.mask(f"loopCondition failed: {error.message}")
            log.warning("The optional loop %s ends: %s", self.ctx.path, stop)
            self._close(run, frame, self._info.failed, iteration=frame.index, reasonForIncompletion=stop)
            return False
        if stop:
            frame.state["stop"] = stop
            self._close(run, frame, COMPLETED, iteration=frame.index)
        return not stop

    def bind(self, run: Run, frame: Frame) -> None:
        output = history_of(frame)
        output["iteration"] = frame.index + 1
        if self._items:
            item = self._list(run)[frame.index]
            if run.values.secrets.found_in(item):
                raise StepError("an item holds a secret, and the loop's output is stored", permanent=True)
            output |= dict.fromkeys(self._item_names, item) | {"loopIndex": frame.index}

    def step_outputs(self, run: Run, frame: Frame) -> Json:
        return self._outputs(run, True)

    def stop(self, run: Run, frame: Frame) -> None:
        super().stop(run, frame)
        self._close(run, frame, COMPLETED, iteration=frame.index + 1)

    def reason(self, run: Run, frame: Frame) -> str:
        return str(frame.state["stop"])

    def count(self, run: Run, frame: Frame, limit: int) -> int | None:
        return len(self._list(run)) if self._items else None

    def label(self, run: Run, frame: Frame) -> str:
        items = self._list(run)
        if frame.index < len(items):
            return f"loopItem={brief(items[frame.index], run.hide)}"
        return super().label(run, frame)

    def _close(self, run: Run, frame: Frame, status: str, **fields: Any) -> None:
        self._recorder.write(run, self._recorder.latest(run), status, copy_history(frame), **fields)

    def _why_stop(self, run: Run, frame: Frame) -> str:
        if self._state.ended(run):
            return "a TERMINATE task ended the workflow"
        self._state.time_left(run)
        if not super().enter(run, frame):
            return f"{self._text or 'the empty condition'} is false"
        if self._items and frame.index >= len(self._list(run)):
            return "every item is done" if frame.index else "there are no items"
        return ""

    def holds(self, run: Run, frame: Frame) -> bool:
        if not self._text:
            return bool(self._items)
        inputs = self._inputs(run)
        if self._script:
            output = history_of(frame)
            item = {name: output[name] for name in ("loopIndex", "loopItem")} if self._items else {}
            result = self.run_script(self._script, frame, inputs, self._outputs(run, False) | item)
        else:
            result = inputs.get(self._text)
        return isinstance(result, int | float) and result > 0

    def _list(self, run: Run) -> list[Any]:
        items = self._items(run) if self._items else None
        return items if isinstance(items, list) else [] if items is None else [items]


@dataclass(frozen=True, kw_only=True)
class DynamicFork:
    """
    Runs one task for each of ``forkTaskInputs``, in turn. Its output holds their outputs, for the JOIN.

    :param task: the reference of that task, whose inputs are ``FORK_ITEM`` in the fork's record
    :param prefix: the start of the reference that each of them has in the output
    :param scripts: the code with placeholders in it that is written out in ``forkTaskInputs``
    """

    info: TaskInfo
    task: str
    prefix: str
    scripts: tuple[PastedScript, ...] = ()

    kind: ClassVar[str] = "DynamicFork"

    @property
    def header(self) -> list[Any]:
        return [None] * 4

    def prepare(self, ctx: CompileContext) -> Driver:
        return _ForkDriver(self, ctx)


class _ForkDriver(Driver):
    max_iterations = None
    summary = "for each of forkTaskInputs"

    def __init__(self, fork: DynamicFork, ctx: CompileContext) -> None:
        super().__init__(ctx)
        self._fork, self._recorder = fork, TaskRecorder(fork.info, ctx)
        self._outputs = self._recorder.state.outputs((fork.task,))
        self._checks = [script.prepare(self._recorder.state) for script in fork.scripts]

    def start(self, run: Run, frame: Frame) -> None:
        for check in self._checks:
            check(run)
        inputs = self._recorder.inputs(run)
        items = inputs.get("forkTaskInputs")
        if not isinstance(items, list):
            raise StepError(f"forkTaskInputs must be a list, not {brief(items)}", permanent=True)
        if run.values.secrets.found_in(items):
            raise StepError("forkTaskInputs holds a secret, and is stored between tasks", permanent=True)
        frame.state |= {"items": items, "outputs": {}, "record": self._recorder.open(run, inputs)}

    def enter(self, run: Run, frame: Frame) -> bool:
        if frame.index < len(frame.state["items"]):
            return True
        self._recorder.write(run, frame.state["record"], COMPLETED, frame.state["outputs"])
        return False

    def bind(self, run: Run, frame: Frame) -> None:
        item = frame.state["items"][frame.index]
        inputs = (item if isinstance(item, dict) else {"input": item}) | {"__index": frame.index}
        self._recorder.write(run, frame.state["record"], RUNNING, {}, **{FORK_ITEM: inputs})

    def leave(self, run: Run, frame: Frame) -> None:
        frame.state["outputs"][f"{self._fork.prefix}_{frame.index}"] = self._outputs(run, True).get(self._fork.task, {})

    def reason(self, run: Run, frame: Frame) -> str:
        return "every forked task is done"

    def count(self, run: Run, frame: Frame, limit: int) -> int:
        return len(frame.state["items"])

    def output(self, run: Run, frame: Frame, standard: Json) -> Json:
        return dict(frame.state["outputs"])
