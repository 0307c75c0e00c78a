"""Keeps mysql-connector-python from reading ``0000-00-00``, and any other date that does not exist, as NULL."""

from __future__ import annotations

from decimal import Decimal
from typing import Any

from mysql.connector.conversion import MySQLConverter


class _Number(bytes):
    """Given a converter, the C extension would quote a Decimal, and the server would then compute with a float."""


class Converter(MySQLConverter):
    """The C extension converts each value by itself, and the Python connection a row at a time."""

    def to_python(self, vtype: Any, value: Any) -> Any:
        return _kept(super().to_python(vtype, value), value)

    def row_to_python(self, row: Any, fields: Any) -> Any:
        return tuple(map(_kept, super().row_to_python(row, fields), row))

    def to_mysql(self, value: Any) -> Any:
        return _Number(format(value, "f"), "ascii") if isinstance(value, Decimal) else super().to_mysql(value)

    @staticmethod
    def escape(value: Any, *mode: Any) -> Any:
        return value if isinstance(value, _Number) else MySQLConverter.escape(value, *mode)

    @staticmethod
    def quote(buf: Any) -> Any:
        return buf if isinstance(buf, _Number) else MySQLConverter.quote(buf)


def _kept(value: Any, sent: Any) -> Any:
    return sent.decode() if value is None and sent else value
