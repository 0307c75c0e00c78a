import time
from datetime import UTC, datetime, timedelta

import pytest

from airflow_ssis_provider.engine.run import Suspended
from airflow_ssis_provider.exceptions import DefinitionError
from airflow_ssis_provider.model.settings import Expr
from airflow_ssis_provider.steps.wait import Wait
from tests.steps.helpers import failure, perform
from tests.support import package, run_package, step


def test_a_short_wait_sleeps(monkeypatch):
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    monkeypatch.setattr(time, "time", lambda: 2e9)
    perform(Wait(duration=Expr("@n * 2")), n=3)
    perform(Wait(duration=timedelta(seconds=2)))
    perform(Wait(until="2001-01-01"))
    assert slept == [6, 2, 0]


def test_a_long_wait_frees_the_worker():
    with pytest.raises(Suspended) as suspended:
        run_package(package(step("wait", Wait(until="2100-01-01T06:00"))), save=lambda position: None)
    assert suspended.value.wake_at == pytest.approx(datetime(2100, 1, 1, 6, tzinfo=UTC).timestamp(), abs=60)


def test_a_timeout_forgets_the_wait():
    run = run_package(package(step("wait", Wait(duration=20), timeout=0.05)))
    assert "timeout" in run.outcome.cause.message
    assert not run.notes


def test_a_computed_duration_is_checked():
    assert "0 or more" in failure(Wait(duration=Expr("-1")))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give one of"),
        ({"duration": "soon"}, "duration must be"),
        ({"until": "noon"}, "until must be"),
        ({"duration": 1, "until": "2001-01-01"}, "give only one of"),
    ],
)
def test_mistakes_show_at_once(options, message):
    with pytest.raises(DefinitionError, match=message):
        perform(Wait(**options))
