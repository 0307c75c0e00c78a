"""SSIS's Foreach From Variable enumerator."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.model.recordset import Recordset
from airflow_ssis_provider.steps.enumerators.item import items_of
from airflow_ssis_provider.steps.options import variable_name


@dataclass(frozen=True)
class VariableEnumerator:
    """
    What a variable holds: the items of a list, the rows of a recordset, or the keys and values of a dict.

    :param variable: its name
    """

    variable: str

    def prepare(self, ctx: CompileContext) -> Callable[[Run], Recordset]:
        variable = ctx.variable(variable_name(ctx, self.variable, "variable"))
        if variable.type.name not in ("Object", "String"):
            raise ctx.refuse(f"variable {self.variable!r} is of type {variable.type}, which cannot hold a list")
        if ctx.scope.is_sensitive(variable.symbol):
            raise ctx.refuse(f"variable {self.variable!r} is sensitive, and a loop's items are stored and shown")
        read = ctx.reader(self.variable)
        return lambda run: items_of(read(run.values), f"variable {self.variable!r}")

    def __str__(self) -> str:
        return str(self.variable)
