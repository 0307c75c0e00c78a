"""Turns a model, such as an imported package, into the tasks of a DAG."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from airflow.sdk import DAG, TaskGroup

from airflow_ssis_provider.building.finalise import finalise, package_of
from airflow_ssis_provider.building.layout import Layout
from airflow_ssis_provider.building.node_task import NodeOperator
from airflow_ssis_provider.model.nodes import Loop, Node, Sequence, Transaction, child_path
from airflow_ssis_provider.runtime.registry import DagPackage, Ends


def add_package(dag: DAG, root: Sequence, parameters: Mapping[str, str]) -> None:
    """
    Give each top-level step a task and each container a group. The run's state will be the package's verdict.

    :param parameters: the variable that each DAG param sets
    """
    package = package_of(dag)
    package.model, package.parameters = root, dict(parameters)
    if _is_one_task(root):
        Layout(package, dag.task_group, "", {}).single()
    else:
        _add_children(package, root, dag.task_group, "")
    finalise(package)


def _add_children(package: DagPackage, container: Sequence, group: TaskGroup, path: str) -> None:
    added = {child.name: _add(package, child, group, child_path(path, child.name)) for child in container.children}
    for child in container.children:
        for constraint in child.constraints:
            added[constraint.source].set_downstream(added[child.name])


def _add(package: DagPackage, node: Node, parent: TaskGroup, path: str) -> Any:
    label, doc = node.label or node.name, node.description or None
    if not isinstance(node, Sequence):
        task = NodeOperator(task_id=node.name, task_display_name=label, doc=doc, dag=package.dag, task_group=parent)
        package.paths[task.task_id], package.ends[path] = path, Ends(task.task_id, task.task_id)
        return task
    group = TaskGroup(
        node.name, group_display_name=label, tooltip=node.description, dag=package.dag, parent_group=parent
    )
    layout = Layout(package, group, path, {})
    if isinstance(node, Loop):
        layout.mapped(node.parallel)
    elif _is_one_task(node):
        layout.single()
    else:
        _add_children(package, node, group, path)
        layout.sequence()
    return group


def _is_one_task(node: Sequence) -> bool:
    return node.transaction is Transaction.WHOLE or node.retain_connection or node.disabled is True
