"""Sends each row to the output of the first condition that holds."""

from __future__ import annotations

from collections.abc import Mapping

from airflow_ssis_provider.dataflow.arrays import Batch, true_rows
from airflow_ssis_provider.dataflow.base import ERROR, OUTPUT, Evaluating, Given, Receiver, Shape, StageFactory, require
from airflow_ssis_provider.dataflow.lazy import pc
from airflow_ssis_provider.dataflow.schema import Column, long_form
from airflow_ssis_provider.dataflow.stage import Stage
from airflow_ssis_provider.dataflow.vector import evaluate
from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.exceptions import ExpressionError
from airflow_ssis_provider.expressions import BOOL


class ConditionalSplit(Receiver, Evaluating):
    """:param cases: a condition for each output; a row takes the first that holds, or else the main output"""

    cases: Mapping[str, str | Column]

    def declared(self) -> dict[str, Column]:
        return long_form(self.cases, "expression", required=True)

    def check(self) -> None:
        super().check()
        require({OUTPUT, ERROR}.isdisjoint(self.cases), f"a case cannot be named {OUTPUT!r} or {ERROR!r}")

    def output_names(self) -> list[str]:
        return [OUTPUT, *self.cases, ERROR]

    def shape(self, given: Given) -> Shape:
        cases = self.declared()
        formulas = {name: self.formula(name, case, given, expect=BOOL) for name, case in cases.items()}
        return Shape(dict.fromkeys([OUTPUT, *cases], given.inputs[0]), cases, formulas)

    def prepare(self, ctx: CompileContext) -> StageFactory:
        return ConditionalSplitStage


class ConditionalSplitStage(Stage[ConditionalSplit]):
    def receive(self, port: int, batch: Batch) -> None:
        for name, formula in self.shape.formulas.items():
            holds, faults = evaluate(formula, batch, self.run.values)
            null = ExpressionError(
                "the condition is NULL, not TRUE or FALSE; test with ISNULL()", formula.expression.text
            )
            faults = dict.fromkeys(true_rows(holds.is_null()), null) | faults
            holds = holds.fill_null(False)
            # A row with a fault has not matched, so it is marked among the rows that are left.
            rest = pc.invert(holds)
            left = batch.filter(rest)
            if faults:
                self.mark_faults(
                    left, {new: faults[old] for new, old in enumerate(true_rows(rest)) if old in faults}, name
                )
            left = self.route_faults(left)
            self.emit(batch.filter(holds), name)
            batch = left
        self.emit(batch)
