"""One table of behaviours, through every front. The rules themselves are in tests/engine/test_control_flow.py."""

import datetime as dt
from decimal import Decimal
from uuid import UUID

import pytest
from airflow.sdk import task
from airflow.sdk.exceptions import AirflowSkipException

from airflow_ssis_provider import (
    BreakLoop,
    ContinueLoop,
    DoWhileOperator,
    ExecuteSQLOperator,
    ExpressionOperator,
    OnCompletion,
    OnError,
    OnFailure,
    OnPostExecute,
    OnPreExecute,
    OnSuccess,
    OnTaskFailed,
    PackageVariable,
    When,
    configure,
    declare_variables,
)

every_front = pytest.mark.parametrize("bench", ["mapped", "batches", "operator", "tasks"], indirect=True)
# mode="tasks" refuses these by name; see test_mistakes.py.
in_process = pytest.mark.parametrize("bench", ["mapped", "operator"], indirect=True)
# For a rule that one iteration shows, which batches cannot change, and which mode="tasks" follows by its own means.
with_and_without_tasks = pytest.mark.parametrize("bench", ["operator", "tasks"], indirect=True)
# dag.test() starts each instance that a loop with no count leaves unused.
BOUNDED = {"max_iterations": 5}


def throw(error):
    raise error


@every_front
def test_for_loop_runs_in_order_and_carries_variables(bench):
    declare_variables({"total": 0})
    seed = ExpressionOperator(task_id="seed", expression="@total = 100")
    loop = bench.count(
        "loop",
        3,
        lambda: [ExpressionOperator(task_id="add", expression="@total = @total + @i"), bench.note("see", "i", "total")],
        collect="total",
    )
    seed >> loop >> bench.note("after", "total")
    output = bench.run().output(loop)
    assert bench.seen == [("see", 0, 100), ("see", 1, 101), ("see", 2, 103), ("after", 103)]
    assert output == {
        "iterations": 3,
        "stopped": "@i < 3 is false (i=3)",
        "variables": {"i": 3, "total": 103},
        "collected": [100, 101, 103],
        "failures": [],
    }


@every_front
def test_zero_iterations_succeed(bench):
    loop = bench.count("loop", 0, lambda: bench.note("body"))
    loop >> bench.note("after")
    assert bench.run().output(loop)["iterations"] == 0
    assert bench.seen == ["after"]


@every_front
def test_a_failed_iteration_stops_the_loop_and_names_its_place(bench):
    loop = bench.count("loop", 4, lambda: [bench.fail("check", lambda ssis: ssis.i == 1), bench.note("see", "i")])
    loop >> bench.note("after")
    finished = bench.run("failed")
    assert bench.seen == [("see", 0)]
    assert finished.error.splitlines()[0] == "loop 'loop', iteration 2 (i=1), step 'loop.check': ValueError: boom"
    assert len(finished.errors) == 1
    assert finished.state("after") == "upstream_failed"


@every_front
def test_the_body_can_end_a_for_loop_early(bench):
    def body():
        return [bench.note("see", "i"), bench.step("jump", lambda ssis: ssis.__setitem__("i", ssis.i + 1))]

    loop = bench.count("loop", 4, body)
    assert bench.run().output(loop)["iterations"] == 2
    assert bench.seen == [("see", 0), ("see", 2)]


@every_front
def test_the_body_can_extend_a_for_loop(bench):
    declare_variables({"n": 2})
    loop = bench.count("loop", "@n", lambda: bench.step("more", lambda ssis: ssis.__setitem__("n", 4)))
    assert bench.run().output(loop)["iterations"] == 4


@every_front
def test_do_while_tests_after_its_body(bench):
    declare_variables({"left": 2})
    loop = bench.loop(
        "DoWhile",
        "drain",
        lambda: ExpressionOperator(task_id="take", expression="@left = @left - 1"),
        condition="@left > 0",
        **BOUNDED,
    )
    assert bench.run().output(loop)["variables"] == {"left": 0}


