"""How a function declares its arguments. The compiler checks them, converts them and handles NULL."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from airflow_ssis_provider.exceptions import ExpressionError
from airflow_ssis_provider.expressions.errors import did_you_mean
from airflow_ssis_provider.expressions.operators import Operation
from airflow_ssis_provider.expressions.types import INTEGERS, STRINGS, DataType

_Body = TypeVar("_Body", bound=Callable[..., Any])
_Bind = Callable[[DataType], Operation]


@dataclass(frozen=True, slots=True)
class BuiltinParameter:
    """
    What one argument may be.

    :param cast_to: the type in which the function receives it
    :param read: checks and converts its value; at compile time, if that is a constant
    """

    description: str
    kinds: frozenset[str]
    advice: str = ""
    cast_to: DataType | None = None
    read: Callable[[Any], Any] | None = None


@dataclass(frozen=True, slots=True)
class Builtin:
    """:param bind: gives the result type and the body for the type of the first argument"""

    parameters: tuple[BuiltinParameter, ...]
    bind: _Bind


STRING = BuiltinParameter("a string", STRINGS, "; cast it, as in (DT_WSTR, 20) x")
INTEGER = BuiltinParameter("an integer", INTEGERS, "; cast it, as in (DT_I4) x")

_FUNCTIONS: dict[str, Builtin] = {}

# Names from T-SQL and other languages, and what to write for them.
_ELSEWHERE = {
    "CAST": "(DT_I4) x",
    "CONVERT": "(DT_I4) x",
    "CHARINDEX": "FINDSTRING(text, search, 1)",
    "COALESCE": "REPLACENULL(x, y)",
    "CONCAT": "a + b",
    "IF": "test ? a : b",
    "IIF": "test ? a : b",
    "NOT": "!x",
    "NOW": "GETDATE()",
}


def generic(name: str, *parameters: BuiltinParameter) -> Callable[[_Bind], _Bind]:
    """Declare a function that depends on the type of its first argument."""

    def register(bind: _Bind) -> _Bind:
        _FUNCTIONS[name] = Builtin(parameters, bind)
        return bind

    return register


def function(name: str, *parameters: BuiltinParameter, returns: DataType) -> Callable[[_Body], _Body]:
    """Declare a function with one body and one result type."""

    def register(body: _Body) -> _Body:
        _FUNCTIONS[name] = Builtin(parameters, lambda first: Operation(returns, body))
        return body

    return register


def find_function(name: str, other_names: Iterable[str]) -> Builtin:
    if found := _FUNCTIONS.get(name.upper()):
        return found
    instead = _ELSEWHERE.get(name.upper())
    hint = f"; write {instead}" if instead else did_you_mean(name, [*_FUNCTIONS, *other_names])
    raise ExpressionError(f"unknown function {name}{hint}")


def check_count(name: str, expected: int, found: int) -> None:
    if found != expected:
        hint = "; REPLACENULL(x, y) gives a fallback" if (name, found) == ("ISNULL", 2) else ""
        raise ExpressionError(f"{name} takes {expected} argument{'' if expected == 1 else 's'}, found {found}{hint}")


def at_least(minimum: int, value: int, description: str) -> int:
    if value < minimum:
        raise ExpressionError(f"{description} must be at least {minimum}, found {value}")
    return value
