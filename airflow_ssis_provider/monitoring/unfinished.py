"""Loops whose tasks have ended though iterations are missing. No code runs as that happens, so later tasks look."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator

from airflow_ssis_provider.engine.executable import Executable
from airflow_ssis_provider.engine.loop import LoopExecutable
from airflow_ssis_provider.model.nodes import Status
from airflow_ssis_provider.monitoring.link import LoopsLink
from airflow_ssis_provider.monitoring.record_store import RecordStore
from airflow_ssis_provider.runtime import compat
from airflow_ssis_provider.runtime.batches import Batches
from airflow_ssis_provider.runtime.registry import Ends, groups_around
from airflow_ssis_provider.runtime.store import XComStore

if TYPE_CHECKING:
    from airflow_ssis_provider.runtime.task_host import TaskHost

log = logging.getLogger(__name__)

_NO_RECORD = "no iteration is on record; either none ran, or `airflow db clean` has removed its XComs"


def announce(task: TaskHost, loop: Executable) -> None:
    """Say, as a loop stops, what a mark would leave out. It is the loop's own error that must be reported."""
    try:
        if missing := _missing(task, loop, _ends_of(task, loop), task.map_index):
            log.warning("If %s is marked as a success now, it stays as it is: %s", loop.ctx.title, missing)
    except Exception as error:
        log.warning("The iterations that %s has left could not be counted: %s", loop.ctx.title, error)


def marked(task: TaskHost) -> Iterator[tuple[Executable, str]]:
    """Yield the loops before this task that someone has marked as a success, each with what it lacks."""
    for loop, ends in outermost_loops(task):
        if ends.last not in task.ancestors_of(task.ti.task_id):
            continue
        result = task.result_of(ends.last)
        if result and result.outcome and result.outcome.status is not Status.FAILURE:
            continue
        for index in _instances(task, ends.last, "success"):
            if (missing := _missing(task, loop, ends, index)) != "":
                yield loop, f"{_name(loop, index)} was marked as a success: {missing or _NO_RECORD}"


def cut_off(task: TaskHost) -> Iterator[str]:
    """Describe the loops that were skipped because the run timed out or was marked as failed."""
    loops = list(outermost_loops(task))
    states = task.states({task_id for _, ends in loops for task_id in (ends.first, ends.last)})
    for loop, ends in loops if "skipped" in states.values() else ():
        for index in _instances(task, ends.last, "skipped"):
            missing = _missing(task, loop, ends, index)
            if missing and (compat.CLEAR_DROPS_XCOM or states.get(ends.first) == "success"):
                is_cut_off = True
            else:  # the record is that of an earlier try, or went with it
                is_cut_off = missing != "" and bool(missing or task.dag.dagrun_timeout) and _was_due(task, ends.first)
            if is_cut_off:
                yield (
                    f"The end of the run cut off {_name(loop, index)}: {missing or 'it has not finished'}. Clear its "
                    "skipped tasks with their downstream, as Resume in the Loops tab does, and any skipped task "
                    f"before it. To do without those iterations, mark {ends.last!r} as a success."
                )


def outermost_loops(task: TaskHost) -> Iterator[tuple[Executable, Ends]]:
    """Yield the outermost loops. A mapped loop operator is a mere step until it is expanded."""
    for node in task.package.executables.values():
        if isinstance(node, LoopExecutable) and not node.ctx.loop:
            yield node, _ends_of(task, node)
    for task_id in sorted(task.package.repeated):
        operator, path = task.dag.task_dict[task_id], task.package.paths[task_id]
        if operator.is_mapped and any(isinstance(link, LoopsLink) for link in operator.operator_extra_links):
            yield task.package.executables[path], task.package.ends[path]


def _ends_of(task: TaskHost, loop: Executable) -> Ends:
    """Give the loop's own tasks, or the one task of the sequence that it is in."""
    return next(task.package.ends[ctx.path] for ctx in loop.ctx.outward() if ctx.path in task.package.ends)


def _instances(task: TaskHost, task_id: str, state: str) -> list[int]:
    """List the map indexes of a task's instances in a state. Those of a mapped task are only read after a clear."""
    if task_id not in task.package.repeated:
        return [-1] if task.states([task_id]).get(task_id) == state else []
    if not task.dag_run.clear_number or any(map(compat.is_looped, groups_around(task.dag.task_dict[task_id]))):
        return []
    found = task.states([task_id])
    indexes = (key.removeprefix(f"{task_id}_") for key in found if found[key] == state)
    return [int(index) for index in indexes if index.isdigit()]


def _was_due(task: TaskHost, task_id: str) -> bool:
    """Whether nothing in the DAG can account for the skip of a task, or of the skipped tasks before it."""
    waiting, seen = [task_id], {task_id}
    while waiting:
        operator = task.dag.task_dict[waiting.pop()]
        if _may_have_skipped(task, operator):
            return False
        states = task.overall_states(operator.upstream_task_ids - seen)
        waiting += [each for each in operator.upstream_task_ids if states.get(each) == "skipped"]
        seen |= operator.upstream_task_ids
    return True


def _may_have_skipped(task: TaskHost, operator: Any) -> bool:
    """A task that skips itself publishes a result, unless that happens outside its ``execute``."""
    if operator.task_id in task.package.repeated or operator.trigger_rule != "all_success":
        return True
    if any(compat.execute_hooks(operator)) or type(operator).pre_execute is not BaseOperator.pre_execute:
        return True
    if any(each.inherits_from_skipmixin for each in operator.upstream_list):
        return True
    ends = task.package.ends[task.package.paths[operator.task_id]]
    results = (task.result_of(task_id) for task_id in (ends.first, ends.last))
    return any(result and result.outcome and result.outcome.status is not Status.FAILURE for result in results)


def _missing(task: TaskHost, loop: Executable, ends: Ends, index: int) -> str | None:
    """Say which iterations a loop's records lack: "" for none, and None if it has no record."""
    path, is_group = loop.ctx.path, ends.first != ends.last
    store = XComStore(task.context, ends.first, -1 if is_group else index)
    if (record := RecordStore(store, path).load()) is None:
        return None
    if record.state not in ("", Status.FAILURE):
        return ""
    done, total = record.reached - len(record.set_aside), record.total
    if isinstance(loop, LoopExecutable) and loop.ctx.parallel and (plan := Batches(task, loop).find_plan()):
        total = plan.count or 0
        parts = (RecordStore(store, path, str(first)).load() for first in range(0, total, plan.size))
        own = (part for part in parts if part and part.stamp == plan.stamp)
        done = sum(part.reached - part.first - len(part.set_aside) for part in own)
    if total is None and record.set_aside:
        return f"{len(record.set_aside):,} of its iterations did not finish, and any after {record.reached:,} never ran"
    if total is None:
        return f"the iterations from number {done + 1:,} on never ran or did not finish"
    return f"{total - done:,} of its {total:,} iterations never ran or did not finish" if total > done else ""


def _name(loop: Executable, index: int) -> str:
    return loop.ctx.title if index < 0 else f"instance {index} of {loop.ctx.path!r}"
