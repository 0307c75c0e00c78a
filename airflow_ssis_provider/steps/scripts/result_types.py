"""Gives the .NET type that SqlClient would for each column of a result, as far as the driver reports it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from airflow_ssis_provider.sql.dialects.sql_server.pymssql import Pymssql
from airflow_ssis_provider.sql.rows import Rows
from airflow_ssis_provider.sql.session import Session


def _by_code(**codes: Sequence[object]) -> Mapping[object, str]:
    return {code: name for name, group in codes.items() for code in group}


_BY_DIALECT = {
    "PostgreSQL": _by_code(
        Boolean=[16],
        Int16=[21],
        Int32=[23],
        Int64=[20],
        Single=[700],
        Double=[701],
        Decimal=[1700],
        String=[19, 25, 1042, 1043],
        DateTime=[1082, 1114],
        DateTimeOffset=[1184],
        TimeSpan=[1083],
        Guid=[2950],
    ),
    # A TINYINT is left out, since it also stands for a bit.
    "MySQL": _by_code(
        Int16=[2], Int32=[3, 9], Int64=[8], Single=[4], Double=[5], Decimal=[246], String=[253], DateTime=[7, 10, 12]
    ),
    "DuckDB": _by_code(
        Boolean=["boolean"],
        Byte=["utinyint", "tinyint"],
        Int16=["smallint"],
        Int32=["integer"],
        Int64=["bigint"],
        Single=["float"],
        Double=["double"],
        Decimal=["decimal"],
        String=["varchar"],
        DateTime=["date", "timestamp"],
        TimeSpan=["time"],
        Guid=["uuid"],
    ),
}
_DB_LIBRARY = _by_code(
    Boolean=[50],
    Byte=[48],
    Int16=[52],
    Int32=[56],
    Int64=[127],
    Single=[59],
    Double=[62],
    Decimal=[60, 106, 108, 122],
    String=[35, 39, 47],
    DateTime=[40, 42, 58, 61],
    DateTimeOffset=[43],
    TimeSpan=[41],
    Guid=[36],
)
# pyodbc gives a Python class, and for a number its precision.
_BY_CLASS = _by_code(Boolean=["bool"], Decimal=["Decimal"], String=["str"], DateTime=["date", "datetime"])
_BY_PRECISION = _by_code(
    Byte=[("int", 3)],
    Int16=[("int", 5)],
    Int32=[("int", 10)],
    Int64=[("int", 19)],
    Single=[("float", 7), ("float", 24)],
    Double=[("float", 15), ("float", 53)],
)
_TOTAL = r"\b(?:count|count_star|sum)\s*\("


def result_types(session: Session, sql: str, rows: Rows) -> list[str | None]:
    """None leaves a column's type to its values."""
    if isinstance(session.driver, Pymssql):
        return [_DB_LIBRARY.get(code) for code in session.driver.type_codes]
    if codes := _BY_DIALECT.get(session.dialect.name):
        found = [codes.get(column[1]) for column in rows.description]
        return [
            "Int32" if kind == "Int64" and _is_total(sql, name, len(found)) else kind
            for kind, name in zip(found, rows.columns, strict=True)
        ]
    return list(map(_of_class, rows.description))


def _of_class(column: Sequence[Any]) -> str | None:
    name = column[1].__name__ if isinstance(column[1], type) else None
    return name and (_BY_CLASS.get(name) or _BY_PRECISION.get((name, column[4])))


def _is_total(sql: str, name: str, width: int) -> bool:
    """COUNT, and SUM of ints, are ints in T-SQL and bigints in these databases."""
    if width == 1:
        return bool(re.match(rf"(?:(?!\bfrom\b).)*{_TOTAL}", sql, re.IGNORECASE | re.DOTALL))
    aliased = rf"{_TOTAL}(?:[^()]|\([^()]*\))*\)(?:\s*,\s*0\s*\))?\s*(?:as\s+)?[\"`]?{re.escape(name)}\b"
    return bool(re.match(_TOTAL, f"{name}(", re.IGNORECASE) or re.search(aliased, sql, re.IGNORECASE))
