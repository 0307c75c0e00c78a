"""The keywords of each kind of loop, as its control. Groups and loop operators share them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from airflow.sdk import XComArg

from airflow_ssis_provider.building.templates import search_path, templated
from airflow_ssis_provider.model.nodes import Preparable
from airflow_ssis_provider.model.settings import Expr, Resolvable, Template
from airflow_ssis_provider.runtime.compat import Operator, current_dag, current_group, is_task_function
from airflow_ssis_provider.steps.enumerators.ado import ADOEnumerator
from airflow_ssis_provider.steps.enumerators.item import ItemEnumerator, is_table
from airflow_ssis_provider.steps.loops.do_while import DoWhileControl
from airflow_ssis_provider.steps.loops.for_loop import ForLoopControl
from airflow_ssis_provider.steps.loops.foreach import ForeachControl

Condition = str | Expr | Callable[..., Any]
Assignment = str | Expr | None
Language = Literal["ssis", "javascript"]
Source = str | Operator | Resolvable | Iterable[Any] | None
Items = Preparable | Sequence[Any] | Operator | Resolvable | Expr
Parameters = Sequence[Any] | Mapping[Any, Any] | None


def for_loop(condition: Any, init: Any, assign: Any) -> ForLoopControl:
    return ForLoopControl(condition=condition, init=init, assign=assign)


def foreach(enumerator: Any, mappings: Mapping[Any, str] | None) -> ForeachControl:
    if _gives_items(enumerator := _output_of(enumerator)):
        enumerator = ItemEnumerator(enumerator)
    return ForeachControl(enumerator=_for_dag(enumerator), mappings=mappings)


def _gives_items(value: Any) -> bool:
    given = value if isinstance(value, list | tuple | Mapping) else templated(value)
    return isinstance(given, list | tuple | range | Expr | Template) or is_table(given)


def _output_of(given: Any) -> Any:
    return given.output if isinstance(given, Operator) else given() if is_task_function(given) else given


def foreach_ado(source: Any, mappings: Mapping[Any, str] | None, **query: Any) -> ForeachControl:
    source, dag = _output_of(source), current_dag()
    if query["sql"] is None:
        query["conn_id"] = None  # it may only be there because default_args have one
    elif query["conn_id"] is None and dag:
        query["conn_id"] = (dag.default_args | current_group(dag).default_args).get("conn_id")
    origin = {"source": source} if isinstance(source, str) else {"rows": _data(source)}
    given = ADOEnumerator(**{name: value for name, value in query.items() if value is not None})
    return ForeachControl(enumerator=replace(_for_dag(given), **origin), mappings=mappings)


def _for_dag(enumerator: Any) -> Any:
    if isinstance(enumerator, ADOEnumerator) and not enumerator.search_path:
        enumerator = replace(enumerator, search_path=search_path(current_dag()))
    return enumerator if isinstance(enumerator, Mapping) else templated(enumerator)  # a dict is to be refused


def do_while(condition: Any, language: str, inputs: Mapping[str, Any] | None, keep_last: int | None) -> DoWhileControl:
    rendered: Any = inputs or {}
    if isinstance(rendered, Mapping):  # else the loop refuses them
        rendered = {name: templated(value) for name, value in rendered.items()}
    return DoWhileControl(condition=condition, language=language, inputs=rendered, keep_last=keep_last)


def _data(rows: Any) -> Any:
    return Template(rows) if isinstance(rows, XComArg) else rows
