"""Changes the types of columns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from airflow_ssis_provider.dataflow.arrays import Batch
from airflow_ssis_provider.dataflow.base import OUTPUT, ColumnRules, Fallible, Given, Receiver, Shape, StageFactory
from airflow_ssis_provider.dataflow.locales import check_casts
from airflow_ssis_provider.dataflow.schema import Column, long_form, types_of, with_sources
from airflow_ssis_provider.dataflow.stage import Stage
from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.expressions.types import INTEGERS


class DataConversion(Receiver, Fallible):
    """:param columns: a new type for each column; ``Column(type, source=...)`` makes a copy"""

    columns: Mapping[str, Any]

    def declared(self) -> dict[str, Column]:
        return long_form(self.columns, "type", required=True)

    def rules(self, column: Column) -> ColumnRules:
        rounds = column.type and column.type.kind in INTEGERS  # to ask for an integer is to ask for rounding
        return super().rules(column)._replace(may_round=bool(rounds))

    def shape(self, given: Given) -> Shape:
        schema = given.inputs[0]
        columns = with_sources(self.declared(), schema)
        check_casts(columns, schema)
        return Shape({OUTPUT: schema | types_of(columns)}, columns)

    def prepare(self, ctx: CompileContext) -> StageFactory:
        return DataConversionStage


class DataConversionStage(Stage[DataConversion]):
    def receive(self, port: int, batch: Batch) -> None:
        self.emit(self.route_faults(batch.plus(self.convert_all(batch, self.inputs[0])), lambda: batch))
