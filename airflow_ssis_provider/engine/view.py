"""``ssis``: the variables as templates and Python steps see them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from airflow_ssis_provider.expressions.pieces import Piece, assigned_pieces, pieces
from airflow_ssis_provider.expressions.verbatim import unwrapped
from airflow_ssis_provider.model.variables import qualify, shorten

if TYPE_CHECKING:
    from airflow_ssis_provider.engine.context import CompileContext
    from airflow_ssis_provider.engine.run import Run
    from airflow_ssis_provider.engine.values import Values


class Variables:
    """
    Reads and writes variables as ``ssis["name"]`` or ``ssis.name``.

    It is not a Mapping, so that a variable may be called ``items`` or ``values``.
    """

    __slots__ = ("_ctx", "_values")

    def __init__(self, ctx: CompileContext, values: Values) -> None:
        object.__setattr__(self, "_ctx", ctx)
        object.__setattr__(self, "_values", values)

    def __getitem__(self, name: str) -> Any:
        ctx, values = self._ctx, self._values
        symbol = ctx.variable(name).symbol
        if symbol.key not in ctx.inputs and not values.was_just_set(symbol.key):
            ctx.inputs.update([symbol.key], symbol.compute.reads if symbol.compute else ())
        if symbol.compute:
            return symbol.compute.run(values)
        return unwrapped(values.lend(symbol.key, copied=ctx.lends_copies))

    def __setitem__(self, name: str, value: Any) -> None:
        self._ctx.writer(name)(self._values, value)

    def __getattr__(self, name: str) -> Any:
        # Jinja, Airflow and copy probe objects for hooks such as these.
        if name.startswith(("_", "jinja_")):
            raise AttributeError(name)
        if name == "get" and name not in self:
            return lambda name, default=None: self[name] if name in self else default  # noqa: SIM401
        return self[name]

    __setattr__ = __setitem__

    def __contains__(self, name: str) -> bool:
        return self._ctx.scope.lookup(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(map(shorten, self._ctx.scope.names())))

    def __repr__(self) -> str:
        return f"ssis({self._values.visible(self._ctx.scope)})"


def pieces_of(variables: Variables, name: str) -> list[Piece] | None:
    """Take a variable's text apart, as far as an expression has put it together. Return None if it holds no text."""
    symbol, values = variables._ctx.variable(name).symbol, variables._values
    if not isinstance(symbol.compute.run(values) if symbol.compute else values[symbol.key], str):
        return None
    return pieces(symbol.compute, values) if symbol.compute else assigned_pieces(symbol.key, values)


def with_variables(function: Callable[..., Any], ctx: CompileContext) -> Callable[[Run], Any]:
    """Bind a user's function, which takes ``ssis`` or nothing, to a node."""
    ctx.calls(function)
    signature = inspect.signature(function)
    _check_call(function, signature, ctx)
    if not signature.parameters:
        return lambda run: run.interrupts.call(function)
    return lambda run: run.interrupts.call(function, Variables(ctx, run.values))


def _check_call(function: Callable[..., Any], signature: inspect.Signature, ctx: CompileContext) -> None:
    name, parameters = getattr(function, "__name__", type(function).__name__), list(signature.parameters)
    if inspect.iscoroutinefunction(function):
        raise ctx.refuse(f"{name}() is async, so calling it would run nothing; make it a plain function, or a @task")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise ctx.refuse(f"{name}() yields, so calling it would run nothing; return its result instead")
    try:
        signature.bind(*parameters[:1])
        expects_value = bool(parameters) and parameters[0] != "ssis" and qualify(parameters[0]) in ctx.scope.names()
    except TypeError:
        expects_value = True
    if expects_value:
        raise ctx.refuse(
            f"{name}({', '.join(parameters)}) would be given one argument, which holds all the variables; "
            f"write {name}(ssis), and read each as ssis.name"
        )


def as_one_change(call: Callable[[Run], Any]) -> Callable[[Run], Any]:
    """For a function that is no step, such as a condition: if it fails, it leaves the variables as it found them."""

    def guarded(run: Run) -> Any:
        run.values.begin()
        try:
            result = call(run)
            run.values.keep()
        except BaseException:
            run.values.take_back()
            raise
        return result

    return guarded
