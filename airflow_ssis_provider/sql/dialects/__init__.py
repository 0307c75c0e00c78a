"""One module for each database, and the table of them. None is imported until SQL needs it."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from airflow_ssis_provider.sql.connector import Connector
from airflow_ssis_provider.sql.driver import DatabaseDriver

if TYPE_CHECKING:
    from airflow_ssis_provider.sql.dialect import Dialect

LOCK_WAIT, _LOCK_POLL = 30, 0.2  # seconds

GENERIC = "airflow_ssis_provider.sql.dialects.generic:Generic"
DIALECTS = [
    TSQL := "airflow_ssis_provider.sql.dialects.sql_server:SqlServer",
    "airflow_ssis_provider.sql.dialects.postgres:Postgres",
    "airflow_ssis_provider.sql.dialects.mysql:MySQL",
    "airflow_ssis_provider.sql.dialects.sqlite:Sqlite",
    "airflow_ssis_provider.sql.dialects.duckdb:DuckDb",
    "airflow_ssis_provider.sql.dialects.oracle:Oracle",
    "airflow_ssis_provider.sql.dialects.snowflake:Snowflake",
]


@cache
def load(entry: str) -> Dialect:
    dialect: Dialect = resolve_name(entry)()
    return dialect


def find(fits: Callable[[Dialect], bool]) -> Dialect:
    return next(filter(fits, map(load, DIALECTS)), None) or load(GENERIC)


def dialect_of(error: BaseException) -> Dialect:
    """Go by the package that an error comes from, as it may have been raised by an operator's own connection."""
    return find(lambda dialect: type(error).__module__.startswith(tuple(dialect.drivers)))


def _connect(connector: Connector) -> Any:
    deadline = time.monotonic() + LOCK_WAIT
    while True:
        try:
            return connector.connect()
        except Exception as error:
            if not dialect_of(error).is_locked(error):
                raise
            if time.monotonic() > deadline:
                raise ConnectionError(
                    f"another process has had the database open for {LOCK_WAIT} s, and only one can; run its tasks "
                    f"one at a time, as in a pool with one slot ({error})"
                ) from error
        time.sleep(_LOCK_POLL)


def open_driver(connector: Connector, ssis_rules: bool) -> tuple[Dialect, DatabaseDriver]:
    connection = _connect(connector)
    try:
        modules = [kind.__module__.partition(".")[0] for kind in type(connection).__mro__]
        known = ((each, name) for name in modules for each in map(load, DIALECTS) if each.serves(name, connection))
        dialect, module = next(known, None) or (load(GENERIC), modules[0])
        return dialect, dialect.drivers.get(module, dialect.other_driver)(connector, connection, module, ssis_rules)
    except BaseException:
        with suppress(Exception):
            connection.close()
        raise
