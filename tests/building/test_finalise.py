"""When a DAG is compiled, and what counts by then."""

from collections import Counter
from textwrap import dedent

import pytest
from airflow.dag_processing.dagbag import DagBag
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG
from airflow.serialization.serialized_objects import DagSerialization

from airflow_ssis_provider import (
    DefinitionError,
    ExpressionError,
    ExpressionOperator,
    ForLoop,
    OnError,
    OnFailure,
    Sequence,
    configure,
    load_package,
)
from airflow_ssis_provider.runtime.registry import find_package
from airflow_ssis_provider.steps.loops.for_loop import ForLoopControl
from tests.readers import packages as p

TWICE = {"variables": {"i": 0}, "condition": "@i < 2", "assign": "@i = @i + 1"}
HEADER = f"from airflow.sdk import DAG; from airflow_ssis_provider import *; TWICE = {TWICE}"


def empty(name):
    return EmptyOperator(task_id=name)


def parse(folder, code):
    (file := folder / "written.py").write_text(HEADER + dedent(code))
    return DagBag(file)


def test_airflow_compiles_each_loop_once_with_what_was_added_after_it(tmp_path, monkeypatch):
    compiled, prepare = Counter(), ForLoopControl.prepare
    monkeypatch.setattr(ForLoopControl, "prepare", lambda self, ctx: compiled.update([ctx.path]) or prepare(self, ctx))
    code = """
        with DAG("once"):
            with Sequence("outer"), ForLoop("group", **TWICE) as group:
                step = ExpressionOperator(task_id="step", expression="1")
            operator = ForLoopOperator(task_id="operator", body=lambda ssis: None, **TWICE)
            configure(step, optional=True)
            group.parent_group >> OnFailure() >> operator
            with OnError(group):
                ExpressionOperator(task_id="alert", expression="1")
    """
    nodes = {path: each.node for path, each in find_package(parse(tmp_path, code).dags["once"]).executables.items()}
    assert compiled == {"outer.group": 1, "operator": 1}
    assert nodes["outer.group.step"].force_result == "success"
    assert [(each.source, each.on) for each in nodes["operator"].constraints] == [("outer", "failure")]
    assert list(nodes["outer.group"].handlers) == ["OnError"]


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ('with ForLoop("a", condition="@i <"): step()', "ForLoop 'all.a', condition: "),
        ('with ForLoop("a", mode="tasks", parallel=2, delay=1, **TWICE): step()', "cannot honour delay"),
        ('with ForLoop("a", parallel="3", **TWICE): step()', "parallel must be a whole number"),
        ('with ForLoop("a", **TWICE): step(pool="own")', "has its own pool"),
        ('ForLoopOperator(task_id="a", condition="@nope", body=print)', "unknown variable"),
    ],
)
def test_airflow_reports_a_mistake_with_its_line(tmp_path, wrong, message):
    code = f"""
        step = lambda **keywords: ExpressionOperator(task_id="step", expression="1", **keywords)
        with DAG("wrong"), Sequence("all"):
            with ForLoop("before", **TWICE): step()
            {wrong}
            with ForLoop("after", **TWICE): step()
    """
    (error,) = parse(tmp_path, code).import_errors.values()
    assert "written.py, line 5: " in error
    assert message in error


def test_without_airflow_a_mistake_is_raised_by_its_with_block():
    with DAG("plain"), pytest.raises(ExpressionError, match="condition"), ForLoop("loop", condition="@i <"):
        empty("step")


def written(folder):
    with DAG("written") as dag:
        with Sequence("all") as everything, ForLoop("loop", **TWICE):
            empty("step")
        everything >> OnFailure() >> empty("alert")
    return dag


def imported(folder):
    return load_package(p.write(folder, p.sequence("all", p.for_loop("loop", 2, p.note("step"))), p.note("alert")))


@pytest.mark.parametrize("make", [written, imported])
def test_finalising_again_changes_nothing(tmp_path, make):
    dag = make(tmp_path)
    dag.validate()
    first = DagSerialization.to_dict(dag)
    dag.validate()
    assert DagSerialization.to_dict(dag) == first
    with dag, ForLoop("later", **TWICE):
        empty("step")
    dag.validate()
    extended = DagSerialization.to_dict(dag)
    dag.validate()
    assert DagSerialization.to_dict(dag) == extended
    assert [task_id for task_id in dag.task_ids if "verdict" in task_id] == ["verdict"]
    assert "later.step" in find_package(dag).executables


def test_finalising_fails_again_for_as_long_as_the_mistake_is_there(tmp_path):
    dag = written(tmp_path)
    dag.validate()
    with dag:
        empty("right") >> ExpressionOperator(task_id="wrong", expression="@nope")
    for _ in range(2):
        with pytest.raises(ExpressionError, match="nope"):
            dag.validate()


@pytest.mark.parametrize(
    "change",
    [
        lambda dag: configure(dag.get_task("alert"), disabled=True),
        lambda dag: configure(dag, max_error_count=2),
        lambda dag: OnError(),
        lambda dag: dag.get_task("all.start") >> OnFailure() >> dag.get_task("alert"),
    ],
)
def test_a_change_to_what_is_compiled_is_refused(tmp_path, change):
    with imported(tmp_path) as dag, pytest.raises(DefinitionError, match=r"already compiled|use >> alone"):
        change(dag)
