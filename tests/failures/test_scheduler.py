"""Failures, clears and marks on a real scheduler. The scenarios run side by side, as they mostly wait."""

import json
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

from airflow_ssis_provider.steps.scripts import sdk
from dev.servers import wait_until

ITERATIONS = "loop.iterations"
SCENARIOS = {}


def scenario(*dag_ids):
    def register(function):
        SCENARIOS.update({f"{function.__name__}-{dag_id}": (function, dag_id) for dag_id in dag_ids})

    return register


def clean_trail(items):
    places = [place for item in items for place in (item, f"{item}.0", f"{item}.1")]
    return [f"{place} {total}" for total, place in enumerate([*places, "after"], 1)]


class Case:
    def __init__(self, airflow, dag_id, folder):
        self.airflow, self.dag_id, self.folder = airflow, dag_id, folder
        self.is_group = not dag_id.endswith("_operator")
        # A loop operator keeps a long snapshot apart from its position.
        self.items = list(range(1, 5 if self.is_group else 151))

    def start(self, *files, logical_date=None, **conf):
        (self.folder / "items").write_text(json.dumps(self.items))
        self.set(*files)
        self.run = self.airflow.api.trigger(
            self.dag_id, {"folder": str(self.folder), **conf}, logical_date=logical_date
        )
        return self.run

    def set(self, *files):
        for old in self.folder.glob("* *"):
            old.unlink()
        for name in files:
            (self.folder / name).touch()

    def take_trail(self):
        trail = self.folder / "trail"
        lines = trail.read_text().splitlines() if trail.exists() else []
        trail.unlink(missing_ok=True)
        return lines

    def held(self):
        """Return the id of the process that is in the step that was told to hold."""
        file = self.folder / "held"
        return int(wait_until(lambda: file.exists() and file.read_text(), "a step to hold", 180))

    def batch(self, number):
        return (ITERATIONS, number) if self.is_group else ("loop", -1)

    def log(self, number, try_number=None):
        return self.run.log(*self.batch(number), try_number)


@scenario("resume_group", "resume_operator")
def clearing_the_failed_tasks_in_any_way_resumes_at_the_failed_step(case):
    run = case.start("fail 1.1", logical_date="2020-01-01T12:00:00Z").wait("failed")
    assert re.search(
        r"loop 'loop', iteration 1 \(id=1\), loop '.*twice', iteration 2 \(j=1\), step '.*inner'", case.log(0)
    )
    case.set("fail 2.0")
    day = ["--start-date", "2020-01-01", "--end-date", "2020-01-02"]
    case.airflow.cli("tasks", "clear", case.dag_id, "--only-failed", "--yes", *day)
    run.wait("failed")
    case.set("fail 3")
    run.clear(only_failed=True)
    run.wait("failed")
    case.set()
    run.clear_run(only_failed=True)
    run.wait()
    assert case.take_trail() == clean_trail(case.items)
    assert not case.airflow.api.get("/variables", variable_key_pattern=run.run_id)["variables"]


@scenario("resume_operator")
def a_failed_position_outlives_a_second_clear(case):
    run = case.start("fail 2").wait("failed")
    case.set("hold 2")
    run.clear(only_failed=True)
    os.kill(case.held(), signal.SIGKILL)
    run.wait("failed")
    run.clear(only_failed=True)
    run.wait()
    assert case.take_trail() == clean_trail(case.items)


@scenario("resume_group", "resume_operator")
def clearing_the_whole_run_restarts_with_a_fresh_snapshot(case):
    run = case.start("fail 2.1").wait("failed")
    case.take_trail(), case.set()
    (case.folder / "items").write_text("[7]")
    run.clear_run()
    run.wait()
    assert case.take_trail() == clean_trail([7])


@scenario("resume_group", "resume_operator")
def clearing_a_running_task_stops_it_and_resumes(case):
    run = case.start("hold 2.1")
    case.held()
    run.clear(case.batch(0) if case.is_group else "loop")
    run.wait()
    assert case.take_trail() == clean_trail(case.items)


@scenario("resume_group", "resume_operator")
def a_poisoned_item_can_be_skipped(case):
    run = case.start("fail 2").wait("failed")
    key, value = re.search(r"set the Airflow Variable (\S+) to (\S+)", case.log(0)).groups()
    case.airflow.api.request("POST", "/variables", key=key, value=value)
    run.clear(only_failed=True)
    run.wait()
    assert case.take_trail() == clean_trail(item for item in case.items if item != 2)
    (failure,) = run.xcom("loop.finish" if case.is_group else "loop", "failures")
    assert (failure["label"], failure["error"]) == ("id=2", "skipped on request after: ValueError: boom")
    assert not case.airflow.api.get("/variables", variable_key_pattern=key)["variables"]


