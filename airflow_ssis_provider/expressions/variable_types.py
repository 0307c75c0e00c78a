"""The types of package variables, and how values from outside the language become theirs."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

from airflow_ssis_provider.exceptions import ExpressionError
from airflow_ssis_provider.expressions import dates
from airflow_ssis_provider.expressions.casts import parse_boolean, unchanged
from airflow_ssis_provider.expressions.errors import show
from airflow_ssis_provider.expressions.numbers import decimal_fitter, overflow, parse_number, to_double, to_single
from airflow_ssis_provider.expressions.plain_text import plain_text
from airflow_ssis_provider.expressions.types import (
    BOOL,
    CLASS_TYPES,
    DATE,
    I4,
    I8,
    R4,
    R8,
    RANGES,
    TIMESTAMP,
    WSTR,
    DataType,
)
from airflow_ssis_provider.expressions.verbatim import PreciseMoment, Verbatim, unwrapped

_PLAIN = frozenset({bool, int, float, str, Decimal, dt.datetime, dt.date})


@dataclass(frozen=True, slots=True)
class VariableType:
    """
    What a variable can hold.

    :param data_type: its type inside an expression; None if expressions cannot read it
    :param convert: does ``coerce`` for a value that is not NULL
    """

    name: str
    data_type: DataType | None = field(repr=False)
    default: Any = field(repr=False, compare=False)
    convert: Callable[[Any], Any] = field(repr=False, compare=False)

    def coerce(self, value: Any, ssis_rules: bool = False) -> Any:
        """Convert any Python value to one that it holds, or raise ExpressionError."""
        if type(value) not in _PLAIN and self.data_type and not isinstance(value, PreciseMoment):
            value = _scalar(value)
            if value is None:
                return null_stand_in(self.data_type) if ssis_rules else None
        return self.convert(value)

    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return variable_type, (self.name,)


def _refuse(value: object, name: str) -> ExpressionError:
    return ExpressionError(f"a variable of type {name} cannot hold {show(value)}")


def _scalar(value: Any) -> Any:
    """The Python value inside one of NumPy's, and None for any kind of NULL, without importing NumPy or pandas."""
    if type(value).__name__ in ("NaTType", "NAType"):
        return None
    if getattr(value, "shape", None) != () or not hasattr(value, "item"):
        return unwrapped(value)
    return (value.astype("datetime64[us]") if type(value).__name__ == "datetime64" else value).item()


def _number(value: Any, name: str) -> int | float | Decimal:
    if isinstance(value, str):
        return parse_number(value)
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Decimal) and value.is_finite():
        return value
    if isinstance(value, Real) and math.isfinite(value):
        return float(value)
    raise _refuse(value, name)


def _integer_type(name: str, kind: str) -> VariableType:
    low, high = RANGES[kind]

    def coerce(value: Any) -> int:
        if type(value) is int and low <= value <= high:
            return value
        number = _number(value, name)
        if not low <= number <= high:
            raise overflow(value, f"{name} ({low:,} to {high:,})")
        if int(number) != number:
            raise ExpressionError(f"a variable of type {name} would lose the fraction of {show(value)}; round it first")
        return int(number)

    return VariableType(name, DataType(kind), 0, coerce)


def _boolean(value: Any) -> bool:
    if value is True or value is False:
        return value
    if isinstance(value, bytes) and value in (b"\0", b"\1"):  # how MySQL drivers return BIT(1)
        return bool(value[0])
    return parse_boolean(value) if isinstance(value, str) else bool(_number(value, "Boolean"))


def _double(value: Any) -> float:
    return value if type(value) is float and math.isfinite(value) else to_double(_number(value, "Double"))


_fit_decimal = decimal_fitter(DataType("DT_NUMERIC"))


def _decimal(value: Any) -> Decimal:
    value = value.text if isinstance(value, Verbatim) and isinstance(value, float) else value
    number = value if type(value) is Decimal else _number(value, "Decimal")
    return _fit_decimal(Decimal(repr(number)) if isinstance(number, float) else number)


