"""Runs a whole node in one task, with its position in the task's own state."""

from __future__ import annotations

import datetime as dt
import logging
import math
from pathlib import PurePath
from typing import Any, cast

from airflow.sdk.exceptions import AirflowFailException

from airflow_ssis_provider.engine.databases.pool import has_lost_sessions
from airflow_ssis_provider.engine.loop import LoopExecutable
from airflow_ssis_provider.engine.notes import DONE
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.engine.sequence import SequenceExecutable
from airflow_ssis_provider.expressions.dates import is_clock
from airflow_ssis_provider.expressions.json_shape import with_leaves
from airflow_ssis_provider.expressions.verbatim import Verbatim
from airflow_ssis_provider.model.nodes import Loop, Status
from airflow_ssis_provider.model.recordset import Recordset
from airflow_ssis_provider.runtime import backlog, outlets, rerun, skips
from airflow_ssis_provider.runtime.checkpoints import Checkpointer
from airflow_ssis_provider.runtime.compat import durations
from airflow_ssis_provider.runtime.progress import Progress, fingerprint, succeeded
from airflow_ssis_provider.runtime.store import StateStore
from airflow_ssis_provider.runtime.task_host import TaskHost
from airflow_ssis_provider.runtime.task_state import POSITION, position_variable, state_of

log = logging.getLogger(__name__)

_PARTS = ("iterations", "stopped", "variables", "collected", "failures")


def run_whole(task: TaskHost) -> Any:
    """Run the task's node, publish the result, and return the node's output."""
    node = task.executable
    outlives_clear = _holds_loop(task) and not node.ctx.loop
    store, checkpointer, earlier = _open(task, outlives_clear=outlives_clear)
    with checkpointer.running() as run:
        if isinstance(node, SequenceExecutable) or run.ledger:
            if not earlier and not task.is_first_start and not outlives_clear:
                checkpointer.outlast_last_try()  # a clear may have discarded all trace of it
            checkpointer.take_over(earlier)
        outcome = run.execute()
        assert outcome
        if task.own_work is None:
            checkpointer.keep(handover=task.clears)
            task.after_success(lambda: store.discard(POSITION))
        task.publish(run, outcome)
    unstarted = outcome.status is Status.FAILURE and isinstance(node, LoopExecutable) and _holds_nothing(run)
    if (outcome.status in (Status.SKIPPED, Status.BLOCKED) and task.own_work is None) or (
        unstarted and checkpointer.kept
    ):
        store.discard(POSITION)  # there is nothing to resume, and no success will follow
    if outcome.status is Status.FAILURE and isinstance(node, LoopExecutable) and node.node.keep_going:
        report_failures(task, run)
    task.report(outcome, "" if node.ctx.loop else skips.advice(task, outcome))
    outlets.emit(task, run, outcome)
    return output_of(task, run)


def start_loop(task: TaskHost) -> Run:
    """For ``plan``: run a loop up to its first iteration. It keeps a position only if its query or a handler writes."""
    store, checkpointer, earlier = _open(task, outlives_clear=True)
    run = checkpointer.run
    run.postpone_saves()

    def discard() -> None:
        store.discard(POSITION)
        if run.ledger:
            run.ledger.release()

    with task.running(run, lambda wake_at: None):
        if earlier:
            checkpointer.take_over(earlier)
        run.execute(pause_at=0)
        if not run.stamp:
            return run
        if succeeded(run.position()):
            run.save() if run.owed else run.flush()
            task.after_success(discard)
        else:
            checkpointer.keep(handover=task.clears)
            if checkpointer.kept and _holds_nothing(run):
                discard()
    return run


def _open(task: TaskHost, *, outlives_clear: bool) -> tuple[StateStore, Checkpointer, Progress | None]:
    node = task.executable
    state_of(task.context, outlives_clear=outlives_clear)
    store = StateStore(task.context)
    ancestry = _ancestry(task)
    base = f"{store.digest([fact for _, fact in ancestry])}/{fingerprint(node)}"
    ancestors = _by_ancestor(task, store, ancestry) if outlives_clear else None
    earlier = None if task.is_first_start else _resumable(task, store, base, ancestors)
    if earlier and earlier.origin:
        task.origin = earlier.origin
    if not (earlier and earlier.done):
        task.check_watermarks()
    position = earlier.position if earlier else task.inherited()
    checkpointer = Checkpointer(task, store, POSITION, base, position, node, ancestors)
    if not earlier:
        task.admit(checkpointer.run)
    if node.name not in checkpointer.run.frames:
        rerun.choose_items(task, checkpointer.run)
    return store, checkpointer, earlier


def _holds_nothing(run: Run) -> bool:
    """Whether a loop has neither started, nor has items that its query has claimed."""
    return not run.frames and not DONE.get(run, run.root.ctx)


