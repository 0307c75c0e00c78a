"""NULLs and instants, from a database through a loop's variables and back."""

import datetime as dt
import json
from decimal import Decimal
from functools import partial

import pendulum
import pytest
from airflow.models import Variable
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import Param

from airflow_ssis_provider import (
    ExecuteSQLOperator,
    ExpressionOperator,
    ItemEnumerator,
    PackageVariable,
    declare_variables,
)

COLUMNS = {"id": 0, "name": "", "price": Decimal(0), "ok": False, "at": dt.datetime, "day": dt.date}
BY_NAME = {name: name for name in COLUMNS}


def sql(name, text, *parameters, **keywords):
    return ExecuteSQLOperator(task_id=name, conn_id="target", sql=text, parameters=list(parameters), **keywords)


@pytest.mark.parametrize(
    ("bench", "database"),
    [("mapped", "postgres"), ("operator", "mariadb"), ("tasks", "sqlite")],
    indirect=True,
)
def test_null_stays_null_through_a_resume(bench, database):
    moment = "datetime" if database.kind == "mariadb" else "timestamp"
    for table in ("given", "seen"):
        database.query(
            f"create table {table} (id int, name text, price numeric(5, 2), ok boolean, at {moment}, day date)"
        )
    database.query("insert into given values (1, '', 0, false, '1899-12-30 00:00:00', '1899-12-30')")
    database.query("insert into given values (null, null, null, null, null, null)")
    once = iter([True])

    def body():
        return [
            ExpressionOperator(task_id="add", expression='@text = @name + "!"'),
            bench.fail("check", lambda ssis: ssis.id is None and next(once, False)),
            bench.note("see", "text", "day"),
            sql("save", "insert into seen values (?, ?, ?, ?, ?, ?)", *COLUMNS),
        ]

    query = {"conn_id": "target", "sql": "select * from given order by id is null", "mappings": BY_NAME}
    retried = {"retries": 1, "retry_delay": dt.timedelta(0)}
    bench.loop("ForeachADO", "each", body, variables=COLUMNS | {"text": "x"}, **query, **retried)
    bench.run()
    assert bench.seen == [("see", "!", dt.date(1899, 12, 30)), ("see", None, None)]
    assert database.query("select * from seen") == database.query("select * from given")


def test_null_passes_between_tasks_and_runs(bench, database):
    bench.dag.params["limit"] = Param(5, type=["integer", "null"])
    declare_variables({"top": PackageVariable(7, persist=True), "unset": PackageVariable(None, "Int32")})
    read = sql("read", "select max(1) where 1 = 0", result_set="single_row", results={0: "top"})
    bench.note("before", "top") >> read >> bench.note("after", "top", "unset", "limit")
    bench.run(), bench.run(run_conf={"limit": None})
    assert bench.seen == [("before", 7), ("after", None, None, 5), ("before", None), ("after", None, None, None)]


def test_null_is_no_setting(bench, database):
    declare_variables({"where": PackageVariable(None, "String")})
    sql("it", "select 1", expressions={"database": "@where"})
    assert "gave NULL" in bench.run("failed").error


@pytest.mark.parametrize("database", ["postgres", "mariadb"], indirect=True)
@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/Los_Angeles"])
def test_a_watermark_loads_each_row_once_in_any_zone(bench, database, zone):
    bench.dag.timezone = pendulum.timezone(zone)
    if database.kind == "postgres":
        ((name,),) = database.query("select current_database()")
        database.query(f"alter database \"{name}\" set timezone = 'America/New_York'")
    for table in ("orders", "seen"):
        database.query(
            f"create table {table} (id int, changed timestamp{'tz' if database.kind == 'postgres' else '(6)'})"
        )
    declare_variables({"since": PackageVariable(dt.datetime(2024, 1, 1), persist=True)})
    bench.loop(
        "ForeachADO",
        "orders",
        lambda: [
            sql("load", "insert into seen values (?, ?)", "id", "changed"),
            ExpressionOperator(task_id="mark", expression="@since = @changed"),
        ],
        conn_id="target",
        sql="select id, changed from orders where changed > ? order by changed",
        parameters=["since"],
        variables={"id": 0, "changed": dt.datetime},
        mappings={"id": "id", "changed": "changed"},
    )
    for id in (1, 2):
        database.query("insert into orders values (?, ?)", id, dt.datetime(2024, 7, 1, 10, 0, 0, id))
        bench.run()
    assert database.query("select * from seen order by id") == database.query("select * from orders order by id")
    if database.kind == "postgres":
        saved = json.loads(Variable.get(f"ssis.{bench.dag.dag_id}.since"))["value"]
        assert dt.datetime.fromisoformat(saved) == dt.datetime(2024, 7, 1, 14, 0, 0, 2, dt.UTC)


@pytest.mark.parametrize("kind", ["ForeachADO", "Foreach"])
@pytest.mark.parametrize("bench", ["operator"], indirect=True)
def test_dicts_from_xcom_are_mapped_only_by_name(bench, kind):
    rows = bench.step("rows", lambda ssis: [{"surname": "Lee", "city": "Rome"}])
    given = {"source": rows} if kind == "ForeachADO" else {"enumerator": ItemEnumerator(rows)}
    for name, column in {"by_name": "surname", "by_place": 0}.items():
        note = partial(bench.note, f"see_{name}", "who")
        bench.loop(kind, name, note, variables={"who": ""}, mappings={column: "who"}, **given)
    assert "map their values by name" in bench.run("failed").errors["by_place"]
    assert bench.seen == [("see_by_name", "Lee")]


@pytest.mark.parametrize("native", [False, True])
def test_a_template_never_stores_null_as_a_word(bench, database, native):
    bench.dag.render_template_as_native_obj = native
    database.query("create table seen (how text, what text)")

    def insert(how, what, *parameters):
        sql = f"insert into seen values ('{how}', {what})"
        return ExecuteSQLOperator(task_id=how, conn_id="target", sql=sql, parameters=parameters, optional=True)

    def body():
        insert("alone", "?", "{{ ssis.name }}")
        insert("default", "?", "{{ ssis.name or 'nobody' }}")
        insert("within", "?", "Dear {{ ssis.name }}")
        insert("spliced", "'{{ ssis.name }}'")

    bench.count("loop", 1, body, variables={"name": PackageVariable(None, "String")})
    bench.run()
    assert dict(database.query("select * from seen")) == {"alone": None, "default": "nobody"}


@pytest.mark.parametrize("where", ["top", "loop"])
def test_a_stock_operator_never_stores_null_as_a_word(bench, database, where):
    database.query("create table seen (what text)")
    declare_variables({"name": PackageVariable(None, "String")})
    texts = {"word": "{{ ssis.name }}", "default": "{{ ssis.name or 'nobody' }}", "not_ours": "{{ none }}"}

    def steps():
        for name, text in texts.items():
            SQLExecuteQueryOperator(task_id=name, conn_id="target", sql=f"insert into seen values ('{text}')")

    steps() if where == "top" else bench.count("loop", 1, steps)
    assert "as the word None" in bench.run("failed").error
    assert sorted(database.query("select * from seen")) == [("None",), ("nobody",)]
