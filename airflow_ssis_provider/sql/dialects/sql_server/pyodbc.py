"""SQL Server through pyodbc. Types that it cannot read, or would cut, are read from ODBC's own structures."""

from __future__ import annotations

import ctypes
import datetime as dt
import struct
import sys
import threading
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cache, partial
from typing import Any
from uuid import UUID

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.expressions.verbatim import with_seventh_digit
from airflow_ssis_provider.sql.dialects.sql_server.driver import Cursor, TsqlDriver, precise_time
from airflow_ssis_provider.sql.dialects.sql_server.parameters import LONG_TEXT
from airflow_ssis_provider.sql.statement import Statement

_DAY_ZERO = dt.datetime(1900, 1, 1)
_TIMESTAMP, _VARIANT, _UDT, _TIME, _OFFSET, _WVARCHAR = 93, -150, -151, -154, -155, -9  # ODBC's codes for types
_GUID = -11
_COLUMN_TYPE, _VARIANT_TYPE = 2, 1216  # and for what SQLColAttribute tells
_VARIANT_SIZE = 8_000


def _moment(data: bytes) -> dt.datetime:
    if len(data) == 8:  # a datetime, in 300ths of a second
        days, ticks = struct.unpack("<iI", data)
        return _DAY_ZERO + dt.timedelta(days, 0, 0, (ticks * 10 + 1) // 3)
    if len(data) == 4:  # a smalldatetime
        days, minutes = struct.unpack("<HH", data)
        return _DAY_ZERO + dt.timedelta(days, minutes * 60)
    year, month, day, hour, minute, second, nanoseconds = struct.unpack_from("<6hI", data)
    zone = _zone(data[16:]) if len(data) > 16 else None
    moment = dt.datetime(year, month, day, hour, minute, second, nanoseconds // 1000, zone)
    return with_seventh_digit(moment, nanoseconds // 100 % 10)


@cache
def _zone(data: bytes) -> dt.timezone:
    hours, minutes = struct.unpack("<hh", data)
    return dt.timezone(dt.timedelta(hours=hours, minutes=minutes))


def _time(data: bytes) -> Any:
    hour, minute, second, nanoseconds = struct.unpack("<3hxxI", data)
    return precise_time(dt.time(hour, minute, second, nanoseconds // 1000), nanoseconds // 100 % 10)


def _decimal(data: bytes) -> Decimal:
    return Decimal(f"{'-' * (not data[2])}{int.from_bytes(data[3:], 'little')}E{-data[1]}")


def _whole(data: bytes) -> int:
    return int.from_bytes(data, "little", signed=len(data) > 1)


def _narrow_text(data: bytes) -> str | StepError:
    if data.isascii():
        return data.decode()
    message = "ODBC does not give the code page of a sql_variant's text; CAST it to nvarchar"
    return StepError(message, permanent=True, fatal=True)


def _guid(data: bytes) -> UUID:
    """pyodbc gives text, unless it is told otherwise for the whole process."""
    return UUID(bytes_le=data)


def _money(data: bytes) -> Decimal:
    return Decimal(_whole(data[4:] + data[:4] if len(data) == 8 else data)).scaleb(-4)


# By ODBC's code for the type of a sql_variant's value.
_VARIANTS: dict[int, Callable[[bytes], Any]] = {
    **dict.fromkeys((-6, 5, 4, -5), _whole),
    **dict.fromkeys((2, 3), lambda data: _decimal(data) if len(data) > 8 else _money(data)),
    **dict.fromkeys((6, 7, 8), lambda data: struct.unpack("<d" if len(data) == 8 else "<f", data)[0]),
    **dict.fromkeys((1, 12), _narrow_text),
    **dict.fromkeys((-8, _WVARCHAR), lambda data: data.decode("utf-16-le")),
    **dict.fromkeys((-2, -3), bytes),
    **dict.fromkeys((_TIMESTAMP, _OFFSET), _moment),
    _TIME: _time,
    91: lambda data: dt.date(*struct.unpack("<3h", data)),
    -7: lambda data: bool(data[0]),
    _GUID: _guid,
}


@cache
def _odbc() -> ctypes.CDLL:
    """Give the driver manager that pyodbc is linked with."""
    return ctypes.CDLL(sys.modules["pyodbc"].__file__)


def _attribute(cursor: Any, place: int, field: int) -> int:
    number = ctypes.c_ssize_t()
    if _odbc().SQLColAttributeW(cursor.hstmt, place + 1, field, None, 0, None, ctypes.byref(number)) & 0xFFFF > 1:
        raise StepError(f"ODBC cannot tell the type of column {place + 1}; CAST it", permanent=True)
    return ctypes.c_short(number.value).value


def _with_variants(cursor: Any, places: Sequence[int], count: int) -> list[Any]:
    """pyodbc fails on a whole number, and gives NULL as text. A variant's type can be asked only while on its row."""
    rows: list[Any] = []
    while len(rows) < count and (row := cursor.fetchone()):
        for place in places:
            if row[place] is not None:
                row[place] = _VARIANTS[_attribute(cursor, place, _VARIANT_TYPE)](row[place])
        rows.append(row)
    return rows


class _Cursor(Cursor):
    def execute(self, sql: str, values: Sequence[Any] = ()) -> None:
        """pyodbc would send a long text as ntext, which a UTF-8 database refuses."""
        long = [isinstance(value, str) and len(value) > LONG_TEXT // 2 for value in values]
        if any(long):
            self.own.setinputsizes([(_WVARCHAR, 0, 0) if each else None for each in long])
        super().execute(sql, values)


class Pyodbc(TsqlDriver):
    marker = "?"

    def set_up(self) -> None:
        self.connection.autocommit = True
        self._cancelling = threading.Lock()
        readers = {_TIMESTAMP: _moment, _OFFSET: _moment, _TIME: _time, _GUID: _guid, _UDT: bytes, _VARIANT: bytes}
        for code, read in readers.items():
            self.connection.add_output_converter(code, lambda data, read=read: None if data is None else read(data))
        super().set_up()

    def cursor(self, statement: Statement | None = None, stream: bool = False) -> Cursor:
        return _Cursor(self.connection.cursor(), self.reader)

    def reader(self, cursor: Any) -> Callable[[int], Any]:
        sized = (place for place, column in enumerate(cursor.description) if column[3] >= _VARIANT_SIZE)
        places = self.variants = [place for place in sized if _attribute(cursor, place, _COLUMN_TYPE) == _VARIANT]
        return partial(_with_variants, cursor, places) if places else super().reader(cursor)

    def cancel(self, cursor: Any) -> None:
        super().cancel(cursor)
        with self._cancelling:
            if cursor:
                cursor.own.cancel()

    def stop_reading(self, cursor: Any) -> None:
        """Closing waits for the server to end its reply, and would crash a cancel that is under way."""
        with self._cancelling:
            cursor.close()
