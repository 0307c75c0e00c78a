"""Names a place in a flow."""

from __future__ import annotations

from airflow_ssis_provider.dataflow.base import Receiver, StageFactory
from airflow_ssis_provider.dataflow.stage import Stage
from airflow_ssis_provider.engine.context import CompileContext


class Multicast(Receiver):
    """Passes its rows on. Any output can feed several components, so this only gives the place a name."""

    def prepare(self, ctx: CompileContext) -> StageFactory:
        return Stage
