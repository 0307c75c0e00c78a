from contextlib import closing
from datetime import date
from decimal import Decimal

import psycopg
import pytest

from airflow_ssis_provider.sql.dialects.libpq import Pipeline

INSERT = "insert into t values (%s, '100%%')"


@pytest.fixture
def connection(postgres):
    with closing(postgres.create_database().connect()) as connection:
        connection.execute("create table t (v text unique, note text)")
        yield connection


def test_values_of_changing_types_are_stored_as_a_cursor_stores_them(connection):
    pipeline, values = Pipeline(connection), [1, 2**40, "é'%s", None, Decimal("1.50"), date(2026, 1, 2), True, 2]
    assert pipeline.send([(INSERT, [value]) for value in values]) == ([1] * len(values), None)
    ours = connection.execute("delete from t returning *").fetchall()
    for value in values:
        connection.execute(INSERT, [value])
    assert ours == connection.execute("select * from t").fetchall()
    assert pipeline.send([("delete from t where note like '1%'", [])]) == ([len(values)], None)


@pytest.mark.parametrize(("bad", "kind"), [("a", psycopg.errors.UniqueViolation), ("\0", psycopg.DataError)])
def test_an_error_is_psycopgs_own_and_stops_what_follows(connection, bad, kind):
    commands = [each for value in ("a", bad, "c") for each in [("BEGIN", []), (INSERT, [value]), ("COMMIT", [])]]
    counts, error = Pipeline(connection).send(commands)
    connection.execute("rollback")
    assert (counts, type(error)) == ([0, 1, 0, 0], kind)
    assert connection.execute("select v from t").fetchall() == [("a",)]


def test_a_statement_that_the_server_has_forgotten_can_be_sent_again(connection):
    pipeline = Pipeline(connection)
    pipeline.send([(INSERT, ["a"])])
    connection.execute("deallocate all")
    assert [pipeline.send([(INSERT, ["b"])]) for _ in range(2)] == [([], None), ([1], None)]


def test_much_traffic_both_ways_does_not_block(connection):
    connection.execute(
        "create function loud(v text) returns text language plpgsql as $$ begin raise notice '%', v; return 1; end $$"
    )
    counts, error = Pipeline(connection).send([("select loud(%s)", ["x" * 100_000])] * 300)
    assert (len(counts), error) == (300, None)


def test_a_query_gives_its_first_row_and_its_count(connection):
    pipeline, query = Pipeline(connection), "select v, length(v) from t where v > %s order by 1"
    connection.execute("insert into t values ('b'), ('cc')")
    assert [pipeline.first_row(query, [least]) for least in "abd"] == [(("b", 1), 2), (("cc", 2), 1), (None, 0)]
    connection.execute("alter table t alter v type varchar(9)")
    assert pipeline.first_row(query, ["a"]) is None
