"""Where one database would give a wrong count or value, and say nothing."""

import datetime as dt
from decimal import Decimal
from functools import partial
from urllib.parse import urlsplit

import pytest

from airflow_ssis_provider.runtime.connector import HookConnector
from airflow_ssis_provider.steps.enumerators.item import ItemEnumerator
from airflow_ssis_provider.steps.sql.execute import ExecuteSQL
from tests.steps.helpers import foreach
from tests.steps.sql.test_execute import attempt, execute
from tests.support import package, run_package, step, variables

POSTGRES = pytest.mark.parametrize("database", ["postgres"], indirect=True)
MARIADB = pytest.mark.parametrize("database", ["mariadb"], indirect=True)
TEN = dt.datetime(2024, 10, 27, 10)
MIDNIGHT = dt.datetime(2024, 10, 27)
HOUR = dt.timedelta(hours=1)
FIRST_TO_BACK = {"result_set": "single_row", "results": {0: "back"}}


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
        ("2024-10-27T10:00:00", "exists (select 1 from (select t as u from s) where u > ?)"),
        ("2024-10-27T10:00:00", "t > coalesce(?, '')"),
        ("2024-10-27T10:00:00", "t in (1, ?)"),
        ("2024-10-27T10:00:00", "t > (select ?)"),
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
        ("2024-10-27", "t < ?", TEN, 1),
        ("2024-10-27", "t >= date(?)", MIDNIGHT, 1),
        ("2024-10-27", "t <= ?", MIDNIGHT, 1),
        ("2024-10-27 10:00:00+00:00", "t >= ?", TEN.replace(tzinfo=dt.UTC), 1),
    ],
)
def test_sqlite_times_that_compare_rightly(database, stored, condition, since, count):
    assert count_times(database, stored, condition, since).outputs == {"sql": count}


@pytest.mark.parametrize(
    ("stored", "since"),
    [
        ("2024-10-27", MIDNIGHT),
        ("2024-10-27 11:00:00+02:00", TEN.replace(tzinfo=dt.UTC)),
        ("2024-10-27 10:00:00", TEN.replace(tzinfo=dt.UTC)),
    ],
)
def test_sqlite_dates_and_other_offsets_are_not_compared(database, stored, since):
    assert stored in count_times(database, stored, "t >= ?", since).outcome.cause.message


@pytest.mark.parametrize(
    ("sql", "refused"),
    [
        ("select odd as u from s where u > ?", True),
        ("select * from (select odd as t from s where t is not null) where t > ?", True),
        ("with p (since) as (select ?) select odd from s, p where odd > since", True),
        ("select * from v where t > ?", True),
        ("select * from s where t > ?", False),
        ("insert into s select ?, odd from s", False),
        ("insert into s values (?, 1), (?, 2) returning odd", False),
        ("update s set t = ? where odd in (select odd from s)", False),
    ],
)
def test_sqlite_checks_every_column_that_a_time_may_meet(database, sql, refused):
    database.query("create table s (t, odd)"), database.query("create view v as select odd as t from s")
    database.query("insert into s values ('2024-10-27 10:00:00', '2024-10-27T10:00:00')")
    cause = attempt(sql, {"since": TEN}, parameters=["since"] * sql.count("?")).outcome.cause
    assert "2024-10-27T10:00:00" in cause.message if refused else cause is None


def test_sqlite_checks_a_table_that_a_later_iteration_fills(database):
    database.query("create table s (t)")
    read = step("read", ExecuteSQL(conn_id="target", sql="select * from s where t > ?", parameters=["since"]))
    fill = step("fill", ExecuteSQL(conn_id="target", sql="insert into s values ('2024-10-27T09:00:00')"), ["read"])
    assert "julianday" in foreach(ItemEnumerator(range(2)), read, fill, since=TEN).outcome.cause.message


@MARIADB
def test_a_mysql_float_that_would_lose_digits_is_read_only_through_a_cast(database):
    database.query("create table s (weight float)"), database.query("insert into s values (1000000.375)")
    settings = {"result_set": "single_row", "results": {0: "v"}}
    assert execute("select cast(weight as double) from s", {"v": 0.0}, **settings)["v"] == 1000000.375
    assert "CAST(weight AS DOUBLE)" in attempt("select weight from s", {"v": 0.0}, **settings).outcome.cause.message
    assert attempt("select weight from s").outputs == {"sql": 1}
    database.query("update s set weight = 19.99")
    assert execute("select weight from s -- all of it", {"v": 0.0}, **settings)["v"] == 19.99


@pytest.fixture(params=["mysqlclient", "mysql-connector-python", "pymysql"])
def mysql_client(request, make_database, monkeypatch):
    """The name of the driver through which ``target`` has a table ``t``."""
    database = make_database("mariadb")
    database.query("create table t (id int primary key, v int)"), database.query("insert into t values (1, 0), (2, 1)")
    if request.param == "pymysql":
        url = urlsplit(database.uri)
        login = {"host": url.hostname, "port": url.port, "user": url.username, "password": url.password or ""}
        connect = partial(pytest.importorskip("pymysql").connect, database=url.path[1:], **login)
        monkeypatch.setattr(HookConnector, "connect", lambda _: connect())
    else:
        monkeypatch.setenv("AIRFLOW_CONN_TARGET", f"{database.uri}{'?&'['?' in database.uri]}client={request.param}")
    return request.param


