"""Adds or replaces columns with the results of expressions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from airflow_ssis_provider.dataflow.arrays import Batch
from airflow_ssis_provider.dataflow.base import OUTPUT, Evaluating, Given, Receiver, Shape, StageFactory
from airflow_ssis_provider.dataflow.schema import Column, long_form, storable
from airflow_ssis_provider.dataflow.stage import Stage
from airflow_ssis_provider.dataflow.vector import evaluate
from airflow_ssis_provider.engine.context import CompileContext


@dataclass(frozen=True, kw_only=True)
class DerivedColumn(Receiver, Evaluating):
    """:param columns: an SSIS expression for each column to add or replace; they all see the input only"""

    columns: Mapping[str, str | Column]

    def declared(self) -> dict[str, Column]:
        return long_form(self.columns, "expression", required=True)

    def shape(self, given: Given) -> Shape:
        columns = self.declared()
        formulas = {name: self.formula(name, column, given, cast_to=column.type) for name, column in columns.items()}
        for name, formula in formulas.items():
            if (kind := storable(formula.expression.type)) != formula.expression.type:
                formulas[name] = self.formula(name, columns[name], given, cast_to=kind)
        types = {name: formula.expression.type for name, formula in formulas.items()}
        return Shape({OUTPUT: given.inputs[0] | types}, columns, formulas)

    def prepare(self, ctx: CompileContext) -> StageFactory:
        return DerivedColumnStage


class DerivedColumnStage(Stage[DerivedColumn]):
    def receive(self, port: int, batch: Batch) -> None:
        made = {}
        for name, formula in self.shape.formulas.items():
            made[name], faults = evaluate(formula, batch, self.run.values)
            self.judge(batch, faults, name)
        self.emit(self.sift(batch.plus(made), lambda: batch))