@scenario("resume_group")
def a_batch_marked_as_a_success_fails_the_run_until_it_is_cleared(case):
    run = case.start("fail 4.0").wait("failed")
    case.set()
    run.mark(ITERATIONS, "success", 1)
    run.clear(only_failed=True)
    run.wait("failed")
    assert "batch 1 has not run all its iterations" in run.log("loop.finish")
    run.clear((ITERATIONS, 1), "loop.finish", "after")
    run.wait()
    assert case.take_trail() == clean_trail(case.items)


@scenario("resume_group")
def a_running_batch_marked_as_failed_stops_and_can_resume(case):
    run = case.start("hold 3.1")
    case.held()
    run.mark(ITERATIONS, "failed", 1)
    run.wait("failed")
    run.clear(only_failed=True)
    run.wait()
    assert list(dict.fromkeys(case.take_trail())) == clean_trail(case.items)


@scenario("resume_group")
def clearing_part_of_a_finished_loop_never_mixes_two_results(case):
    run = case.start().wait()
    assert [ti["rendered_map_index"] for ti in run.task_instances(ITERATIONS)] == ["id=1..2", "id=3..4"]
    assert case.take_trail() == clean_trail(case.items)
    run.clear((ITERATIONS, 0))
    run.wait()
    assert case.take_trail() == clean_trail(case.items)[:6]
    case.set("double 2")
    run.clear((ITERATIONS, 0))
    run.wait(None)
    assert run.states(ITERATIONS)[0] == "failed"
    assert "left other variables than batch 1 started from" in case.log(0)
    run.clear("loop.plan")
    run.wait(None)
    assert "cleared without the tasks that ran its iterations" in run.log("loop.plan")


@scenario("resume_group")
def after_a_kill_in_the_first_step_the_log_names_what_may_repeat(case):
    run = case.start("hold 3")
    os.kill(case.held(), signal.SIGKILL)
    run.wait("failed")
    run.clear(only_failed=True)
    run.wait()
    assert re.search(r"iteration 3 .*the task was killed there, so it may have run twice", case.log(1))
    assert case.take_trail() == clean_trail(case.items)


@scenario("resume_timeout")
def a_retry_after_an_execution_timeout_resumes(case):
    case.start("hold 1").wait()
    assert "at iteration 2 (id=1), step 'loop.outer': the task reached its execution_timeout" in case.log(0, 1)
    assert case.take_trail() == ["0 1", "1 2", "2 3"]


@scenario("resume_batches")
def the_batches_after_a_failure_end_at_once_and_their_iterations_resume(case):
    run = case.start("fail 1").wait("failed")
    assert run.states(ITERATIONS) == ["success", "failed"] + ["skipped"] * 38
    assert len([ti for ti in run.task_instances(ITERATIONS) if ti["hostname"]]) == 3
    case.set("fail 20")
    run.clear(only_failed=True)
    run.wait("failed")
    case.set()
    run.clear(ITERATIONS, "loop.finish", only_failed=True)
    run.wait()
    assert case.take_trail() == [f"{item} {item + 1}" for item in range(40)]
    assert run.task_instances(ITERATIONS)[1]["rendered_map_index"] == "id=1..39"
    assert (case.folder / "alerts").read_text().split() == ["1", "1"]


@scenario("marked_group", "marked_operator")
def a_mark_is_said_in_the_logs_and_listed_behind_the_watermark(case):
    run, missing = case.start("fail 1").wait("failed"), "4 of its 5 iterations never ran"
    assert missing in case.log(0)
    run.mark("loop.finish" if case.is_group else "loop", "success")
    run.wait()
    for later in ("after", "verdict"):
        assert f"'loop' was marked as a success: {missing}" in run.log(later)
    (entry,) = json.loads(case.airflow.api.get(f"/variables/ssis.failed.{case.dag_id}")["value"])["items"]
    assert missing in entry["error"]
    assert [value for key, value in entry["variables"].items() if key.startswith("User::")] == [0]


@scenario("resume_group")
def a_run_marked_as_failed_waits_for_its_skipped_tasks_and_repeats_no_batch(case):
    run = case.start("hold 3.1")
    case.held()
    case.airflow.api.request("PATCH", run.path, state="failed")
    wait_until(lambda: "the next try goes on from there" in case.log(1), "the batch to stop", 120, 1)
    run.clear(only_failed=True)
    wait_until(lambda: "up_for_reschedule" in run.states(ITERATIONS), "a batch to wait", 120, 1)
    assert "'loop': 2 of its 4 iterations never ran" in case.log(0)
    run.clear("loop.finish", "after")
    run.wait()
    assert case.take_trail() == clean_trail(case.items)


