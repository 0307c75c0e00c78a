"""PostgreSQL's values in Python, for both its drivers, such that each can be sent back unchanged."""

from __future__ import annotations

import datetime as dt
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from airflow_ssis_provider.expressions.dates import is_clock
from airflow_ssis_provider.expressions.verbatim import Verbatim, read_json, text_of, verbatim, write_json

Parse = Callable[[], Any]  # the driver's own reading of a text
Reader = Callable[[str, Parse], Any]

# A timedelta cannot tell a month from 30 days, or a day from 24 hours.
_PLAIN_INTERVAL = re.compile(r"(?:[01]\d|2[0-3]):\d\d:[\d.]+")
_BEYOND_PYTHON = re.compile(r"-?infinity|24:|\d{5}|.* BC$")
_NEEDS_QUOTES = re.compile(r'^$|^null$|[{}",\\\s]', re.IGNORECASE)


def _interval(text: str, parse: Parse) -> Any:
    with suppress(Exception):  # too long, or in a style that the driver does not know
        return parse() if _PLAIN_INTERVAL.fullmatch(text) else verbatim(parse(), text)
    return verbatim(text, text)


def _moment(text: str, parse: Parse) -> Any:
    return verbatim(text, text) if _BEYOND_PYTHON.match(text) else parse()


def _array(text: str, parse: Parse) -> Any:
    return parse() if text.startswith("{") else verbatim(text, text)  # a list would forget where its indices start


def _as_text(text: str, parse: Parse) -> str:
    return text


# Types by name, with their OIDs and those of their arrays. All others stay text.
_MOMENTS = {"date": (1082, 1182), "time": (1083, 1183), "timetz": (1266, 1270)}
_MOMENTS |= {"timestamp": (1114, 1115), "timestamptz": (1184, 1185)}
_DOCUMENTS = {"json": (114, 199), "jsonb": (3802, 3807)}
_INTERVAL = (1186, 1187)
_USUAL = {"bool": (16, 1000), "bytea": (17, 1001), "int2": (21, 1005), "int4": (23, 1007), "int8": (20, 1016)}
_USUAL |= {"float4": (700, 1021), "float8": (701, 1022), "numeric": (1700, 1231), "oid": (26, 1028)}
_USUAL |= {"text": (25, 1009), "varchar": (1043, 1015), "bpchar": (1042, 1014), "name": (19, 1003)}
_USUAL |= {"uuid": (2950, 2951)}
_KNOWN = (*_USUAL.values(), *_MOMENTS.values(), *_DOCUMENTS.values(), _INTERVAL)
_READERS: dict[int, Reader | None] = {
    **{oid: None for oid, _ in _USUAL.values()},
    **{oid: _moment for oid, _ in _MOMENTS.values()},
    **{oid: lambda text, parse: read_json(text) for oid, _ in _DOCUMENTS.values()},
    _INTERVAL[0]: _interval,
    **{oid: _array for _, oid in _KNOWN},
}
WITHOUT_ZONE = tuple(_MOMENTS[name][0] for name in ("date", "time", "timestamp"))


def teach_psycopg(connection: Any) -> None:
    from psycopg.adapt import Loader
    from psycopg.pq import Format

    def loader(own: Any, read: Reader) -> type[Loader]:
        class Reading(Loader):
            def __init__(self, oid: int, context: Any = None) -> None:
                super().__init__(oid, context)
                self._parse, self._encoding = own(oid, context).load, connection.info.encoding

            def load(self, data: Any) -> Any:
                return read(str(data, self._encoding), lambda: self._parse(data))

        return Reading

    adapters = connection.adapters
    for oid in [oid for kind in adapters.types for oid in (kind.oid, kind.array_oid) if oid]:
        if (read := _READERS.get(oid, _as_text)) and (own := adapters.get_loader(oid, Format.TEXT)):
            adapters.register_loader(oid, loader(own, read))


def teach_psycopg2(connection: Any) -> None:
    extensions = sys.modules["psycopg2.extensions"]
    own = dict(extensions.string_types)
    binary = own[_USUAL["bytea"][0]]
    own[_USUAL["uuid"][0]] = lambda text, cursor: text and UUID(text)
    own[_USUAL["bytea"][0]] = lambda text, cursor: text and bytes(binary(text, cursor))

    def register(oid: int, parse: Any, read: Reader | None) -> Any:
        def cast(text: str | None, cursor: Any) -> Any:
            if text is None or read is None:
                return parse(text, cursor)
            return read(text, lambda: parse(text, cursor))

        caster = extensions.new_type((oid,), f"SSIS_{oid}", cast)
        extensions.register_type(caster, connection)
        return caster

    for oid in own.keys() - _READERS.keys():
        register(oid, lambda text, cursor: text, None)
    for oid, array in _KNOWN:
        element = register(oid, own[oid], _READERS[oid]) if _READERS[oid] or oid in (17, 2950) else own[oid]
        register(array, extensions.new_array_type((array,), f"SSIS_{array}", element), _array)


def bound_moment(value: dt.datetime, session_zone: Callable[[], str]) -> dt.datetime | str:
    """
    Bind a clock time as text, unless its offset is the session's own.

    From text, a column with no zone gets the wall time as written. From a datetime it would get the session's.
    """
    if value.tzinfo and is_clock(value):
        with suppress(LookupError, ValueError):
            if value.astimezone(ZoneInfo(session_zone())).utcoffset() == value.utcoffset():
                return value
        return value.isoformat(" ")
    return dt.datetime.combine(value.date(), value.time(), value.tzinfo)


def bound_list(items: list[Any]) -> list[Any] | str:
    """Leave to the driver only what it can tell the type of."""
    kinds = set(map(type, _elements(items))) - {type(None)}
    return (
        list(items)
        if len(kinds) == 1 and kinds <= {int, float, Decimal, str, bool, dt.date, dt.datetime}
        else array_text(items)
    )


def array_text(items: list[Any]) -> str:
    return f"{{{','.join(map(_element_text, items))}}}"


def _is_row(item: Any) -> bool:
    return isinstance(item, list) and not isinstance(item, Verbatim)


def _elements(items: list[Any]) -> Iterator[Any]:
    for item in items:
        yield from _elements(item) if _is_row(item) else [item]


def _element_text(item: Any) -> str:
    if item is None or _is_row(item):
        return "NULL" if item is None else array_text(item)
    if isinstance(item, Verbatim):
        text = text_of(item)
    elif isinstance(item, dt.timedelta):
        text = f"{item.days} days {item - dt.timedelta(item.days)}" if item.days else str(item)
    elif isinstance(item, bytes | Decimal):
        text = f"\\x{item.hex()}" if isinstance(item, bytes) else format(item, "f")
    else:
        text = write_json(item) if isinstance(item, dict) else str(item)
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"' if _NEEDS_QUOTES.search(text) else text
