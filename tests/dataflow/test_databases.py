import datetime as dt
from decimal import Decimal
from uuid import UUID

import pytest

from airflow_ssis_provider import Expr
from airflow_ssis_provider.dataflow import (
    Column,
    DatabaseCommand,
    DatabaseDestination,
    DatabaseSource,
    DataFlow,
    DerivedColumn,
    FlatFileDestination,
    Lookup,
    RecordsetDestination,
    flat_text,
)
from airflow_ssis_provider.model.nodes import Status, Transaction
from airflow_ssis_provider.steps.sql.execute import ExecuteSQL
from tests.dataflow.helpers import failure, rows_and_errors, rows_of, source, succeed
from tests.support import package, run_package, step, variables

PEOPLE = {"id": int, "name": str}


def load(table="people", **settings):
    return DatabaseDestination(name="load", conn_id="target", table=table, **settings)


def query(sql, **settings):
    return DatabaseSource(conn_id="target", sql=sql, **settings)


@pytest.fixture
def people(each_database):
    each_database.query("create table people (id integer primary key check (id < 900000), name varchar(20))")
    return each_database


def test_every_type_goes_in_and_comes_out(each_database, tmp_path):
    types = {
        "postgres": "timestamp bytea bool",
        "duckdb": "timestamp bytea bool",
        "mssql": "datetime2 varbinary(9) bit",
    }
    moment, data, flag = types.get(each_database.kind, "datetime(6) blob boolean").split()
    at = '"at"' if each_database.kind == "duckdb" else "at"
    each_database.query(
        f"create table t (t text, n bigint, d numeric(12, 2), f double precision, b {flag}, day date, {at} {moment}, "
        f"clock time, data {data}, g varchar(40))"
    )
    columns = {"t": str, "n": int, "d": "DT_NUMERIC,12,2", "f": float, "b": bool, "day": dt.date, "at": dt.datetime}
    columns |= {"clock": dt.time, "data": bytes, "g": "DT_GUID"}
    text = '"a,""é""\n\\N %s ?\n\\.",9007199254740993,-0.05,0.1,true,'
    text += "2024-02-29,2024-02-29 01:02:03.000456,23:59:01,00FF5C,"
    read = source(tmp_path, f"{','.join(columns)}\n{text}{UUID(int=171)}\n,,,,,,,,,\n", columns, empty_rows=True)
    succeed(read, load("[dbo].[t]"))
    assert rows_of(DatabaseSource(conn_id="target", table="t", columns=columns)) == rows_of(read)
    succeed(query("select * from t"), load("t"))
    assert rows_of(DatabaseSource(conn_id="target", table="t", columns=columns)) == rows_of(read) * 2


def test_sqlite_gets_what_a_sql_step_would_send(database, tmp_path):
    database.query("create table t (d, at, day, r)")
    columns = {"d": "DT_NUMERIC,9,2", "at": dt.datetime, "day": dt.date, "r": "DT_R4"}
    content = "d,at,day,r\n0.10,0999-01-02 03:04:05,0999-01-02,0.1\n7,2024-01-02 00:00:00.5,,\n"
    succeed(source(tmp_path, content, columns), load("t"))
    assert database.query("select * from t") == [
        (0.1, "0999-01-02 03:04:05", "0999-01-02", 0.1),
        (7, "2024-01-02 00:00:00.500000", None, None),
    ]


def test_an_empty_string_is_not_null(people, tmp_path):
    succeed(source(tmp_path, "id,name\n1,\n", PEOPLE, retain_nulls=False), load())
    assert people.query("select * from people") == [(1, "")]


def test_reading_the_table_that_is_loaded(people, tmp_path):
    succeed(source(tmp_path, "id\n" + "\n".join(map(str, range(12_000))), {"id": int}), load())
    run = succeed(
        query("select id from people where id >= ?", parameters=["low"]),
        DerivedColumn(columns={"id": "id + 12000"}),
        load(),
        low=1,
    )
    assert run.outputs["flow"] == {"DatabaseSource": 11_999, "DerivedColumn": 11_999, "load": 11_999}
    assert people.query("select count(*), max(id) from people") == [(23_999, 23_999)]


