"""The mistakes in an operator that is not ours which can be found when the DAG is parsed."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import jinja2

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.staging import note_sql
from airflow_ssis_provider.runtime import compat


def check_stock(operator: Any, ctx: CompileContext) -> None:
    mapped = isinstance(operator, compat.MappedOperator)
    given = operator.partial_kwargs if mapped else vars(operator)
    for name in operator.template_fields:
        ctx.check_template(given.get(name), name)
        for file, text in _files(operator, given.get(name)):
            ctx.check_template(text, file)
            note_sql(ctx, text if name == "sql" else "")
    if compat.runs_elsewhere(operator.operator_class):
        _check_function(getattr(operator, "python_callable", None) or given.get("python_callable"), given, ctx)


def _files(operator: Any, value: Any) -> Iterator[tuple[str, str]]:
    for name in value if isinstance(value, list) else [value]:
        if isinstance(name, str) and name.endswith(tuple(operator.template_ext)) and (dag := operator.get_dag()):
            with suppress(jinja2.TemplateNotFound, OSError, ValueError):  # only the worker need have the file
                environment = dag.get_template_env()
                yield name, environment.loader.get_source(environment, name)[0]


def _check_function(function: Any, given: Mapping[str, Any], ctx: CompileContext) -> None:
    parameters = list(inspect.signature(function).parameters) if function else []
    arguments, keywords = given.get("op_args") or (), given.get("op_kwargs") or {}
    if not isinstance(arguments, list | tuple) or not isinstance(keywords, dict):  # an XComArg
        return
    if "ssis" in parameters[len(arguments) :] and "ssis" not in keywords:
        raise ctx.refuse(
            "its function runs in another process, so it cannot have ssis; pass what it needs as arguments, as in "
            'day="{{ ssis.day }}", and let a plain @task store what it returns'
        )
