"""A dialect is one module and one entry in the table. This module is that of a made-up database, Toy."""

import sqlite3
import subprocess
import sys
from typing import ClassVar

import pytest

from airflow_ssis_provider.dataflow import DatabaseDestination, DatabaseSource
from airflow_ssis_provider.runtime.connector import HookConnector
from airflow_ssis_provider.sql import dialects
from airflow_ssis_provider.sql.dialect import Dialect, PositionsSql, TranslationTarget
from airflow_ssis_provider.sql.driver import AutocommitDriver
from airflow_ssis_provider.sql.marker_row import MarkerRow, positions_table
from airflow_ssis_provider.sql.statement import Style
from airflow_ssis_provider.sql.templates import SHARED
from airflow_ssis_provider.sql.tokens import BACKTICKS
from airflow_ssis_provider.steps.enumerators.smo import SMOEnumerator
from tests.dataflow.helpers import succeed
from tests.engine.databases.test_pool import open_session
from tests.steps.helpers import items
from tests.steps.sql.test_execute import attempt, execute


class ToyDriver(AutocommitDriver):
    style = Style.NUMERIC
    adapters: ClassVar = {str: str.upper}

    def set_up(self):
        self.connection.isolation_level = None


class Toy(Dialect):
    name = "Toy"
    drivers: ClassVar = {"toydb": ToyDriver}
    quotes = "``"
    token_rules = (*Dialect.token_rules, BACKTICKS)
    outage_codes = (99,)
    catalog: ClassVar = {"tables": "SELECT 'toy ' || name AS TABLE_NAME, 'TABLE' AS TABLE_TYPE FROM sqlite_master"}
    positions = PositionsSql("SELECT 'main'")
    translation = TranslationTarget(
        columns=lambda session, schema, name: [(name, "why?", "text", None, None, False)],
        database="SELECT 'main'",
        column_types={"text": "varchar(max)"},
        type_names={},
        templates={**SHARED, "int": "{0}", "length": "LENGTH({0})"},
    )


@pytest.fixture
def toy(database, monkeypatch):
    connection = type("Connection", (sqlite3.Connection,), {"__module__": "toydb"})
    monkeypatch.setattr(HookConnector, "connect", lambda _: sqlite3.connect(*database.connect.args, factory=connection))
    monkeypatch.setattr(dialects, "DIALECTS", [*dialects.DIALECTS, f"{__name__}:Toy"])
    database.query("create table t (`why?` text unique)")
    return database


def test_statements_and_transactions(toy):
    insert = "insert into t (`why?`) values (?)"
    assert execute(insert, {"a": "x", "n": 0}, parameters=["a"], row_count="n")["n"] == 1
    failed = attempt(f"{insert}; {insert}", {"a": "y"}, parameters=["a", "a"])
    assert "UNIQUE" in failed.outcome.cause.message
    assert toy.query("select * from t") == [("X",)]


def test_catalog(toy):
    assert "toy t" in items(SMOEnumerator(conn_id="target", kind="tables"))


def test_translation(toy):
    settings = {"translate": True, "result_set": "single_row", "results": {0: "n"}}
    assert execute("SELECT TOP 1 LEN('ab ') + CAST(1.9 AS int)", {"n": 0}, **settings)["n"] == 3
    assert (
        "cannot be translated for Toy: upper"
        in attempt("SELECT UPPER([why?]) FROM t", translate=True).outcome.cause.message
    )


def test_loading(toy):
    succeed(
        DatabaseSource(conn_id="target", sql="select 'x' as `why?`"),
        DatabaseDestination(conn_id="target", table="dbo.t"),
    )
    assert toy.query("select * from t") == [("X",)]


def test_positions(toy):
    session = open_session()
    row = MarkerRow(session, positions_table(session, None), "k", "me")
    assert (row.claim(session), bool(row.update(session, "7")), row.claim(session)) == ("", True, "7")
    session.close()


def test_errors(toy):
    error = type("DatabaseError", (Exception,), {"__module__": "toydb.errors"})
    assert [dialects.dialect_of(each).is_outage(each) for each in (error(99), error(98))] == [True, False]


def test_checking_sql_loads_no_driver_and_no_translator():
    program = """
import sys
from airflow_ssis_provider.sql.markers import Signature
from airflow_ssis_provider.sql.script import check_script
import airflow_ssis_provider.steps.sql.execute
check_script("exec p ? output", Signature(outputs=((0, "Int32"),)), False)
print(*sys.modules)
"""
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "airflow_ssis_provider.sql.dialects.sql_server" in loaded
    assert not {"sqlglot", "sqlite3", "psycopg", "psycopg2", "MySQLdb", "mysql", "pymssql", "pyodbc"} & set(loaded)
