"""Tolerance is for bad items. Any other fault fails the loop, which resumes at that item."""

import pytest

from airflow_ssis_provider.model.nodes import Loop, Status
from airflow_ssis_provider.steps.enumerators.item import ItemEnumerator
from airflow_ssis_provider.steps.loops.foreach import ForeachControl
from airflow_ssis_provider.steps.process import ExecuteProcess
from airflow_ssis_provider.steps.sql.execute import ExecuteSQL
from tests.engine.resuming import Tries
from tests.support import package, step

INSERT = ExecuteSQL(conn_id="target", sql="insert into seen values (?)", parameters=["id"])


def tolerant(*steps, items=range(1, 7), **settings):
    each = ForeachControl(enumerator=ItemEnumerator(list(items)), mappings={0: "id"})
    loop = Loop(name="each", control=each, variables={"id": 0}, children=steps, max_error_count=0, **settings)
    return Tries(package(loop, max_error_count=0))


def seen(database):
    return [id for (id,) in database.query("select id from seen order by id")]


def test_rows_that_the_database_refuses_are_tolerated(each_database):
    each_database.query("create table seen (id integer primary key check (id <> 3))")
    outcome = tolerant(
        step("save", INSERT), items=[1, 1, 2, 3, None, 4][: 4 if each_database.kind == "sqlite" else 5]
    ).next()
    assert (outcome.status, seen(each_database)) == (Status.SUCCESS, [1, 2])
    assert len(outcome.failures) >= 2


@pytest.mark.parametrize("settings", [{}, {"force_result": Status.SUCCESS}], ids=["plain", "optional"])
def test_an_outage_uses_up_no_item(postgres, make_database, settings):
    database, other = make_database("postgres"), postgres.create_database()
    database.query("create table seen (id integer)")
    ((name,),) = database.query("select current_database()")
    outages = [3]

    def cut_off(ssis):
        if ssis["id"] in outages:
            outages.clear()
            other.query(f'alter database "{name}" allow_connections false')
            other.query("select pg_terminate_backend(pid, 5000) from pg_stat_activity where datname = ?", name)

    tries = tolerant(step("cut", cut_off), step("save", INSERT, ["cut"], **settings))
    for _ in range(2):
        outcome = tries.next()
        assert (outcome.status, tries.exact) == (Status.FAILURE, True)
        assert "iteration 3 (id=3)" in str(outcome.cause)
    other.query(f'alter database "{name}" allow_connections true')
    outcome = tries.next()
    assert (outcome.status, list(outcome.failures), seen(database)) == (Status.SUCCESS, [], [1, 2, 3, 4, 5, 6])


def test_a_missing_connection_or_table_uses_up_no_item(make_database, request):
    tries = tolerant(step("save", INSERT))
    assert "no Airflow connection 'target'" in tries.next().cause.message
    database = make_database()
    assert "no such table" in tries.next().cause.message
    database.query("create table seen (id integer)")
    assert (tries.next().status, seen(database)) == (Status.SUCCESS, [1, 2, 3, 4, 5, 6])


def refuse_connection():
    raise ConnectionRefusedError


@pytest.mark.parametrize(
    "action",
    [
        ExecuteSQL(conn_id="target", sql="insert into nowhere values (?)", parameters=["id"]),
        ExecuteSQL(conn_id="target", sql="insert into seen (nothing) values (?)", parameters=["id"]),
        ExecuteSQL(conn_id="target", sql="select id from seen a, seen b"),
        ExecuteSQL(conn_id="target", sql="select id from seen union select id, id from seen"),
        ExecuteSQL(conn_id="target", sql="select id from seen where count(*) > 1"),
        ExecuteSQL(conn_id="target", sql="insert into seen values (1) on conflict (id) do nothing"),
        ExecuteSQL(conn_id="target", sql="insert seen seen values (?)", parameters=["id"]),
        ExecuteSQL(conn_id="target", sql="WHILE 1 = 1 BEGIN EXEC nothing_at_all; BREAK END", translate=True),
        ExecuteSQL(conn_id="target", sql="SELECT nothing FROM seen", translate=True),
        ExecuteSQL(conn_id="target", sql="select 1 as a", result_set="single_row", results={"b": "id"}),
        ExecuteProcess(executable="no-such-program"),
        lambda ssis: ssis["misspelt"],
        lambda: __import__("no_such_module"),
        refuse_connection,
    ],
)
def test_a_mistake_in_the_dag_stops_at_the_first_item(each_database, action):
    each_database.query("create table seen (id integer)")
    outcome = tolerant(step("it", action)).next()
    assert outcome.status is Status.FAILURE
    assert "iteration 1 (id=1)" in str(outcome.cause)


def test_a_fault_passes_through_nested_tolerant_loops():
    inner = ForeachControl(enumerator=ItemEnumerator([1, 2]))
    nested = Loop(name="inner", control=inner, children=(step("it", refuse_connection),), max_error_count=0)
    assert "iteration 1 (id=1)" in str(tolerant(nested).next().cause)


def test_a_table_that_the_item_names_is_the_items_fault(database):
    from airflow_ssis_provider import Expr

    database.query("create table t2 (id integer)")
    save = ExecuteSQL(conn_id="target", sql=Expr('"insert into t" + (DT_WSTR, 9) @id + " values (7)"'))
    outcome = tolerant(step("save", save), items=[1, 2]).next()
    assert (outcome.status, len(outcome.failures), database.query("select * from t2")) == (Status.SUCCESS, 1, [(7,)])


@pytest.mark.parametrize("rules", [False, True], ids=["python", "imported"])
def test_sql_that_varies_is_the_items_fault_only_after_it_has_worked(each_database, rules):
    from airflow_ssis_provider import Expr

    for number, column in enumerate(["id", "other", "id", "other", "other", "id"], 1):
        each_database.query(f"create table t{number} ({column} integer)")
    save = ExecuteSQL(conn_id="target", sql=Expr('"insert into t" + (DT_WSTR, 9) @id + " (id) values (7)"'))
    tries = tolerant(step("save", save), ssis_rules=rules)
    assert "iteration 5 (id=5)" in str(tries.next().cause)
    each_database.query("alter table t5 add id integer")
    assert [failure.iterations[0].item for failure in tries.next().failures] == ["id=2", "id=4"]
    assert each_database.query("select id from t5 union all select id from t6") == [(7,), (7,)]
