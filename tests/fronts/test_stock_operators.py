"""Airflow's own operators as steps in a body."""

import signal
import time
from datetime import timedelta
from functools import partial

import pytest
import yaml
from airflow.providers.common.sql.operators.sql import SQLCheckOperator, SQLExecuteQueryOperator
from airflow.providers.common.sql.sensors.sql import SqlSensor
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import BranchPythonOperator, PythonOperator, ShortCircuitOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.filesystem import FileSensor
from airflow.providers.standard.sensors.python import PythonSensor
from airflow.providers.standard.sensors.time_delta import WaitSensor
from airflow.sdk import DAG, Asset, TaskGroup, task

from airflow_ssis_provider import (
    ExpressionOperator,
    ForLoopOperator,
    PackageVariable,
    Sequence,
    configure,
    declare_variables,
)

both_modes = pytest.mark.parametrize("bench", ["mapped", "tasks"], indirect=True)


@both_modes
def test_bash_is_rendered_afresh_and_its_xcom_is_this_iterations(bench):
    declare_variables({"text": "{{ 7 * 7 }} $(exit 1)"})

    def body():
        echo = BashOperator(
            task_id="echo", bash_command='echo "$I $T"', env={"I": "{{ ssis.i }}", "T": "{{ ssis.text }}"}
        )
        return [
            echo,
            PythonOperator(task_id="pull", python_callable=lambda ti: bench.seen.append(ti.xcom_pull("loop.echo"))),
        ]

    bench.count("loop", 2, body)
    bench.run()
    assert bench.seen == ["0 {{ 7 * 7 }} $(exit 1)", "1 {{ 7 * 7 }} $(exit 1)"]


def test_sql_operators_and_a_sql_sensor(bench, database):
    database.query("create table seen (i integer)")

    def body():
        return [
            SQLExecuteQueryOperator(
                task_id="save", conn_id="target", sql="insert into seen values (?)", parameters=["{{ ssis.i }}"]
            ),
            SqlSensor(task_id="wait", conn_id="target", sql="select count(*) from seen", poke_interval=0),
            SQLCheckOperator(task_id="check", conn_id="target", sql="select max(i) < 2 from seen"),
        ]

    bench.count("loop", 4, body, batch_size=4)
    assert "iteration 3 (i=2), step 'loop.check'" in bench.run("failed").error
    assert database.query("select i from seen") == [(0,), (1,), (2,)]


@both_modes
def test_branches_and_joins(bench):
    def body():
        choose = BranchPythonOperator(
            task_id="choose", python_callable=lambda ssis: f"loop.{'odd' if ssis.i else 'even'}"
        )
        join = EmptyOperator(task_id="join", trigger_rule="none_failed_min_one_success")
        choose >> [bench.note("even"), bench.note("odd")] >> join >> bench.note("end")

    bench.count("loop", 2, body)
    bench.run()
    assert bench.seen == ["even", "end", "odd", "end"]


def test_a_branch_can_choose_a_group(bench):
    def body():
        choose = BranchPythonOperator(task_id="choose", python_callable=lambda ssis: f"loop.{'ab'[ssis.i]}")
        with Sequence("a") as a:
            bench.note("in_a")
        with TaskGroup("b") as b:
            bench.note("in_b")
        choose >> [a, b]

    bench.count("loop", 2, body)
    bench.run()
    assert bench.seen == ["in_a", "in_b"]


@both_modes
def test_a_short_circuit_ends_only_its_iteration(bench):
    def body():
        return [ShortCircuitOperator(task_id="gate", python_callable=lambda ssis: ssis.i != 1), bench.note("see", "i")]

    bench.count("loop", 3, body) >> bench.note("after")
    bench.run()
    assert bench.seen == [("see", 0), ("see", 2), "after"]


def test_a_rescheduling_sensor_pokes_until_it_is_satisfied(bench):
    def ready(ssis):
        bench.seen.append(ssis.i)
        return bench.seen.count(ssis.i) == 2

    bench.count(
        "loop", 2, lambda: PythonSensor(task_id="wait", python_callable=ready, mode="reschedule", poke_interval=0)
    )
    bench.run()
    assert bench.seen == [0, 0, 1, 1]


def test_a_rescheduling_sensor_times_out(bench):
    options = {"mode": "reschedule", "poke_interval": 0.05, "timeout": 0.2}
    bench.count("loop", 1, lambda: PythonSensor(task_id="wait", python_callable=lambda: False, **options))
    assert "Sensor has timed out" in bench.run("failed").error


