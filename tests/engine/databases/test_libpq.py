from contextlib import closing
from datetime import date
from decimal import Decimal

import psycopg
import pytest

from airflow_ssis_provider.sql.dialects.postgres import PreparedWrites

INSERT = "insert into t values (%s, '100%%')"


@pytest.fixture
def connection(postgres):
    with closing(postgres.create_database().connect()) as connection:
        connection.execute("create table t (v text unique, note text)")
        yield connection


def test_values_of_changing_types_are_stored_as_a_cursor_stores_them(connection):
    writes, values = PreparedWrites(connection), [1, 2**40, "é'%s", None, Decimal("1.50"), date(2026, 1, 2), True, 2]
    assert [writes.send(INSERT, [value]) for value in values] == [1] * len(values)
    ours = connection.execute("delete from t returning *").fetchall()
    for value in values:
        connection.execute(INSERT, [value])
    assert ours == connection.execute("select * from t").fetchall()
    assert writes.send("delete from t where note like '1%'", []) == len(values)


def test_an_error_is_psycopgs_own(connection):
    writes = PreparedWrites(connection)
    writes.send(INSERT, ["a"])
    with pytest.raises(psycopg.errors.UniqueViolation, match="already exists"):
        writes.send(INSERT, ["a"])
    assert writes.send(INSERT, ["b"]) == 1


@pytest.mark.parametrize("command", ["deallocate all", "begin"])
def test_the_write_is_left_to_a_cursor(connection, command):
    writes = PreparedWrites(connection)
    writes.send(INSERT, ["a"])
    connection.execute(command)
    assert writes.send(INSERT, ["b"]) is None
    assert connection.execute("select v from t").fetchall() == [("a",)]
