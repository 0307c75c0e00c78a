"""Values as the JSON that ``Channel.cs`` reads and writes. An object has one key, which names its type."""

from __future__ import annotations

import base64
import datetime as dt
import json
from collections.abc import Callable, Mapping
from decimal import Decimal
from os import PathLike
from typing import Any
from uuid import UUID

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.expressions.dates import is_clock, time_or_duration, without_zone
from airflow_ssis_provider.expressions.verbatim import read_moment
from airflow_ssis_provider.model.recordset import Recordset

_DECIMAL_LIMIT, _DECIMAL_PLACES = 2**96, 28
_SYMBOLS = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_AS_THEY_ARE = frozenset({str, bool, type(None)})


def encode(value: Any) -> bytes:
    return json.dumps(_tagged(value), separators=(",", ":")).encode()


def decode(data: bytes) -> Any:
    return json.loads(data, object_hook=_untagged)


def _tagged(value: Any) -> Any:
    kind = type(value)
    if kind in _AS_THEY_ARE or (kind is int and abs(value) < _DECIMAL_LIMIT):
        return value
    write = _WRITERS.get(kind) or next((each for base, each in _WRITERS.items() if isinstance(value, base)), None)
    if write is None:
        raise StepError(f"a script cannot be given a {kind.__name__}", permanent=True)
    return write(value)


def _decimal(value: Decimal | int) -> Any:
    """.NET would round one with more than 28 or 29 digits."""
    text = format(Decimal(value), "f")
    whole, _, places = text.partition(".")
    places = places.rstrip("0")
    if not Decimal(value).is_finite() or len(places) > _DECIMAL_PLACES or abs(int(whole + places)) >= _DECIMAL_LIMIT:
        raise StepError(f"a script cannot be given {value}, which no .NET decimal holds", permanent=True)
    return {"decimal": text}


def _moment(value: dt.datetime) -> Any:
    if value.tzinfo and not is_clock(value):
        return {"instant": str(value)}
    return {"datetime": str(without_zone(value))}


def _span(value: dt.timedelta) -> Any:
    return {"ticks": value // dt.timedelta(microseconds=1) * 10}


def _bytes(value: Any) -> Any:
    return {"bytes": base64.b64encode(value).decode()}


def _items(value: Any) -> Any:
    return list(map(_tagged, value))


# A subclass comes before its base.
_WRITERS: dict[Any, Callable[[Any], Any]] = {
    list: _items,
    tuple: _items,
    str: str,
    int: lambda value: int(value) if abs(value) < _DECIMAL_LIMIT else _decimal(value),
    float: lambda value: {"double": _SYMBOLS.get(text := float.__repr__(value), text)},
    Decimal: _decimal,
    dt.datetime: _moment,
    dt.date: lambda value: {"datetime": value.isoformat()},
    dt.time: lambda value: _span(dt.datetime.combine(dt.date.min, value, None) - dt.datetime.min),
    dt.timedelta: _span,
    UUID: lambda value: {"guid": str(value)},
    **dict.fromkeys((bytes, bytearray, memoryview), _bytes),
    Recordset: lambda rows: {"table": [rows.columns, _items(rows)]} if rows.columns else _items(rows),
    Mapping: lambda value: {"pairs": _items(value.items())},
    PathLike: str,
}


_READERS: dict[str, Callable[[Any], Any]] = {
    "double": float,
    "decimal": Decimal,
    "datetime": read_moment,
    "date": dt.date.fromisoformat,
    "ticks": lambda ticks: time_or_duration(dt.timedelta(microseconds=ticks // 10)),
    "guid": UUID,
    "bytes": base64.b64decode,
    "pairs": dict,
    "table": lambda parts: Recordset(parts[1], parts[0]),
}


def _untagged(found: dict[str, Any]) -> Any:
    ((tag, held),) = found.items()
    return _READERS[tag](held)
