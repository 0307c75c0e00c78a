"""What takes the place of a node, an operator or an enumerator that a test has replaced."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from airflow_ssis_provider.building.hosts import LazyVariables, host_of
from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.engine.view import as_one_change, with_variables
from airflow_ssis_provider.exceptions import DefinitionError
from airflow_ssis_provider.model.nodes import Node, Step
from airflow_ssis_provider.runtime import compat
from airflow_ssis_provider.runtime.callbacks import WithCallbacks
from airflow_ssis_provider.runtime.embedded import EmbeddedOperator
from airflow_ssis_provider.runtime.registry import find_package
from airflow_ssis_provider.runtime.whole_node import run_whole
from airflow_ssis_provider.steps.enumerators.item import items_of
from airflow_ssis_provider.steps.function import Function


def checked_function(name: str, given: Any) -> Callable[..., Any]:
    function = given.function if compat.is_task_function(given) and inspect.isfunction(given.function) else given
    if not callable(function):
        raise DefinitionError(f"replace: {name!r} needs a function, not {given!r}; write lambda: value")
    signature = inspect.signature(function)
    try:
        signature.bind(*["ssis"][: len(signature.parameters)])
    except TypeError:
        raise DefinitionError(
            f"replace: the function for {name!r} must take ssis or nothing, not {signature}"
        ) from None
    return function


def node_calling(function: Callable[..., Any], node: Node) -> Step:
    """A step keeps its retries, handlers and callbacks. A container keeps its place, its variables and its result."""
    if not isinstance(node, Step):
        kept = (field.name for field in fields(Node) if field.name not in ("handlers", "transaction"))
        return Step(action=Function(function), **{name: getattr(node, name) for name in kept})
    if isinstance(action := node.action, EmbeddedOperator):
        return replace(node, action=replace(action, operator=operator_calling(function, action.operator)))
    if isinstance(action, WithCallbacks):
        return replace(node, action=replace(action, action=Function(function)))
    return replace(node, action=Function(function))


def operator_calling(function: Callable[..., Any], operator: Any) -> Any:
    """A branch still branches on the function's result, and a short circuit still skips."""

    def execute(self: Any, context: Any) -> Any:
        ssis = context.get("ssis") if "ssis" in context or not find_package(context["dag"]) else LazyVariables()
        result = function(ssis) if inspect.signature(function).parameters else function()
        if hasattr(self, "do_branch"):
            return self.do_branch(context, result)
        if hasattr(self, "ignore_downstream_trigger_rules"):
            compat.override(self, {"python_callable": lambda: result, "op_args": (), "op_kwargs": {}})
            return super(type(self), self).execute(context)
        return result

    return _with_execute(operator, execute)


def whole_container(last: Any) -> Any:
    """Have a container's last task run its node whole, as the others are left out."""

    def execute(self: Any, context: Any) -> Any:
        output = run_whole(host_of(context))
        for key, value in output.items() if isinstance(output, Mapping) else ():
            context["ti"].xcom_push(str(key), value)  # for loop.output["collected"]
        return output

    return _with_execute(last, execute)


def _with_execute(operator: Any, execute: Callable[..., Any]) -> Any:
    """Copy an operator. Its templates are not rendered, as they may name connections that a test does not have."""
    twin, kind = copy.copy(operator), operator.operator_class if operator.is_mapped else type(operator)
    subclass = type(kind.__name__, (kind,), {"execute": execute, "__module__": kind.__module__})
    object.__setattr__(twin, "operator_class" if operator.is_mapped else "__class__", subclass)
    object.__setattr__(twin, "template_fields", ())
    return twin


@dataclass(frozen=True)
class GivenItems:
    """An enumerator of the items that a test's function returns."""

    function: Callable[..., Any]

    def prepare(self, ctx: CompileContext) -> Callable[[Run], Iterable[Any]]:
        call = as_one_change(with_variables(self.function, ctx))
        return lambda run: items_of(call(run), "what replaces its enumerator")

    def __str__(self) -> str:
        return "the given items"
