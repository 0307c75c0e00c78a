"""One module for each database, and the table of them."""

from __future__ import annotations

from contextlib import suppress

from airflow_ssis_provider.sql.connector import Connector
from airflow_ssis_provider.sql.dialect import Dialect
from airflow_ssis_provider.sql.dialects.generic import Generic
from airflow_ssis_provider.sql.dialects.mysql import MySQL
from airflow_ssis_provider.sql.dialects.postgres import Postgres
from airflow_ssis_provider.sql.dialects.sql_server import SqlServer
from airflow_ssis_provider.sql.dialects.sqlite import Sqlite
from airflow_ssis_provider.sql.driver import DatabaseDriver

TSQL, GENERIC = SqlServer(), Generic()
DIALECTS: list[Dialect] = [TSQL, Postgres(), MySQL(), Sqlite()]


def open_driver(connector: Connector) -> tuple[Dialect, DatabaseDriver]:
    connection = connector.connect()
    try:
        modules = [kind.__module__.partition(".")[0] for kind in type(connection).__mro__]
        known = ((dialect, module) for module in modules for dialect in DIALECTS if dialect.serves(module, connector))
        dialect, module = next(known, (GENERIC, modules[0]))
        return dialect, dialect.drivers.get(module, DatabaseDriver)(connector, connection, module)
    except BaseException:
        with suppress(Exception):
            connection.close()
        raise


def dialect_of(error: BaseException) -> Dialect:
    """Go by the package that an error comes from, as it may have been raised by an operator's own connection."""
    return next((each for each in DIALECTS if type(error).__module__.startswith(tuple(each.drivers))), GENERIC)
