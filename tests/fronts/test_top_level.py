"""Variables, constraints and containers between tasks that Airflow schedules itself."""

import json

import pytest
from airflow.models import Variable
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import task

from airflow_ssis_provider import (
    ExecuteSQLOperator,
    ExpressionOperator,
    OnCompletion,
    OnError,
    OnFailure,
    OnPostExecute,
    OnPreExecute,
    OnSuccess,
    PackageVariable,
    Sequence,
    When,
    configure,
    declare_variables,
)


def assign(name, expression, **keywords):
    return ExpressionOperator(task_id=name, expression=expression, **keywords)


def test_a_task_sees_the_latest_write_of_its_ancestors(bench):
    declare_variables({"x": 0})
    echo = BashOperator(task_id="echo", bash_command="echo {{ ssis.x }}")
    assign("one", "@x = 1") >> bench.step("two", lambda ssis: ssis.__setitem__("x", ssis.x + 1)) >> echo
    task(task_id="read")(lambda text: bench.seen.append(text))(echo.output)
    bench.note("unrelated", "x")
    bench.run()
    assert sorted(bench.seen, key=str) == [("unrelated", 0), "2"]


def test_unordered_writes_are_an_error_only_if_they_differ_and_are_read(bench):
    declare_variables({"x": 0, "same": 0})
    writers = [assign("a", "@x = 1"), assign("b", "@x = 2"), assign("c", "@same = 3"), assign("d", "@same = 3")]
    writers >> bench.note("fine", "same").operator >> bench.note("torn", "x")
    assert "variable 'x' was set differently by 'a' and 'b'" in bench.run("failed").error
    assert bench.seen == [("fine", 3)]


@pytest.mark.parametrize("bench", ["mapped", "tasks"], indirect=True)
def test_a_failure_path_sees_the_failed_loops_variables_and_the_run_fails(bench):
    declare_variables({"total": 0})
    loop = bench.count(
        "loop", 3, lambda: [assign("add", "@total = @total + 1"), bench.fail("bad", lambda ssis: ssis.i)]
    )
    loop >> OnFailure() >> bench.note("alert", "total")
    never = bench.count("never", 1, lambda: bench.note("body"))
    loop >> never >> OnCompletion() >> bench.note("after_never")
    finished = bench.run("failed")
    assert bench.seen == [("alert", 2)]
    assert finished.state("verdict") == "failed"
    assert bench.dag.get_edge_info("loop.finish", "alert") == {"label": "failure"}


def test_a_skipped_loop_skips_what_follows_and_a_disabled_one_does_not(bench):
    declare_variables({"go": False})
    first = EmptyOperator(task_id="first")
    first >> When("@go") >> bench.count("skipped", 1, lambda: bench.note("a")) >> bench.note("after_skipped")
    first >> When("@go") >> EmptyOperator(task_id="empty") >> bench.note("after_empty")
    first >> bench.count("disabled", 1, lambda: bench.note("b"), disabled=True) >> bench.note("after_disabled")
    assert bench.run().state("skipped.finish") == "skipped"
    assert bench.seen == ["after_disabled"]


def test_an_optional_task_uses_its_retries_first(bench):
    def never(ssis):
        bench.seen.append("try")
        raise ValueError

    configure(bench.step("shaky", never, retries=1, retry_delay=0), optional=True) >> bench.note("after")
    bench.run()
    assert bench.seen == ["try", "try", "after"]


def test_a_sequence_keeps_its_steps_as_tasks_and_scopes_its_variables(bench):
    declare_variables({"x": 1})
    with Sequence("inner", variables={"x": 10}) as inner:
        assign("add", "@x = @x + 1") >> bench.note("see", "x")
        with OnPreExecute(propagate=False):
            bench.note("pre", "System::SourceName")
    with Sequence("off", disabled=True) as off:
        bench.note("never")
    inner >> off >> bench.note("after", "x")
    assert bench.run().state("inner.see") == "success"
    assert bench.seen == [("pre", "inner"), ("pre", "add"), ("pre", "see"), ("see", 11), ("after", 1)]


@pytest.mark.parametrize(("limit", "expect", "seen"), [(1, "failed", ["failure"]), (2, "success", ["success"])])
def test_a_sequence_is_judged_by_its_error_count(bench, limit, expect, seen):
    with Sequence("work", max_error_count=limit) as work:
        bench.fail("bad")
    work >> bench.note("success")
    work >> OnFailure() >> bench.note("failure")
    bench.run(expect)
    assert bench.seen == seen


def test_a_sequence_with_a_transaction_is_one_task(bench, database):
    database.query("create table seen (i integer)")
    with Sequence("both", transaction=True):
        ExecuteSQLOperator(task_id="save", conn_id="target", sql="insert into seen values (1)") >> bench.fail("bad")
    assert "step 'both.bad': ValueError: boom" in bench.run("failed").errors["both.run"]
    assert database.query("select * from seen") == []


def test_package_handlers(bench):
    bench.fail("bad")
    with OnError():
        bench.note("error", "System::SourceName")
    with OnPostExecute():
        bench.note("post", "System::SourceName")
    bench.run("failed")
    assert bench.seen == [("error", "bad"), ("post", "bad"), ("post", bench.dag.dag_id)]


def test_fail_package_stops_even_a_completion_path(bench):
    configure(bench.fail("bad"), fail_package=True) >> OnCompletion() >> bench.note("after")
    finished = bench.run("failed")
    assert (list(finished.errors), finished.state("after"), bench.seen) == (["bad"], "skipped", [])


