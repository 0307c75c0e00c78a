"""Opens a JSON file, checks its shape, and finds the workflows that it calls."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from airflow_ssis_provider.readers.conductor.steps.workflow import Json
from airflow_ssis_provider.readers.package import MAX_NODES, UnreadableError, Unsupported, nests_deeper, read_bytes

MAX_JSON_DEPTH = 100

_KINDS = {str: "text", int: "a whole number", bool: "true or false", list: "a list", dict: "an object"}
_WORKFLOW = {"name": str, "description": str, "version": int, "schemaVersion": int, "timeoutSeconds": int}
_WORKFLOW |= {
    "tasks": list,
    "inputParameters": list,
    "inputTemplate": dict,
    "outputParameters": dict,
    "variables": dict,
}
_TASK: dict[str, type] = {
    "name": str,
    "taskReferenceName": str,
    "type": str,
    "description": str,
    "inputParameters": dict,
}
_TASK |= {"optional": bool, "permissive": bool, "asyncComplete": bool, "startDelay": int, "retryCount": int}
_TASK |= {"loopCondition": str, "loopOver": list, "decisionCases": dict, "defaultCase": list, "forkTasks": list}
_TASK |= {"evaluatorType": str, "expression": str, "caseValueParam": str, "caseExpression": str, "joinOn": list}
_TASK |= {"subWorkflowParam": dict, "taskDefinition": dict}
_TASK_DEFINITION = {"retryCount": int, "retryDelaySeconds": int, "maxRetryDelaySeconds": int, "retryLogic": str}
_TASK_DEFINITION |= {"backoffScaleFactor": int, "timeoutSeconds": int, "inputTemplate": dict}


def load(path: Path) -> Any:
    data = read_bytes(path)
    if sum(map(data.count, (b",", b"[", b"{"))) > MAX_NODES:
        raise UnreadableError(f"the JSON is past the limit of {MAX_NODES:,} values; pass large data as an input")
    try:
        document = json.loads(data, parse_constant=_no_constant)
    except UnicodeDecodeError:
        raise UnreadableError("the file is not text in UTF-8 or UTF-16; save it as UTF-8") from None
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            raise UnreadableError("the file is empty") from None
        cut = error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated")
        cause = "the JSON is cut short" if cut else f"the file is not JSON where it has {error.doc[error.pos]!r}"
        raise UnreadableError(
            f"{cause}: {error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
        ) from None
    except ValueError as error:
        raise UnreadableError(f"the file is not JSON: {str(error).partition(';')[0]}") from None
    except RecursionError:
        raise _too_deep() from None
    if nests_deeper(document, MAX_JSON_DEPTH):
        raise _too_deep()
    return document


def workflows_in(document: Any, name: str) -> list[Json]:
    """Return the workflows of a document, checked. A task or a list of tasks makes a workflow called ``name``."""
    listed = document if isinstance(document, list) else [document]
    if not listed or not all(isinstance(item, dict) for item in listed):
        listed = [{}]
    if all("tasks" in item for item in listed):
        return [_workflow(item, name) for item in listed]
    if any("taskReferenceName" in item or "loopOver" in item for item in listed):
        return [_workflow({"tasks": listed}, name)]
    raise UnreadableError(
        "the JSON is neither a Conductor workflow, with 'tasks', nor a task, with 'taskReferenceName'"
    )


def branches(task: Json) -> list[list[Json]]:
    """Return the lists of tasks inside a task. Exports carry every field on every type, so the type decides."""
    if task["type"] in ("SWITCH", "DECISION"):
        return [*task.get("decisionCases", {}).values(), task.get("defaultCase", [])]
    if task["type"] == "FORK_JOIN":
        return list(task.get("forkTasks", []))
    return [task.get("loopOver", [])] if task["type"] == "DO_WHILE" else []


def flatten(tasks: list[Json], *, into_loops: bool = True) -> Iterator[Json]:
    for task in tasks:
        yield task
        for branch in branches(task) if into_loops or task["type"] != "DO_WHILE" else ():
            yield from flatten(branch, into_loops=into_loops)


def references(tasks: list[Json], *, into_loops: bool) -> tuple[str, ...]:
    return tuple(task["taskReferenceName"] for task in flatten(tasks, into_loops=into_loops))


class Library:
    """The workflows that a SUB_WORKFLOW can call: those in its own file, or else in a .json file beside it."""

    def __init__(self, path: Path, own: list[Json]) -> None:
        self._path, self._own = path, own

    def find(self, name: str, version: Any) -> Json:
        found = _matching(self._own, name, version) or _matching(self._beside, name, version)
        wanted = f"workflow {name!r}" + (f" version {version}" if version else "")
        if not found:
            raise Unsupported("Missing sub-workflow", f"{wanted} is in no readable .json file of this folder; add it")
        if any(other != found[0] for other in found):
            raise Unsupported("Ambiguous sub-workflow", f"this folder has different definitions of {wanted}; keep one")
        return found[0]

    @cached_property
    def _beside(self) -> list[Json]:
        found = []
        for path in sorted(self._path.parent.glob("*.[jJ][sS][oO][nN]")):
            with suppress(UnreadableError):
                found += workflows_in(load(path), "")
        return found


def _matching(workflows: list[Json], name: str, version: Any) -> list[Json]:
    named = [workflow for workflow in workflows if workflow["name"] == name]
    wanted = version or max((workflow["version"] for workflow in named), default=0)
    return [workflow for workflow in named if str(workflow["version"]) == str(wanted)]


def _workflow(given: Json, name: str) -> Json:
    workflow = {"name": name, "version": 1} | _checked(given, _WORKFLOW, "the workflow")
    workflow["tasks"] = _tasks(workflow.get("tasks"), f"workflow {workflow['name']!r}")
    if not workflow["tasks"]:
        raise UnreadableError(f"workflow {workflow['name']!r} has no tasks")
    return workflow


def _tasks(given: Any, where: str) -> list[Json]:
    if not isinstance(given or [], list):
        raise UnreadableError(f"{where}: expected a list of tasks")
    return [_task(task, f"{where}, task {number}") for number, task in enumerate(given or [], 1)]


def _task(given: Any, where: str) -> Json:
    if not isinstance(given, dict) or not given.get("taskReferenceName"):
        raise UnreadableError(f"{where}: expected a Conductor task, which is an object with a taskReferenceName")
    where = f"task {given['taskReferenceName']!r}"
    task: Json = {"name": "", "type": "SIMPLE", "inputParameters": {}} | _checked(given, _TASK, where)
    for field in {"loopOver", "defaultCase"} & task.keys():
        task[field] = _tasks(task[field], f"{where}, {field}")
    task["forkTasks"] = [_tasks(branch, f"{where}, forkTasks") for branch in task.get("forkTasks", [])]
    cases = task.get("decisionCases", {})
    task["decisionCases"] = {case: _tasks(branch, f"{where}, case {case!r}") for case, branch in cases.items()}
    if "taskDefinition" in task:
        task["taskDefinition"] = _checked(task["taskDefinition"], _TASK_DEFINITION, f"{where}, taskDefinition")
    called = task["subWorkflowParam"] = _checked(task.get("subWorkflowParam", {}), {"name": str}, where)
    if isinstance(called.get("workflowDefinition"), dict):
        called["workflowDefinition"] = _workflow(called["workflowDefinition"], called.get("name", ""))
    return task


def _checked(given: Json, kinds: dict[str, type], where: str) -> Json:
    """Copy an object without its nulls, which mean nothing to Conductor, and check the types of its fields."""
    fields = {name: value for name, value in given.items() if value is not None}
    for name, kind in kinds.items():
        if name not in fields or type(fields[name]) is kind:
            continue
        if kind in (int, bool):
            with suppress(ValueError, RecursionError):  # Conductor reads "3", 3.0 and "true" too
                fields[name] = json.loads(str(fields[name]).removesuffix(".0"))
        if type(fields[name]) is not kind:
            raise UnreadableError(f"{where}: {name} must be {_KINDS[kind]}")
    return fields


def _no_constant(text: str) -> None:
    raise ValueError(f"{text} is not a JSON value")


def _too_deep() -> UnreadableError:
    return UnreadableError(f"the JSON nests deeper than the limit of {MAX_JSON_DEPTH} levels")
