"""The tasks that stand for a container. Python DAGs and imported packages get the same ones."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import BaseOperator, TaskGroup, TriggerRule

from airflow_ssis_provider.building.bodies import lift, link
from airflow_ssis_provider.building.loop_tasks import (
    EndIterationOperator,
    FinishOperator,
    IterationsOperator,
    PlanOperator,
    loop_has_ended,
    unlabelled_batches,
)
from airflow_ssis_provider.building.node_task import NodeOperator
from airflow_ssis_provider.building.reading import tasks_of
from airflow_ssis_provider.building.sequence_tasks import EndOperator, StartOperator
from airflow_ssis_provider.model.nodes import Loop, Mode, Node, SequenceNode, Transaction, child_path
from airflow_ssis_provider.monitoring.outline import kind_of
from airflow_ssis_provider.runtime import compat
from airflow_ssis_provider.runtime.registry import DagPackage, Ends

_UNBOUNDED = 2**31 - 1  # the engine enforces max_iterations
_TASK_TYPES = {"Assign": "Expression", "Call": "Execute Package", "Missing": "Needs an override"}
_FIRST_ONLY = ("trigger_rule", "depends_on_past", "wait_for_downstream", "inlets", "on_execute_callback")
_LAST_ONLY = ("outlets", "on_success_callback", "on_skipped_callback")


def for_every_task(options: Mapping[str, Any]) -> dict[str, Any]:
    return {option: value for option, value in options.items() if option not in _FIRST_ONLY + _LAST_ONLY}


class Arrangement(Enum):
    """Which tasks stand for a container."""

    ONE_TASK = auto()  # run
    SEQUENCE = auto()  # start >> its steps >> finish
    BATCHES = auto()  # plan >> iterations >> finish
    STEP_TASKS = auto()  # plan >> its steps, for each iteration >> finish

    @classmethod
    def of(cls, node: SequenceNode, *, imported: bool = False) -> Arrangement:
        if isinstance(node, Loop):
            return cls.STEP_TASKS if node.mode is Mode.TASKS else cls.BATCHES
        needs_one_process = node.transaction is Transaction.WHOLE or node.retain_connection or node.retry_from_start
        return cls.ONE_TASK if needs_one_process or (imported and node.disabled is True) else cls.SEQUENCE


@dataclass(frozen=True)
class Layout:
    """
    Adds a container's tasks to its group.

    :param options: Airflow's settings for those tasks
    """

    package: DagPackage
    group: TaskGroup
    path: str
    options: Mapping[str, Any]

    def add(self, node: SequenceNode, shape: Arrangement) -> tuple[BaseOperator, BaseOperator]:
        """Return the first and the last task. Steps that are tasks must be in the group already."""
        first: BaseOperator
        last: BaseOperator
        if shape is Arrangement.ONE_TASK:
            first = last = NodeOperator(**self._arguments("run"))
            first.custom_operator_name = node.kind
        elif isinstance(node, Loop):
            first, last = (
                self._batches(node.parallel) if shape is Arrangement.BATCHES else self._step_tasks(node.parallel)
            )
            if node.keep_going:
                last.trigger_rule = TriggerRule.ALL_DONE  # it gives the output, which lists the failures
        else:
            first, last = self._sequence()
        self.package.ends[self.path] = Ends(first.task_id, last.task_id)
        return first, last

    def add_imported(self, node: SequenceNode) -> None:
        """Nobody has written its steps as tasks, so make those too. Finalising gives a package its first and last."""
        shape = Arrangement.of(node, imported=True)
        if shape is Arrangement.SEQUENCE:
            added = {child.name: self._imported_child(child) for child in node.children}
            for child in node.children:
                for constraint in child.constraints:
                    added[constraint.source].set_downstream(added[child.name])
        if self.path or shape is not Arrangement.SEQUENCE:
            self.add(node, shape)

    def _imported_child(self, node: Node) -> BaseOperator | TaskGroup:
        dag, parent = self.package.dag, self.group
        label, doc, path = node.label or node.name, node.description, child_path(self.path, node.name)
        if isinstance(node, SequenceNode):
            group = TaskGroup(node.name, group_display_name=label, tooltip=doc, dag=dag, parent_group=parent)
            Layout(self.package, group, path, {}).add_imported(node)
            return group
        task = NodeOperator(task_id=node.name, task_display_name=label, doc=doc or None, dag=dag, task_group=parent)
        task.custom_operator_name = _TASK_TYPES.get(kind := kind_of(node)) or re.sub(r"(?<=[a-z])(?=[A-Z])", " ", kind)
        self.package.paths[task.task_id], self.package.ends[path] = path, Ends(task.task_id, task.task_id)
        return task

    def _sequence(self) -> tuple[BaseOperator, BaseOperator]:
        tasks = list(self.group.iter_tasks())
        inside = {task.task_id for task in tasks}
        start = StartOperator(**self._arguments("start", _LAST_ONLY))
        finish = EndOperator(**self._arguments("finish", _FIRST_ONLY))
        for first in [task for task in tasks if not task.upstream_task_ids & inside] or [finish]:
            link(start, first)
        for last in [task for task in tasks if not task.downstream_task_ids & inside]:
            link(last, finish)
        return start, finish

    def _batches(self, parallel: int | None) -> tuple[BaseOperator, BaseOperator]:
        plan = PlanOperator(**self._arguments("plan", _LAST_ONLY))
        arguments = self._arguments("iterations", _FIRST_ONLY + _LAST_ONLY)
        arguments |= {"max_active_tis_per_dagrun": parallel or 1, "map_index_template": "{{ task.batch.label }}"}
        batches = compat.with_fallback(plan.output, unlabelled_batches)
        iterations = IterationsOperator.partial(**arguments, trigger_rule="all_success").expand(batch=batches)
        return plan, self._finish(iterations)

    def _step_tasks(self, parallel: int | None) -> tuple[BaseOperator, BaseOperator]:
        """Move the group's tasks into one of Airflow's own loops, or into a mapped group."""
        from airflow.sdk import task_group  # brings PythonOperator with it, which other DAGs need not wait for

        dag, body = self.package.dag, list(self.group.children.values())
        tasks = [task for member in body for task in tasks_of(member)]
        lift(self.package, body)
        plan = PlanOperator(**self._arguments("plan", _LAST_ONLY))
        inside = {task.task_id for task in tasks}
        leaves = [task for task in tasks if not task.downstream_task_ids & inside]

        def iteration(batch: Any = None) -> None:
            group = compat.current_group(dag)
            for task in tasks:
                compat.register(dag, group, task)
                self.package.lifted.pop(task.task_id)
                if hasattr(task, "ignore_downstream_trigger_rules"):
                    task.ignore_downstream_trigger_rules = False  # a short circuit must not reach past its iteration
                if parallel:
                    task.max_active_tis_per_dagrun = parallel
                    task.map_index_template = (
                        task.map_index_template or "{{ ssis_task.label if ssis_task is defined else ti.map_index }}"
                    )
            if parallel or len(leaves) > 1:
                kind: Any = EndIterationOperator if parallel else EmptyOperator
                end = kind(**self._arguments("end", _FIRST_ONLY + _LAST_ONLY) | {"task_group": group})
                end.trigger_rule = TriggerRule.NONE_FAILED
                for leaf in leaves:
                    link(leaf, end)

        name = self.package.free_id("iterations", self.group)
        factory = task_group(group_id=name, parent_group=self.group, dag=dag)(iteration)
        inner: Any
        if parallel:
            inner = factory.expand(batch=plan.output)
        else:
            compat.require_3_4('mode="tasks" without parallel=', "use the default mode, with batch_size=1 if you like")
            inner = factory.loop(max_iterations=_UNBOUNDED, until=loop_has_ended)
            compat.loop_gate(inner).trigger_rule = TriggerRule.NONE_FAILED
            plan.set_downstream(inner)
        for task in inner.iter_tasks():
            self.package.passes[task.task_id] = self.path
            if task.task_id not in inside:
                self.package.paths[task.task_id] = self.path
        return plan, self._finish(inner)

    def _finish(self, iterations: Any) -> BaseOperator:
        finish = FinishOperator(**self._arguments("finish", _FIRST_ONLY))
        finish.trigger_rule = TriggerRule.NONE_FAILED  # afterwards, as a fail_fast DAG would refuse it
        iterations.set_downstream(finish)
        return finish

    def _arguments(self, name: str, without: tuple[str, ...] = ()) -> dict[str, Any]:
        task_id = self.package.free_id(name, self.group)
        self.package.paths[self.group.child_id(task_id)] = self.path
        options = {option: value for option, value in self.options.items() if option not in without}
        return {**options, "task_id": task_id, "dag": self.package.dag, "task_group": self.group}
