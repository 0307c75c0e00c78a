"""T-SQL's types, and the type that it gives to each result."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple


class NotTranslated(Exception):
    """Its text names the construct."""


TEXTS = ("char", "varchar", "nchar", "nvarchar")
WHOLES = {"tinyint": range(2**8), "smallint": range(-(2**15), 2**15), "int": range(-(2**31), 2**31)}
WHOLES["bigint"] = range(-(2**63), 2**63)
MONEY = ("smallmoney", "money")
EXACT = (*WHOLES, *MONEY, "decimal")
FLOATS = ("real", "float")
NUMBERS = ("bit", *EXACT, *FLOATS)
MOMENTS = ("date", "smalldatetime", "datetime", "datetime2")
# The list of types. Where two meet, T-SQL converts to the later.
KINDS = (*TEXTS, "uniqueidentifier", *NUMBERS, "time", *MOMENTS)
# A value of "unknown" type, such as a computed parameter, takes the type of what it meets. One of a type that is
# not listed, "other", can only be copied, and tested for equality. An "instant" can be ordered too.
_PRECEDENCE = ("null", "unknown", *KINDS, "instant", "other")
SYNONYMS = {"integer": "int", "numeric": "decimal", "text": "varchar(max)", "ntext": "nvarchar(max)"}
_DIGITS = {"bit": 1, "tinyint": 3, "smallint": 5, "int": 10, "bigint": 19, "smallmoney": 10, "money": 19}
_MOST_DIGITS, _LEAST_SCALE = 38, 6


class Type(NamedTuple):
    """
    :param size: a text's length or a decimal's precision; None if it has no limit
    :param scale: the digits after the point, in a decimal or a time's seconds
    """

    kind: str
    size: int | None = None
    scale: int = 0

    def __str__(self) -> str:
        sizes = f"{self.size}, {self.scale}" if self.kind == "decimal" else self.size
        return f"{self.kind}({sizes})" if self.size else self.kind

    @property
    def is_fixed(self) -> bool:
        return self.kind in ("char", "nchar")

    @property
    def is_national(self) -> bool:
        return self.kind in ("nchar", "nvarchar")

    def varying(self, size: int | None) -> Type:
        return Type("nvarchar" if self.is_national else "varchar", size)

    def as_decimal(self) -> Type:
        return self if self.kind == "decimal" else Type("decimal", _DIGITS[self.kind], 4 * (self.kind in MONEY))


NULL, UNKNOWN, OTHER, BIT, INT, BIGINT = map(Type, ("null", "unknown", "other", "bit", "int", "bigint"))
TEXT, FLOAT, DATE, DATETIME = map(Type, ("varchar", "float", "date", "datetime"))
NUMBER = Type("decimal")  # exact, with as many digits as it needs
DATETIME2, TIME = Type("datetime2", None, 6), Type("time", None, 6)

OF_VARIABLES = {
    **dict.fromkeys(("SByte", "Byte", "Int16", "UInt16", "Int32"), INT),
    **dict.fromkeys(("UInt32", "Int64"), BIGINT),
    "UInt64": Type("decimal", 20),
    "Decimal": NUMBER,
    "Single": FLOAT,
    "Double": FLOAT,
    "Boolean": BIT,
    "String": TEXT,
    "Char": TEXT,
    "DateTime": DATETIME2,
    "Date": DATE,
}


def parse_type(text: str, length: int = 1) -> Type:
    """:param length: that of a text type which states none"""
    text = re.sub(r"\s", "", text.lower())
    text = re.sub(r"^\w+", lambda name: SYNONYMS.get(name[0], name[0]), text)
    found = re.fullmatch(r"(\w+)(?:\((?:(\d+)(?:,(\d+))?|(max))\))?", text)
    if not found or found[1] not in KINDS:
        raise NotTranslated(f"the type {text}")
    kind, size = found[1], int(found[2]) if found[2] else None
    if kind in TEXTS:
        return Type(kind, None if found[4] else size or length)
    if kind == "decimal":
        return NUMBER if found[4] else Type(kind, size or 18, int(found[3] or 0))
    if kind in ("datetime2", "time"):
        return Type(kind, None, 6 if size is None else min(size, 6))
    return Type("real" if kind == "float" and size and size <= 24 else kind)


def common(types: Iterable[Type]) -> Type:
    """Give the type of a CASE or a UNION that has all these."""
    found = list(types)
    top = max(found, key=lambda each: (_PRECEDENCE.index(each.kind), each.scale))
    if top.kind in TEXTS:
        known = [each for each in found if each != NULL]
        size = None if any(each.size is None for each in known) else max(each.size or 1 for each in known)
        return top._replace(size=size) if all(each.is_fixed for each in known) else top.varying(size)
    if top.kind in EXACT and UNKNOWN in found:
        return NUMBER
    if top.kind == "decimal":
        exact = [each.as_decimal() for each in found if each.kind in NUMBERS]
        whole = max((each.size or 0) - each.scale for each in exact)
        return NUMBER if NUMBER in exact else _within_38(whole, max(each.scale for each in exact), whole)
    return DATETIME2 if top.kind == "datetime2" and DATETIME in found and top.scale < 3 else top


def decimal_result(left: Type, sign: str, right: Type) -> Type:
    """Follow Microsoft's table in "Precision, scale, and length"."""
    if left.size is None or right.size is None:
        return NUMBER
    left_whole, right_whole = left.size - left.scale, right.size - right.scale
    if sign in "+-":
        whole = max(left_whole, right_whole)
        return _within_38(whole + 1, max(left.scale, right.scale), whole)
    if sign == "%":
        scale = max(left.scale, right.scale)
        return Type("decimal", min(left_whole, right_whole) + scale, scale)
    if sign == "*":
        whole, scale = left_whole + right_whole + 1, left.scale + right.scale
    else:
        whole, scale = left_whole + right.scale, max(_LEAST_SCALE, left.scale + right.size + 1)
    return _within_38(whole, scale, min(whole, _MOST_DIGITS - _LEAST_SCALE))


def _within_38(whole: int, scale: int, kept: int) -> Type:
    """:param kept: the whole digits for which the scale makes room"""
    return Type("decimal", min(whole + scale, _MOST_DIGITS), min(scale, _MOST_DIGITS - kept))
