"""Passes on the rows of several inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from airflow_ssis_provider.dataflow.arrays import Batch, arrow_type
from airflow_ssis_provider.dataflow.base import OUTPUT, Component, Given, Input, Shape, StageFactory, require
from airflow_ssis_provider.dataflow.lazy import pa
from airflow_ssis_provider.dataflow.locales import check_casts
from airflow_ssis_provider.dataflow.schema import (
    ONLY_NULLS,
    Column,
    common_column_type,
    find,
    long_form,
    match,
    types_of,
)
from airflow_ssis_provider.dataflow.stage import Stage
from airflow_ssis_provider.engine.context import CompileContext


class UnionAll(Component):
    """
    The rows of several inputs, with their columns matched by name. One that an input lacks is NULL.

    :param mappings: for each input, the input column that feeds an output column
    :param columns: a type for each output column; with it, only ``mappings`` feeds them
    """

    inputs: Sequence[Input]
    mappings: Sequence[Mapping[str, str]] = ()
    columns: Mapping[str, Any] | None = None

    def declared(self) -> dict[str, Column]:
        return long_form(self.columns or (), "type", required=True)

    def check(self) -> None:
        super().check()
        require(self.inputs, "inputs is empty")
        require(not self.mappings or len(self.mappings) == len(self.inputs), "mappings needs one entry for each input")

    def input_names(self, previous: str | None) -> Sequence[Input]:
        return self.inputs

    def shape(self, given: Given) -> Shape:
        output, ssis_rules = types_of(self.declared()), given.variables.ssis_rules
        picks = []
        for schema, mapping in zip(given.inputs, self.mappings or [{}] * len(given.inputs), strict=True):
            pick = {name: find(source, schema) for name, source in mapping.items()}
            if not (self.columns and self.mappings):
                rest = {match(name, output) or name: name for name in schema if name not in pick.values()}
                pick = {name: source for name, source in rest.items() if not self.columns or name in output} | pick
            for name, source in pick.items():
                if self.columns:
                    check_casts({name: Column(output[find(name, output, "its output")], source=source)}, schema)
                else:
                    output[name] = common_column_type(output.get(name, ONLY_NULLS), schema[source], name, ssis_rules)
            picks.append(pick)
        return Shape({OUTPUT: output}, long_form(output, "type") | self.declared(), picks=picks)

    def prepare(self, ctx: CompileContext) -> StageFactory:
        return UnionAllStage


class UnionAllStage(Stage[UnionAll]):
    def receive(self, port: int, batch: Batch) -> None:
        columns = {}
        for name, kind in self.shape.outputs[OUTPUT].items():
            if (source := self.shape.picks[port].get(name)) is None:
                columns[name] = pa.nulls(len(batch), arrow_type(kind))
            else:
                columns[name] = self.convert(batch, name, batch.columns[source], self.inputs[port][source])
        self.emit(self.route_faults(batch.only(columns)))
