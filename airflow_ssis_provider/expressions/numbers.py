"""Numbers of fixed size: range checks, rounding and text."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable
from decimal import MAX_EMAX, MIN_EMIN, ROUND_DOWN, ROUND_HALF_EVEN, Context, Decimal
from typing import Any

from airflow_ssis_provider.exceptions import ExpressionError
from airflow_ssis_provider.expressions.errors import show
from airflow_ssis_provider.expressions.types import (
    FLOATS,
    INTEGERS,
    MAX_PRECISION,
    R4,
    R8,
    RANGES,
    WIDE_DECIMAL,
    DataType,
    digits,
)

# Ours, because the thread's context belongs to user code. Wide enough for any result of two 38-digit numbers.
EXACT = Context(prec=120, rounding=ROUND_DOWN, Emin=MIN_EMIN, Emax=MAX_EMAX)

_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,4})?")
_SINGLE = struct.Struct("<f")
_CURRENCY_LIMIT = Decimal(2**63).scaleb(-4, EXACT)


def overflow(value: object, target: object) -> ExpressionError:
    return ExpressionError(f"overflow: {show(value)} does not fit in {target}")


def parse_number(text: str) -> Decimal:
    """Read digits, a point and an exponent. Python alone would also take ``1_000``, ``NaN`` and other scripts."""
    bare = text.strip()
    if not _NUMBER.fullmatch(bare):
        raise ExpressionError(f"expected a number, found {show(text)}")
    return Decimal(bare)


def integer_fitter(target: DataType) -> Callable[[int], int]:
    low, high = RANGES[target.kind]

    def fit(value: int) -> int:
        if low <= value <= high:
            return value
        raise overflow(value, target)

    return fit


def to_double(value: float | Decimal) -> float:
    try:
        if math.isfinite(result := float(value)):
            return result
    except (OverflowError, ValueError):
        pass
    raise overflow(value, R8)


def to_single(value: float | Decimal) -> float:
    try:
        result: float = _SINGLE.unpack(_SINGLE.pack(to_double(value)))[0]
    except OverflowError:
        raise overflow(value, R4) from None
    return result


def decimal_fitter(target: DataType, rounding: str = ROUND_DOWN) -> Callable[[Decimal | int], Decimal]:
    """Give a number the target's scale and check its size. Currency always rounds half to even."""
    if target == WIDE_DECIMAL:
        return _fit_wide
    precision, scale = digits(target) or (MAX_PRECISION, None)
    unit = None if scale is None else Decimal((0, (1,), -scale))
    high = Decimal(10 ** (precision - (scale or 0)))
    if target.kind == "DT_DECIMAL":
        high = Decimal(2**96).scaleb(-(scale or 0), EXACT)
    low = high.copy_negate()
    if target.kind == "DT_CY":
        high, rounding = _CURRENCY_LIMIT, ROUND_HALF_EVEN
        low = EXACT.subtract(high.copy_negate(), unit or 0)
    free = Context(prec=MAX_PRECISION, rounding=ROUND_HALF_EVEN, Emin=-1)

    def fit(value: Decimal | int) -> Decimal:
        result = Decimal(value)
        if result.is_finite() and low < result < high:
            result = free.plus(result) if unit is None else result.quantize(unit, rounding, EXACT)
            if low < result < high:
                return result or result.copy_abs()
        raise overflow(value, target)

    return fit


def fitter(number: DataType) -> Callable[[Any], Any]:
    """The check that a computed number still belongs to its type."""
    if number.kind in INTEGERS:
        return integer_fitter(number)
    if number.kind in FLOATS:
        return to_single if number.kind == "DT_R4" else to_double
    return decimal_fitter(number)


def require_whole(value: float | Decimal) -> float | Decimal:
    if math.isfinite(value) and value != int(value):
        raise ExpressionError(f"an integer would lose the fraction of {show(value)}; round it, or cast it with (DT_I8)")
    return value


def _fit_wide(value: Decimal | int) -> Decimal:
    result = Decimal(value)
    if not result.is_finite() or len(format(result, "f").lstrip("-").replace(".", "")) > (WIDE_DECIMAL.precision or 0):
        raise overflow(value, f"{WIDE_DECIMAL.precision} digits")
    return result or result.copy_abs()


def float_text(value: float, kind: str) -> str:
    """The digits that a float is good for, so that 0.1 + 0.2 reads 0.3."""
    return format(value + 0.0, ".7G" if kind == "DT_R4" else ".15G")


def exact_float_text(value: float, kind: str) -> str:
    """Do as ``float_text`` does, with more digits where it takes them to read the same float back."""
    text = float_text(value, kind)
    if kind == "DT_R4":
        return text if _SINGLE.pack(float(text)) == _SINGLE.pack(value + 0.0) else format(value, ".9G")
    return text if float(text) == value or value != value else repr(value).upper().removesuffix(".0")


def float_decimal(value: float, kind: str) -> Decimal:
    """The decimal that a float stands for. Its binary expansion would make 0.29 into 0.28 when cut to two places."""
    return Decimal(int(value) if abs(value) <= 2**53 and value == int(value) else float_text(value, kind))