def time_out_and_clear_failed(case, run):
    case.airflow.metadata.query(f"update dag_run set start_date = '2020-01-01 00:00:00' where run_id = '{run.run_id}'")
    run.wait("failed")
    case.set()
    run.clear(only_failed=True)
    wait_until(lambda: run.states("after") == ["up_for_reschedule"], "the cleared task to wait", 120, 1)
    assert "The end of the run cut off ForLoop 'loop'" in run.log("after")


@scenario("timed_out_operator")
def a_loop_that_awaited_a_retry_when_the_run_timed_out_is_not_forgotten(case):
    run, ready = case.start("fail 1", "fail after"), [["up_for_retry"], ["failed"], ["skipped"]]
    wait_until(lambda: [run.states(each) for each in ("loop", "after", "by_rule")] == ready, "the failures", 120, 1)
    time_out_and_clear_failed(case, run)
    run.clear("loop")
    run.wait()
    assert sorted(case.take_trail()) == ["0 1", "1 2", "2 3", "after 1"]


@scenario("timed_out_early")
def nor_is_a_loop_that_had_not_started_by_then(case):
    run, ready = case.start("fail first", "fail after"), [["up_for_retry"], ["failed"], ["skipped"]]
    wait_until(lambda: [run.states(each) for each in ("first", "after", "by_task")] == ready, "the failures", 120, 1)
    time_out_and_clear_failed(case, run)
    run.clear("first", "second", "loop")
    assert run.wait().states("loop") == ["success"]


@scenario("claimed_items")
def items_that_a_killed_plan_had_claimed_are_not_lost(case):
    target = case.airflow.connections["target"]
    target.query("create table claimed (id int, taken int)"), target.query("insert into claimed values (1, 0), (2, 0)")
    run = case.start().wait("failed")
    assert target.query("select sum(taken) from claimed") == [(2,)]
    run.clear(only_failed=True)
    run.wait()
    assert case.take_trail() == ["1 1", "2 2"]
    assert not case.airflow.api.get("/variables", variable_key_pattern=run.run_id)["variables"]


@scenario("stopped_transaction")
def what_a_rollback_has_left_is_not_repeated_unasked(case):
    target = case.airflow.connections["target"]
    target.query("create table apart (id int)")
    run = case.start("hold 1")
    os.kill(case.held(), signal.SIGTERM)
    run.wait("failed").clear(only_failed=True)
    run.wait("failed")
    assert "Undo that work" in case.log(0)
    assert len(target.query("delete from apart returning id")) == 2
    run.clear(only_failed=True)
    run.wait()
    assert target.query("select id from apart order by id") == [(0,), (1,), (2,)]


@scenario("resume_cleaned")
def after_db_clean_the_error_says_what_is_gone_and_the_way_out(case):
    run = case.start("fail 1").wait("failed")
    case.take_trail(), case.set()
    only = ["--tables", "xcom", "--dag-ids", case.dag_id, "--clean-before-timestamp", "2100-01-01"]
    case.airflow.cli("db", "clean", *only, "--skip-archive", "--yes")
    run.clear(only_failed=True)
    run.wait("failed")
    assert re.search("not in the XComs of 'loop.plan'.*airflow db clean.*clear the whole run", case.log(0))
    run.clear_run()
    run.wait()
    assert case.take_trail() == ["0 1", "1 2", "2 3"]


@scenario("resume_cleaned_operator")
def after_db_clean_nothing_starts_again_or_reads_an_initial_value(case):
    run = case.start("fail 1").wait("failed")
    case.take_trail(), case.set()
    only = ["--tables", "xcom", "--dag-ids", case.dag_id, "--clean-before-timestamp", "2100-01-01"]
    case.airflow.cli("db", "clean", *only, "--skip-archive", "--yes")
    run.clear("loop", "after")
    run.wait("failed")
    assert "cannot resume, as what earlier tasks published is no longer in XCom" in run.log("loop")
    assert "the value that 'start' gave 'total' is no longer in XCom" in run.log("after")
    assert case.take_trail() == []


@scenario("resume_edited")
def an_edited_header_is_refused_until_the_edit_is_undone(case):
    run, flag = case.start("fail 1").wait("failed"), case.airflow.home.path / "edited"
    case.set(), flag.touch()
    run.clear(only_failed=True)
    run.wait("failed")
    assert "edited since it was planned" in case.log(0)
    flag.unlink()
    run.clear(only_failed=True)
    run.wait()
    assert case.take_trail() == ["0 1", "1 2", "2 3"]


@scenario("rerun_failures")
def another_run_can_try_only_the_tolerated_failures(case):
    earlier = case.start("fail 1", "fail 4").wait()
    case.take_trail()
    case.items = [9]
    case.start(ssis_rerun=earlier.run_id, ssis_rerun_others="run").wait()
    assert case.take_trail() == ["1 1", "4 2", "1 3"]


