"""Text arrives unchanged, whichever way it is loaded."""

import pytest

from airflow_ssis_provider.dataflow import DatabaseDestination, DatabaseSource
from tests.dataflow.helpers import succeed

pytestmark = pytest.mark.parametrize("database", ["pymssql", "pyodbc"], indirect=True)

ESCAPED = ['say "no"', r"C:\new", "a\tb", "a\r\nb", "\x01", "\x1f"]
PLAIN = ["a/b", "\x7f\x85\u2028", "😀北京", "null", "[1]", "{}", " x ", "", None]


def test_each_kind_of_text_arrives_unchanged(database):
    database.query("create table a (n int, t nvarchar(20)); create table b (n int, t nvarchar(20))")
    texts = list(enumerate(ESCAPED + PLAIN))
    for n, text in texts:
        database.query("insert a values (?, ?)", n, text)
        # One at a time, as a text that cannot go as JSON takes its whole batch another way.
        succeed(
            DatabaseSource(name="read", conn_id="target", sql=f"select * from a where n = {n}"),
            DatabaseDestination(name="load", conn_id="target", table="b"),
        )
    assert database.query("select * from b order by n") == texts
