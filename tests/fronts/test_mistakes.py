"""What is refused when the DAG is parsed."""

import re

import pytest
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, task
from airflow.serialization.serialized_objects import DagSerialization

from airflow_ssis_provider import (
    DefinitionError,
    DoWhile,
    DoWhileOperator,
    ExecuteSQLOperator,
    ExpressionOperator,
    Foreach,
    ForeachADO,
    ForLoop,
    ForLoopOperator,
    OnFailure,
    PackageVariable,
    SsisError,
    When,
    declare_variables,
)


def empty(name="step", **keywords):
    return EmptyOperator(task_id=name, **keywords)


def loop(body=empty, name="weeks", **keywords):
    with ForLoop(name, **{"variables": {"i": 0}, "condition": "@i < 3", "assign": "@i = @i + 1"} | keywords) as group:
        body()
    return group


def sql(name, conn_id, **keywords):
    return ExecuteSQLOperator(task_id=name, conn_id=conn_id, sql="select 1", **keywords)


def map_past_the_last_column():
    with ForeachADO("rows", source=[(1, 2)], variables={"x": 0}, mappings={2: "x"}):
        empty()


def each(enumerator=(1, 2), **keywords):
    with Foreach("each", enumerator=enumerator, **{"variables": {"i": 0}} | keywords):
        empty()


def always_true_script():
    with DoWhile("spin", condition="true", language="javascript"):
        empty()


def after(outside, step):
    loop(lambda: outside >> step())


