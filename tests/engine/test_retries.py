"""Retries within a task, of a step or of a whole sequence, and a loop's time budget."""

from types import SimpleNamespace

import pytest

from airflow_ssis_provider.engine.compiler import compile_node
from airflow_ssis_provider.engine.interrupts import Interrupts
from airflow_ssis_provider.engine.retries import Verdict
from airflow_ssis_provider.engine.run import Suspended
from airflow_ssis_provider.exceptions import DefinitionError, StepError
from airflow_ssis_provider.model.nodes import Constraint, Loop, SequenceNode, Status, Transaction
from airflow_ssis_provider.steps.loops.do_while import DoWhileControl
from tests.engine.marked import insert, on, stored
from tests.engine.resuming import Tries
from tests.engine.test_keep_going import assign, chain
from tests.support import counting, package, run_package, step, variables


def flaky(tried, failures, name="flaky", error=ValueError("not yet"), **settings):  # noqa: B008
    """A step that fails on its first tries in each iteration."""

    def work(ssis):
        tried.append(ssis.i)
        if tried.count(ssis.i) <= failures:
            raise error

    return step(name, work, **settings)


def policy(verdict):
    return SimpleNamespace(prepare=lambda ctx: lambda run, error: verdict)


def unit(*steps, retries=0, **settings):
    settings |= {"retry_from_start": True, "retry_delays": (0,) * retries}
    return SequenceNode(name="unit", children=chain(*steps), **settings)


@pytest.mark.parametrize(
    ("verdict", "retries", "tries"),
    [
        (Verdict(), 2, 3),
        (Verdict(gives_up=True), 2, 1),
        (Verdict(delay=0), 0, 1),
        (Verdict(delay=0, free_times=3), 0, 4),
        (Verdict(delay=0, free_times=2), 1, 6),
        (Verdict(delay=0, free_times=9, free_seconds=0), 1, 2),
    ],
)
def test_a_policy_decides_within_the_retries(verdict, retries, tries):
    failing = flaky(tried := [], 99, retry_delays=(0,) * retries, retry_policy=policy(verdict), owns_retries=True)
    assert run_package(package(counting(2, failing))).outcome.status is Status.FAILURE
    assert tried == [0] * tries


def test_a_long_wait_gives_the_worker_up_and_is_not_waited_twice(monkeypatch):
    now = [1e9]
    monkeypatch.setattr("time.time", lambda: now[0])
    limited = flaky(tried := [], 1, retry_delays=(0,), retry_policy=policy(Verdict(delay=120)))
    tries = Tries(package(counting(1, limited)))
    with pytest.raises(Suspended) as wait:
        tries.begin().execute()
    assert wait.value.wake_at == 1e9 + 120
    tries.run.save()
    now[0] += 121
    assert (tries.next().status, tried) == (Status.SUCCESS, [0, 0])


def test_a_unit_is_retried_whole_with_the_variables_that_it_found():
    seen, tried = [], []

    def submit(ssis):
        seen.append((ssis.i, ssis.total, ssis.own, len(ssis.trail)))
        ssis.total += 1
        ssis.own += 1
        ssis.trail.append(ssis.i)

    body = unit(step("submit", submit), flaky(tried, 2), retries=2, variables={"own": 0})
    run = run_package(package(counting(2, body), variables={"total": 0, "trail": list(range(500))}))
    assert (run.outcome.status, list(run.outcome.failures)) == (Status.SUCCESS, [])
    assert seen == [(0, 0, 0, 500)] * 3 + [(1, 1, 0, 501)] * 3
    assert variables(run) == {"total": 2, "trail": [*range(500), 0, 1]}


def test_a_unit_that_has_used_its_retries_is_resumed_from_its_start():
    seen = []
    body = unit(step("submit", lambda: seen.append("submit")), assign("@total = @total + 1"), flaky([], 2), retries=1)
    tries = Tries(package(counting(1, step("before", lambda: seen.append("before")), body), variables={"total": 0}))
    assert tries.next().cause.permanent
    assert tries.next().status is Status.SUCCESS
    assert (seen, variables(tries.run)) == (["before", "submit", "submit", "submit"], {"total": 1})