def test_a_refused_row_is_named_and_nothing_is_kept(people, tmp_path, monkeypatch):
    monkeypatch.setattr(flat_text, "BLOCK_BYTES", 64)
    read = source(tmp_path, "id,name\n" + "".join(f"{n},x\n" for n in [*range(60), 7, 61]), PEOPLE)
    message = failure(read, FlatFileDestination(path=str(tmp_path / "copy.csv")), load(input="in"))
    assert "load: " in message and "in.csv, row 62: " in message
    assert people.query("select * from people") == []
    assert not (tmp_path / "copy.csv").exists()


def test_refused_rows_can_be_redirected_or_ignored(people, tmp_path):
    read = source(tmp_path, "id,name\n1,a\n1,b\n999999,c\nx,d\n2,e\n")
    typed = {"id": Column(int), "name": "name"}
    errors = RecordsetDestination(variable="errors", input="load.error", columns=["name"])
    run = succeed(read, load(columns=typed, on_error="redirect"), errors)
    assert sorted(variables(run)["errors"]) == [("b",), ("c",), ("d",)]
    assert run.outputs["flow"]["load"] == 2
    run = succeed(source(tmp_path, "id,name\n2,f\n3,g\n", PEOPLE), load(on_error="ignore"))
    assert people.query("select * from people order by id") == [(1, "a"), (2, "e"), (3, "g")]
    assert run.outputs["flow"]["load"] == 1


def test_a_fault_of_the_whole_load_is_never_redirected(people, tmp_path):
    read = source(tmp_path, "id,nmae\n1,a\n")
    assert "the table people has no column 'nmae'; did you mean name" in failure(read, load(on_error="ignore"))
    assert "nobody" in failure(read, load("nobody", on_error="ignore"))
    command = DatabaseCommand(
        conn_id="target", sql="delete from nobody where id = ?", parameters=["id"], on_error="ignore"
    )
    assert "nobody" in failure(read, command)
    succeed(read, load(auto_map=True))
    assert people.query("select * from people") == [(1, None)]


def test_a_table_name_is_only_a_name(people, tmp_path):
    failure(source(tmp_path, "id\n1\n"), load(Expr("@name")), name="people; drop table people")
    assert people.query("select * from people") == []


def test_the_flow_joins_a_transaction(people, tmp_path):
    flow = step("flow", DataFlow(components=[source(tmp_path, "id,name\n1,a\n", PEOPLE), load()]))
    model = package(flow, step("then", lambda: 1 / 0, after=["flow"]), transaction=Transaction.WHOLE)
    assert run_package(model).outcome.status is Status.FAILURE
    assert people.query("select * from people") == []


@pytest.mark.parametrize(("ending", "kept"), [("commit", [(0,), (1,), (2,)]), ("rollback", [])])
def test_the_flow_joins_a_transaction_that_sql_has_begun(people, tmp_path, ending, kept):
    def sql(name, text, after=()):
        return step(name, ExecuteSQL(conn_id="target", sql=text), after)

    flow = DataFlow(components=[source(tmp_path, "id\n1\n1\n2\n", {"id": int}), load(on_error="ignore")])
    steps = (
        sql("begin", "begin" if people.kind == "mariadb" else "begin transaction"),
        sql("first", "insert into people (id) values (0)", ["begin"]),
        step("flow", flow, ["first"]),
        sql("end", ending, ["flow"]),
    )
    assert run_package(package(*steps, retain_connection=True)).outcome.cause is None
    assert people.query("select id from people order by id") == kept


def test_a_transaction_may_read_another_database_and_its_own_rows(database, make_database):
    make_database(conn_id="other")
    database.query("create table people (id integer)")
    copy = step("copy", DataFlow(components=[DatabaseSource(conn_id="other", sql="select 1 id"), load()]))
    again = step("again", DataFlow(components=[query("select id + 1 id from people"), load()]), after=["copy"])
    assert run_package(package(copy, again, transaction=Transaction.WHOLE)).outcome.status is Status.SUCCESS
    assert database.query("select * from people") == [(1,), (2,)]


