"""The many ways in which people write DAGs."""

import asyncio
import datetime as dt

import pendulum
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, Label, TaskGroup, chain, dag, get_current_context, task, task_group

from airflow_ssis_provider import (
    DoWhileOperator,
    ExecuteSQLOperator,
    ExpressionOperator,
    ForeachADO,
    ForeachADOOperator,
    ForLoop,
    ForLoopOperator,
    declare_variables,
)

TWICE = {"variables": {"i": 0}, "condition": "@i < 2", "assign": "@i = @i + 1"}


def test_decorators_plain_groups_labels_and_edges_into_a_body(run_dag):
    seen = []

    @task
    async def see(what, ssis=None):
        await asyncio.sleep(0)
        seen.append((what, ssis.i, get_current_context()["ssis"].get("absent", "default")))

    @task_group
    def inner():
        see("a") >> see("b")

    @dag(fail_fast=True, user_defined_macros={"own": "macro"})
    def decorated():
        first, last = EmptyOperator(task_id="first"), task(task_id="last")(lambda: seen.append("last"))()
        with TaskGroup("outer"), ForLoop("loop", **TWICE, batch_size=2):
            steps = inner()
            end = see("{{ own }}")
            chain(first, steps, Label("then"), end)
        end >> last

    made = decorated()
    made.validate()
    assert made.get_task("last").upstream_task_ids == {"outer.loop.finish"}
    assert made.get_task("outer.loop.plan").upstream_task_ids == {"first"}
    run_dag(made)
    assert seen == [*((what, i, "default") for i in (0, 1) for what in ("a", "b", "macro")), "last"]


def test_no_with_blocks(run_dag):
    seen = []
    made = DAG("explicit")
    declare_variables({"n": 0}, dag=made)
    loop = ForLoop("loop", **TWICE, dag=made)
    ExpressionOperator(task_id="add", expression="@n = @n + 1", dag=made, task_group=loop)
    more = DoWhileOperator(
        task_id="more",
        dag=made,
        condition=lambda ssis: ssis.n < 4,
        body=[ExpressionOperator(task_id="again", expression="@n = @n + 1"), lambda ssis: seen.append(ssis.n)],
    )
    loop >> more
    made.validate()
    run_dag(made)
    assert seen == [3, 4]


def test_a_connection_from_default_args(run_dag, database):
    database.query("create table seen (i integer)")
    each = {"variables": {"i": 0}, "mappings": {0: "i"}}

    def save(name):
        return ExecuteSQLOperator(task_id=name, sql="insert into seen values (?)", parameters=["i"])

    with DAG("defaults", default_args={"conn_id": "target", "retries": 1, "owner": "etl"}) as made:
        with ForeachADO("query", sql="select 1", **each) as query:
            save("save")
        query >> ForeachADOOperator(task_id="listed", source=[(2,)], body=[save("again")], **each)
    run_dag(made)
    assert database.query("select i from seen") == [(1,), (2,)]


def test_native_templates_and_the_dags_time_zone(run_dag):
    seen = []
    start = pendulum.datetime(2024, 1, 1, tz="Asia/Tokyo")
    with DAG("zoned", start_date=start, render_template_as_native_obj=True) as made:
        declare_variables({"hour": 0})
        hour = ExpressionOperator(task_id="hour", expression='@hour = DATEPART("hh", @[System::LogicalDate])')
        see = PythonOperator(task_id="see", python_callable=seen.append, op_args=["{{ ssis.hour + ssis.i }}"])
        hour >> ForLoopOperator(task_id="loop", body=[see], **TWICE)
    run_dag(made, logical_date=dt.datetime(2024, 6, 1, 1, tzinfo=dt.UTC))
    assert seen == [10, 11]


def test_a_loop_operator_in_a_mapped_group(run_dag):
    seen = []
    with DAG("mapped_group") as made:

        @task_group
        def each(word):
            say = task(task_id="say")(lambda word, ssis=None: seen.append((word, ssis.i)))
            ForLoopOperator(task_id="loop", body=[say(word)], **TWICE)

        each.expand(word=["a", "b"])
    run_dag(made)
    assert sorted(seen) == [("a", 0), ("a", 1), ("b", 0), ("b", 1)]


def test_a_nested_loop_that_reads_an_xcom_still_follows_the_step_before_it(bench):
    rows = bench.step("rows", lambda ssis: [(ssis.i,)])
    each = {"variables": {"id": 0}, "mappings": {0: "id"}}
    inner = ForeachADOOperator(task_id="inner", source=rows, body=[bench.note("see", "id")], **each)
    body = [rows, bench.fail("check", lambda ssis: ssis.i == 0), inner]
    ForLoopOperator(task_id="loop", body=body, max_error_count=0, **TWICE)
    bench.run()
    assert bench.seen == [("see", 1)]


def test_operators_that_join_their_dag_later(run_dag):
    seen, late = [], DAG("joined_later")
    counter = {"variables": {"i": 0}, "condition": "@i < 2", "assign": "@i = @i + 1"}
    EmptyOperator(task_id="first", dag=late) >> ForLoopOperator(
        task_id="loop", body=lambda ssis: seen.append(ssis.i), **counter
    )
    run_dag(late)
    assert seen == [0, 1]