@scenario("going_group", "going_operator")
def one_clear_repairs_the_items_that_a_loop_has_set_aside(case):
    run = case.start("fail 0", "fail 1", "fail 2").wait("failed")
    assert case.take_trail() == ["3 1"]
    case.set("fail 1")
    case.airflow.api.request("POST", "/variables", key=f"ssis.skip.{case.dag_id}.loop.2", value=run.run_id)
    run.clear(*[case.batch(0)] if case.is_group else ["after"])  # it has succeeded, and must not run its items again
    run.wait("failed").clear(only_failed=True)
    run.wait()
    assert case.take_trail() == ["0 2", "2 3", "after 4"]
    assert [each["item"] for each in run.xcom("loop.finish" if case.is_group else "loop", "failures")] == [1]


@scenario("landing_group", "landing_operator")
def the_run_after_a_kill_loads_no_file_again(case):
    target = case.airflow.connections["target"]
    target.query(f"create table {case.dag_id} (name text)")
    for name in "abcde":
        (case.folder / f"{name}.csv").touch()
    killed = case.start("hold d")
    os.kill(case.held(), signal.SIGKILL)
    killed.wait("failed")
    case.start().wait()
    killed.clear(only_failed=True)
    assert "has taken its files over" in killed.wait("failed").log(*case.batch(1))
    assert target.query(f"select * from {case.dag_id} order by 1") == [(name,) for name in "abcde"]
    assert [line[0] for line in case.take_trail()] == list("abcde")


@scenario("dies_after_success")
def a_cleared_step_runs_again_though_its_position_was_left_behind(case):
    run = case.start().wait()
    first = run.xcom("now")
    run.clear_run()
    assert run.wait().xcom("now") != first


@scenario("one_slot")
def loops_share_a_pool_of_one_slot(case):
    case.airflow.api.request("POST", "/pools", name="one_slot", slots=1)
    assert {ti["try_number"] for ti in case.start().wait().task_instances()} == {1}


@scenario("secrets")
def a_planted_secret_is_in_no_log_and_nowhere_in_the_metadata(case):
    airflow, secret = case.airflow, "pl4nted\\'s3cret"
    airflow.api.request("POST", "/connections", connection_id="planted", conn_type="generic", password=secret)
    case.folder.joinpath("unread").write_text(secret)
    run = case.start().wait("failed")
    for ti in run.task_instances():
        assert (ti["state"] == "failed") != ti["task_id"].startswith("used"), ti["task_id"]
        if ti["state"] == "failed" and ti["task_id"] != "raised":
            assert "a sensitive value" in run.log(ti["task_id"])
    listing = "select name from sqlite_master where type = 'table'"
    if airflow.metadata.kind != "sqlite":
        listing = "select tablename from pg_tables where schemaname = 'public'"
    tables = [name for (name,) in airflow.metadata.query(listing) if name != "connection"]
    places = {name: repr(airflow.metadata.query(f'select * from "{name}"')) for name in tables}
    places |= {str(file): file.read_text(errors="replace") for file in airflow.home.path.rglob("*.log")}
    found = [(name, text.partition("s3cret")[0][-200:]) for name, text in places.items() if "s3cret" in text]
    assert not found, found


def script_hosts():
    """Give the id of each running host that these tests' cache has built, and that of its task."""
    found = {}
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            words = file.read_text(errors="replace").split("\0")
            if len(words) > 2 and words[1].startswith(os.environ["SSIS_SCRIPT_CACHE"]) and "Ssis.dll" in words[1]:
                found[int(file.parent.name)] = int(words[2])
    return found


@scenario("scripted")
def a_script_is_stopped_with_its_task_and_resumes_with_its_objects(case):
    if not sdk.find_sdk():
        pytest.skip(sdk.HOW_TO_GET)
    target = case.airflow.connections["target"]
    target.query("create table scripted (id int, seen int)")
    run = case.start("hold 2", "hold 3")
    for item, number in ((2, signal.SIGKILL), (3, signal.SIGTERM)):
        held = case.folder / f"holding {item}"
        wait_until(lambda held=held: held.exists() or run.details()["state"] == "failed", "the script to hold", 180)
        assert held.exists(), run.report()
        (task,) = script_hosts().values()
        os.kill(task, number)
        run.wait("failed")
        assert not script_hosts()
        run.clear(only_failed=True)
    run.wait()
    assert target.query("select * from scripted order by id") == [(1, 1), (2, 2), (3, 3)]


@pytest.fixture(scope="module")
def results(request, scheduler, tmp_path_factory):
    wanted = [item.callspec.params["name"] for item in request.session.items if item.originalname == "test_scenario"]
    with ThreadPoolExecutor(10) as pool:
        start = partial(Case, scheduler)
        yield {
            name: pool.submit(function, start(dag_id, tmp_path_factory.mktemp("case")))
            for name, (function, dag_id) in SCENARIOS.items()
            if name in wanted
        }


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name, results):
    results[name].result()