def test_a_source_that_writes_is_undone_too(people):
    people.query("insert into people values (0, 'a')")
    returning = "output deleted.id" if people.kind == "mssql" else "returning id"
    assert "zero" in failure(query(f"delete from people {returning}"), DerivedColumn(columns={"x": "1 / id"}))
    assert people.query("select * from people") == [(0, "a")]


def test_null_becomes_the_default_unless_it_is_kept(each_database, tmp_path):
    each_database.query("create table t (id integer default 9, name varchar(9) default 'none', note varchar(9))")
    read = source(tmp_path, "id,name\n1,a\n2,\n,\n", PEOPLE, empty_rows=True)
    succeed(read, load("t", keep_nulls=False))
    succeed(read, load("t"))
    assert each_database.query("select id, name from t") == [
        (1, "a"),
        (2, "none"),
        (9, "none"),
        (1, "a"),
        (2, None),
        (None, None),
    ]


def test_command(people, tmp_path):
    people.query("insert into people values (1, 'a'), (2, 'b'), (3, 'c')")
    sql = "update people set id = ?, name = 'is 100%?' where id = ?"
    command = DatabaseCommand(name="move", conn_id="target", sql=sql, parameters=["new", "old"], on_error="redirect")
    read = source(tmp_path, "old,new\n1,10\n2,3\n10,11\n", {"old": int, "new": int})
    assert rows_and_errors(read, command, of="move.error", columns=["old"]) == ([(1, 10), (10, 11)], [(2,)])
    assert people.query("select * from people order by id") == [(2, "b"), (3, "c"), (11, "is 100%?")]


def test_lookup(people, tmp_path):
    people.query("insert into people values (1, 'al'), (3, null), (4, 'bo')")
    read = source(tmp_path, "who\nal\ncy\n\nbo\n")

    def lookup(**settings):
        sql = "select * from people order by id -- by age"
        return Lookup(name="find", conn_id="target", sql=sql, keys={"who": "NAME"}, columns={"n": "id"}, **settings)

    for cache in (True, False):
        found = rows_and_errors(read, lookup(cache=cache, no_match="redirect"), of="find.no_match")
        assert found == ([("al", 1), ("bo", 4)], [("cy",), (None,)])
    as_ssis = lookup(on_error="redirect", nulls_equal=True)
    found = rows_and_errors(read, as_ssis, of="find.error", columns=["ErrorCode"])
    assert found == ([("al", 1), (None, 3), ("bo", 4)], [(-1071607778,)])
    assert rows_of(read, lookup(on_error="ignore"))[1] == ("cy", None)
    assert 'in.csv, row 3: no match for who = "cy"' in failure(read, lookup())


@pytest.mark.parametrize("cache", [True, False])
@pytest.mark.parametrize("keys", [["shop"], ["shop", "year"]])
def test_a_lookup_does_not_choose_between_rows_that_differ(each_database, tmp_path, cache, keys):
    each_database.query("create table shops (id int, shop varchar(9), year int, town varchar(9), note varchar(9))")
    each_database.query(
        "insert into shops values (1, 'a', 1, 'Ayr', null), (2, 'b', 1, 'Bath', null), (3, 'a', 1, 'Ayr', null), "
        "(4, 'b', 1, 'Bath', null), (5, 'b', 1, null, null)"
    )

    def flow(shops, columns=("town", "note"), **settings):
        read = source(tmp_path, "shop,year\n" + "".join(f"{shop},1\n" for shop in shops), {"shop": str, "year": int})
        sql = "select * from shops order by id"
        return read, Lookup(conn_id="target", sql=sql, keys=keys, columns=columns, cache=cache, **settings)

    assert rows_of(*flow("a")) == [("a", 1, "Ayr", None)]
    assert rows_of(*flow("ab", columns=())) == [("a", 1), ("b", 1)]
    for on_error in ("fail", "ignore"):
        message = failure(*flow("ab", on_error=on_error))
        assert 'row 3: its reference has differing rows for shop = "b"' in message and "unique=False" in message
    assert rows_of(*flow("ab", unique=False)) == [("a", 1, "Ayr", None), ("b", 1, "Bath", None)]
    assert 'more than one row for shop = "a"' in failure(*flow("a", unique=True))


