"""Reads the settings of the two tasks that repeat: DO_WHILE and FORK_JOIN_DYNAMIC."""

from __future__ import annotations

from airflow_ssis_provider.expressions import compile_javascript
from airflow_ssis_provider.readers.conductor.definition import references
from airflow_ssis_provider.readers.conductor.steps.loops import FORK_ITEM, WorkflowLoop
from airflow_ssis_provider.readers.conductor.steps.scripts import VALUE_PARAM
from airflow_ssis_provider.readers.conductor.steps.task import TaskInfo
from airflow_ssis_provider.readers.conductor.steps.workflow import Json
from airflow_ssis_provider.readers.conductor.work import SCRIPTS, SUPPLY, is_literal, mistakes
from airflow_ssis_provider.readers.package import Unsupported

_NOT_FORKED = ("DO_WHILE", "FORK_JOIN", "FORK_JOIN_DYNAMIC", "SWITCH", "DECISION", "SET_VARIABLE", "TERMINATE")
# A forked task's inputs are only known while it runs, so placeholders stand for those that are checked before.
_CHECKED = {kind: name for kind, (name, _) in SCRIPTS.items()} | {"WAIT": "duration"}


def do_while(task: Json, info: TaskInfo) -> WorkflowLoop:
    inputs, condition = info.inputs, task.get("loopCondition", "").strip()
    by_name = task.get("evaluatorType") == VALUE_PARAM and condition in inputs
    sources = ("_items",) if condition else ("_items", "items")  # "items" is Orkes's, whose item is called "item"
    source = next((name for name in sources if name in inputs), None)
    items = task["items"] if task.get("items", "") != "" else inputs.get(source)
    if source and items is None:
        items = []
    keep_last = inputs.get("keepLastN")
    if keep_last is not None and (type(keep_last) is not int or keep_last < 0):
        raise Unsupported("Invalid task", f"keepLastN must be a whole number, written out, not {keep_last!r}")
    if not task.get("loopOver") or (items is None and "loopCondition" not in task):
        raise Unsupported("Invalid task", "a DO_WHILE needs tasks in loopOver, and a loopCondition or items")
    with mistakes("loopCondition"):
        if condition and not by_name:
            compile_javascript(condition)
    return WorkflowLoop(
        info=info,
        condition=condition,
        by_name=by_name,
        body=references(task["loopOver"], into_loops=False),
        items=items,
        item_names=("loopItem", "item") if source == "items" else ("loopItem",),
        keep_last=keep_last,
    )


def forked_task(fork: TaskInfo, ref: str) -> Json:
    """Write out the task that a dynamic fork runs for each of its inputs."""
    settings = [fork.inputs.get(f"forkTask{part}") for part in ("Type", "Name", "Workflow", "WorkflowVersion")]
    kind, name, called, version = settings
    fixed = all(isinstance(setting, str | int | None) and is_literal(setting) for setting in settings)
    if "forkTaskInputs" not in fork.inputs or not fixed or kind in _NOT_FORKED:
        message = f"its tasks are chosen while it runs; {SUPPLY}, which returns their outputs by reference"
        raise Unsupported("Dynamic tasks", message)
    return {
        "name": str(name or kind or fork.ref),
        "taskReferenceName": ref,
        "type": "SUB_WORKFLOW" if called else str(kind or "SIMPLE"),
        "optional": fork.optional,
        "subWorkflowParam": {"name": str(called), "version": version} if called else {},
        "inputParameters": {_CHECKED[kind]: "${}"} if kind in _CHECKED else {},
        "forkedInputs": f"${{['{fork.ref}'].{FORK_ITEM}}}",
    }
