"""A loop's log, with Airflow's logging set up as it is in a task."""

import io
import json
import logging
import socket
import time

import pytest
import structlog
from airflow.sdk.execution_time import task_runner
from airflow.sdk.execution_time.comms import CommsDecoder
from airflow.sdk.log import configure_logging, reset_logging

from airflow_ssis_provider.model.nodes import Loop
from airflow_ssis_provider.runtime import compat as internals
from airflow_ssis_provider.runtime import logs
from airflow_ssis_provider.steps.loops.for_loop import ForLoopControl
from tests.support import package, run_package, step


class Log(io.BytesIO):
    @property
    def lines(self):
        """In the order in which Airflow shows them."""
        events = sorted(map(json.loads, self.getvalue().splitlines()), key=lambda event: event["timestamp"])
        return [event["event"] for event in events]

    def run(self, *children, total=None):
        observer = logs.LogObserver(lambda: total)
        with observer.following():
            run_package(package(*children), observers=[observer])
        depth = 0
        for line in self.lines:
            depth += ("::group::" in line) - ("::endgroup::" in line)
            assert depth >= 0
        assert depth == 0
        return self.lines


@pytest.fixture
def log():
    config, handlers = structlog.get_config(), logging.root.handlers[:]
    configure = configure_logging.__wrapped__
    reset_logging()
    configure(json_output=True, output=(log := Log()), sending_to_supervisor=True)
    yield log
    structlog.configure(**config)
    logging.root.handlers[:] = handlers


def loop(name, count, *children, **settings):
    control = ForLoopControl(init=f"@{name} = 0", condition=f"@{name} < {count}", assign=f"@{name} = @{name} + 1")
    children = tuple(step("work", child) if callable(child) else child for child in children)
    return Loop(name=name, control=control, variables={name: 0}, children=children, **settings)


def chatter(fails):
    def work(ssis):
        print("printed", ssis.i)
        logging.getLogger("stdlib").info("stdlib %s", ssis.i)
        structlog.get_logger("operator").info("structlog %s", ssis.i)
        if fails(ssis):
            raise ValueError("boom")

    return work


def test_the_internals_still_reach_every_line(log):
    taken = []
    with internals.diverted_logs(lambda level, text, write: (taken.append(level), write(text.replace("=a", "=b")))):
        logging.getLogger("stdlib").warning("x=a")
        structlog.get_logger("operator").info("y=a")
    structlog.get_logger("operator").info("z=a")
    assert (taken, log.lines) == ([logging.WARNING, logging.INFO], ["x=b", "y=b", "z=a"])
    assert internals.log_has_own_channel()


def test_threads_may_only_use_a_channel_that_has_a_lock_and_no_event_loop(monkeypatch):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        monkeypatch.setattr(task_runner, "SUPERVISOR_COMMS", channel := CommsDecoder(socket=ours), raising=False)
        assert internals.threads_may_ask()
        channel._loop_thread_id = 1
        assert not internals.threads_may_ask()


def test_a_long_log_is_bounded_but_keeps_its_failure_whole(log):
    lines = log.run(loop("i", 5_000, chatter(lambda ssis: ssis.i == 1_311)))
    assert lines[:4] == ["::group::i, iteration 1: i=0", "printed 0", "stdlib 0", "structlog 0"]
    start = lines.index("::group::i, iteration 1,312: i=1311")
    assert start == 6 * logs.SHOWN
    assert lines[start + 1 : start + 4] == ["printed 1311", "stdlib 1311", "structlog 1311"]
    assert lines[-2].endswith("step 'i.work': ValueError: boom")  # outside the fold
    assert lines[-1].startswith("3,633 lines of quick iterations are left out")


def test_tolerated_errors_are_bounded_and_do_not_crowd_out_the_last(log, monkeypatch):
    monkeypatch.setattr(logs, "SHOWN", 5)
    lines = log.run(loop("i", 500, chatter(lambda ssis: True), max_error_count=200))
    assert [line for line in lines if line.startswith("printed")] == [f"printed {n}" for n in (*range(10), 199)]


def test_nested_loops_are_bounded_together(log, monkeypatch):
    monkeypatch.setattr(logs, "SHOWN", 3)
    lines = log.run(loop("j", 20, loop("i", 20, chatter(lambda ssis: (ssis.j, ssis.i) == (15, 7)))))
    folds = [line.rpartition(" ")[2] for line in lines if line.startswith("::group::")]
    assert folds == ["j=0", "i=0", "i=1", "i=2", "j=1", "j=2", "j=15", "i=7"]


def test_data_opens_no_fold(log):
    def work(ssis):
        print("::group::a")
        logging.getLogger("stdlib").info("b ::endgroup::")
        raise ValueError("::group::c")

    log.run(loop("i", 1, work))
    assert log.getvalue().count(b"group::") - log.getvalue().count("\u200b:".encode()) == 2


def test_an_iteration_that_hangs_shows_its_lines_and_progress_is_told(log, monkeypatch):
    for name, value in {"SHOWN": 0, "SLOW": 0.1, "PROGRESS_INTERVAL": 0.1}.items():
        monkeypatch.setattr(logs, name, value)

    def work(ssis):
        print("waiting")
        deadline = time.monotonic() + 20
        while "waiting" not in log.lines and time.monotonic() < deadline:
            time.sleep(0.02)

    lines = log.run(loop("i", 1, work), total=9)
    assert lines[:2] == ["::group::i, iteration 1: i=0", "waiting"]
    assert lines[-1].startswith("Loop 'i': 1 of 9 iterations done, ")
    assert lines[-1].endswith(" left")