def test_lookup_with_its_own_matching(people, tmp_path):
    people.query("insert into people values (1, 'low'), (10, 'high')")
    sql = "select name from people where id = (select max(id) from people where id <= ?)"
    lookup = Lookup(
        conn_id="target", sql=sql, keys=["id"], parameters=["id"], cache=False, columns={"name": Column(str)}
    )
    assert rows_of(source(tmp_path, "id\n5\n50\n", {"id": int}), lookup) == [(5, "low"), (50, "high")]


@pytest.mark.parametrize("database", ["mariadb"], indirect=True)
def test_without_the_cache_text_matches_a_number_only_if_it_is_one(database, tmp_path):
    (
        database.query("create table codes (n int, t text)"),
        database.query("insert into codes values (0, 'abc'), (7, '7')"),
    )

    def found(read, key):
        lookup = Lookup(conn_id="target", table="codes", keys={"k": key}, columns=["n"], cache=False, on_error="ignore")
        return [n for _, n in rows_of(read, lookup)]

    assert found(source(tmp_path, "k\nabc\n7up\n7\n0.0\n", {"k": str}), "n") == [None, None, 7, 0]
    assert found(source(tmp_path, "k\n0\n7\n", {"k": int}), "t") == [None, 7]


def test_lookup_keys_meet_in_one_type(database, tmp_path):
    database.query("create table rates (day date, size numeric, rate numeric)")
    database.query("insert into rates values ('2024-02-29', 1.5, 1), ('2024-02-29', 2, 0.25), ('never', 2, 3)")
    read = source(tmp_path, "day,size\n2024-02-29,2\n", {"day": dt.date, "size": "DT_I4"})
    lookup = Lookup(conn_id="target", table="rates", keys=["day", "size"], columns={"rate": Column("DT_CY")})
    assert rows_of(read, lookup) == [(dt.date(2024, 2, 29), 2, Decimal("0.25"))]


def test_types_come_from_the_whole_result(database):
    numbers = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 6000) "
    read = query(numbers + "select iif(i < 6000, null, 'x') late, iif(i < 6000, i, 0.5) mixed, null never from n")
    derived = DerivedColumn(columns={"late": 'late + "!"', "never": 'ISNULL(never) ? "-" : UPPER(never)'})
    assert rows_of(read, derived)[-2:] == [(None, 5999.0, "-"), ("x!", 0.5, "-")]
    assert rows_of(query("select 1 a, 'x' b where 0"), DerivedColumn(columns={"c": "a * 2 + LEN(b)"})) == []


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_postgres_names_views_and_values(database):
    database.query('create table "Mixed Case" ("Total" numeric, doc jsonb, at timestamptz); create table plain (a int)')
    database.query('create view seen as select * from "Mixed Case"')
    read = query(
        """select 1.25::numeric + 0.0001 total, '{"a": [1]}'::jsonb doc, '2024-01-01 00:00+02'::timestamptz at"""
    )
    succeed(read, load("[dbo].[Mixed Case]"))
    succeed(read, load("Seen"))
    moment = dt.datetime(2023, 12, 31, 22, tzinfo=dt.UTC)
    assert database.query("select * from seen") == [(Decimal("1.2501"), {"a": [1]}, moment)] * 2
    assert "column 'a'" in failure(query("select 'x' a"), load("[dbo].[Plain]"))


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_psycopg2(database, tmp_path, monkeypatch):
    import psycopg2
    from airflow.providers.postgres.hooks.postgres import PostgresHook

    monkeypatch.setattr(PostgresHook, "get_conn", lambda hook: psycopg2.connect(database.uri))
    database.query("create table people (id integer primary key, name text)")
    succeed(source(tmp_path, "id,name\n1,é\n1,b\n2,\n", PEOPLE), load(on_error="ignore"))
    assert rows_of(DatabaseSource(conn_id="target", table="people")) == [(1, "é"), (2, None)]


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_time_limit_stops_a_load_and_undoes_it(database, tmp_path):
    database.query("create table people (id integer check (id = 1 or pg_sleep(600) is not null))")
    flow = DataFlow(components=[source(tmp_path, "id\n1\n2\n", {"id": int}), load(on_error="ignore")])
    assert "timeout" in run_package(package(step("flow", flow, timeout=0.5))).outcome.cause.message
    assert database.query("select * from people") == []
