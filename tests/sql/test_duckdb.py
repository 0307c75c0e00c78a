"""What is particular to DuckDB, on real files and through Airflow's hook."""

import datetime as dt
import subprocess
import sys
import time
from contextlib import closing
from decimal import Decimal
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from airflow_ssis_provider.dataflow import (
    Column,
    DatabaseSource,
    DataFlow,
    DerivedColumn,
    RecordsetDestination,
    flat_text,
)
from airflow_ssis_provider.expressions.dates import as_clock
from airflow_ssis_provider.model.nodes import SequenceNode, Status, Transaction
from airflow_ssis_provider.sql import dialects
from airflow_ssis_provider.steps.sql.execute import ExecuteSQL
from tests.dataflow.helpers import failure, source, succeed
from tests.dataflow.test_databases import load, query
from tests.engine.databases.test_pool import INSERT, each, sql, stored, table
from tests.engine.resuming import Tries
from tests.steps.sql.test_execute import attempt, execute
from tests.support import package, run_package, step, variables

FULL = {"result_set": "full", "results": {0: "rows"}}
VALUES = {
    "hugeint": ["170141183460469231731687303715884105727", "-1"],
    "ubigint": ["18446744073709551615", "1"],
    "decimal(38, 38)": ["0." + "1" * 38],
    "decimal(38, 2)": ["9" * 36 + ".10", "0"],
    "float": ["0.1", "nan", "-inf"],
    "double": ["0.1", "nan", "inf", "-0.0", "5e-324"],
    "varchar": ["", "é😀", "NULL"],
    "blob": [r"\x00\xFFa", ""],
    "date": ["infinity", "9999-12-31", "0044-03-15 (BC)", "0001-01-01"],
    "timestamp": ["-infinity", "9999-12-31 23:59:59.999999", "12000-01-01 00:00:00"],
    "timestamp_ns": ["2024-01-01 00:00:00.123456789", "2024-01-01 00:00:00.123456"],
    "timestamptz": ["2024-10-27 00:30:00+00", "2024-10-27 01:30:00+00", "infinity"],
    "timestamp with time zone": ["2024-10-27 00:30:00+00", "2024-10-27 01:30:00+00"],
    "time": ["24:00:00", "01:02:03.000004"],
    "timetz": ["01:02:03+02"],
    "interval": ["1 month 2 days", "25 hours", "-5 seconds"],
    "uuid": ["00000000-0000-0000-0000-0000000000ab"],
    "bit": ["0101"],
    "json": ['{"a": 1.10, "b": [1, "x"]}', "null"],
    "enum('a', 'b')": ["b"],
    "varchar[]": ["['a,b', '', 'NULL', NULL]", "[]"],
    "integer[2]": ["[1, NULL]"],
    "date[]": ["[infinity]", "[2024-01-01]"],
    "interval[]": ["[1 month]"],
    "struct(a varchar, b decimal(5, 2)[])": ["{'a': 'x\ny', 'b': [1.10]}"],
    "map(integer, varchar)": ["{1=a, 2=NULL}"],
}


@pytest.fixture
def database(make_database):
    return make_database("duckdb")


def test_every_type_goes_back_unchanged(database):
    with closing(database.connect()) as held:
        held.execute("set global timezone = 'Europe/Berlin'")
        columns = ", ".join(f"c{number} {kind}" for number, kind in enumerate(VALUES))
        markers = ", ".join("?" * len(VALUES))
        for name in ("original", "by_flow", "by_steps"):
            held.execute(f"create table {name} ({columns})")
        rows = [[each[row] if row < len(each) else None for each in VALUES.values()] for row in range(6)]
        held.executemany(f"insert into original values ({markers})", rows).fetchall()
        succeed(DatabaseSource(conn_id="target", table="original"), load("by_flow"))
        for row in execute("from original", {"rows": object}, **FULL)["rows"]:
            declared = {f"v{place}": object for place in range(len(row))}
            fill = step(
                "fill", lambda ssis, row=row: [ssis.__setitem__(f"v{n}", v) for n, v in enumerate(row)] and None
            )
            insert = ExecuteSQL(
                conn_id="target", sql=f"insert into by_steps values ({markers})", parameters=[*declared]
            )
            assert not run_package(package(fill, step("b", insert, ["fill"]), variables=declared)).outcome.cause
        texts = [held.execute(f"select columns(*)::text from {name}").fetchall() for name in ("by_flow", "by_steps")]
        assert texts == [held.execute("select columns(*)::text from original").fetchall()] * 2