@every_front
def test_javascript_sees_inputs_and_outputs(bench):
    loop = bench.loop(
        "DoWhile",
        "loop",
        lambda: bench.step("pick", lambda ssis: {"result": ssis.elements[ssis.Iteration - 1]}),
        condition="if ($.loop['iteration'] >= $.elements.length || $.pick.result < 0) { false; } else { true; }",
        language="javascript",
        inputs={"elements": [5, 6, 7]},
        keep_last=2,
        **BOUNDED,
    )
    assert bench.run().output(loop) == {"iteration": 3, "2": {"pick": {"result": 6}}, "3": {"pick": {"result": 7}}}


@every_front
def test_foreach_ado_maps_columns_and_keeps_types(bench):
    row = (1, Decimal("1.50"), dt.datetime(2024, 2, 29, 1, 2, 3, 4), dt.time(5, 6), b"\0\xff", UUID(int=7))
    names = ["id", "price", "at", "time", "blob", "uuid"]
    declare_variables({"rows": object})
    fill = bench.step("fill", lambda ssis: ssis.__setitem__("rows", [row, (2, *row[1:])]))
    fill >> bench.loop(
        "ForeachADO",
        "each",
        lambda: bench.note("see", *names),
        source="rows",
        variables={"id": 0, "price": Decimal(0), "at": dt.datetime, "time": object, "blob": object, "uuid": object},
        mappings=dict(enumerate(names)),
    )
    bench.run()
    assert bench.seen == [("see", *row), ("see", 2, *row[1:])]


@every_front
def test_foreach_ado_over_an_xcom_with_an_xcomarg_in_the_body(bench):
    @task
    def join(name, suffix, ssis=None):
        return f"{name}{suffix}"

    rows = bench.step("rows", lambda ssis: [{"id": 1, "Name": "{{ ds }}"}, {"id": 2, "Name": "b"}])
    suffix = bench.step("suffix", lambda ssis: "!")
    loop = bench.loop(
        "ForeachADO",
        "each",
        lambda: join(bench.step("name", lambda ssis: ssis.name), suffix),
        source=rows,
        variables={"name": ""},
        mappings={"name": "name"},
        collect=True,
    )
    assert bench.run().output(loop)["collected"] == ["{{ ds }}!", "b!"]


@pytest.mark.parametrize("bench", ["mapped", "operator", "tasks"], indirect=True)
def test_a_nested_loop_reads_the_xcom_of_a_step_beside_it(bench):
    def body():
        rows = bench.step("rows", lambda ssis: [(ssis.i + 10,)])
        each = {"source": rows, "variables": {"id": 0}, "mappings": {0: "id"}}
        bench.loop("ForeachADO", "inner", lambda: bench.note("see", "id"), **each)

    bench.count("loop", 2, body)
    bench.run()
    assert bench.seen == [("see", 10), ("see", 11)]


@with_and_without_tasks
def test_nested_loops_start_afresh(bench):
    declare_variables({"pairs": []})

    def inner():
        return bench.step("pair", lambda ssis: ssis.pairs.append([ssis.i, ssis.j]))

    loop = bench.count("outer", 3, lambda: bench.count("inner", "@i", inner, counter="j", init=None))
    loop >> bench.note("after", "pairs")
    bench.run()
    assert bench.seen == [("after", [[1, 0], [2, 0], [2, 1]])]


@every_front
def test_max_iterations_fails_the_loop(bench):
    bench.count("loop", 5, lambda: bench.note("see"), max_iterations=2)
    assert "max_iterations=2" in bench.run("failed").error
    assert bench.seen == ["see", "see"]


@every_front
def test_break_and_continue(bench):
    def steer(ssis):
        if ssis.i in (0, 2):
            raise BreakLoop if ssis.i else ContinueLoop

    loop = bench.count("loop", 4, lambda: [bench.step("steer", steer), bench.note("see", "i")])
    loop >> bench.note("after")
    assert bench.run().output(loop)["stopped"] == "a step ended the loop"
    assert bench.seen == [("see", 1), "after"]


