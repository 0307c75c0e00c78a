"""Where one database would give a wrong count or value, and say nothing."""

import datetime as dt

import pytest

from tests.steps.sql.test_execute import attempt, execute

POSTGRES = pytest.mark.parametrize("database", ["postgres"], indirect=True)
TEN = dt.datetime(2024, 10, 27, 10)


@POSTGRES
@pytest.mark.parametrize(
    "sql",
    [
        "with m as (delete from t returning *) select count(*) from m",
        "with m as (with k as (select 1) delete from t returning *) select * from m for update",
        "create table u as with m as (delete from t returning *) select count(*) from m",
        "explain (analyze) delete from t",
    ],
)
def test_a_write_within_another_statement_has_no_count(database, sql):
    database.query("create table t as select generate_series(1, 3) id")
    assert "SELECT count(*)" in attempt(sql, {"n": 0}, row_count="n").outcome.cause.message
    assert len(database.query("select * from t")) == 3
    assert attempt(sql).outputs == {"sql/uncounted": True}


@POSTGRES
def test_the_ways_to_count_such_a_write(database):
    database.query("create table t as select generate_series(1, 5) id"), database.query("create table u (id int)")
    gone = "with m as (delete from t where id < ? returning *)"
    declared = {"n": 0, "three": 3, "six": 6}
    assert execute(f"{gone} insert into u select * from m", declared, parameters=["three"], row_count="n")["n"] == 2
    settings = {"parameters": ["six"], "result_set": "single_row", "results": {0: "n"}}
    assert execute(f"{gone} select count(*) from m", declared, **settings)["n"] == 3


def test_sqlite_does_not_count_a_new_tables_rows(database):
    sql = "create table t as select 1 id union select 2"
    assert "CREATE TABLE AS" in attempt(sql, {"n": 0}, row_count="n").outcome.cause.message
    assert execute(f"{sql}; delete from t where id = 1", {"n": 0}, row_count="n")["n"] == 1


def count_times(database, stored, condition, since=TEN):
    database.query("create table s (t)"), database.query("insert into s values (?)", stored)
    sql = f"select * from s where {condition}"
    return attempt(sql, {"since": since}, parameters=["since"] * sql.count("?"))


@pytest.mark.parametrize(
    ("stored", "condition"),
    [
        ("2024-10-27T10:00:00", "t > ?"),
        ("2024-10-27T10:00:00Z", 's."T"<=?'),
        ("2024-10-27T10:00:00", "? < s.t"),
        ("2024-10-27T10:00:00", "t between '2024' and ?"),
        ("2024-10-27 10:00:00.000", "t > ?"),
        ("2024-10-27 10:00:00.000000", "t = ?"),
    ],
)
def test_sqlite_times_in_another_spelling_are_not_compared(database, stored, condition):
    message = count_times(database, stored, condition).outcome.cause.message
    assert stored in message
    assert "julianday(?)" in message


@pytest.mark.parametrize(
    ("stored", "condition", "since", "count"),
    [
        ("2024-10-27T10:00:00", "julianday(t) > julianday(?)", TEN, 0),
        ("2024-10-27T10:00:00", "t > ?", "2024-10-27T10:00:00", 0),
        ("2024-10-27 10:00:00", "t > ?", TEN, 0),
        ("2024-10-27 10:00:00.000001", "t > ?", TEN, 1),
        ("2024-10-27 10:00:00.000000", "t >= ? and ? <= t", TEN, 1),
    ],
)
def test_sqlite_times_that_compare_rightly(database, stored, condition, since, count):
    assert count_times(database, stored, condition, since).outputs == {"sql": count}


@pytest.mark.parametrize("database", ["mariadb"], indirect=True)
def test_a_mysql_float_that_the_server_has_rounded_is_refused(database):
    database.query("create table s (weight float)"), database.query("insert into s values (1234567)")
    settings = {"result_set": "single_row", "results": {0: "v"}}
    assert execute("select cast(weight as double) from s", {"v": 0.0}, **settings)["v"] == 1234567
    assert "CAST(weight AS DOUBLE)" in attempt("select weight from s", {"v": 0.0}, **settings).outcome.cause.message
    assert attempt("select weight from s").outputs == {"sql": 1}
    database.query("update s set weight = 19.99")
    assert execute("select weight from s", {"v": 0.0}, **settings)["v"] == 19.99
