"""The rules of loops, errors, constraints and events. ``tests/fronts`` checks that each front reaches them."""

import time
from dataclasses import replace

import pytest

from airflow_ssis_provider import BreakLoop, ContinueLoop, Expr, PackageVariable
from airflow_ssis_provider.engine.outcome import Skip
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.model.nodes import Constraint, Event, SequenceNode, Status, Transaction
from airflow_ssis_provider.steps.expression import Assign
from airflow_ssis_provider.steps.sql.execute import ExecuteSQL
from tests.support import counting, package, run_alone, run_package, step, variables


class Seen(list):
    def note(self, name, *variables, **settings):
        """Make a step that records its name, or the values of these variables after it."""

        def record(ssis):
            self.append((name, *(ssis[variable] for variable in variables)) if variables else name)

        return step(name, record, **settings)


@pytest.fixture
def seen():
    return Seen()


def fail(name, when=lambda ssis: True, error=None, **settings):
    def check(ssis):
        if when(ssis):
            raise error or ValueError("boom")

    return step(name, check, **settings)


def handler(event, *steps, propagate=True):
    return {event: SequenceNode(name=event.value, children=steps, variables={"System::Propagate": propagate})}


def outcome_of(*children, **settings):
    return run_package(package(*children, **settings)).outcome


def collected(*children, **settings):
    return list(run_alone(counting(3, *children, **settings)).frames["loop"].collected)


def test_a_failed_iteration_stops_the_loop_and_names_its_place(seen):
    loop = counting(4, fail("check", lambda ssis: ssis.i == 1), seen.note("see", "i", after=["check"]))
    outcome = outcome_of(loop, seen.note("after", after=["loop"]))
    assert (outcome.status, seen) == (Status.FAILURE, [("see", 0)])
    assert str(outcome.cause) == "loop 'loop', iteration 2 (i=1), step 'loop.check': ValueError: boom"


def test_nested_loops_start_afresh(seen):
    inner = counting("@i", seen.note("pair", "i", "j"), name="inner", counter="j")
    assert outcome_of(counting(3, inner)).status is Status.SUCCESS
    assert seen == [("pair", 1, 0), ("pair", 2, 0), ("pair", 2, 1)]


@pytest.mark.parametrize(("count", "status"), [(2, Status.SUCCESS), (3, Status.FAILURE)])
def test_max_iterations_fails_only_a_loop_that_would_go_on(seen, count, status):
    assert outcome_of(counting(count, seen.note("see"), max_iterations=2)).status is status
    assert seen == ["see", "see"]


def test_break_and_continue_act_on_the_innermost_loop(seen):
    inner = counting(
        5,
        fail("next", lambda ssis: ssis.j == 0, ContinueLoop),
        fail("stop", lambda ssis: ssis.j == 2, BreakLoop),
        seen.note("see", "j"),
        name="inner",
        counter="j",
    )
    assert outcome_of(counting(2, inner, seen.note("after"))).status is Status.SUCCESS
    assert seen == [("see", 1), "after"] * 2


def test_break_outside_a_loop_fails():
    assert outcome_of(fail("stop", error=BreakLoop)).cause.message == "BreakLoop was raised outside any loop"


def test_a_skip_spreads_only_within_its_iteration(seen):
    loop = counting(2, fail("gate", lambda ssis: ssis.i == 0, Skip), seen.note("see", "i", after=["gate"]))
    assert outcome_of(loop, seen.note("after", after=["loop"])).status is Status.SUCCESS
    assert seen == [("see", 1), "after"]


def test_a_step_does_not_see_the_output_of_the_iteration_before():
    assert collected(step("even", lambda: "ran", disabled=Expr("@i == 1")), collect="even") == ["ran", None, "ran"]


def test_disabled_and_optional_steps_count_as_successes(seen):
    outcome = outcome_of(
        counting(
            2,
            seen.note("odd", "i", disabled=Expr("@i % 2 == 0")),
            fail("shaky", lambda ssis: ssis.i == 0, after=["odd"], force_result=Status.SUCCESS),
            seen.note("see", after=["shaky"]),
        )
    )
    assert (outcome.status, seen) == (Status.SUCCESS, ["see", ("odd", 1), "see"])
    assert [(failure.iterations[0].item, failure.step) for failure in outcome.failures] == [("i=0", "loop.shaky")]


