"""Turns a model, such as an imported package, into the tasks of a DAG."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from airflow.sdk import DAG, TaskGroup

from airflow_ssis_provider.building.finalise import finalise, package_of
from airflow_ssis_provider.building.layout import Layout, Shape
from airflow_ssis_provider.building.node_task import NodeOperator
from airflow_ssis_provider.model.nodes import Node, Sequence, child_path
from airflow_ssis_provider.runtime.registry import DagPackage, Ends


def add_package(dag: DAG, root: Sequence, parameters: Mapping[str, str]) -> None:
    """
    Give each top-level step a task and each container a group. The run's state will be the package's verdict.

    :param parameters: the variable that each DAG param sets
    """
    package = package_of(dag)
    package.model, package.parameters = root, dict(parameters)
    if Shape.of(root, imported=True) is Shape.ONE_TASK:
        Layout(package, dag.task_group, "", {}).add(root, Shape.ONE_TASK)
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
    shape = Shape.of(node, imported=True)
    if shape is Shape.SEQUENCE:
        _add_children(package, node, group, path)
    Layout(package, group, path, {}).add(node, shape)
    return group