class AirflowFailException(Exception):
    pass


@pytest.mark.parametrize(("cause", "tries"), [(TimeoutError(), 3), (AirflowFailException(), 1)])
def test_a_unit_retries_a_step_that_has_given_up_unless_that_forbids_it(cause, tries):
    error = StepError("no", permanent=True)
    error.__cause__ = cause
    run_package(package(counting(1, unit(flaky(tried := [], 9, error=error), retries=2))))
    assert len(tried) == tries


def test_each_try_of_a_unit_runs_its_failure_path():
    seen = []
    cancel = step("cancel", lambda: seen.append("cancel"), [Constraint("flaky", Status.FAILURE)])
    body = SequenceNode(name="unit", children=(flaky([], 9), cancel), retry_from_start=True, retry_delays=(0,))
    run = Tries(package(counting(1, body))).begin()
    run.final_try = False
    assert (run.execute().status, seen) == (Status.FAILURE, ["cancel", "cancel"])


@on("sqlite", "postgres")
@pytest.mark.parametrize("owner", ["unit", "loop"])
def test_a_unit_in_a_transaction(database, owner):
    database.query("create table t (i int)")
    database.query("create table u (i int check (i <> 1))")
    tried = []
    count = step("count", lambda ssis: (tried.append(ssis.Iteration), setattr(ssis, "i", tried.count(ssis.Iteration))))
    steps = (count, insert(), insert("u", sql="insert into u values (?)"))
    body = unit(*steps, retries=1, variables={"i": 0}, **{"transaction": Transaction.WHOLE} if owner == "unit" else {})
    loop = counting(2, body, counter="n", **{"transaction": Transaction.ITERATION} if owner == "loop" else {})
    assert Tries(package(loop)).next().status is Status.SUCCESS
    assert stored(database) == ([2, 2] if owner == "unit" else [1, 1, 2, 2])


@pytest.fixture
def clock(monkeypatch):
    """Stands still, but for what the test adds."""
    now = SimpleNamespace(seconds=1.0)
    monkeypatch.setattr(Interrupts, "monotonic", lambda _: now.seconds)
    return now


def test_stop_after_counts_only_iterations_and_outlasts_a_resume(clock):
    seen, bad = [], [3]

    def work(ssis):
        clock.seconds += 10
        if ssis.Iteration in bad:
            raise ValueError("bad")
        seen.append(ssis.Iteration)

    control = DoWhileControl(condition="TRUE")
    loop = Loop(name="purge", control=control, children=(step("work", work),), stop_after=55, keeps_output=True)
    tries = Tries(package(loop))
    assert tries.next().status is Status.FAILURE
    clock.seconds += 3_600
    bad.clear()
    assert (tries.next().status, seen) == (Status.SUCCESS, [1, 2, 3, 4, 5])
    assert tries.run.outputs["purge"]["stopped"] == "its iterations have used up stop_after=55 s"


@on("postgres")
def test_stop_after_sends_no_sql_beyond_the_last_iteration(database):
    database.query("create table t (i int)")
    tries = Tries(package(counting(10**6, insert(), stop_after=0.2, keeps_output=True)))
    assert tries.next().status is Status.SUCCESS
    assert stored(database) == list(range(tries.run.outputs["loop"]["iterations"]))


@pytest.mark.parametrize(
    ("settings", "problem"), [({"stop_after": "1h"}, "timedelta"), ({"stop_after": 1, "parallel": 2}, "gaps")]
)
def test_a_budget_that_cannot_be_kept_is_refused(settings, problem):
    with pytest.raises(DefinitionError, match=problem):
        compile_node(package(counting(2, flaky([], 0), **settings)))
