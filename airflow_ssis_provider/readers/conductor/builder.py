"""Turns one workflow's tasks into steps and containers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from airflow_ssis_provider.exceptions import ExpressionError
from airflow_ssis_provider.model.nodes import Constraint, Loop, Node, SequenceNode, Status, Step
from airflow_ssis_provider.model.variables import PackageVariable
from airflow_ssis_provider.readers.conductor.definition import Library, branches, flatten, references
from airflow_ssis_provider.readers.conductor.loops import do_while, forked_task
from airflow_ssis_provider.readers.conductor.redact import redacted_json
from airflow_ssis_provider.readers.conductor.steps.control import (
    BRANCH,
    DEFAULT_BRANCH,
    EnterWorkflow,
    Join,
    LeaveWorkflow,
    Noop,
    Switch,
)
from airflow_ssis_provider.readers.conductor.steps.loops import DynamicFork
from airflow_ssis_provider.readers.conductor.steps.paths import JsonPath
from airflow_ssis_provider.readers.conductor.steps.placeholders import paths_in
from airflow_ssis_provider.readers.conductor.steps.task import ALL_INPUTS, Override, TaskInfo, Work, WorkflowTask
from airflow_ssis_provider.readers.conductor.steps.workflow import (
    CALL,
    ENDED,
    RESULT,
    SETTINGS,
    TASK,
    VARIABLE,
    Json,
    Workflow,
    variable_name,
)
from airflow_ssis_provider.readers.conductor.work import (
    SUPPLY,
    is_literal,
    mistakes,
    pasted_scripts,
    selector_of,
    step_settings,
    timeout_of,
    work_of,
)
from airflow_ssis_provider.readers.package import (
    Missing,
    Problem,
    Problems,
    UnreadableError,
    Unsupported,
    as_action,
    identifier,
)

MAX_TASKS = 5_000
MAX_DEPTH = 30

_NOT_ENDED = f"!@[{ENDED}]"
_TASK_SETTINGS = ("cacheConfig", "onStateChange", "rateLimited")
_WORKFLOW_SETTINGS = ("rateLimitConfig", "inputSchema", "outputSchema", "cacheConfig")
_DEFINITION_SETTINGS = ("rateLimitPerFrequency", "totalTimeoutSeconds", "inputSchema", "outputSchema")


@dataclass
class Reading:
    """What the workflows of one package share while they are read."""

    problems: Problems
    library: Library
    tasks: int = 0
    settings: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Nesting:
    """Where a task is: the references around it, and the innermost loop of its own workflow."""

    refs: tuple[str, ...] = ()
    loop: str | None = None

    def inside(self, ref: str, *, loop: bool = False) -> _Nesting:
        return _Nesting((*self.refs, ref), ref if loop else self.loop)

    def of(self, name: str) -> str:
        return "/".join((*self.refs, name))


class WorkflowBuilder:
    """:param callers: the definitions of the workflows through which this one is reached"""

    def __init__(self, definition: Json, reading: Reading, callers: tuple[Json, ...] = ()) -> None:
        self._definition, self._reading, self._callers = definition, reading, callers
        self._problems = reading.problems
        self._tasks = list(flatten(definition["tasks"]))
        self._refs = Counter(task["taskReferenceName"] for task in self._tasks)
        self._terminates = False
        self.paths = list(_paths_of(definition.get("outputParameters")))
        for task in self._tasks:
            self.paths += _paths_of([_inputs(task), task.get("items")])
        self._read_inputs: dict[Any, set[Any]] = {}
        for ref, part, name in ((*path.keys, None, None, None)[:3] for path in self.paths):
            if part in ("input", None):
                self._read_inputs.setdefault(ref, set()).add(name)
            elif ref == "workflow" and part in SETTINGS and name:
                reading.settings.add(str(name))

    def workflow(self, caller: TaskInfo | None = None, refs: tuple[str, ...] = ()) -> Workflow:
        definition, place = self._definition, _Nesting(refs)
        self._check_workflow("/".join(refs) or definition["name"])
        taken: set[str] = set()
        first = Step(name=identifier("input", taken), action=EnterWorkflow(caller)) if caller else None
        children = [*filter(None, [first]), *self._chain(definition["tasks"], place, taken, after=first)]
        outputs, timeout = definition.get("outputParameters", {}), timeout_of(definition, "ALERT_ONLY")
        if caller or outputs or timeout or self._terminates:
            last = (Constraint(children[-1].name),)
            children.append(
                Step(
                    name=identifier("output", taken), action=LeaveWorkflow(caller), constraints=last, join="none_failed"
                )
            )
        if name := definition.get("failureWorkflow"):
            children.append(self._on_failure(str(name), place, taken, children[-1]))
        initial, setters = definition.get("variables", {}), self._setters()
        values = {variable_name(VARIABLE, name): initial.get(name) for name in (*initial, *setters)}
        values |= dict.fromkeys([CALL, RESULT, *(variable_name(TASK, ref) for ref in self._refs)])
        return Workflow(
            name=identifier(definition["name"]),
            label=definition["name"],
            description=definition.get("description", ""),
            variables={name: PackageVariable(value, "Object") for name, value in values.items()} | {ENDED: False},
            children=tuple(children),
            workflow_type=definition["name"],
            version=definition["version"],
            called=bool(caller),
            defaults=definition.get("inputTemplate", {}),
            outputs=outputs,
            last=references(definition["tasks"][-1:], into_loops=bool(caller)),
            setters=setters,
            timeout=timeout,
        )

    def _setters(self) -> dict[str, list[str]]:
        setters: dict[str, list[str]] = {}
        for task in self._tasks:
            for name in _inputs(task) if task["type"] == "SET_VARIABLE" else ():
                if name not in self._definition.get("variables", {}):
                    setters.setdefault(name, []).append(task["taskReferenceName"])
        return setters

    def _check_workflow(self, where: str) -> None:
        definition = self._definition
        for ref in (ref for ref, count in self._refs.items() if count > 1):
            self._problems.add(Problem(where, "Invalid workflow", f"two tasks have the reference {ref!r}; rename one"))
        if definition.get("schemaVersion") == 1:
            self._problems.add(
                Problem(where, "schemaVersion 1", "rewrite the inputs with ${...}, as version 2 has them")
            )
        self._refuse_settings(definition, _WORKFLOW_SETTINGS, where)
        with self._reporting(where):
            self._check_paths(definition.get("outputParameters"), where)

    def _refuse_settings(self, given: Json, names: tuple[str, ...], where: str) -> None:
        for name in names:
            if given.get(name) and (given.get("enforceSchema", True) or not name.endswith("Schema")):
                self._problems.add(Problem(where, name, f"{name} is not supported; remove it from the definition"))

    @contextmanager
    def _reporting(self, where: str) -> Iterator[None]:
        """Report what only a change to the file can settle."""
        try:
            yield
        except Unsupported as error:
            self._problems.add(Problem(where, error.kind, error.message))

    def _check_paths(self, value: Any, where: str) -> None:
        with mistakes("a placeholder"):
            for path in paths_in(value):
                if path.keys and (path.keys[0] == "workflow" or path.keys[0] in self._refs):
                    with mistakes(f"${{{path.text}}}"):
                        path.finisher()
                elif path.text.strip() and not path.text.isupper():
                    self._reading.warnings.append(f"{where}: ${{{path.text}}} names no task, so it is always null")

    def _on_failure(self, name: str, place: _Nesting, taken: set[str], last: Node) -> Node:
        where, message = place.of("failureWorkflow"), f"{name!r} is to be started after a failure; {SUPPLY}"
        if (given := self._problems.override(where, name)) is None:
            self._problems.add(Problem(where, "failureWorkflow", message, where))
        action = Missing(message) if given is None else as_action(given)
        return Step(
            name=identifier(name, taken), action=action, constraints=(Constraint(last.name),), join="one_failed"
        )

    def _chain(self, tasks: list[Json], place: _Nesting, taken: set[str], after: Node | None = None) -> list[Node]:
        """Make nodes of tasks that run one after another."""
        nodes: list[Node] = []
        before: Json = {}
        for task in tasks:
            ref, guard = task["taskReferenceName"], _NOT_ENDED if self._terminates else None
            on = Status.COMPLETION if before.get("permissive") else Status.SUCCESS
            if task["type"] == "JOIN" and before.get("type") == "FORK_JOIN_DYNAMIC":
                task = task | {"dynamicFork": before["taskReferenceName"]}
            after = replace(
                self._node(task, place),
                name=identifier(ref, taken),
                label=ref,
                description=task.get("description", ""),
                constraints=(Constraint(after.name, on, guard),) if after else (),
            )
            nodes.append(after)
            before = task
        return nodes

    def _node(self, task: Json, place: _Nesting) -> Node:
        where = place.of(task["taskReferenceName"])
        self._reading.tasks += 1
        if self._reading.tasks > MAX_TASKS:
            raise UnreadableError(
                f"with its sub-workflows, the workflow has more than the limit of {MAX_TASKS:,} tasks"
            )
        if len(place.refs) > MAX_DEPTH:
            raise UnreadableError(f"loops, branches and sub-workflows nest deeper than the limit of {MAX_DEPTH}")
        self._refuse_settings(task, _TASK_SETTINGS, where)
        self._refuse_settings(task.get("taskDefinition", {}), _DEFINITION_SETTINGS, where)
        info = self._info(task, place)
        try:
            with self._reporting(where):
                self._check_paths([_inputs(task), task.get("items")], where)
            given = self._problems.override(where, info.ref, info.name, info.type)
            return self._build(task, info, place, None if given is None else Override(as_action(given)))
        except Unsupported as error:
            notes = f"Inputs, as ssis[name] or together as ssis[{ALL_INPUTS!r}]:\n{redacted_json(_inputs(task))}"
            self._problems.add(Problem(where, error.kind, error.message, where, notes))
            for branch in branches(task):
                self._chain(branch, place.inside(info.ref), set())  # for their own problems
            return Step(name="", action=Missing(error.message))

    def _build(self, task: Json, info: TaskInfo, place: _Nesting, override: Override | None) -> Node:
        if info.type in ("SWITCH", "DECISION"):
            return self._switch(task, info, place, override)
        if override:
            return self._step(task, info, override, override)
        containers: dict[str, Callable[[Json, TaskInfo, _Nesting], Node]] = {
            "DO_WHILE": self._do_while,
            "FORK_JOIN": self._fork,
            "FORK_JOIN_DYNAMIC": self._dynamic_fork,
        }
        if task["subWorkflowParam"].keys() & {"name", "workflowDefinition"}:
            containers["SUB_WORKFLOW"] = self._sub_workflow
        if info.type in containers:
            if task.get("startDelay") or task.get("retryCount", task.get("taskDefinition", {}).get("retryCount")):
                message = f"a {info.type} cannot have startDelay or retries; put them on the tasks inside it"
                self._problems.add(Problem(place.of(info.ref), "Retried container", message))
            return containers[info.type](task, info, place)
        if info.type == "JOIN":
            refs = tuple(map(str, task.get("joinOn", ())))
            if strangers := [ref for ref in refs if ref not in self._refs]:
                raise Unsupported("Invalid task", f"joinOn names {strangers[0]!r}, which is no task of this workflow")
            return self._step(task, info, Join(refs=refs, dynamic_fork=task.get("dynamicFork")))
        self._terminates |= info.type == "TERMINATE"
        return self._step(task, info, work_of(task | {"inputParameters": _inputs(task)}))

    def _info(self, task: Json, place: _Nesting) -> TaskInfo:
        ref = task["taskReferenceName"]
        kept = self._read_inputs.get(ref, set()) | self._read_inputs.get(None, set())
        return TaskInfo(
            ref=ref,
            name=task["name"],
            type=task["type"],
            inputs=task.get("forkedInputs") or _inputs(task),
            defaults=task.get("taskDefinition", {}).get("inputTemplate", {}),
            kept=None if None in kept else tuple(sorted(map(str, kept))),
            optional=task.get("optional", False) and task["type"] != "TERMINATE",
            loop=place.loop,
        )

    def _step(self, task: Json, info: TaskInfo, work: Work, override: Override | None = None) -> Step:
        names = (ALL_INPUTS, *_inputs(task)) if override else ()
        scripts = () if override else pasted_scripts(task, [_inputs(task)])
        return Step(
            name="",
            action=WorkflowTask(info=info, work=work, start_delay=task.get("startDelay", 0), scripts=scripts),
            variables={variable_name(VARIABLE, name): object for name in names},
            force_result=Status.SUCCESS if info.optional else None,
            **step_settings(task),
        )

    def _switch(self, task: Json, info: TaskInfo, place: _Nesting, override: Override | None) -> Node:
        cases, taken = task["decisionCases"], {"select"}
        work = Switch(selector=override or selector_of(task), cases=tuple(cases), decision=info.type == "DECISION")
        children: list[Node] = [replace(self._step(task, info, work, override), name="select")]
        branches = [*enumerate(cases.items()), (DEFAULT_BRANCH, ("default", task.get("defaultCase")))]
        for position, (case, tasks) in branches:
            if tasks:
                branch = tuple(self._chain(tasks, place.inside(info.ref), set()))
                selected = (Constraint("select", expression=f"@[{BRANCH}] == {position}"),)
                children.append(
                    SequenceNode(name=identifier(case, taken), label=case, children=branch, constraints=selected)
                )
        return SequenceNode(name="", variables={BRANCH: len(cases)}, children=tuple(children))

    def _fork(self, task: Json, info: TaskInfo, place: _Nesting) -> Node:
        start, taken = Step(name="fork", action=WorkflowTask(info=info, work=Noop())), {"fork"}
        children: list[Node] = [start]
        for branch in filter(None, task["forkTasks"]):
            children += self._chain(branch, place.inside(info.ref), taken, after=start)
        return SequenceNode(name="", children=tuple(children))

    def _do_while(self, task: Json, info: TaskInfo, place: _Nesting) -> Node:
        control = do_while(task, info)
        children = self._chain(task["loopOver"], place.inside(info.ref, loop=True), set())
        timeout = timeout_of(task.get("taskDefinition", {}), "TIME_OUT_WF")
        return Loop(name="", control=control, children=tuple(children), timeout=timeout)

    def _dynamic_fork(self, task: Json, info: TaskInfo, place: _Nesting) -> Node:
        ref = identifier(f"{info.ref}_task", set(self._refs))
        forked = forked_task(info, ref)
        self._refs[ref] = 1
        written = info.inputs["forkTaskInputs"]
        scripts = pasted_scripts(forked, written if isinstance(written, list) else [])
        control = DynamicFork(info=info, task=ref, prefix=f"_{forked['name']}", scripts=scripts)
        return Loop(name="", control=control, children=tuple(self._chain([forked], place.inside(info.ref), set())))

    def _sub_workflow(self, task: Json, info: TaskInfo, place: _Nesting) -> Node:
        called = task["subWorkflowParam"]
        definition = called.get("workflowDefinition")
        if isinstance(definition, str) or not is_literal(called.get("name")):
            raise Unsupported("Dynamic sub-workflow", f"the workflow that it calls is chosen while it runs; {SUPPLY}")
        if not isinstance(definition, dict):
            definition = self._reading.library.find(called.get("name", ""), called.get("version"))
        callers = (*self._callers, self._definition)
        if definition in callers:
            raise Unsupported("Recursive sub-workflow", f"workflow {definition['name']!r} calls itself; {SUPPLY}")
        node = WorkflowBuilder(definition, self._reading, callers).workflow(info, place.inside(info.ref).refs)
        limits = (node.timeout, timeout_of(task.get("taskDefinition", {}), "TIME_OUT_WF"))
        result = Status.SUCCESS if info.optional else None
        return replace(node, force_result=result, timeout=min(filter(None, limits), default=None))


def _inputs(task: Json) -> Json:
    return {**task.get("taskDefinition", {}).get("inputTemplate", {}), **task["inputParameters"]}


def _paths_of(value: Any) -> Iterator[JsonPath]:
    with suppress(ExpressionError):  # reported with its place later
        yield from paths_in(value)
