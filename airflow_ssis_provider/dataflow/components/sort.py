"""Orders rows."""

from __future__ import annotations

from collections.abc import Sequence

from airflow_ssis_provider.dataflow.arrays import numbers
from airflow_ssis_provider.dataflow.base import OUTPUT, Given, Receiver, Shape, StageFactory, require
from airflow_ssis_provider.dataflow.blocking import BlockingStage, numbered, ranks
from airflow_ssis_provider.dataflow.lazy import pa
from airflow_ssis_provider.dataflow.schema import check_comparable, find
from airflow_ssis_provider.engine.context import CompileContext


class Sort(Receiver):
    """
    :param by: the key columns
    :param descending: those of them that go from high to low
    :param distinct: keep only the first row of each key
    """

    by: Sequence[str]
    descending: Sequence[str] = ()
    distinct: bool = False
    ignore_case: bool = False

    def check(self) -> None:
        super().check()
        require(self.by, "by is empty")
        require(set(self.descending) <= set(self.by), "descending names a column that is not in by")

    def shape(self, given: Given) -> Shape:
        schema = given.inputs[0]
        keys = [find(name, schema) for name in self.by]
        for name in keys:
            check_comparable(name, schema[name], ordered=True)
        return Shape({OUTPUT: schema}, keys=[keys])

    def prepare(self, ctx: CompileContext) -> StageFactory:
        return SortStage


class SortStage(BlockingStage[Sort]):
    def finish(self) -> None:
        settings, columns, schema = self.settings, self.whole(), self.inputs[0]
        keys = numbered([ranks(columns[name], schema[name], settings.ignore_case) for name in self.shape.keys[0]])
        table = pa.table(keys | {"row": numbers(0, self.sizes[0])})
        if settings.distinct:
            table = table.group_by(list(keys), use_threads=False).aggregate([("row", "min")])
        directions = ["descending" if name in settings.descending else "ascending" for name in settings.by]
        table = table.sort_by(list(zip(keys, directions, strict=True)))
        self.emit_picked((columns, table["row_min" if settings.distinct else "row"].combine_chunks()))