def output_of(task: TaskHost, run: Run) -> Any:
    """Return a node's output as XCom can hold it. A loop's parts are also pushed under keys of their own."""
    node = task.executable
    if not isinstance(node, LoopExecutable):
        output = run.outputs.get(node.ctx.path)
        return output if task.own_work else for_xcom(output)
    frame = run.frames.get(node.name)
    summary, output = node.outputs(
        run, frame, backlog.still_open(task, frame) if frame and task.package.persists else ()
    )
    for part in _PARTS:
        task.ti.xcom_push(part, for_xcom(summary[part]))
    if "iteration" in output:
        task.ti.xcom_push("iteration", output["iteration"])
    return for_xcom(output)


def report_failures(task: TaskHost, run: Run) -> None:
    """Give a loop that is about to fail its output, for a task that raises the alert."""
    task.ti.xcom_push("return_value", output_of(task, run))


def for_xcom(value: Any) -> Any:
    return with_leaves(value, _xcom_value, whole=Recordset)


def _xcom_value(value: Any) -> Any:
    """XCom refuses times, paths, bytes and NaN, and a recordset would be stored a second time."""
    if isinstance(value, Verbatim):
        value = value.plain()
    if isinstance(value, dt.datetime) and is_clock(value):
        return dt.datetime.fromisoformat(value.isoformat())
    if isinstance(value, Recordset):
        return {"columns": list(value.columns), "rows": len(value)}
    if isinstance(value, bytes | bytearray | memoryview):
        return value.hex()
    if isinstance(value, PurePath) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    return value.isoformat() if isinstance(value, dt.time) else value


def _holds_loop(task: TaskHost) -> bool:
    return any(isinstance(node, Loop) for node in task.executable.node.walk())


def _ancestry(task: TaskHost) -> list[tuple[str, Any]]:
    """List ancestors with something that changes when they run again, since the node must then start again too."""
    stamps: list[tuple[str, Any]] = [(task_id, result.stamp) for task_id, result in task.upstream.items()]
    ancestors = task.ancestors_of(task.ti.task_id)
    # With other rules an ancestor may end while the node runs.
    if ancestors and isinstance(task.executable, SequenceExecutable) and _all_wait(task, ancestors):
        stamps += [(each[0], each) for each in durations(task.ti, ancestors)]
    return stamps


def _by_ancestor(task: TaskHost, store: StateStore, ancestry: list[tuple[str, Any]]) -> dict[str, str]:
    facts: dict[str, list[Any]] = {task_id: [] for task_id in task.ancestors_of(task.ti.task_id)}
    for task_id, fact in ancestry:
        facts[task_id].append(fact)
    return {task_id: store.digest(own) for task_id, own in facts.items()}


def _ancestor_ran_again(progress: Progress, base: str, ancestors: dict[str, str] | None) -> bool:
    """One that an edit has added or removed does not count: nobody has asked for the iterations to be repeated."""
    if progress.base.partition("/")[0] == base.partition("/")[0]:
        return False
    if progress.ancestors is None or ancestors is None:
        return True
    return any(ancestors.get(task_id, digest) != digest for task_id, digest in progress.ancestors.items())


def _all_wait(task: TaskHost, ancestors: set[str]) -> bool:
    rules = (task.dag.task_dict[task_id].trigger_rule for task_id in (task.ti.task_id, *ancestors))
    return not any(rule.startswith(("one_", "always")) for rule in rules)


def _resumable(task: TaskHost, store: StateStore, base: str, ancestors: dict[str, str] | None) -> Progress | None:
    """Task state outlives most clears, so a saved position may belong to work that is to be done again."""
    progress = cast(Progress | None, store.get(POSITION))
    if progress and progress.inherits and not task.upstream:
        raise AirflowFailException(
            f"{task.executable.ctx.title} cannot resume, as what earlier tasks published is no longer in XCom, perhaps "
            f"after `airflow db clean`. To start again, delete any Airflow Variable {position_variable(task.ti)}, and "
            "clear the whole run; the iterations that had run will run again."
        )
    if progress is None or _ancestor_ran_again(progress, base, ancestors):
        return None
    outcome = progress.position.outcome
    cleared = progress.handover not in ("", task.clears)
    if (outcome and outcome.status is Status.SKIPPED) or (cleared and has_lost_sessions(progress.position.notes)):
        return None
    if progress.done and progress.handover != task.clears:
        # It was killed just before or just after its success was recorded, and has since been cleared.
        if not _holds_loop(task):
            return None
        log.warning("Its last try ran every iteration, so none runs now. Clear the task once more to repeat them.")
    if progress.base != base:
        edited = "has been edited" if progress.ancestors in (None, ancestors) else "has been given other upstream tasks"
        raise AirflowFailException(
            f"{task.executable.ctx.title} {edited} since it stopped, so it cannot resume; undo the edit. To start it "
            f"again, delete any Airflow Variable {position_variable(task.ti)}, and clear the task in the UI"
        )
    return progress