@pytest.mark.parametrize(
    ("limit", "status", "ran"), [(0, Status.SUCCESS, 5), (2, Status.FAILURE, 4), (3, Status.SUCCESS, 5)]
)
def test_max_error_count(seen, limit, status, ran):
    loop = counting(5, seen.note("see"), fail("odd", lambda ssis: ssis.i % 2), max_error_count=limit)
    outcome = run_alone(loop).outcome
    assert (outcome.status, len(seen)) == (status, ran)
    assert [failure.iterations[0].item for failure in outcome.failures] == ["i=1", "i=3"]


def test_a_tolerated_error_still_counts_in_the_containers_above():
    outcome = outcome_of(counting(1, fail("bad"), max_error_count=0))
    assert outcome.status is Status.FAILURE
    assert "needs a max_error_count too" in outcome.cause.message


@pytest.mark.parametrize(("setting", "ran"), [("fail_parent", ["see", "after"]), ("fail_package", ["see"])])
def test_a_step_can_overrule_the_tolerance_above_it(seen, setting, ran):
    loop = counting(3, seen.note("see"), fail("bad", **{setting: True}), max_error_count=0)
    outcome = outcome_of(loop, seen.note("after", after=[Constraint("loop", Status.FAILURE)]), max_error_count=0)
    assert (outcome.status is Status.FAILURE, seen) == (setting == "fail_package", ran)


@pytest.mark.parametrize(
    ("constraints", "join", "runs"),
    [
        ([Constraint("good")], "all", True),
        ([Constraint("bad")], "all", False),
        ([Constraint("bad", Status.FAILURE)], "all", True),
        ([Constraint("good", Status.FAILURE)], "all", False),
        ([Constraint("bad", Status.COMPLETION)], "all", True),
        ([Constraint("never", Status.COMPLETION)], "all", False),
        ([Constraint("good", expression="TRUE")], "all", True),
        ([Constraint("good", expression="FALSE")], "all", False),
        ([Constraint("bad", expression="TRUE")], "all", False),
        ([Constraint("bad", expression="TRUE", either=True)], "all", True),
        ([Constraint("good", expression="FALSE", either=True)], "all", True),
        ([Constraint("bad", expression="FALSE", either=True)], "all", False),
        (["good", "bad"], "all", False),
        (["good", "bad"], "any", True),
        (["never", "bad"], "any", False),
    ],
)
def test_constraints(seen, constraints, join, runs):
    sources = step("good", lambda: None), fail("bad"), step("never", lambda: None, ["bad"])
    assert outcome_of(*sources, seen.note("it", after=constraints, join=join)).cause.step == "bad"
    assert seen == ["it"] * runs


@pytest.mark.parametrize("propagate", [True, False])
def test_events_bubble_unless_told_not_to(seen, propagate):
    bad = fail("bad", handlers=handler(Event.ERROR, seen.note("own"), propagate=propagate))
    handlers = {}
    for event in Event:
        handlers |= handler(event, seen.note(event.value, "System::SourceName"))
    outcome = outcome_of(counting(1, bad, handlers=handlers))
    assert outcome.status is (Status.FAILURE if propagate else Status.SUCCESS)
    assert seen == [
        ("OnPreExecute", "loop"),
        ("OnPreExecute", "bad"),
        "own",
        *[("OnError", "bad")] * propagate,
        ("OnTaskFailed", "bad"),
        ("OnPostExecute", "bad"),
        ("OnPostExecute", "loop"),
    ]


def test_on_error_gets_the_message_and_does_not_handle_its_own_errors(seen):
    on_error = handler(Event.ERROR, seen.note("told", "i", "System::ErrorDescription"), fail("worse"))
    outcome = outcome_of(counting(2, fail("bad"), handlers=on_error))
    assert seen == [("told", 0, "ValueError: boom")]
    assert [failure.step.rpartition(".")[2] for failure in outcome.failures] == ["bad", "worse"]


@pytest.mark.parametrize(
    ("transaction", "limit", "kept"),
    [
        (Transaction.JOIN, 1, [0, 1]),
        (Transaction.ITERATION, 1, [0]),
        (Transaction.WHOLE, 1, []),
        (Transaction.ITERATION, 0, [0, 2]),
    ],
)
def test_transactions(database, transaction, limit, kept):
    database.query("create table seen (i integer)")
    save = step("save", ExecuteSQL(conn_id="target", sql="insert into seen values (?)", parameters=["i"]))
    check = fail("check", lambda ssis: ssis.i == 1)
    outcome = outcome_of(counting(3, save, check, transaction=transaction, max_error_count=limit))
    assert [failure.step for failure in outcome.failures] == ["loop.check"]
    assert [i for (i,) in database.query("select i from seen order by i")] == kept


