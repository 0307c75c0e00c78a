"""Evaluate one expression outside any DAG."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from airflow_ssis_provider.exceptions import ExpressionError
from airflow_ssis_provider.expressions import Expression, Values, compile_expression, compile_javascript
from airflow_ssis_provider.expressions.dates import is_clock, without_zone
from airflow_ssis_provider.expressions.types import INSTANT
from airflow_ssis_provider.model.variables import Scope


def evaluate(text: str, variables: Mapping[str, Any] | None = None, language: str = "ssis") -> Any:
    """
    Return the value of an expression, with None for NULL.

    :param text: the expression
    :param variables: names with plain values or ``PackageVariable``s; for JavaScript, the object ``$``
    :param language: ``"ssis"`` or ``"javascript"``
    """
    if language == "javascript":
        return compile_javascript(text).run(variables or {})
    if language != "ssis":
        raise ExpressionError(f"language must be 'ssis' or 'javascript', not {language!r}")
    return run_standalone(*compile_standalone(text, variables or {}))


def run_standalone(expression: Expression, values: Values) -> Any:
    """A clock time is given as the wall time that it shows."""
    value = expression.run(values)
    shown = isinstance(value, datetime) and is_clock(value) and expression.type.kind != INSTANT
    return without_zone(value) if shown else value


def compile_standalone(text: str, variables: Mapping[str, Any]) -> tuple[Expression, Values]:
    scope = Scope(variables)
    expression = compile_expression(text, scope)
    return expression, {key: variable.initial for key, variable in scope.by_key.items()}
