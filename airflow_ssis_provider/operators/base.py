"""The operators that run one node in one task."""

from __future__ import annotations

from typing import Any

from airflow.sdk import BaseOperator, Context

from airflow_ssis_provider.building.reading import NodeSource, Place, step_node
from airflow_ssis_provider.building.settings import NodeSettings, take
from airflow_ssis_provider.building.templates import references, templated
from airflow_ssis_provider.engine.compiler import compile_node
from airflow_ssis_provider.model.nodes import Node, Preparable
from airflow_ssis_provider.runtime.callbacks import WithCallbacks
from airflow_ssis_provider.runtime.registry import Package
from airflow_ssis_provider.runtime.task_host import TaskHost
from airflow_ssis_provider.runtime.whole_node import run_whole


class NodeOperator(BaseOperator):
    """Runs the node that its task stands for, with its event handlers."""

    custom_operator_name = "SSIS"

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if self.get_dag():
            Package.of(self.dag)

    def execute(self, context: Context) -> Any:
        task = TaskHost.of(context)
        if isinstance(self, NodeSource) and task.dag.task_dict[self.task_id].is_mapped:
            # An expanded operator only has its settings now.
            ctx = task.executable.ctx
            task.executable = compile_node(self.ssis_node(Place(task.package, ctx.node.name, ctx.path)), ctx.parent)
        return run_whole(task)

    def depend_on(self, settings: Any) -> None:
        for operator in references(settings):
            self.set_upstream(operator)


class StepOperator(NodeOperator, NodeSource):
    """
    A step, as a task of its own or in the body of a loop. It also takes the keywords of ``NodeSettings``.

    :param action: the step's settings; those that hold Jinja or XComArgs are rendered on each pass
    """

    verbatim = False  # whether the action's text is never a template

    def __init__(self, *, action: Preparable, **kwargs: Any) -> None:
        self.ssis_settings = take(NodeSettings, kwargs)
        super().__init__(**kwargs)
        self.action = action if self.verbatim else templated(action)
        self.depend_on(self.action)

    @property
    def operator_name(self) -> str:
        return self.task_type

    def ssis_node(self, place: Place) -> Node:
        node = step_node(self, self.action, place)
        callbacks = place.own_callbacks(self)
        return WithCallbacks.around(node, self, callbacks) if callbacks else node
