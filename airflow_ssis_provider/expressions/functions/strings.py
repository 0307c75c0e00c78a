"""String functions. Lengths and positions count UTF-16 units."""

from __future__ import annotations

import re

from airflow_ssis_provider.exceptions import ExpressionError
from airflow_ssis_provider.expressions.casts import encoder
from airflow_ssis_provider.expressions.functions.registry import (
    INTEGER,
    STRING,
    BuiltinParameter,
    at_least,
    function,
    generic,
)
from airflow_ssis_provider.expressions.operators import Operation
from airflow_ssis_provider.expressions.strings import change_case, check_size, from_units, to_units
from airflow_ssis_provider.expressions.types import BLOBS, I4, RANGES, STRINGS, WSTR, DataType


@generic("LEN", BuiltinParameter("a string or a BLOB", STRINGS | BLOBS | {"DT_BYTES"}, STRING.advice))
def _len(argument: DataType) -> Operation:
    if argument.kind in STRINGS:
        return Operation(I4, lambda text: len(to_units(text)))
    if argument.kind in ("DT_IMAGE", "DT_BYTES"):
        return Operation(I4, len)
    encode = encoder(argument)
    return Operation(I4, lambda text: len(encode(text)))


@function("CODEPOINT", STRING, returns=DataType("DT_UI2"))
def _codepoint(text: str) -> int | None:
    return ord(to_units(text[0])[0]) if text else None


@function("FINDSTRING", STRING, STRING, INTEGER, returns=I4)
def _findstring(text: str, search: str, occurrence: int) -> int:
    at_least(1, occurrence, "the occurrence in FINDSTRING")
    if not search or occurrence > len(text):
        return 0
    text, search, place = to_units(text), to_units(search), 0
    for _ in range(occurrence):
        place = text.find(search, place) + 1
        if not place:
            break
    return place


@function("SUBSTRING", STRING, INTEGER, INTEGER, returns=WSTR)
def _substring(text: str, start: int, length: int) -> str:
    first = at_least(1, start, "the start in SUBSTRING") - 1
    return from_units(to_units(text)[first : first + at_least(0, length, "the length in SUBSTRING")])


@function("LEFT", STRING, INTEGER, returns=WSTR)
def _left(text: str, length: int) -> str:
    return from_units(to_units(text)[: at_least(0, length, "the length in LEFT")])


@function("RIGHT", STRING, INTEGER, returns=WSTR)
def _right(text: str, length: int) -> str:
    return from_units(to_units(text)[-length:]) if at_least(0, length, "the length in RIGHT") else ""


@function("LTRIM", STRING, returns=WSTR)
def _ltrim(text: str) -> str:
    return text.lstrip(" ")


@function("RTRIM", STRING, returns=WSTR)
def _rtrim(text: str) -> str:
    return text.rstrip(" ")


@function("TRIM", STRING, returns=WSTR)
def _trim(text: str) -> str:
    return text.strip(" ")


@function("UPPER", STRING, returns=WSTR)
def _upper(text: str) -> str:
    return change_case(text, str.upper)


@function("LOWER", STRING, returns=WSTR)
def _lower(text: str) -> str:
    return change_case(text, str.lower)


@function("REPLACE", STRING, STRING, STRING, returns=WSTR)
def _replace(text: str, old: str, new: str) -> str:
    if not old:
        return text
    if len(new) > len(old):
        check_size(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)


@function("REPLICATE", STRING, INTEGER, returns=WSTR)
def _replicate(text: str, times: int) -> str:
    check_size(len(text) * at_least(0, times, "the count in REPLICATE"))
    return text and text * times


@function("REVERSE", STRING, returns=WSTR)
def _reverse(text: str) -> str:
    return text[::-1]


@generic("HEX", INTEGER)
def _hex(integer: DataType) -> Operation:
    low, high = RANGES[integer.kind]
    return Operation(WSTR, lambda value: format(value & (high - low), "X"))


def _tokens(text: str, delimiters: str) -> list[str]:
    if not delimiters:
        raise ExpressionError("expected at least one delimiter, found an empty string")
    return re.findall(f"[^{re.escape(delimiters)}]+", text) if text else [""]


@function("TOKEN", STRING, STRING, INTEGER, returns=WSTR)
def _token(text: str, delimiters: str, occurrence: int) -> str:
    tokens = _tokens(text, delimiters)
    return tokens[occurrence - 1] if at_least(1, occurrence, "the occurrence in TOKEN") <= len(tokens) else ""


@function("TOKENCOUNT", STRING, STRING, returns=I4)
def _tokencount(text: str, delimiters: str) -> int:
    return len(_tokens(text, delimiters))
