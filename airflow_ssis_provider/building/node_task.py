"""The task that runs one node whole."""

from __future__ import annotations

from typing import Any

from airflow.sdk import BaseOperator, Context

from airflow_ssis_provider.building.hosts import host_of
from airflow_ssis_provider.building.reading import NodeSource, Place, settings_of
from airflow_ssis_provider.building.settings import check_mappable
from airflow_ssis_provider.engine.compiler import compile_node
from airflow_ssis_provider.runtime.whole_node import run_whole


class NodeOperator(BaseOperator):
    """Runs the node that its task stands for, with its event handlers."""

    custom_operator_name = "SSIS"

    def execute(self, context: Context) -> Any:
        task = host_of(context)
        if isinstance(self, NodeSource) and task.dag.task_dict[self.task_id].is_mapped:
            # An expanded operator only has its settings now.
            check_mappable(self.task_id, settings_of(self))
            ctx = task.executable.ctx
            task.executable = compile_node(self.ssis_node(Place(task.package, ctx.node.name, ctx.path)), ctx.parent)
        return run_whole(task)