def test_timeout_breaks_into_a_step(seen):
    outcome = outcome_of(counting(2, step("nap", lambda: time.sleep(600)), seen.note("see"), timeout=0.1))
    assert "timeout=0.1 s" in outcome.cause.message
    assert seen == []


def test_a_steps_retry_undoes_its_writes_in_a_transaction_and_in_a_long_list(seen):
    def flaky(ssis):
        ssis.total += 1
        ssis.copy = ssis.queue
        seen.append(ssis.queue.pop(0))
        if len(seen) == 2:
            raise ValueError("once")

    loop = counting(2, step("flaky", flaky, retry_delays=(0,)), transaction=Transaction.WHOLE)
    final = variables(run_package(package(loop, variables={"queue": list(range(1_500)), "copy": [], "total": 0})))
    assert (seen, final["total"], final["copy"][0], final["queue"][0]) == ([0, 1, 1], 2, 1, 2)


def test_each_iteration_has_all_the_retries_of_a_step(seen):
    def flaky(ssis):
        seen.append(ssis.i)
        if seen.count(ssis.i) <= ssis.i + 1:
            raise ValueError("not yet")

    outcome = outcome_of(counting(3, step("flaky", flaky, retry_delays=(0, 0))))
    assert (outcome.status, seen) == (Status.FAILURE, [0, 0, 1, 1, 1, 2, 2, 2])


def test_a_permanent_error_is_not_retried(seen):
    error = StepError("never", permanent=True)
    outcome = outcome_of(fail("bad", lambda ssis: not seen.append("try"), error, retry_delays=(0, 0)))
    assert (outcome.cause.message, seen) == ("never", ["try"])


def test_a_forced_failure_comes_after_the_work(seen):
    outcome = outcome_of(seen.note("work", force_result=Status.FAILURE))
    assert (outcome.cause.message, seen) == ("its result is forced to failure", ["work"])


def test_delay_comes_only_between_iterations(seen, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: seen.append(round(seconds / 10) * 10))
    outcome_of(counting(3, seen.note("see"), delay=20))
    assert seen == ["see", 20, "see", 20, "see"]


@pytest.mark.parametrize(("ssis_rules", "left"), [(False, 0), (True, 1)])
def test_a_failed_steps_writes_stand_only_in_an_imported_package(ssis_rules, left):
    def write(ssis):
        ssis.x = 1
        raise ValueError("boom")

    assert variables(run_package(package(step("write", write), variables={"x": 0}, ssis_rules=ssis_rules)))["x"] == left


@pytest.mark.parametrize(("persist", "left"), [(False, 2), (True, 1)])
def test_a_tolerated_rollback_takes_back_only_a_persisted_variable(persist, left):
    body = step("move", Assign(expression="@mark = @i")), fail("check", lambda ssis: ssis.i == 2)
    loop = counting(3, *body, transaction=Transaction.ITERATION, max_error_count=0)
    run = run_package(package(loop, variables={"mark": PackageVariable(0, persist=persist)}, max_error_count=0))
    assert (run.outcome.status, variables(run)["mark"]) == (Status.SUCCESS, left)


def test_a_failed_iteration_is_not_collected():
    assert collected(fail("check", lambda ssis: ssis.i == 1), collect="i", max_error_count=0) == [0, 2]


def test_a_collected_list_does_not_change_with_later_iterations(seen):
    assert collected(step("add", lambda ssis: seen.append(ssis.i)), collect=lambda ssis: seen) == [
        [0],
        [0, 1],
        [0, 1, 2],
    ]


def test_collect_takes_a_variable_before_a_step_of_the_same_name():
    assert collected(step("i", lambda: "output"), collect="i") == [0, 1, 2]


@pytest.mark.parametrize(("parallel", "totals"), [(None, [10, 20, 30]), (2, [10, 10, 10])])
def test_only_parallel_iterations_start_from_fresh_variables(parallel, totals):
    loop = counting(3, step("add", Assign(expression="@own = @own + 10")), collect="own", parallel=parallel)
    run = run_alone(replace(loop, variables={"i": 0, "own": 0}))
    assert list(run.frames["loop"].collected) == totals