def test_mapped_tasks_read_variables_but_cannot_write(bench):
    declare_variables({"x": 0})

    @task
    def read(n, ssis=None):
        bench.seen.append(ssis.x + n)

    @task
    def write(n, ssis=None):
        ssis.x = n

    assign("set", "@x = 10") >> [read.expand(n=[1, 2]), write.expand(n=[1])]
    assert "cannot write 'x'" in bench.run("failed").error
    assert sorted(bench.seen) == [11, 12]


def test_a_task_cannot_return_a_secret(bench, monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_PLANTED", "s3cret-word")
    declare_variables({"key": PackageVariable("planted", sensitive=True)})
    bench.step("leak", lambda ssis: {"key": ssis.key})
    assert "the return value of 'leak' would put into XCom" in bench.run("failed").error


def test_a_step_operator_can_be_mapped(bench, database):
    database.query("create table seen (i integer)")
    statements = [f"insert into seen values ({i})" for i in (1, 2)]
    ExecuteSQLOperator.partial(task_id="save", conn_id="target").expand(sql=statements)
    bench.run()
    assert sorted(database.query("select i from seen")) == [(1,), (2,)]


def test_a_watermark_moves_only_with_a_successful_newer_run(bench):
    import datetime as dt

    declare_variables({"mark": PackageVariable(dt.datetime(2024, 1, 1), persist=True)})
    bench.dag.params["fail"] = False
    move = assign("move", '@mark = DATEADD("dd", 1, @mark)')
    bench.note("see", "mark") >> move >> bench.fail("check", lambda ssis: ssis.fail)
    name = f"ssis.{bench.dag.dag_id}.mark"

    bench.run()
    bench.run("failed", run_conf={"fail": True})
    bench.run(run_conf={"fail": False})
    assert [mark.day for _, mark in bench.seen] == [1, 2, 2]
    assert json.loads(Variable.get(name))["value"] == "2024-01-03T00:00:00"

    Variable.set(name, "2024-01-20")
    bench.run()
    assert bench.seen[-1] == ("see", dt.datetime(2024, 1, 20))


@pytest.mark.airflow_3_4
def test_a_trigger_rule_starts_nothing_in_a_container_that_is_not_entered(bench):
    with Sequence("off", disabled=True) as off:
        bench.note("a") >> bench.note("join", trigger_rule="none_failed")
    with Sequence("blocked") as blocked:
        bench.note("b") >> bench.note("cleanup", trigger_rule="all_done")
    off >> bench.fail("bad") >> blocked
    task.branch(task_id="none")(lambda: None)() >> bench.count("loop", 1, lambda: bench.note("c"), mode="tasks")
    assert list(bench.run("failed").errors) == ["bad"]
    assert bench.seen == []


def test_a_short_circuit_hides_no_failure_beside_it(bench):
    with Sequence("both") as both:
        task.short_circuit(task_id="stop")(lambda: False)() >> bench.note("skipped")
        bench.fail("bad")
    both >> OnFailure() >> bench.note("alert")
    task.short_circuit(task_id="stop")(lambda: False)()
    bench.run("failed")
    assert bench.seen == ["alert"]


def test_a_container_waits_for_work_that_a_join_need_not(bench):
    with Sequence("both") as both:
        [bench.note("fast"), bench.note("slow")] >> bench.note("join").operator
    loop = bench.count("loop", 2, lambda: bench.note("body"), parallel=2)
    [both, loop] >> OnCompletion() >> bench.note("after")
    bench.dag.validate()
    assert bench.dag.get_task("both.finish").upstream_task_ids == {"both.fast", "both.slow", "both.join"}
    assert {bench.dag.get_task(f"{name}.finish").trigger_rule for name in ("both", "loop")} == {"all_done"}


def test_a_failed_post_execute_handler_fails_the_run(bench):
    with OnPostExecute(bench.note("work")):
        bench.fail("audit")
    finished = bench.run("failed")
    assert "step 'work.OnPostExecute.audit': ValueError: boom" in finished.error


def test_rows_can_be_added_to_and_returned(bench, database):
    declare_variables({"rows": object})
    read = ExecuteSQLOperator(task_id="read", conn_id="target", sql="select 1", result_set="full", results={0: "rows"})
    rows = bench.step("rows", lambda ssis: ssis.rows)
    read >> bench.step("add", lambda ssis: ssis.rows.append((2,))) >> rows
    task(task_id="see")(lambda rows: bench.seen.extend(rows))(rows)
    bench.run()
    assert bench.seen == [(1,), (2,)]


@pytest.mark.airflow_3_4
def test_airflow_settings_reach_the_steps_that_are_tasks(bench):
    with Sequence("both", retries=2):
        bench.note("a")
        bench.count("loop", 1, lambda: bench.note("b"), mode="tasks", queue="big")
    assert bench.dag.get_task("both.a").retries == 2
    assert (bench.dag.get_task("both.loop.b").retries, bench.dag.get_task("both.loop.b").queue) == (2, "big")


def test_a_mapped_task_is_not_confused_with_one_whose_name_begins_alike(bench):
    load = task(task_id="load")(lambda n: n).expand(n=[1, 2])
    load >> OnFailure() >> bench.note("alarm")
    load >> OnSuccess("TRUE") >> bench.note("next")
    bench.fail("load_dims") >> OnCompletion() >> bench.note("later")
    bench.run("failed")
    assert sorted(bench.seen) == ["later", "next"]


def test_macros_set_late_and_params_that_no_variable_could_hold(bench):
    bench.dag.params.update({"account": 12345678901234567890, "odd": 10**60, "ratio": 1e308})
    show = task(task_id="show")(lambda text: bench.seen.append(text))
    bench.count("loop", 1, lambda: show("{{ shout('i') }}={{ ssis.i }} {{ ssis.account }}"))
    bench.dag.user_defined_macros = {"shout": str.upper}
    bench.run()
    assert bench.seen == ["I=0 12345678901234567890"]
