"""A loop's condition: an SSIS expression, or a Python function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.driver import brief
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.engine.values import Values
from airflow_ssis_provider.engine.view import as_one_change, with_variables
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.model.nodes import Loop
from airflow_ssis_provider.model.settings import Expr


class Condition:
    holds: Callable[[Run], bool]

    def __init__(self, ctx: CompileContext, condition: str | Expr | Callable[..., Any]) -> None:
        self._ctx = ctx
        self.reads: frozenset[str] = frozenset()
        self.volatile = True
        if callable(condition):
            self.text = f"{getattr(condition, '__name__', type(condition).__name__)}()"
            call = as_one_change(with_variables(condition, ctx))
            self.holds = lambda run: boolean(call(run), self.text)
            return
        if isinstance(condition, Expr):
            self.text = condition.text
            current = ctx.compiled(condition, "condition", lambda text: ctx.condition(text, "condition")[1])
            self.holds = lambda run: current(run)(run.values)
            return
        if not isinstance(condition, str) or not condition.strip():
            raise ctx.refuse(f"condition must be an expression or a function, not {condition!r}")
        expression, holds = ctx.condition(condition, "condition")
        self.text, self.reads, self.volatile = condition, expression.reads, expression.volatile
        self.holds = lambda run: holds(run.values)
        if not self.reads and not self.volatile:
            with ctx.checking("condition"):
                if holds(Values({}, str)):
                    require_bound(ctx, condition)

    def explain(self, run: Run) -> str:
        scope = self._ctx.scope
        shown = [key for key in sorted(self.reads) if key in run.values and key in scope.by_key]
        values = ", ".join(f"{self._ctx.short_name(key)}={brief(run.values[key], run.hide)}" for key in shown)
        return f"{self.text} is false" + (f" ({values})" if values else "")


def boolean(result: Any, text: str) -> bool:
    # NumPy's and pandas's comparisons give a bool of their own.
    if type(result).__name__ not in ("bool", "bool_"):
        raise StepError(f"the condition {text} gave {result!r}, not true or false", permanent=True)
    return bool(result)


def require_bound(ctx: CompileContext, text: str) -> None:
    """Refuse a condition that is always true, unless the loop has some other end."""
    if not is_bounded(ctx):
        way_out = "change it, or bound the loop with max_iterations= or stop_after="
        raise ctx.refuse(f"the condition {text!r} is always true; {way_out}")


def is_bounded(ctx: CompileContext) -> bool:
    node = ctx.node
    return not isinstance(node, Loop) or (node.max_iterations, node.timeout, node.stop_after) != (None, None, None)
