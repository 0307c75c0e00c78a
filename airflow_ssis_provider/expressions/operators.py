"""What each operator accepts, the type that it gives, and what it does to values that are not NULL."""

from __future__ import annotations

import operator
from collections.abc import Callable
from decimal import ROUND_DOWN, ROUND_HALF_EVEN, ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from airflow_ssis_provider.exceptions import ExpressionError
from airflow_ssis_provider.expressions.casts import cast_function, unchanged
from airflow_ssis_provider.expressions.dates import comparable
from airflow_ssis_provider.expressions.numbers import EXACT, decimal_fitter, fitter
from airflow_ssis_provider.expressions.strings import check_size, sort_key
from airflow_ssis_provider.expressions.types import (
    BOOL,
    DATES,
    DECIMALS,
    FLOATS,
    INTEGERS,
    MAX_PRECISION,
    NUMBERS,
    RANGES,
    STRINGS,
    TEMPORALS,
    UNSIGNED,
    WIDE_DECIMAL,
    WSTR,
    DataType,
    common_type,
    digits,
    numeric,
)

_Binary = Callable[[Any, Any], Any]
_Number = TypeVar("_Number", int, float, Decimal)


class Operation(NamedTuple):
    """
    An operator or function, bound to the types of its operands.

    :param unchecked: for integers, ``apply`` without the range check, so that a caller can do that inline
    """

    type: DataType
    apply: Callable[..., Any]
    unchecked: _Binary | None = None


def _nonzero(divisor: _Number) -> _Number:
    if not divisor:
        raise ExpressionError("division by zero")
    return divisor


def _quotient(left: int, right: int) -> int:
    whole = abs(left) // abs(_nonzero(right))
    return whole if (left < 0) == (right < 0) else -whole


def _remainder(left: int, right: int) -> int:
    rest = abs(left) % abs(_nonzero(right))
    return -rest if left < 0 else rest


def _join(left: str, right: str) -> str:
    check_size(len(left) + len(right))
    return left + right


_RING: dict[str, _Binary] = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_BITWISE: dict[str, _Binary] = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
_EQUALITY: dict[str, _Binary] = {"==": operator.eq, "!=": operator.ne}
_ORDER: dict[str, _Binary] = {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge}
_ON_INTEGERS = _RING | _BITWISE | {"/": _quotient, "%": _remainder}
_ON_FLOATS = _RING | {"/": lambda left, right: left / _nonzero(right)}
_ON_DECIMALS: dict[str, _Binary] = {
    "+": EXACT.add,
    "-": EXACT.subtract,
    "*": EXACT.multiply,
    "/": lambda left, right: EXACT.divide(left, _nonzero(right)),
}
# A Decimal variable has no fixed scale from which to work out a quotient's, so the quotient gets a Decimal's 28 digits.
_FREE_QUOTIENT = Context(prec=28, rounding=ROUND_HALF_EVEN)

_NEEDS = {
    **dict.fromkeys(_ON_FLOATS, "two numbers"),
    **dict.fromkeys(_BITWISE, "two integers, both signed or both unsigned"),
    **dict.fromkeys(_ORDER, "two numbers, two strings, two dates or two times"),
    **dict.fromkeys(_EQUALITY, "two values of the same kind"),
    "+": "two numbers or two strings",
    "%": "two integers",
}


@lru_cache(maxsize=1024)
def binary(symbol: str, left: DataType, right: DataType, exact: bool = False) -> Operation:
    """
    Bind any binary operator except ``&&`` and ``||``, which have their own rules for NULL.

    :param exact: give WIDE_DECIMAL where T-SQL would drop decimal places to stay within 38 digits
    """
    common = common_type(left, right, exact)
    if exact and common and common.kind in DECIMALS - {"DT_CY"} and _loses_places(symbol, left, right):
        common = WIDE_DECIMAL
    bind = _comparison if symbol in _EQUALITY or symbol in _ORDER else _arithmetic
    if common and (operation := bind(symbol, left, right, common)):
        return operation
    raise ExpressionError(f"{symbol} needs {_NEEDS[symbol]}, found {left.kind} and {right.kind}{advice(left, right)}")


def advice(left: DataType, right: DataType) -> str:
    """A clause on how to make two types meet."""
    kinds = {left.kind, right.kind}
    if kinds <= INTEGERS:
        return "; cast one of them, as in (DT_I8) x"
    if kinds & TEMPORALS and kinds & STRINGS:
        return '; cast one of them, as in (DT_DBTIMESTAMP) "2020-01-31" or (DT_WSTR, 30) x'
    if kinds & TEMPORALS and kinds & NUMBERS:
        return "; date arithmetic uses DATEADD and DATEDIFF"
    if kinds & STRINGS and not kinds <= STRINGS:
        return "; cast one of them, as in (DT_WSTR, 20) x"
    return ""