def test_a_result_keeps_its_order_names_and_lists(database):
    text = "select date '2024-01-01' + range::int as d, [range] as d from range(?) order by range desc -- last"
    rows = execute(text, {"n": 3000, "rows": object}, parameters=["n"], **FULL)["rows"]
    assert rows.columns == ("d", "d")
    assert rows == [(dt.date(2024, 1, 1) + dt.timedelta(n), [n]) for n in reversed(range(3000))]


def test_a_query_runs_once(database):
    database.query("create sequence s")
    assert execute("select nextval('s'), current_date", {"rows": object}, **FULL)["rows"][0][0] == 1
    assert database.query("select nextval('s')") == [(2,)]


@pytest.mark.parametrize(
    ("value", "cast", "text"),
    [
        ([Decimal("1.10")], "varchar", "[1.10]"),
        ({"a": [1, "x"]}, "json", '{"a": [1, "x"]}'),
        ([1, None], "int[]", "[1, NULL]"),
        (as_clock(dt.datetime(2024, 6, 1, 10, tzinfo=ZoneInfo("Asia/Tokyo"))), "timestamp", "2024-06-01 10:00:00"),
        (as_clock(dt.datetime(2024, 6, 1, 10, tzinfo=ZoneInfo("Asia/Tokyo"))), "timestamptz", "2024-06-01 01:00:00+00"),
    ],
)
def test_a_parameter_is_not_changed(database, value, cast, text):
    script = f"set timezone = 'UTC'; select ?::{cast}::varchar"
    assert execute(script, {"v": value, "rows": object}, parameters=["v"], **FULL)["rows"] == [(text,)]


def test_a_flow_refuses_what_it_would_change(database, tmp_path):
    database.query("create table t (n decimal(5, 2), i integer, d date)")
    for content in ("n\n1.239\n", "i\n1.5\n", "d\n2024-01-01 10:00\n"):
        assert "truncation" in failure(source(tmp_path, content), load("t"))
    assert "cast it" in failure(query("select union_value(a := 1) as n"), load("t"))
    assert database.query("from t") == []


def test_a_flow_stores_a_clock_time_as_it_shows_and_as_its_instant(database):
    moment = as_clock(dt.datetime(2024, 6, 1, 10, tzinfo=ZoneInfo("Asia/Tokyo")))
    database.query("create table t (wall timestamp, instant timestamptz)")
    succeed(
        query("select 1 n"), DerivedColumn(columns={"wall": "@m", "instant": "@m"}), load("t", auto_map=True), m=moment
    )
    assert database.query("from t") == [(moment.replace(tzinfo=None), moment)]


def test_row_counts(database):
    for text, count in [
        ("create table t (a int primary key)", None),
        ("insert into t from range(5)", 5),
        ("update t set a = a where a > 9", 0),
        ("insert or ignore into t values (1), (7)", 1),
        ("create table u as from t", 6),
        ("delete from t where a < 2 returning a; from t", 2),
        ("with old as (select 2 a) delete from t using old where t.a = old.a", 1),
        ("create table v (a int); truncate u; drop table v", 6),
        ("from t", 3),
        ("prepare p as delete from t where a = 7; execute p", None),
    ]:
        assert attempt(text).outputs == ({"sql/uncounted": True} if count is None else {"sql": count}), text
    assert stored(database) == [3, 4]


def test_what_duckdb_cannot_do_in_one_transaction(database):
    execute("create table t (a int primary key, b int); create table u (a int references t)")
    execute("insert into t values (1, 1); insert into u values (1); create table v as select 1 a")
    execute("update v set a = 2; create index i on v (a)")
    assert "two steps" in attempt("delete from u; delete from t").outcome.cause.message


def test_a_count_is_not_taken_for_the_result(database):
    text = "create table t (a int); insert into t values (7), (8); set threads = 1; call checkpoint(); "
    text += "select max(a) as Count from t"
    assert execute(text, {"rows": object}, **FULL)["rows"] == [(8,)]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"transaction": Transaction.WHOLE}, []),
        ({"transaction": Transaction.ITERATION, "max_error_count": 0}, [1, 2, 3]),
    ],
)
def test_a_failure_in_a_transaction(database, settings, expected):
    table(database)
    run_package(each([1, 2, 2, 3], INSERT, **settings))
    assert stored(database) == expected


@pytest.mark.parametrize("rest", ["select nothing", "select 1 where false"])
def test_a_transaction_does_not_go_on_past_half_a_step(database, rest):
    table(database)
    half = ExecuteSQL(conn_id="target", sql=f"insert into t values (9); {rest}", result_set="single_row")
    run = run_package(each([1], step("half", half, force_result=Status.SUCCESS), transaction=Transaction.WHOLE))
    assert "no savepoints" in run.outcome.cause.message
    assert stored(database) == []