@with_and_without_tasks
def test_a_skip_spreads_only_within_its_iteration(bench):
    def body():
        return [bench.step("gate", lambda ssis: ssis.i or throw(AirflowSkipException())), bench.note("see", "i")]

    bench.count("loop", 2, body) >> bench.note("after")
    bench.run()
    assert bench.seen == [("see", 1), "after"]


@with_and_without_tasks
def test_disabled_and_optional_steps_count_as_successes(bench):
    def body():
        off = configure(bench.note("odd", "i"), expressions={"disabled": "@i % 2 == 0"})
        return [off, configure(bench.fail("shaky", lambda ssis: ssis.i == 0), optional=True), bench.note("see")]

    loop = bench.count("loop", 2, body)
    failures = bench.run().output(loop)["failures"]
    assert bench.seen == ["see", ("odd", 1), "see"]
    assert [(failure["iteration"], failure["item"], failure["step"]) for failure in failures] == [(1, 0, "loop.shaky")]


@with_and_without_tasks
def test_parameters_expression_variables_and_system_variables(bench):
    bench.dag.params["n"] = 1
    declare_variables({"twice": PackageVariable(0, expression="@[$Package::n] * 2")})
    names = ["twice", "System::LogicalDate", "System::TaskName", "System::PackageName"]
    bench.count("loop", "@twice - 3", lambda: bench.note("see", *names))
    day = dt.datetime(2024, 5, 6, tzinfo=dt.UTC)
    bench.run(run_conf={"n": 2}, logical_date=day)
    assert bench.seen == [("see", 4, day, "see", bench.dag.dag_id)]


@with_and_without_tasks
def test_on_error_gets_the_source_and_the_message(bench):
    loop = bench.count("loop", 2, lambda: bench.fail("bad"))
    with OnError(loop):
        bench.note("handler", "i", "System::SourceName", "System::ErrorDescription")
    bench.run("failed")
    assert bench.seen == [("handler", 0, "bad", "ValueError: boom")]


def test_each_kind_of_handler_is_attached_to_its_target(bench):
    steps = {}
    loop = bench.count("loop", 1, lambda: steps.setdefault("bad", bench.fail("bad")))
    for handler in (OnPreExecute, OnError, OnTaskFailed, OnPostExecute):
        with handler(loop):
            bench.note(handler.__name__.lower(), "System::SourceName")
    with OnError(steps["bad"], propagate=False):
        bench.note("own")
    bench.run()
    assert bench.seen == [
        ("onpreexecute", "loop"),
        ("onpreexecute", "bad"),
        "own",
        ("ontaskfailed", "bad"),
        ("onpostexecute", "bad"),
        ("onpostexecute", "loop"),
    ]


@pytest.mark.parametrize("bench", ["batches", "operator"], indirect=True)
@pytest.mark.parametrize(("limit", "expect", "ran"), [(0, "success", 5), (2, "failed", 4)])
def test_max_error_count(bench, limit, expect, ran):
    def body():
        return [bench.note("see"), bench.fail("odd", lambda ssis: ssis.i % 2)]

    loop = bench.count("loop", 5, body, max_error_count=limit)
    finished = bench.run(expect)
    assert len(bench.seen) == ran
    if expect == "success":
        assert [failure["item"] for failure in finished.output(loop)["failures"]] == [1, 3]


@pytest.mark.parametrize("bench", ["operator"], indirect=True)
def test_fail_parent_overrides_tolerance(bench):
    bench.count(
        "loop", 3, lambda: [bench.note("see"), configure(bench.fail("bad"), fail_parent=True)], max_error_count=0
    )
    bench.run("failed")
    assert bench.seen == ["see"]


