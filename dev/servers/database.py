"""One handle for a database of any kind."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote


@dataclass(frozen=True)
class Database:
    """
    A database, as Airflow and as its own driver see it.

    :param kind: ``sqlite``, ``duckdb``, ``postgres``, ``mariadb`` or ``mssql``
    :param uri: the value of an ``AIRFLOW_CONN_`` variable; psycopg takes PostgreSQL's as it is
    :param sqlalchemy_uri: for use as Airflow's metadata database
    :param connect: opens a DB-API connection that commits each statement
    """

    kind: str
    uri: str
    sqlalchemy_uri: str
    connect: Callable[[], Any]

    def query(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        """Run one statement on a new connection and return its rows. Markers are ``?`` for every kind."""
        if parameters and self.kind not in ("sqlite", "duckdb"):
            sql = sql.replace("%", "%" if self.kind == "mssql" else "%%").replace("?", "%s")
        with closing(self.connect()) as connection, closing(connection.cursor()) as cursor:
            if parameters:
                cursor.execute(sql, parameters)
            else:
                cursor.execute(sql)
            return list(cursor.fetchall()) if cursor.description else []


def duckdb_database(path: Path) -> Database:
    import duckdb

    # One process can open a file only with one configuration, and this is that of Airflow's hook.
    config = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": True,
        "allow_community_extensions": False,
    }
    return Database("duckdb", f"duckdb://{quote(str(path), safe='')}", "", partial(duckdb.connect, path, config=config))


def sqlite_database(path: Path) -> Database:
    path = path.resolve()
    connect = partial(sqlite3.connect, path, isolation_level=None, timeout=30)
    # Airflow's scheduler dies if it cannot get the write lock, and by default waits only 5 s for it.
    return Database("sqlite", f"sqlite://{quote(str(path), safe='')}", f"sqlite:///{path}?timeout=60", connect)
