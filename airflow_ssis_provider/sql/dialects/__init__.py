"""One module for each database, and the table of them. None is imported until SQL needs it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from airflow_ssis_provider.sql.connector import Connector
from airflow_ssis_provider.sql.driver import DatabaseDriver

if TYPE_CHECKING:
    from airflow_ssis_provider.sql.dialect import Dialect

GENERIC = "airflow_ssis_provider.sql.dialects.generic:Generic"
DIALECTS = [
    TSQL := "airflow_ssis_provider.sql.dialects.sql_server:SqlServer",
    "airflow_ssis_provider.sql.dialects.postgres:Postgres",
    "airflow_ssis_provider.sql.dialects.mysql:MySQL",
    "airflow_ssis_provider.sql.dialects.sqlite:Sqlite",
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


def open_driver(connector: Connector, ssis_rules: bool) -> tuple[Dialect, DatabaseDriver]:
    connection = connector.connect()
    try:
        modules = [kind.__module__.partition(".")[0] for kind in type(connection).__mro__]
        known = ((each, name) for name in modules for each in map(load, DIALECTS) if each.serves(name, connector))
        dialect, module = next(known, None) or (load(GENERIC), modules[0])
        return dialect, dialect.drivers.get(module, DatabaseDriver)(connector, connection, module, ssis_rules)
    except BaseException:
        with suppress(Exception):
            connection.close()
        raise
