"""Reads a table or a query."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from functools import partial
from typing import Any

from airflow_ssis_provider.dataflow.base import ExternalSource, Given, Shape, StageFactory
from airflow_ssis_provider.dataflow.query import PreparedDatabase, Query, SqlStage
from airflow_ssis_provider.dataflow.schema import Schema
from airflow_ssis_provider.dataflow.spool import SpooledSource
from airflow_ssis_provider.engine.context import CompileContext


class DatabaseSource(Query, ExternalSource):
    """
    Reads a table or a query.

    :param parameters: the variable for each ``?`` in ``sql``
    :param rename: without ``columns``, a new name for each of these
    """

    rename: Mapping[str, str] = field(default_factory=dict)

    def shape(self, given: Given) -> Shape | None:
        return self.shape_of(given.found, self.rename, "the result")

    def prepare(self, ctx: CompileContext) -> StageFactory:
        target = self.prepare_database(ctx, self.sql, self.table, writes=False)
        return partial(DatabaseSourceStage, target, [ctx.reader(name) for name in self.parameters])


class DatabaseSourceStage(SpooledSource[DatabaseSource], SqlStage[DatabaseSource]):
    def __init__(self, target: PreparedDatabase, parameters: Sequence[Callable[[Any], Any]]) -> None:
        super().__init__(target)
        self._parameters = parameters

    def open(self) -> Schema:
        values = [read(self.run.values) for read in self._parameters]
        self.spool = self.spooled(self.selection(self.settings, len(values)), values)
        return self.spool.schema