def _comparison(symbol: str, left: DataType, right: DataType, common: DataType) -> Operation | None:
    kind, compare = common.kind, (_EQUALITY | _ORDER)[symbol]
    if kind in STRINGS and symbol in _ORDER:
        return Operation(BOOL, lambda a, b: compare(sort_key(a), sort_key(b)))
    if kind in DATES and kind != "DT_DBDATE":
        return Operation(BOOL, _converting(lambda a, b: compare(*comparable(a, b)), left, right, common))
    if kind in FLOATS or kind in TEMPORALS:
        return Operation(BOOL, _converting(compare, left, right, common))
    if kind in NUMBERS or (symbol in _EQUALITY and kind in ("DT_WSTR", "DT_BOOL", "DT_GUID", "DT_BYTES")):
        return Operation(BOOL, compare)
    return None


def _converting(apply: _Binary, left: DataType, right: DataType, common: DataType) -> _Binary:
    first, second = cast_function(left, common), cast_function(right, common)
    return apply if first is second is unchanged else lambda a, b: apply(first(a), second(b))


def _arithmetic(symbol: str, left: DataType, right: DataType, common: DataType) -> Operation | None:
    if common.kind in INTEGERS:
        if symbol in _BITWISE and (left.kind in UNSIGNED) != (right.kind in UNSIGNED):
            return None
        return _fitted(common, _ON_INTEGERS[symbol], fitter(common))._replace(unchecked=_RING.get(symbol))
    if common.kind in FLOATS and symbol in _ON_FLOATS:
        return _fitted(common, _converting(_ON_FLOATS[symbol], left, right, common), fitter(common))
    if common.kind in DECIMALS and symbol in _ON_DECIMALS:
        result = common if common.kind == "DT_CY" or common == WIDE_DECIMAL else _decimal_result(symbol, left, right)
        if symbol == "/" and result == WIDE_DECIMAL:
            return _fitted(result, wide_quotient, decimal_fitter(result))
        if symbol == "/" and digits(result) is None:
            return _fitted(result, lambda a, b: _FREE_QUOTIENT.divide(a, _nonzero(b)), decimal_fitter(result))
        rounding = ROUND_DOWN if symbol == "/" else ROUND_HALF_UP
        return _fitted(result, _ON_DECIMALS[symbol], decimal_fitter(result, rounding))
    return Operation(WSTR, _join) if common.kind in STRINGS and symbol == "+" else None


def _fitted(result: DataType, apply: _Binary, fit: Callable[[Any], Any]) -> Operation:
    return Operation(result, lambda a, b: fit(apply(a, b)))


def wide_quotient(left: Decimal | int, right: Decimal | int) -> Decimal:
    """As Python divides, but with no fewer digits than the two numbers have."""
    count = sum(len(Decimal(each).as_tuple().digits) for each in (left, right))
    return Context(prec=max(count, _FREE_QUOTIENT.prec)).divide(left, _nonzero(Decimal(right)))


def _loses_places(symbol: str, left: DataType, right: DataType) -> bool:
    cut, whole = (_decimal_result(symbol, left, right, limit) for limit in (MAX_PRECISION, 1000))
    return symbol in "*/" and cut.scale != whole.scale


def _decimal_result(symbol: str, left: DataType, right: DataType, limit: int = MAX_PRECISION) -> DataType:
    """The precision and scale that T-SQL gives. Past 38 digits, the fraction gives way to the whole part."""
    first, second = digits(left), digits(right)
    if first is None or second is None:
        return DataType("DT_NUMERIC")
    (p1, s1), (p2, s2) = first, second
    if symbol in "+-":
        whole = max(p1 - s1, p2 - s2)
        scale = min(max(s1, s2), MAX_PRECISION - whole)
        return numeric(min(whole + scale + 1, MAX_PRECISION), scale)
    whole, scale = (p1 - s1 + p2 - s2 + 1, s1 + s2) if symbol == "*" else (p1 - s1 + s2, max(6, s1 + p2 + 1))
    scale = min(scale, max(6, limit - whole))
    return numeric(min(whole + scale, limit), scale)


def unary(symbol: str, operand: DataType) -> Operation:
    kind = operand.kind
    if symbol == "!" and kind == "DT_BOOL":
        return Operation(BOOL, operator.not_)
    if symbol == "~" and kind in INTEGERS:
        ones = RANGES[kind][1] if kind in UNSIGNED else -1
        return Operation(operand, lambda value: value ^ ones)
    if symbol == "-" and kind in NUMBERS - UNSIGNED:
        negate = Decimal.copy_negate if kind in DECIMALS else operator.neg
        fit = fitter(operand)
        return Operation(operand, lambda value: fit(negate(value)))
    needs = {"!": "a Boolean", "~": "an integer", "-": "a signed number"}[symbol]
    raise ExpressionError(f"{symbol} needs {needs}, found {kind}")