def test_a_transaction_goes_on_past_a_query_that_finds_nothing(database):
    table(database)
    look = ExecuteSQL(conn_id="target", sql="from t where false", result_set="single_row")
    run_package(each([1, 2], step("look", look, force_result=Status.SUCCESS), INSERT, transaction=Transaction.WHOLE))
    assert stored(database) == [1, 2]


def test_a_transaction_does_not_go_on_past_half_a_flow(database, tmp_path, monkeypatch):
    monkeypatch.setattr(flat_text, "BLOCK_BYTES", 64)
    table(database)
    read = source(tmp_path, "a\n" + "".join(f"{n}\n" for n in [*range(99), "x"]), {"a": int})
    flow = step("flow", DataFlow(components=[read, load("t")]), force_result=Status.SUCCESS)
    assert "no savepoints" in run_package(package(flow, transaction=Transaction.WHOLE)).outcome.cause.message
    assert stored(database) == []


def test_only_rows_that_the_flow_rejects_can_be_redirected(database, tmp_path):
    table(database)
    ends = (
        load("t", columns={"a": Column(int)}, on_error="redirect"),
        RecordsetDestination(variable="errors", input="load.error", columns=["a"]),
    )
    assert variables(succeed(source(tmp_path, "a\n1\nx\n"), *ends))["errors"] == [("x",)]
    assert "no savepoints" in failure(source(tmp_path, "a\n2\n1\n"), *ends)
    assert stored(database) == [1]


def test_a_step_can_opt_out_of_a_transaction(database):
    table(database)
    note = sql("note", "insert into t values (? + 10)", ["insert"], transaction=Transaction.NONE)
    run_package(each([1], INSERT, note, sql("bad", "nonsense", ["note"]), transaction=Transaction.WHOLE))
    assert stored(database) == [11]


def test_a_temporary_table_lasts_as_long_as_its_container_says(database):
    steps = sql("a", "create temp table x as select 7 a"), sql("b", "insert into t from x", ["a"])
    table(database)
    run_package(package(SequenceNode(name="s", children=steps, transaction=Transaction.WHOLE)))
    assert stored(database) == [7]


def test_a_loop_may_write_to_an_attached_database(database, make_database):
    other = table(make_database("duckdb", "other"))
    text = f"attach '{other.connect.args[0]}' as other; insert into other.t values (?)"
    assert (Tries(each([1, 2], sql("a", text))).next().status, stored(other)) == (Status.SUCCESS, [1, 2])


def test_a_database_in_memory_keeps_no_marker(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_TARGET", "duckdb://")
    tries = Tries(each([1], sql("a", f"copy (select ? as a) to '{tmp_path}/out.csv'")))
    assert (tries.next().status, tries.store.get("markers")) == (Status.SUCCESS, None)
    assert (tmp_path / "out.csv").read_text() == "a\n1\n"
    assert "cannot change its database" in attempt("select 1", database="other").outcome.cause.message


def test_another_database_is_a_file_that_exists(database):
    table(database)
    database.query(f"attach '{database.connect.args[0].parent}/north.db'; create table north.t (a int)")
    execute("insert into t values (1)", database="north")
    assert execute("from t", {"rows": object}, database="north.db", **FULL)["rows"] == [(1,)]
    assert "no DuckDB database 'south'" in attempt("select 1", database="south").outcome.cause.message
    assert stored(database) == []


@pytest.mark.parametrize("settings", [{"sql": "exec p 1"}, {"sql": "{call p}"}, {"sql": "p", "stored_procedure": True}])
def test_there_are_no_procedures(database, settings):
    assert "no stored procedures" in attempt(**settings).outcome.cause.message


def test_a_step_waits_for_another_process_and_sees_only_its_commits(database, monkeypatch):
    table(database)
    program = (
        "import duckdb, sys; c = duckdb.connect(sys.argv[1]); "
        "c.execute('insert into t values (1); begin; insert into t values (2)'); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program, database.connect.args[0]], **pipes) as other:
        other.stdout.readline()
        with monkeypatch.context() as patch:
            patch.setattr(dialects, "LOCK_WAIT", 0)
            assert "one at a time" in attempt("from t").outcome.cause.message
        monkeypatch.setattr(dialects, "time", SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: other.kill()))
        assert execute("from t", {"rows": object}, **FULL)["rows"] == [(1,)]