def _string(value: Any) -> str:
    if type(value) is str:
        return value
    if (text := plain_text(value)) is not None:
        return text
    raise ExpressionError(f"a variable of type String cannot hold {show(value)}; convert it, or use an Object variable")


def _char(value: Any) -> str:
    if type(value) is int and 0 <= value <= 0xFFFF:
        return chr(value)
    if isinstance(value, str) and len(value) == 1 and ord(value) <= 0xFFFF:
        return value
    raise _refuse(value, "Char")


def _date_time(value: Any) -> dt.datetime:
    if type(value) is dt.datetime or isinstance(value, PreciseMoment):
        return value
    if isinstance(value, dt.datetime):
        return dt.datetime.combine(value.date(), value.time(), value.tzinfo)
    if isinstance(value, dt.date):
        return dt.datetime.combine(value, dates.MIDNIGHT)
    if isinstance(value, dt.time):
        return dt.datetime.combine(dates.DAY_ZERO, value)
    if isinstance(value, str):
        day, time = dates.parse(value)
        return dt.datetime.combine(day or dates.DAY_ZERO, time or dates.MIDNIGHT)
    raise _refuse(value, "DateTime")


def _date(value: Any) -> dt.date:
    """SSIS has no such type, but a day that reached SQLite or a file name as midnight would match nothing."""
    moment = _date_time(value)
    if moment.time() != dates.MIDNIGHT:
        raise ExpressionError(f"a variable of type Date would lose the time of {show(value)}; declare it as a datetime")
    return moment.date()


def _null(value: Any) -> None:
    if value is not None:
        raise _refuse(value, "DBNull")


_ALL = (
    VariableType("Boolean", BOOL, False, _boolean),
    _integer_type("SByte", "DT_I1"),
    _integer_type("Byte", "DT_UI1"),
    _integer_type("Int16", "DT_I2"),
    _integer_type("UInt16", "DT_UI2"),
    _integer_type("Int32", "DT_I4"),
    _integer_type("UInt32", "DT_UI4"),
    _integer_type("Int64", "DT_I8"),
    _integer_type("UInt64", "DT_UI8"),
    VariableType("Single", R4, 0.0, lambda value: to_single(_number(value, "Single"))),
    VariableType("Double", R8, 0.0, _double),
    VariableType("Decimal", DataType("DT_DECIMAL"), Decimal(0), _decimal),
    VariableType("Char", DataType("DT_WSTR", length=1), "\0", _char),
    VariableType("String", WSTR, "", _string),
    VariableType("DateTime", DATE, dates.DAY_ZERO, _date_time),
    VariableType("Date", DataType("DT_DBDATE"), dates.DAY_ZERO.date(), _date),
    VariableType("DBNull", None, None, _null),
    VariableType("Object", None, None, unchanged),
)
_BY_NAME = {each.name.lower(): each for each in _ALL}
_BY_DATA_TYPE: dict[DataType | None, VariableType] = {each.data_type: each for each in _ALL if each.data_type}


def variable_type(name: str) -> VariableType:
    """Look a type up by its name, in any letter case."""
    if found := _BY_NAME.get(str(name).lower()):
        return found
    raise ExpressionError(f"unknown variable type {name!r}; expected one of {', '.join(map(str, _ALL))}")


def infer_variable_type(value: Any) -> VariableType:
    """The type for an initial value, or for a Python class given in its place."""
    given = value if isinstance(value, type) else type(value)
    kind = next((kind for base, kind in CLASS_TYPES.items() if issubclass(given, base)), None)
    if kind == I8 and (value is given or -(2**31) <= value < 2**31):
        kind = I4
    return _BY_DATA_TYPE.get(DATE if kind == TIMESTAMP else kind) or variable_type("Object")


def null_stand_in(data_type: DataType) -> Any:
    """What a variable holds in SSIS once NULL is assigned to it. Raises ExpressionError for a type that has nothing."""
    holder = _BY_DATA_TYPE.get(data_type)
    if holder and holder.name not in ("String", "DateTime", "Date"):
        raise ExpressionError(
            f"a variable of type {holder} cannot hold NULL; replace it first (COALESCE in SQL, REPLACENULL in an "
            "expression), or use an Object variable"
        )
    return holder.default if holder else None
