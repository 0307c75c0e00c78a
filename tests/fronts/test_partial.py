"""Our operators as mapped tasks."""

import pytest
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, task
from airflow.serialization.serialized_objects import DagSerialization

from airflow_ssis_provider import (
    DefinitionError,
    DoWhileOperator,
    ExecuteSQLOperator,
    ForeachADOOperator,
    ForeachOperator,
    ForLoopOperator,
    ItemEnumerator,
)

STATEMENTS = ["insert into seen values (1)", "insert into nowhere values (2)"]
COUNTER = {"variables": {"i": 0}, "assign": "@i = @i + 1"}


@pytest.mark.parametrize(
    ("settings", "states", "rows"),
    [
        ({}, ["success", "failed"], [(1,)]),
        ({"optional": True}, ["success", "success"], [(1,)]),
        ({"disabled": True}, ["success", "success"], []),
        ({"expressions": {"disabled": "1 == 1"}}, ["success", "success"], []),
    ],
)
def test_a_steps_settings_take_effect(bench, database, settings, states, rows):
    database.query("create table seen (i integer)")
    ExecuteSQLOperator.partial(task_id="save", conn_id="target", **settings).expand(sql=STATEMENTS)
    assert bench.run(states[-1]).states("save") == states
    assert database.query("select i from seen") == rows


@pytest.mark.parametrize(
    ("settings", "state", "seen"), [({}, "failed", [0, 0]), ({"max_error_count": 0}, "success", [0, 0, 1, 1, 2])]
)
def test_a_loops_settings_take_effect(bench, settings, state, seen):
    def work(ssis):
        bench.seen.append(ssis.i)
        if ssis.i == 0:
            raise ValueError("boom")

    ForLoopOperator.partial(task_id="loop", body=work, **COUNTER, **settings).expand(condition=["@i < 2", "@i < 3"])
    assert bench.run(state).states("loop") == [state, state]
    assert sorted(bench.seen) == seen


def test_it_waits_for_the_xcom_that_it_reads(bench, database):
    database.query("create table seen (i integer)")
    fixed = {"task_id": "save", "conn_id": "target", "parameters": [bench.step("seven", lambda ssis: 7)]}
    save = ExecuteSQLOperator.partial(**fixed).expand(sql=["insert into seen values (?)"])
    bench.run()
    assert (save.upstream_task_ids, database.query("select i from seen")) == ({"seven"}, [(7,)])


def test_what_is_expanded_from_an_xcom_is_never_a_template(bench, database):
    database.query("create table seen (how text, what text)")
    sql = "insert into seen values ('%s', '{{ ti.map_index }}')"

    def save(name):
        return ExecuteSQLOperator.partial(task_id=name, conn_id="target")

    save("written").expand(sql=[sql % "written"])
    save("values").expand(sql=bench.step("a", lambda ssis: [sql % "values"]))
    save("dicts").expand_kwargs(bench.step("b", lambda ssis: [{"sql": sql % "dicts"}]))
    bench.run()
    unchanged = "{{ ti.map_index }}"
    assert dict(database.query("select * from seen")) == {"written": "0", "values": unchanged, "dicts": unchanged}


def test_nor_is_what_a_loop_expands_from_an_xcom(bench, database):
    text, seen = "{{ ti.map_index }}", []

    def note(ssis):
        seen.append(ssis["item"])

    each = {"body": note, "variables": {"item": ""}, "mappings": {0: "item"}}
    queries = bench.step("a", lambda ssis: [f"select '{text}'"])
    ForeachADOOperator.partial(task_id="rows", conn_id="target", **each).expand(sql=queries)
    lists = bench.step("b", lambda ssis: [text]).map(lambda item: ItemEnumerator([item]))
    ForeachOperator.partial(task_id="items", **each).expand(enumerator=lists)
    inputs = bench.step("c", lambda ssis: [{"inputs": {"item": text}}])
    DoWhileOperator.partial(task_id="once", body=note, condition="false").expand_kwargs(inputs)
    bench.run()
    assert seen == [text] * 3


def test_it_serialises_the_same_each_time():
    def serialised():
        with DAG("stable") as dag:
            ForLoopOperator.partial(task_id="loop", body=[lambda ssis: 1], **COUNTER).expand(condition=["@i < 2"])
        dag.validate()
        return DagSerialization.to_json(dag)

    assert serialised() == serialised()


@pytest.mark.parametrize(
    ("message", "keywords"),
    [
        ("give fail_package to that", lambda: {"fail_package": True}),
        ("give fail_parent to that", lambda: {"fail_parent": True}),
        ("give join to that", lambda: {"join": "any"}),
        ("give force_result to that", lambda: {"force_result": "completion"}),
        ("only an outermost loop group has parallel", lambda: {"parallel": 2}),
        ("only be plain functions", lambda: {"body": [EmptyOperator(task_id="step")]}),
        ("only be plain functions", lambda: {"body": task(lambda: None)}),
    ],
)
def test_what_could_not_take_effect_is_refused(message, keywords):
    with DAG("refused"), pytest.raises(DefinitionError, match=message):
        ForLoopOperator.partial(**{"task_id": "loop", "body": print} | keywords())