def draw_constraints(bench):
    good, bad = bench.note("good"), bench.fail("bad")
    bad >> bench.note("success_of_bad") >> OnCompletion() >> bench.note("after_never_ran")
    bad >> OnFailure() >> bench.note("failure")
    good >> OnFailure() >> bench.note("failure_of_good")
    bad >> OnCompletion() >> bench.note("completion")
    bad >> When("@x == 1") >> bench.note("expression")
    good >> OnSuccess("@x == 2") >> bench.note("and_false")
    bad >> OnSuccess("@x == 1", either=True) >> bench.note("or_true")
    [good, bad] >> configure(bench.note("any"), join="any").operator
    [good, bad] >> bench.note("all").operator


@pytest.mark.parametrize("bench", ["mapped", "operator", "top"], indirect=True)
def test_constraints(bench):
    declare_variables({"x": 1})
    if bench.front == "top":
        draw_constraints(bench)
    else:
        bench.count("loop", 2, lambda: draw_constraints(bench))
    bench.run("failed")
    assert sorted(bench.seen) == ["any", "completion", "expression", "failure", "good", "or_true"]


@in_process
@pytest.mark.parametrize(("transaction", "kept"), [("iteration", [0]), ("loop", [])])
def test_transactions(bench, database, transaction, kept):
    database.query("create table seen (i integer)")

    def body():
        save = ExecuteSQLOperator(task_id="save", conn_id="target", sql="insert into seen values (?)", parameters=["i"])
        return [save, bench.fail("check", lambda ssis: ssis.i == 1)]

    bench.count("loop", 3, body, transaction=transaction)
    assert "iteration 2 (i=1), step 'loop.check'" in bench.run("failed").error
    assert [i for (i,) in database.query("select i from seen order by i")] == kept


def test_timeout_breaks_into_a_step(bench):
    import time

    bench.count("loop", 2, lambda: [bench.step("nap", lambda ssis: time.sleep(600)), bench.note("see")], timeout=1)
    assert "timeout=1 s" in bench.run("failed").error
    assert bench.seen == []


@in_process
def test_a_retry_resumes_at_the_failed_step_with_its_writes_undone(bench):
    declare_variables({"total": 0, "log": []})
    tries = []

    def flaky(ssis):
        ssis["total"] += 1
        ssis.log.append(ssis.j)
        tries.append(1)
        if len(tries) == 4:
            raise ValueError("once")

    def inner():
        return [bench.note("before", "i", "j"), bench.step("flaky", flaky)]

    loop = bench.count("outer", 2, lambda: bench.count("inner", 2, inner, counter="j"), retries=1, retry_delay=0)
    assert bench.run().output(loop)["variables"] == {"i": 2, "total": 4, "log": [0, 1, 0, 1]}
    assert bench.seen == [("before", i, j) for i in (0, 1) for j in (0, 1)]


@pytest.mark.parametrize("bench", ["mapped", "tasks"], indirect=True)
def test_collect_takes_the_last_step_whatever_its_name_or_kind(bench):
    def inner():
        return bench.count("inner", 2, lambda: bench.step("j", lambda ssis: ssis.j + 10), counter="j", collect=True)

    loop = bench.count("loop", 1, inner, collect=True)
    assert bench.run().output(loop)["collected"][0]["collected"] == [10, 11]


def test_a_function_may_return_anything_and_an_output_holds_any_number(bench):
    def body(ssis):
        ssis.ratio = float("nan")
        return object()

    loop = DoWhileOperator(
        task_id="loop", condition="false", language="javascript", variables={"ratio": object}, body=body
    )
    task(task_id="see")(lambda count: bench.seen.append(count))(loop.output["iteration"])
    bench.run()
    assert bench.seen == [1]


def test_a_condition_reads_an_input_from_another_task_once_it_has_a_type(bench):
    inputs = {"limit": PackageVariable(bench.step("limit", lambda ssis: "2"), type="Int32")}
    keywords = {"condition": "@[System::Iteration] < @limit", "inputs": inputs, "batch_size": 3, "max_iterations": 3}
    bench.loop("DoWhile", "loop", lambda: bench.note("see"), **keywords)
    bench.run()
    assert bench.seen == ["see", "see"]
