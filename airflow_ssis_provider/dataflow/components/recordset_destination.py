"""Collects rows in a variable."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from airflow_ssis_provider.dataflow.arrays import Batch
from airflow_ssis_provider.dataflow.base import Destination, StageFactory
from airflow_ssis_provider.dataflow.stage import Stage
from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.exceptions import DefinitionError
from airflow_ssis_provider.model.recordset import Recordset


class RecordsetDestination(Destination):
    """:param variable: an Object variable, which gets the rows for a ForeachADO"""

    variable: str

    def prepare(self, ctx: CompileContext) -> StageFactory:
        write = ctx.writer(self.variable)
        if ctx.variable(self.variable).symbol.type:
            raise DefinitionError(f"variable {self.variable!r} cannot hold rows; declare it as object")
        return partial(RecordsetDestinationStage, write)


class RecordsetDestinationStage(Stage[RecordsetDestination]):
    def __init__(self, write: Callable[[Any, Any], object]) -> None:
        self._write = write

    def begin(self) -> None:
        self._rows = Recordset(columns=self.shape.columns)

    def receive(self, port: int, batch: Batch) -> None:
        batch = self.route_faults(batch.only(self.convert_all(batch, self.inputs[0])))
        self._rows.extend(batch.tuples(self.shape.columns, self.shape.types))
        self.emit(batch)

    def settle(self) -> None:
        self._write(self.run.values, self._rows)
