"""A DAG as a test wants it: with other initial values, with steps replaced, or cut down to one loop."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any
from unittest import mock

from airflow.sdk import DAG, TaskGroup

from airflow_ssis_provider.building.reading import place_of
from airflow_ssis_provider.engine.compiler import compile_node
from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.executable import Executable
from airflow_ssis_provider.engine.sequence import walk
from airflow_ssis_provider.exceptions import DefinitionError, ExpressionError
from airflow_ssis_provider.model.nodes import Loop, Node, SequenceNode, Step, Transaction, child_path
from airflow_ssis_provider.model.variables import Variable, qualify, shorten
from airflow_ssis_provider.runtime.compat import Operator
from airflow_ssis_provider.runtime.embedded import EmbeddedOperator
from airflow_ssis_provider.runtime.registry import DagPackage, Ends, find_package
from airflow_ssis_provider.testing import stand_ins
from airflow_ssis_provider.testing.names import is_within, look_up

_ENUMERATOR = "enumerator"


class Scenario:
    """
    It changes nothing of the DAG's own: the model is compiled afresh, and a task that differs is a copy.

    :ivar alone: the path of the loop that runs alone, or "" for the whole DAG
    :ivar tasks: those that run, by id
    :ivar rules: their trigger rules
    :ivar merged: for each task of a container that has become one task, the id of that one
    :ivar secrets: the Airflow Variables that hold the values given for sensitive variables
    """

    def __init__(self, subject: Any, variables: Mapping[str, Any], replacements: Mapping[str, Any]) -> None:
        self.dag = _dag_of(subject)
        self.dag.validate()
        self.tasks: dict[str, Any] = dict(self.dag.task_dict)
        self.rules: dict[str, str] = {task_id: task.trigger_rule for task_id, task in self.tasks.items()}
        self.merged: dict[str, str] = {}
        self.secrets: dict[str, str] = {}
        self._original = find_package(self.dag)
        given = self._original or DagPackage(self.dag, paths={task_id: task_id for task_id in self.tasks})
        self.package = replace(given, paths=dict(given.paths), ends=dict(given.ends), executables={})
        self._nodes = {ctx.path: ctx for each in _tops(given) for ctx in _contexts(each)}
        self._edits: dict[str, list[Callable[[Any], Node]]] = defaultdict(list)
        self._replaced: set[str] = set()
        self.alone = self._path_of(subject)
        for name, value in variables.items():
            self._set(name, value)
        replaced = [self._replace(name, function) for name, function in replacements.items()]
        self._check_none_hidden(replaced)
        if self.alone:
            self._isolate([path for path in replaced if not is_within(path, self.alone)])
        for top in _tops(given):
            root = self.package.executables.get("")
            self.package.add(compile_node(self._edited(top.node, top.ctx.path), root.ctx if root else None))

    def in_effect(self) -> AbstractContextManager[Any]:
        """Each task finds the package through its DAG."""
        return mock.patch.dict(vars(self._original), vars(self.package)) if self._original else nullcontext()

    def upstream(self, task_id: str) -> list[str]:
        """Name the tasks whose states decide whether one starts."""
        own = [task_id, *(each for each, last in self.merged.items() if last == task_id)]
        if self.alone and task_id == self.package.ends[self.alone].first:
            return [each for each in self.tasks if not is_within(self.package.paths[each], self.alone)]
        before = {up for each in own for up in self.dag.task_dict[each].upstream_task_ids}
        return sorted(({self.merged.get(each, each) for each in before} - {task_id}) & self.tasks.keys())

    def _path_of(self, subject: Any) -> str:
        if subject is self.dag:
            return ""
        is_group = isinstance(subject, TaskGroup)
        path = place_of(subject, self.package).path if is_group else self.package.paths.get(subject.task_id)
        if not path or path not in self._nodes or not isinstance(self._nodes[path].node, SequenceNode):
            raise DefinitionError(f"{subject.node_id!r} is not a loop or a Sequence that can run alone; give its DAG")
        return path

    def _set(self, name: str, value: Any) -> None:
        around = [ctx.path for ctx in self._nodes[self.alone].outward()] if self.alone else []
        known = {
            child_path(path, shorten(qualify(own))): (path, own, variable)
            for path, ctx in self._nodes.items()
            for own in ctx.node.variables
            if _is_settable(variable := ctx.scope.require(own))
        }
        if shorten(name) not in known and name in self.dag.params:
            raise DefinitionError(f"variables: {name!r} is a param; give it in params=")
        within = next((path for path in around if child_path(path, shorten(name)) in known), "")
        path, own, variable = look_up(shorten(name), known, "variables", "variable", within)
        try:
            value = variable.coerce(value)
        except ExpressionError as error:
            raise DefinitionError(f"variables: {name!r}: {error.message}") from None
        if variable.declaration.sensitive:
            secret, value = value, f"ssis.test.{child_path(path, own)}"
            self.secrets[value] = str(secret)
        declaration = replace(variable.declaration, value=value, type=variable.type.name, expression=None)
        self._edits[path].append(lambda node: replace(node, variables={**node.variables, own: declaration}))

    def _replace(self, name: str, given: Any) -> str:
        """Return the path of what is replaced."""
        nodes = [path for path in self._nodes or self.tasks if path]
        loops = [path for path, ctx in self._nodes.items() if hasattr(getattr(ctx.node, "control", None), _ENUMERATOR)]
        known = {child_path(path, _ENUMERATOR): (path, True) for path in loops} | {
            path: (path, False) for path in nodes
        }
        path, is_enumerator = look_up(name, known, "replace", "step, task, container or enumerator", self.alone)
        if is_enumerator:
            items = stand_ins.GivenItems(stand_ins.checked_function(name, given) if callable(given) else lambda: given)
            self._edits[path].insert(0, lambda loop: replace(loop, control=replace(loop.control, enumerator=items)))
            return path
        function = stand_ins.checked_function(name, given)
        if path == self.alone:
            raise DefinitionError(f"replace: {name!r} is the very loop that is to run; replace its steps")
        self._edits[path].append(lambda node: stand_ins.node_calling(function, node))
        self._replaced.add(path)
        node = self._nodes[path].node if self._nodes else None
        if isinstance(node, SequenceNode):
            self._merge(path)
            # A branch skips a container by naming the first tasks in it.
            self.package.paths |= dict.fromkeys(self._ids_within(path), path)
        elif node is None or (isinstance(node, Step) and isinstance(node.action, EmbeddedOperator)):
            for task_id in self._ids_within(path) & self.tasks.keys() - self.merged.keys():
                if self.package.paths[task_id] == path:
                    self.tasks[task_id] = stand_ins.operator_calling(function, self.tasks[task_id])
        return path

    def _check_none_hidden(self, paths: list[str]) -> None:
        for outer in self._replaced & self._nodes.keys():
            inside = [path for path in paths if is_within(path, outer)]
            if len(inside) > 1 and isinstance(self._nodes[outer].node, SequenceNode):
                raise DefinitionError(f"replace: {outer!r} is replaced whole, so nothing in it can be replaced too")

    def _ids_within(self, container: str) -> set[str]:
        return {task_id for task_id, path in self.package.paths.items() if is_within(path, container)}

    def _merge(self, path: str) -> None:
        """Leave a container only its last task."""
        package = self.package
        if not (ends := package.ends.get(path)):
            return
        own = self._ids_within(path) & self.dag.task_dict.keys()
        last = stand_ins.whole_container(self.tasks[ends.last])
        self.rules[ends.last] = self.rules[ends.first]
        self.tasks = {task_id: task for task_id, task in self.tasks.items() if task_id not in own} | {ends.last: last}
        self.merged |= dict.fromkeys(own, ends.last)
        package.ends = {each: tasks for each, tasks in package.ends.items() if not is_within(each, path)}
        package.ends[path] = Ends(ends.last, ends.last)
        package.passes = {task_id: loop for task_id, loop in package.passes.items() if not is_within(loop, path)}

    def _isolate(self, outsiders: list[str]) -> None:
        """Keep only the loop's tasks, and the replaced tasks before it, whatever their constraints say."""
        package, around = self.package, [ctx for ctx in self._nodes[self.alone].outward() if ctx.path][::-1]
        holder = next((ctx.path for ctx in around[:-1] if self._holds_its_body(ctx)), None)
        if holder:
            self._merge(holder)
            package.ends[self.alone] = package.ends[holder]
            package.paths[package.ends[holder].last] = self.alone
        before = self.dag.task_dict[package.ends[self.alone].first].get_flat_relative_ids(upstream=True)
        kept = self._ids_within(self.alone)
        package.lifted = {task_id: task for task_id, task in package.lifted.items() if task_id in kept}
        for path in outsiders:
            ends = package.ends.get(path)
            if not ends or ends.first != ends.last or ends.last not in before - package.passes.keys():
                raise DefinitionError(
                    f"replace: {path!r} is neither in {self.alone!r} nor a task before it, so it would not run"
                )
            kept.add(ends.last)
        self.tasks = {task_id: task for task_id, task in self.tasks.items() if task_id in kept}
        for path in (self.alone, *outsiders):
            self._edits[path].append(lambda node: replace(node, constraints=(), join="all"))
            self.rules[package.ends[path].first] = "all_success"

    def _holds_its_body(self, ctx: CompileContext) -> bool:
        ends = self.package.ends.get(ctx.path)
        return isinstance(ctx.node, Loop) or (ends is not None and ends.first == ends.last)

    def _edited(self, node: Node, path: str) -> Node:
        def below(child: Node) -> Any:
            return self._edited(child, child_path(path, child.name))

        node = replace(node, handlers={event: below(handler) for event, handler in node.handlers.items()})
        if isinstance(node, SequenceNode):
            node = replace(node, children=tuple(map(below, node.children)))
        if isinstance(node, Loop):
            node = replace(node, as_written=self._nodes[path])
        if isinstance(node, Loop) and node.exactly_once and any(is_within(each, path) for each in self._replaced):
            # That is refused for a loop with no SQL. Short of a kill, it only means a transaction for each iteration.
            each = Transaction.ITERATION if node.transaction is Transaction.JOIN else node.transaction
            node = replace(node, exactly_once=None, transaction=each)
        for edit in self._edits.get(path, ()):
            node = edit(node)
        return node


def _dag_of(subject: Any) -> DAG:
    if isinstance(subject, DAG):
        return subject
    if not isinstance(subject, TaskGroup | Operator):
        raise DefinitionError(f"run() takes a DAG, a loop group or a loop operator, not {subject!r}")
    if not (dag := subject.dag if isinstance(subject, TaskGroup) else subject.get_dag()):
        raise DefinitionError(f"{subject.node_id!r} is in no DAG; make it inside a `with DAG(...)` block")
    return dag


def _tops(package: DagPackage) -> list[Executable]:
    """List the root, and the tasks that were added once that was compiled."""
    root = package.executables.get("")
    own = set(walk(root)) if root else ()
    added = (each for each in package.executables.values() if each not in own and each.ctx.parent is each.ctx.root)
    return [root, *added] if root else []


def _contexts(top: Executable) -> Iterator[CompileContext]:
    for each in walk(top):
        yield each.ctx
        for handler in each.ctx.handlers.values():
            yield from _contexts(handler)


def _is_settable(variable: Variable) -> bool:
    return variable.declaration.sensitive or not variable.symbol.name.startswith(("$", "System::", "Input::"))