MISTAKES = {
    "ForLoop 'weeks', condition: .*\n    @i <\n        \\^": lambda: loop(condition="@i <"),
    "ForLoop 'weeks', condition: unknown variable.*\n    @i < @nn\n         \\^": lambda: loop(condition="@i < @nn"),
    "ForLoop 'weeks', condition: .*(DT_BOOL|Boolean)": lambda: loop(condition="@i + 1"),
    "ForLoop 'weeks': its body is empty": lambda: loop(lambda: None),
    "assign must have the form": lambda: loop(assign="@i + 1"),
    "always true": lambda: loop(condition="1 == 1"),
    "'spin'.*always true": always_true_script,
    "mappings names column 2": map_past_the_last_column,
    "'each': mappings goes from column to variable.*write mappings={0: 'i'}": lambda: each(mappings={"i": 0}),
    "'each': mappings goes from column to variable.*mappings={'id': 'i'}": lambda: each(mappings={"i": "id"}),
    "'each': mappings must be a dict.*leave it out": lambda: each(mappings=["i"]),
    "'each': mappings goes from a column's position": lambda: each(mappings={0: 0}),
    "'weeks.a': results goes from column to variable": lambda: loop(lambda: sql("a", "one", results={"i": 0})),
    "'each': enumerator must be .*VariableEnumerator\\('rows'\\)": lambda: each("rows"),
    "'each': enumerator must be .*sorted": lambda: each({1, 2}),
    "'each': enumerator must be .*not a generator; write list": lambda: each(n for n in (1, 2)),
    "'each': enumerator must be .*key and value": lambda: each({"a": "{{ ds }}"}),
    "'each': enumerator must be .*range\\(3\\)": lambda: each(3),
    "'each': enumerator must be .*@task": lambda: each(lambda: [1]),
    "batch_size must be a whole number from 1": lambda: loop(batch_size=0),
    "parallel must be a whole number": lambda: loop(parallel=-1),
    "mode must be one of": lambda: loop(mode="fast"),
    'has its own pool.*mode="tasks"': lambda: loop(lambda: empty(pool="big")),
    'mode="tasks" cannot honour transaction': lambda: loop(mode="tasks", transaction="loop"),
    "cannot honour the constraints on 'b'": lambda: loop(lambda: empty("a") >> OnFailure() >> empty("b"), mode="tasks"),
    "only an outermost loop group has parallel": lambda: loop(lambda: loop(name="inner", parallel=2)),
    "cannot write 'i'": lambda: loop(lambda: ExpressionOperator(task_id="e", expression="@i = 1"), parallel=2),
    "is mapped": lambda: loop(lambda: task(task_id="many")(lambda n: n).expand(n=[1])),
    "form a cycle": lambda: loop(lambda: (a := empty("a")) >> empty("b") >> a),
    "a >> b has two constraints": lambda: [
        (a := empty("a")) >> OnFailure() >> (b := empty("b")),
        a >> When("TRUE") >> b,
    ],
    "has both trigger_rule": lambda: empty("a") >> OnFailure() >> empty("b", trigger_rule="all_done"),
    "put its constraints on an EmptyOperator": lambda: (
        empty() >> OnFailure() >> task(lambda n: n, task_id="m").expand(n=[1])
    ),
    "would tear down after each iteration": lambda: after(empty("up").as_setup(), lambda: empty().as_teardown()),
    "give the trigger_rule to the container": lambda: after(empty("a"), lambda: empty(trigger_rule="all_done")),
    "use max_error_count=0": lambda: loop(parallel=2, optional=True),
    "read-only": lambda: ExpressionOperator(task_id="e", expression="@[$Package::n] = 1"),
    "Step 'e', expression: unknown variable": lambda: ExpressionOperator(task_id="e", expression="@nope = 1"),
    "ForLoop 'op', condition: unknown variable": lambda: ForLoopOperator(task_id="op", condition="@nope", body=print),
    "no setting 'sqll'": lambda: sql("a", "one", expressions={"sqll": '"x"'}),
    "cycle": lambda: declare_variables(
        {"a": PackageVariable(0, expression="@b"), "b": PackageVariable(0, expression="@a")}
    ),
    "transaction=False": lambda: loop(lambda: [sql("a", "one"), sql("b", "two")], transaction="loop"),
    "SQLExecuteQueryOperator": lambda: loop(
        lambda: SQLExecuteQueryOperator(task_id="stock", conn_id="one", sql="select 1"), transaction="iteration"
    ),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_reported_when_the_dag_is_parsed(message):
    with pytest.raises(SsisError, match=re.compile(message)), DAG("mistaken", params={"n": 1}) as dag:
        MISTAKES[message]()
        dag.validate()


def in_block(group):
    with group:
        empty()


def pair():
    return task(task_id="reader")(lambda a, b: None)


READERS = {
    "a task": lambda xcom: pair()(xcom, 1),
    "a mapped task": lambda xcom: pair().partial(a=xcom).expand(b=[1]),
    "an expansion": lambda xcom: pair().partial(a=1).expand(b=xcom),
    "a mapped step": lambda xcom: ExecuteSQLOperator.partial(task_id="reader", parameters=[xcom]).expand(sql=["?"]),
    "a loop's inputs": lambda xcom: in_block(DoWhile("reader", condition="FALSE", inputs={"x": xcom})),
    "a loop's source": lambda xcom: in_block(ForeachADO("reader", source=xcom, mappings={})),
    "a loop operator": lambda xcom: DoWhileOperator(
        task_id="reader", condition="FALSE", inputs={"x": xcom}, body=print
    ),
    "a nested loop": lambda xcom: loop(lambda: in_block(Foreach("reader", enumerator=xcom, mappings={})), "outer"),
}


@pytest.mark.parametrize("keywords", [{}, {"mode": "tasks", "parallel": 2}])
@pytest.mark.parametrize("reader", READERS)
def test_nothing_outside_a_loop_takes_the_xcom_of_its_step(reader, keywords):
    steps = []
    with pytest.raises(DefinitionError, match=r"reader' takes the XCom of 'weeks\.step'.*collect="), DAG("read") as dag:
        loop(lambda: steps.append(task(task_id="step")(lambda: 1)()), **keywords)
        READERS[reader](steps[0])
        dag.validate()


def test_what_is_bounded_or_shared_with_the_loop_is_accepted():
    with DAG("fine", default_args={"pool": "all"}) as dag:
        loop(lambda: empty("finish", queue="q"), condition="TRUE", max_iterations=5, queue="q")
        loop(lambda: [sql("a", "one"), sql("b", "two", transaction=False)], name="two", transaction="loop")
    dag.validate()
    assert {"weeks.plan", "weeks.iterations", "weeks.finish_"} < set(dag.task_ids)


@pytest.mark.parametrize("mode", ["mapped", "tasks"])
def test_a_dag_serialises_the_same_each_time(mode):
    def serialised():
        with DAG("stable") as dag:
            loop(lambda: task(task_id="step")(lambda: 1)(), mode=mode) >> OnFailure() >> empty("after")
        dag.validate()
        return DagSerialization.to_json(dag)

    assert serialised() == serialised()
