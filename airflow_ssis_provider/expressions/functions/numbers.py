"""Mathematical functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

from airflow_ssis_provider.exceptions import ExpressionError
from airflow_ssis_provider.expressions.errors import show
from airflow_ssis_provider.expressions.functions.registry import INTEGER, BuiltinParameter, at_least, function, generic
from airflow_ssis_provider.expressions.numbers import EXACT, fitter
from airflow_ssis_provider.expressions.operators import Operation
from airflow_ssis_provider.expressions.types import DECIMALS, I4, MAX_PRECISION, NUMBERS, R8, DataType

_NUMBER = BuiltinParameter("a number", NUMBERS)
_DOUBLE = BuiltinParameter("a number", NUMBERS, cast_to=R8)


def _keeping_type(number: DataType, body: Callable[..., Any]) -> Operation:
    """Rounding up can need one more digit, so 9.5 becomes 10.0 and does not overflow."""
    if number.kind == "DT_NUMERIC" and number.precision and number.scale is not None:
        number = DataType(number.kind, precision=min(number.precision + 1, MAX_PRECISION), scale=number.scale)
    fit = fitter(number)

    def apply(value: Any, *others: Any) -> Any:
        # A float column may hold an infinity, which the first fit refuses.
        return fit(body(fit(value), *others))

    return Operation(number, apply)


@generic("ABS", _NUMBER)
def _abs(number: DataType) -> Operation:
    fit = fitter(number)
    absolute: Callable[[Any], Any] = Decimal.copy_abs if number.kind in DECIMALS else abs
    return Operation(number, lambda value: fit(absolute(value)))


@generic("CEILING", _NUMBER)
def _ceiling(number: DataType) -> Operation:
    return _keeping_type(number, math.ceil)


@generic("FLOOR", _NUMBER)
def _floor(number: DataType) -> Operation:
    return _keeping_type(number, math.floor)


@generic("ROUND", _NUMBER, INTEGER)
def _round(number: DataType) -> Operation:
    def body(value: Any, places: int) -> Any:
        at_least(0, places, "the number of places in ROUND")
        exact = Decimal(str(value))
        if places >= -int(exact.as_tuple().exponent):
            return value
        return exact.quantize(Decimal((0, (1,), -places)), ROUND_HALF_UP, EXACT)

    return _keeping_type(number, body)


@function("SIGN", _NUMBER, returns=I4)
def _sign(value: float) -> int:
    return (value > 0) - (value < 0)


def _real(name: str, body: Callable[..., float], count: int = 1) -> None:
    @function(name, *[_DOUBLE] * count, returns=R8)
    def apply(*arguments: float) -> float:
        problem = "overflows DT_R8"
        try:
            if math.isfinite(result := body(*arguments)):
                return result
        except OverflowError:
            pass
        except ValueError:
            problem = "is not defined"
        raise ExpressionError(f"{name}({', '.join(map(show, arguments))}) {problem}")


_real("EXP", math.exp)
_real("LN", math.log)
_real("LOG", math.log10)
_real("POWER", math.pow, count=2)
_real("SQRT", math.sqrt)
_real("SQUARE", lambda value: value * value)
