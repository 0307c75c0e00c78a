"""SSIS's Expression Task."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.effects import Reach
from airflow_ssis_provider.engine.run import Run


@dataclass(frozen=True, kw_only=True)
class Assign:
    """Evaluates ``@variable = value``, or any other expression; the value is the step's output."""

    expression: str

    def prepare(self, ctx: CompileContext) -> Callable[[Run], Any]:
        current = ctx.compiled(self.expression, "expression", lambda text: ctx.assignment(text, "expression"))

        def dry_run(run: Run) -> None:
            current(run)(run.values)

        ctx.reach, ctx.dry_run = Reach.VARIABLES, dry_run if isinstance(self.expression, str) else None
        return lambda run: current(run)(run.values)
