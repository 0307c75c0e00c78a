"""The ``DT_*`` data types, and the type in which two values meet."""

from __future__ import annotations

import codecs
import datetime as dt
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from uuid import UUID

from airflow_ssis_provider.exceptions import ExpressionError
from airflow_ssis_provider.expressions.errors import did_you_mean

_SIGNED_BITS = {"DT_I1": 8, "DT_I2": 16, "DT_I4": 32, "DT_I8": 64}
_UNSIGNED_BITS = {"DT_UI1": 8, "DT_UI2": 16, "DT_UI4": 32, "DT_UI8": 64}

# Inclusive bounds, narrowest first within each signedness.
RANGES = {kind: (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for kind, bits in _SIGNED_BITS.items()} | {
    kind: (0, 2**bits - 1) for kind, bits in _UNSIGNED_BITS.items()
}

INTEGERS = frozenset(RANGES)
UNSIGNED = frozenset(_UNSIGNED_BITS)
FLOATS = frozenset({"DT_R4", "DT_R8"})
DECIMALS = frozenset({"DT_NUMERIC", "DT_DECIMAL", "DT_CY"})
NUMBERS = INTEGERS | FLOATS | DECIMALS
STRINGS = frozenset({"DT_WSTR", "DT_STR"})
TEXTS = STRINGS | {"DT_TEXT", "DT_NTEXT"}
BLOBS = frozenset({"DT_TEXT", "DT_NTEXT", "DT_IMAGE"})
TIMES = frozenset({"DT_DBTIME", "DT_DBTIME2"})
NAIVE_TIMESTAMPS = frozenset({"DT_DATE", "DT_DBTIMESTAMP", "DT_DBTIMESTAMP2", "DT_FILETIME"})
INSTANT = "DT_DBTIMESTAMPOFFSET"
DATES = NAIVE_TIMESTAMPS | {"DT_DBDATE", INSTANT}
TEMPORALS = DATES | TIMES
KINDS = NUMBERS | STRINGS | BLOBS | TEMPORALS | {"DT_BOOL", "DT_GUID", "DT_BYTES"}

MAX_PRECISION = 38

_CODE_PAGE = {"code_page": (1, 65535)}
_FRACTION = {"scale": (0, 7)}
# The parameters of a cast, in written order, with their inclusive bounds.
PARAMETERS: dict[str, dict[str, tuple[int, int]]] = {
    "DT_WSTR": {"length": (1, 4000)},
    "DT_STR": {"length": (1, 8000), **_CODE_PAGE},
    "DT_BYTES": {"length": (1, 8000)},
    "DT_TEXT": _CODE_PAGE,
    "DT_DECIMAL": {"scale": (0, 28)},
    "DT_NUMERIC": {"precision": (1, MAX_PRECISION), "scale": (0, MAX_PRECISION)},
    "DT_DBTIME2": _FRACTION,
    "DT_DBTIMESTAMP2": _FRACTION,
    INSTANT: _FRACTION,
}

# Windows code pages that Python does not know as cpNNN.
_ENCODINGS = {
    1200: "utf-16-le",
    1201: "utf-16-be",
    10000: "mac-roman",
    20127: "ascii",
    20866: "koi8-r",
    21866: "koi8-u",
    51932: "euc-jp",
    51949: "euc-kr",
    54936: "gb18030",
    65000: "utf-7",
    65001: "utf-8",
} | {28590 + part: f"iso8859-{part}" for part in (*range(1, 10), 13, 15)}


@dataclass(frozen=True, slots=True)
class DataType:
    """
    An SSIS data type. A parameter left as None sets no limit.

    :param kind: the name without parameters, such as ``DT_I4``
    """

    kind: str
    length: int | None = None
    precision: int | None = None
    scale: int | None = None
    code_page: int | None = None

    def __str__(self) -> str:
        given = [getattr(self, name) for name in PARAMETERS.get(self.kind, ())]
        return self.kind if None in given else ",".join([self.kind, *map(str, given)])


BOOL = DataType("DT_BOOL")
WSTR = DataType("DT_WSTR")
I4 = DataType("DT_I4")
I8 = DataType("DT_I8")
R4 = DataType("DT_R4")
R8 = DataType("DT_R8")
DATE = DataType("DT_DATE")
TIMESTAMP = DataType("DT_DBTIMESTAMP")
# For a data flow's numbers that 38 digits with one scale cannot hold. Each value has its own scale, and is never cut.
WIDE_DECIMAL = DataType("DT_NUMERIC", precision=100)

# The type of each Python class. A subclass comes before its base: a bool is an int, and a datetime a date.
CLASS_TYPES: dict[type, DataType] = {
    str: WSTR,
    bool: BOOL,
    int: I8,
    float: R8,
    Decimal: DataType("DT_DECIMAL"),
    dt.datetime: TIMESTAMP,
    dt.date: DataType("DT_DBDATE"),
    dt.time: DataType("DT_DBTIME2"),
    bytes: DataType("DT_BYTES"),
    UUID: DataType("DT_GUID"),
}


def data_type(name: str, *arguments: int) -> DataType:
    """Build the type that a cast spells, such as ``data_type("DT_STR", 10, 1252)``, checking its parameters."""
    kind = name.upper()
    if kind not in KINDS:
        raise ExpressionError(f"unknown type {name}{did_you_mean(kind, KINDS)}")
    bounds = PARAMETERS.get(kind, {})
    if len(arguments) != len(bounds):
        raise ExpressionError(f"expected ({', '.join([kind, *bounds])}), found {len(arguments)} parameter(s)")
    given = dict(zip(bounds, arguments, strict=True))
    for parameter, (low, high) in bounds.items():
        high = given.get("precision", high) if parameter == "scale" else high
        if not low <= given[parameter] <= high:
            raise ExpressionError(f"the {parameter} of {kind} must be from {low} to {high}, found {given[parameter]}")
    if "code_page" in given:
        encoding(given["code_page"])
    return DataType(kind, **given)


@lru_cache(maxsize=64)
def encoding(code_page: int | None) -> str:
    """The Python codec for a Windows code page."""
    if code_page is None:
        return "utf-8"
    try:
        return codecs.lookup(_ENCODINGS.get(code_page, f"cp{code_page:03}")).name
    except LookupError:
        raise ExpressionError(f"unknown code page {code_page}; common ones are 1252 and 65001") from None


def digits(number: DataType) -> tuple[int, int] | None:
    """The precision and scale of an exact number, or None when each value carries its own."""
    if number.kind in INTEGERS:
        return len(str(RANGES[number.kind][1])), 0
    if number.kind == "DT_CY":
        return 19, 4
    if number.scale is None:
        return None
    return 29 if number.kind == "DT_DECIMAL" else number.precision or MAX_PRECISION, number.scale


def numeric(precision: int, scale: int) -> DataType:
    return DataType("DT_NUMERIC", precision=precision, scale=scale)


def common_type(left: DataType, right: DataType, exact: bool = False) -> DataType | None:
    """
    The type that holds values of both, or None if SSIS does not convert between them implicitly.

    :param exact: give WIDE_DECIMAL where SSIS would drop decimal places
    """
    kinds = {left.kind, right.kind}
    if kinds <= NUMBERS:
        return _common_number(left, right, exact or WIDE_DECIMAL in (left, right))
    if kinds <= STRINGS:
        return WSTR
    if left == right:
        return left
    if kinds <= DATES or kinds <= TIMES:
        return _common_temporal(left, right)
    return DataType("DT_BYTES") if kinds == {"DT_BYTES"} else None


def _common_number(left: DataType, right: DataType, exact: bool) -> DataType | None:
    kinds = {left.kind, right.kind}
    if kinds & FLOATS:
        return R8 if "DT_R8" in kinds else R4
    if kinds <= INTEGERS:
        lows, highs = zip(RANGES[left.kind], RANGES[right.kind], strict=True)
        choices = _UNSIGNED_BITS if kinds <= UNSIGNED else _SIGNED_BITS
        return next((DataType(k) for k in choices if RANGES[k][0] <= min(lows) and max(highs) <= RANGES[k][1]), None)
    if kinds == {"DT_CY"}:
        return left
    first, second = digits(left), digits(right)
    if first is None or second is None:
        return WIDE_DECIMAL if exact else DataType("DT_NUMERIC")
    whole = max(first[0] - first[1], second[0] - second[1])
    scale = min(max(first[1], second[1]), MAX_PRECISION - whole)
    return WIDE_DECIMAL if exact and scale < max(first[1], second[1]) else numeric(whole + scale, scale)


def _common_temporal(left: DataType, right: DataType) -> DataType:
    for kind in (INSTANT, "DT_DBTIMESTAMP2", "DT_DBTIME2"):
        if kind in (left.kind, right.kind):
            return DataType(kind, scale=max(fraction_digits(left), fraction_digits(right)))
    return TIMESTAMP


def fraction_digits(temporal: DataType) -> int:
    """The decimal places of a second that a date or time type has."""
    if temporal.kind in ("DT_DBDATE", "DT_DBTIME"):
        return 0
    return 7 if temporal.scale is None else temporal.scale
