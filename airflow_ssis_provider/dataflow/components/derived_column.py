"""Adds or replaces columns with the results of expressions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from airflow_ssis_provider.dataflow.arrays import Batch
from airflow_ssis_provider.dataflow.base import OUTPUT, Evaluating, Given, Receiver, Shape, StageFactory
from airflow_ssis_provider.dataflow.schema import Column, has_no_scale, long_form, types_of
from airflow_ssis_provider.dataflow.stage import FAILED_EXPRESSION, Stage
from airflow_ssis_provider.dataflow.vector import evaluate
from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.exceptions import ExpressionError
from airflow_ssis_provider.expressions import TruncationError
from airflow_ssis_provider.expressions.types import DECIMALS, INTEGERS, NUMBERS, TEXTS, WIDE_DECIMAL, numeric


class DerivedColumn(Receiver, Evaluating):
    """:param columns: an SSIS expression for each column to add or replace; they all see the input only"""

    columns: Mapping[str, str | Column]

    def declared(self) -> dict[str, Column]:
        return long_form(self.columns, "expression", required=True)

    def shape(self, given: Given) -> Shape:
        columns, formulas, ssis_rules = self.declared(), {}, given.variables.ssis_rules
        for name, column in columns.items():
            # A cast would cut decimal places, so the stage converts to a declared number type, and can refuse.
            later = not ssis_rules and column.type and column.type.kind in DECIMALS | INTEGERS
            formula = self.formula(name, column, given, cast_to=None if later else column.type)
            kind = formula.expression.type
            if later and kind.kind not in NUMBERS | TEXTS:
                formula = self.formula(name, column, given, cast_to=column.type)
            elif has_no_scale(kind) and kind != WIDE_DECIMAL:
                formula = self.formula(name, column, given, cast_to=numeric(38, 18) if ssis_rules else WIDE_DECIMAL)
            formulas[name], columns[name] = formula, replace(column, type=column.type or formula.expression.type)
        return Shape({OUTPUT: given.inputs[0] | types_of(columns)}, columns, formulas)

    def prepare(self, ctx: CompileContext) -> StageFactory:
        return DerivedColumnStage


class DerivedColumnStage(Stage[DerivedColumn]):
    def error_code(self, error: ExpressionError) -> int:
        return super().error_code(error) if isinstance(error, TruncationError) else FAILED_EXPRESSION

    def receive(self, port: int, batch: Batch) -> None:
        made = {}
        for name, formula in self.shape.formulas.items():
            array, faults = evaluate(formula, batch, self.run.values)
            self.mark_faults(batch, faults, name)
            made[name] = self.convert(batch, name, array, formula.expression.type)
        self.emit(self.route_faults(batch.plus(made), lambda: batch))
