"""A server that speaks T-SQL and is already running, since none can be installed as the others are."""

import json
import os
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit
from uuid import uuid4

from dev.servers.database import Database
from dev.servers.server import NotInstalledError

VARIABLE = "SSIS_TEST_MSSQL"
DRIVERS = ("pymssql", "pyodbc")


def odbc_driver() -> str:
    """Give the one that is named in the environment, or else Microsoft's, from the wheel of mssql-python."""
    if named := os.environ.get(f"{VARIABLE}_ODBC_DRIVER"):
        return named
    spec = find_spec("mssql_python_odbc")
    folders = (spec and spec.submodule_search_locations) or ()
    pattern = f"libs/linux/debian_ubuntu/{os.uname().machine.replace('aarch64', 'arm64')}/lib/libmsodbcsql-*"
    if not (found := [path for folder in folders for path in Path(folder).glob(pattern)]):
        raise NotInstalledError(f"Microsoft's ODBC driver is not installed; name one in {VARIABLE}_ODBC_DRIVER")
    return str(found[0])


def connection_json(driver: str, host: str, port: int, **login: str) -> str:
    """Write an ``AIRFLOW_CONN_`` variable. For ODBC, Airflow also needs ``[providers.odbc] allow_driver_in_extra``."""
    if driver == "pymssql":
        return json.dumps({"conn_type": "mssql", "host": host, "port": port, **login})
    extra = {"driver": odbc_driver(), "Encrypt": "no", "TrustServerCertificate": "yes"}
    return json.dumps({"conn_type": "odbc", "host": f"{host},{port}", "extra": extra, **login})


class SqlServer:
    """The server at ``mssql://user:password@host:port`` in the environment. It drops the databases that it has made."""

    def __init__(self) -> None:
        if VARIABLE not in os.environ:
            raise NotInstalledError(f"set {VARIABLE} to mssql://user:password@host:port")
        address = urlsplit(os.environ[VARIABLE])
        self._host, self._port = str(address.hostname), address.port or 1433
        self._user, self._password = unquote(address.username or ""), unquote(address.password or "")
        self._made: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        for name in self._made:
            with suppress(Exception):  # a connection that a test has cut off may still be in it
                self._database("master").query(f"drop database {name}")

    def create_database(self, driver: str = "pymssql") -> Database:
        self._made.append(name := f"ssis_test_{uuid4().hex[:12]}")
        self._database("master").query(f"create database {name}")
        return self._database(name, driver)

    def through(self, database: Database, driver: str) -> Database:
        """Give the same database, as Airflow sees it through another driver."""
        return self._database(json.loads(database.uri)["schema"], driver)

    def _database(self, name: str, driver: str = "pymssql") -> Database:
        import pymssql

        options: dict[str, Any] = {"port": self._port, "autocommit": True, "server_side_params": True}
        connect = partial(pymssql.connect, self._host, self._user, self._password, name, **options)
        uri = connection_json(driver, self._host, self._port, login=self._user, password=self._password, schema=name)
        return Database("mssql", uri, "", connect)