@pytest.mark.parametrize("ssis_rules", [False, True])
def test_mysql_dates_that_do_not_exist_are_not_null(mysql_client, ssis_rules):
    sql = (
        "create temporary table z (d date, m datetime, s timestamp null, h date, n date, r date);"
        "insert into z values (0, 0, 0, '2024-00-10', null, '2024-02-29'); select * from z"
    )
    action = ExecuteSQL(conn_id="target", sql=sql, result_set="full", results={0: "rows"})
    run = run_package(package(step("sql", action), variables={"rows": object}, ssis_rules=ssis_rules))
    zero = "0000-00-00 00:00:00"
    assert [*map(str, variables(run)["rows"][0])] == ["0000-00-00", zero, zero, "2024-00-10", "None", "2024-02-29"]


def test_mysql_computes_exactly_with_a_decimal(mysql_client):
    settings = {"parameters": ["v"], "result_set": "single_row", "results": {0: "v"}}
    found = execute("select ? + 1", {"v": Decimal("12345678901234567890.1")}, **settings)
    assert found["v"] == Decimal("12345678901234567891.1")


UPSERT = "on duplicate key update v = values(v)"


@pytest.mark.parametrize(
    ("sql", "count", "by_connector", "imported"),
    [
        ("update t set v = 1", 2, 2, 1),
        ("set lc_messages = 'de_DE'; update t set v = 1", 2, 2, 1),
        ("set statement max_statement_time = 9 for update t set v = 1", 2, 2, 1),
        ("update t set v = 1 where false", 0, 0, 0),
        ("insert ignore into t values (1, 1), (3, 3)", 1, 1, 1),
        (f"insert into t values (1, 0) {UPSERT}", 1, 1, 0),
        (f"insert into t values (1, 5) {UPSERT}", 1, None, 2),
        (f"insert into t values (1, 5), (2, 5), (3, 5) {UPSERT}", 3, None, 5),
        (f"insert into t select 1, 1 from dual where false {UPSERT}", 0, 0, 0),
        ("replace into t values (1, 5)", 1, None, 2),
        ("replace into t select id + 1, 5 from t", 2, None, 3),
        ("update ignore t set id = 1", None, None, 0),
    ],
)
@pytest.mark.parametrize("ssis_rules", [False, True])
def test_mysql_counts_each_row_once(mysql_client, sql, count, by_connector, imported, ssis_rules):
    expected = imported if ssis_rules else by_connector if "connector" in mysql_client else count
    action = ExecuteSQL(conn_id="target", sql=sql, row_count="n")
    run = run_package(package(step("sql", action), variables={"n": -1}, ssis_rules=ssis_rules))
    assert "no row count" in run.outcome.cause.message if expected is None else variables(run)["n"] == expected


def test_a_repeated_mysql_update_counts_as_the_first_did(mysql_client):
    seen = []
    update = step("update", ExecuteSQL(conn_id="target", sql="update t set v = 7", row_count="n"))
    foreach(ItemEnumerator(range(3)), update, step("note", lambda ssis: seen.append(ssis["n"]), ["update"]), n=0)
    assert seen == [2, 2, 2]


@MARIADB
def test_mysql_refuses_an_instant_in_the_hour_that_its_zone_repeats(database):
    first = dt.datetime(2024, 10, 27, 0, 30, tzinfo=dt.UTC)  # the clocks go back half an hour later
    for table, rows in {
        "time_zone": "(900, 'N')",
        "time_zone_name": "('Test/Autumn', 900)",
        "time_zone_transition_type": "(900, 0, 7200, 1, 'S'), (900, 1, 3600, 0, 'W')",
        "time_zone_transition": f"(900, 1711846800, 0), (900, {first.timestamp() + 1800:.0f}, 1)",
    }.items():
        database.query(f"replace into mysql.{table} values {rows}")
    database.query("create table s (at timestamp null)")

    def through(zone, moment):
        sql = f"set time_zone = '{zone}'; delete from s; insert into s values (?); select at from s"
        return attempt(sql, {"at": moment, "back": object}, parameters=["at"], **FIRST_TO_BACK)

    for hours in (-1, 2):
        assert variables(through("Test/Autumn", first + hours * HOUR))["back"] == first + hours * HOUR
    assert "comes twice" in through("Test/Autumn", first + HOUR).outcome.cause.message
    assert variables(through("+00:00", first + HOUR))["back"] == first + HOUR
    read = attempt("set time_zone = 'Test/Autumn'; select at from s", {"back": object}, **FIRST_TO_BACK)
    assert "comes twice" in read.outcome.cause.message


@MARIADB
def test_mysql_statements_that_a_rollback_left_are_not_repeated(database):
    database.query("create table s (n int) engine=MyISAM")
    action = ExecuteSQL(conn_id="target", sql="insert into s values (1); insert into s values ('x')")
    run = run_package(package(step("sql", action, retry_delays=(0,))))
    assert "has kept its changes" in run.outcome.cause.message
    assert list(database.query("select * from s")) == [(1,)]
