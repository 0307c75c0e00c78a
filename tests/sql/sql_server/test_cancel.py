"""A timeout stops the statement. ``CANCELS=500`` repeats each race that many times."""

import json
import os
import random
import threading
import time
from dataclasses import replace
from itertools import repeat

import pytest

from airflow_ssis_provider.model.nodes import Constraint, Status
from airflow_ssis_provider.sql import rows, session
from airflow_ssis_provider.sql.dialects.sql_server.driver import TsqlDriver
from airflow_ssis_provider.sql.dialects.sql_server.pyodbc import Pyodbc
from airflow_ssis_provider.steps.sql.execute import ExecuteSQL
from dev.servers.tds import Count, Pause, Result
from tests.sql.sql_server.scripted import counted
from tests.sql.sql_server.test_wire import error_of, numbers
from tests.support import package, run_package, step, variables

LATE = "longer than its timeout"
REPEATS = int(os.environ.get("CANCELS", 3))


def endless():
    return Result(["n int", "at datetime2", "text nvarchar"], repeat((1, "2024-01-01 00:00:00.0000001", "x" * 200)))


def timed_write(timeout, sql="UPDATE t SET a = ?"):
    """Run a write, and then a query whatever has become of it."""
    write = ExecuteSQL(conn_id="target", sql=sql, parameters=["a"] * sql.count("?"))
    after = ExecuteSQL(conn_id="target", sql="SELECT n", result_set="single_row", results={0: "n"})
    steps = (
        step("connect", after),
        step("write", write, ["connect"], timeout=timeout),
        step("after", replace(after, results={0: "later"}), [Constraint("write", Status.COMPLETION)]),
    )
    run = run_package(package(*steps, variables={"a": 1, "n": -1, "later": -1}))
    assert variables(run)["later"] == 0, run.outcome.cause
    return run.outcome


@pytest.fixture
def server(server):
    server.on("SELECT n", numbers(1))
    return server


@pytest.mark.parametrize("sql", ["UPDATE t SET a = 1", "UPDATE t SET a = ?", "EXEC p 'UPDATE'"])
@pytest.mark.parametrize("reply", [Pause, endless])
def test_a_timeout_cancels_and_the_connection_goes_on(server, reply, sql):
    server.on("UPDATE", lambda request: [reply()])
    for _ in range(REPEATS):
        assert LATE in timed_write(0.02, sql).cause.message
    assert server.cancelled == server.sent("UPDATE") != []
    assert [request.connection for request in server.sent("SELECT n")] == sorted([*range(REPEATS)] * 2)


STALLED = {
    "at once": [Pause()],
    "after a count": [Count(1), Pause()],
    "among rows": [numbers(2000, Pause())],
    "after a result": [numbers(2000), Pause()],
    "never": [endless()],
}


@pytest.mark.parametrize("heeded", [True, False])
@pytest.mark.parametrize("reply", STALLED)
def test_a_timeout_ends_the_step_whatever_the_server_does(server, monkeypatch, reply, heeded):
    monkeypatch.setattr(session, "_CANCEL_PATIENCE", 0.1)
    server.heeds_cancels = heeded
    server.on("UPDATE", *STALLED[reply])
    for _ in range(1 + REPEATS // 10):
        assert LATE in timed_write(0.05).cause.message


@pytest.mark.parametrize("heeded", [True, False])
def test_a_timeout_that_comes_between_batches_of_rows(server, monkeypatch, heeded):
    monkeypatch.setattr(session, "_CANCEL_PATIENCE", 0.1)
    monkeypatch.setattr(rows, "FETCH_ROWS", 16)
    server.heeds_cancels = heeded
    server.on("UPDATE", endless())
    monkeypatch.setattr(Pyodbc, "cancel", TsqlDriver.cancel)  # as if the reading thread were the quicker
    check = session.Session.check

    def slow_check(self):
        time.sleep(0.02 * bool(server.sent("UPDATE")))
        check(self)

    monkeypatch.setattr(session.Session, "check", slow_check)
    assert LATE in timed_write(0.05).cause.message


def test_a_cancelled_write_is_never_a_success(server):
    """The reply and the timeout race."""
    chance = random.Random(0)

    def reply(request):
        time.sleep(chance.uniform(0, 0.01))
        yield numbers(chance.choice([0, 900, 3000]))
        yield counted(1)

    server.on("UPDATE", reply)
    for _ in range(REPEATS * 4):
        server.cancelled.clear()
        outcome = timed_write(chance.uniform(0.001, 0.02))
        assert LATE in outcome.cause.message if outcome.cause else not server.cancelled


@pytest.mark.parametrize("server", ["pyodbc"], indirect=True)
def test_a_cursor_is_not_closed_while_it_is_being_cancelled(server, monkeypatch):
    """The thread that asks for the cancel is held up, and so is the one that sends it."""
    events, start, cancel, finish = [], threading.Thread.start, Pyodbc.cancel, Pyodbc.finish

    def slow_start(thread):
        start(thread)
        time.sleep(0.05 * isinstance(threading.current_thread(), threading.Timer))

    def slow_cancel(driver, cursor):
        cancel(driver, cursor)
        time.sleep(0.03)
        events.append("cancelled")

    monkeypatch.setattr(threading.Thread, "start", slow_start)
    monkeypatch.setattr(Pyodbc, "cancel", slow_cancel)
    monkeypatch.setattr(Pyodbc, "finish", lambda *given: (events.append("closed"), finish(*given)))
    server.on("UPDATE", Pause())
    assert LATE in timed_write(0.03).cause.message
    assert events[-3:] == ["cancelled", "closed", "closed"]


@pytest.mark.parametrize("server", ["pymssql"], indirect=True)
def test_the_connections_own_timeout_still_holds(server, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_TARGET", json.dumps(json.loads(server.uri("pymssql")) | {"extra": {"timeout": 1}}))
    server.on("UPDATE", Pause())
    assert "timeout of 1 s" in error_of("UPDATE t SET a = 1")
    assert server.cancelled