def test_deferrable_operators(bench, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_FS_DEFAULT", "fs://")

    def body():
        path = f"{tmp_path}/{{{{ ssis.i }}}}"
        return [
            WaitSensor(task_id="pause", time_to_wait=timedelta(milliseconds=10), deferrable=True),
            bench.note("see", "i"),
            FileSensor(task_id="file", filepath=path, deferrable=True, poke_interval=0.05, timeout=0.3),
        ]

    (tmp_path / "0").touch()
    bench.count("loop", 3, body, batch_size=3)
    assert "iteration 2 (i=1), step 'loop.file'" in bench.run("failed").error
    assert bench.seen == [("see", 0), ("see", 1)]


def test_triggering_a_run_for_each_iteration(bench, run_dag):
    from airflow.models import DagRun

    with DAG("triggered") as other:
        EmptyOperator(task_id="nothing")
    run_dag(other)
    bench.count(
        "loop", 2, lambda: TriggerDagRunOperator(task_id="go", trigger_dag_id="triggered", conf={"i": "{{ ssis.i }}"})
    )
    bench.run()
    assert sorted(run.conf["i"] for run in DagRun.find(dag_id="triggered") if run.conf) == ["0", "1"]


@pytest.mark.parametrize("bench", ["operator"], indirect=True)
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "cannot trigger the run 'once' of DAG '{}', as that DAG has a run with that id"),
        (
            {"wait_for_completion": True, "failed_states": ["queued"], "poke_interval": 0},
            "the run 'once' of DAG '{}', which it triggered, has failed",
        ),
    ],
)
def test_a_triggered_run_is_named_in_its_failure(bench, run_dag, settings, message):
    with DAG(f"child_{len(settings)}") as child:
        EmptyOperator(task_id="nothing")
    run_dag(child)
    trigger = {"task_id": "go", "trigger_dag_id": child.dag_id, "trigger_run_id": "once", **settings}
    bench.count("loop", 2, lambda: TriggerDagRunOperator(**trigger))
    assert message.format(child.dag_id) in bench.run("failed").error


def test_a_step_has_its_own_retries_timeout_and_callbacks(bench):
    def flaky(ssis):
        bench.seen.append("try")
        if bench.seen.count("try") == 1:
            time.sleep(600)

    def body():
        callbacks = {
            f"on_{event}_callback": lambda context, event=event: bench.seen.append((event, context["ti"].task_id))
            for event in ("retry", "success")
        }
        limits = {"retries": 1, "retry_delay": 0, "execution_timeout": timedelta(seconds=0.3)}
        return [
            bench.step("flaky", flaky, **limits, **callbacks),
            ExpressionOperator(task_id="e", expression="1", **callbacks),
        ]

    bench.count("loop", 1, body)
    bench.run()
    assert bench.seen == ["try", ("retry", "loop.flaky"), "try", ("success", "loop.flaky"), ("success", "loop.e")]


def test_multiple_outputs_and_a_nested_loops_output(bench):
    @task(multiple_outputs=True)
    def split(ssis=None):
        return {"low": ssis.i, "high": ssis.i + 1}

    @task
    def use(high, inner):
        bench.seen.append((high, inner["collected"]))

    def body():
        inner = bench.count("inner", "@i + 1", lambda: EmptyOperator(task_id="nothing"), counter="j", collect="@j * 10")
        use(split()["high"], inner.output)

    bench.count("loop", 2, body)
    bench.run()
    assert bench.seen == [(1, [0]), (2, [0, 10])]


def test_an_expression_sets_an_attribute_and_is_not_rendered(bench):
    declare_variables({"text": PackageVariable("echo '{{ ds }}'")})

    def body():
        return configure(BashOperator(task_id="echo", bash_command="false"), expressions={"bash_command": "@text"})

    loop = bench.count("loop", 1, body, collect="echo")
    assert bench.run().output(loop)["collected"] == ["{{ ds }}"]


@pytest.mark.parametrize("bench", ["operator"], indirect=True)
def test_a_step_that_pushes_no_xcom_has_no_output(bench):
    loop = bench.count("loop", 1, lambda: bench.step("quiet", lambda ssis: "private", do_xcom_push=False), collect=True)
    assert bench.run().output(loop)["collected"] == [None]


@pytest.mark.parametrize("bench", ["operator"], indirect=True)
def test_a_trigger_rule_counts_a_task_outside_the_loop_as_a_success(bench):
    outside = bench.note("outside")

    def body():
        [outside, bench.fail("bad")] >> bench.note("join", trigger_rule="one_success").operator

    bench.count("loop", 1, body, max_error_count=0)
    bench.run()
    assert bench.seen == ["outside", "join"]


