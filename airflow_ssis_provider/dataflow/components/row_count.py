"""Counts rows into a variable."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from airflow_ssis_provider.dataflow.base import OUTPUT, Receiver, StageFactory
from airflow_ssis_provider.dataflow.stage import Stage
from airflow_ssis_provider.engine.context import CompileContext


class RowCount(Receiver):
    """:param variable: gets the number of rows once the flow has succeeded"""

    variable: str

    def prepare(self, ctx: CompileContext) -> StageFactory:
        return partial(RowCountStage, ctx.writer(self.variable))


class RowCountStage(Stage[RowCount]):
    def __init__(self, write: Callable[[Any, Any], object]) -> None:
        self._write = write

    def settle(self) -> None:
        self._write(self.run.values, self.counts[OUTPUT])