def test_a_steps_outlets_are_the_loops(bench):
    asset = Asset("loaded")
    bench.count("loop", 1, lambda: EmptyOperator(task_id="load", outlets=[asset]))
    assert bench.dag.get_task("loop.finish").outlets == [asset]


RETRIED = {"retries": 1, "retry_delay": timedelta(0)}


@pytest.mark.parametrize("bench", ["mapped", "operator"], indirect=True)
@pytest.mark.parametrize("own_retries", [False, True])
def test_work_is_never_retried_without_its_setup(bench, own_retries):
    once = iter([True])

    def body():
        up, down = bench.note("up"), bench.note("down")
        work = bench.fail(
            "work", lambda ssis: bench.seen.append("work") or next(once, False), **RETRIED if own_retries else {}
        )
        up >> work >> down.as_teardown(setups=up)

    bench.count("loop", 1, body, **{} if own_retries else RETRIED)
    bench.run()
    assert bench.seen == ["up", "work", "work", "down"]


@pytest.mark.parametrize("bench", ["mapped", "operator"], indirect=True)
def test_a_step_with_no_retries_runs_once_though_its_loop_has_some(bench):
    bench.count("loop", 1, lambda: bench.fail("pay", lambda ssis: not bench.seen.append("pay"), retries=0), **RETRIED)
    bench.run("failed")
    assert bench.seen == ["pay"]


@pytest.mark.parametrize("bench", ["operator"], indirect=True)
@pytest.mark.parametrize("limit", [None, timedelta(minutes=5)])
def test_a_step_can_use_the_alarm_signal(bench, limit):
    def ring(ssis):
        before = signal.signal(signal.SIGALRM, lambda *_: bench.seen.append("rang"))
        signal.raise_signal(signal.SIGALRM)
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)

    bench.count("loop", 2, lambda: bench.step("ring", ring), execution_timeout=limit)
    bench.run()
    assert bench.seen == ["rang", "rang"]


def test_a_function_in_a_body_has_the_settings_of_its_loop(run_dag):
    tries = []

    def flaky(ssis):
        tries.append(ssis.i)
        assert len(tries) != 2

    with DAG("function_body", default_args={**RETRIED, "queue": "etl"}) as dag:
        ForLoopOperator(task_id="loop", variables={"i": 0}, condition="@i < 2", assign="@i = @i + 1", body=flaky)
    run_dag(dag)
    assert tries == [0, 1, 1]


@pytest.mark.parametrize("bench", ["operator"], indirect=True)
def test_wrong_sql_in_a_stock_operator_is_not_tolerated(bench, database):
    save = partial(SQLExecuteQueryOperator, task_id="save", conn_id="target", sql="insert into nowhere values (1)")
    bench.count("loop", 3, save, max_error_count=0)
    assert "iteration 1" in bench.run("failed").error


@pytest.mark.parametrize("bench", ["operator"], indirect=True)
def test_a_large_variable_can_be_written_as_yaml(bench):
    given = {"ids": list(range(500))}
    declare_variables({"data": given})
    bench.count("loop", 1, lambda: bench.step("dump", lambda ssis: bench.seen.append(yaml.safe_dump(ssis.data))))
    bench.run()
    assert bench.seen == [yaml.safe_dump(given)]


def test_each_try_has_its_own_number_and_xcoms(bench):
    def flaky(ti):
        bench.seen.append((ti.try_number, ti.max_tries))
        if ti.try_number == 1:
            ti.xcom_push("bad_rows", 17)
            raise ValueError

    def body():
        first = PythonOperator(task_id="flaky", python_callable=flaky, retries=2, retry_delay=timedelta())
        first >> task(task_id="look")(lambda ti=None: bench.seen.append(ti.xcom_pull(first.task_id, key="bad_rows")))()

    bench.count("loop", 2, body)
    bench.run()
    assert bench.seen == [(1, 2), (2, 2), None] * 2


def test_a_branch_cannot_skip_a_step_that_always_runs(bench):
    def body():
        branch = BranchPythonOperator(task_id="branch", python_callable=lambda: "loop.taken")
        branch >> [bench.note("taken"), bench.note("left"), bench.note("audit", trigger_rule="always")]

    bench.count("loop", 1, body)
    bench.run()
    assert bench.seen == ["taken", "audit"]


@pytest.mark.parametrize("bench", ["mapped", "operator"], indirect=True)
def test_a_loop_in_the_block_of_a_teardown(bench):
    with bench.note("down").as_teardown(setups=bench.note("up")):
        loop = bench.count("loop", 2, lambda: bench.note("work"))
    assert {up for first in loop.roots for up in first.upstream_task_ids} == {"up"}
    bench.run()
    assert bench.seen == ["up", "work", "work", "down"]
