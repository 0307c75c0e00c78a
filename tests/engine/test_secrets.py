"""A secret reaches no stored position. tests/failures searches a real Airflow for one."""

from pathlib import Path

import pytest

from airflow_ssis_provider.model.nodes import Loop, Status
from airflow_ssis_provider.model.variables import PackageVariable
from airflow_ssis_provider.steps.enumerators.ado import ADOEnumerator
from airflow_ssis_provider.steps.loops.foreach import ForeachControl
from tests.engine.resuming import Tries
from tests.support import package, step

SECRET = "it's \\a s3cret/"


def attempt(monkeypatch, node, secret=SECRET):
    monkeypatch.setenv("AIRFLOW_VAR_PLANTED", secret)
    declared = {"password": PackageVariable("planted", sensitive=True), "text": ""}
    tries = Tries(package(node, variables=declared | {"short": {"inner": []}, "long": [0] * 2000}))
    return tries.next(), repr(tries.state)


def append_and_fail(ssis):
    ssis["long"].append(ssis["password"])
    raise ValueError


@pytest.mark.parametrize(
    "leak",
    [
        lambda ssis: ssis.__setitem__("text", f"pwd={ssis['password']}"),
        lambda ssis: ssis.__setitem__("text", repr(ssis["password"])),
        lambda ssis: ssis["short"].update({ssis["password"]: 1}),
        lambda ssis: ssis["short"]["inner"].append((ssis["password"],)),
        lambda ssis: ssis["short"].update(file=Path("/keys", ssis["password"], "a")),
        append_and_fail,
        lambda ssis: {"rows": [ssis["password"].encode()]},
        lambda ssis: f"never read through its variable: {SECRET}",
        lambda ssis: {}[ssis["password"]],
    ],
)
def test_a_step_cannot_store_a_secret(monkeypatch, leak):
    outcome, stored = attempt(monkeypatch, step("leak", leak))
    assert outcome.status is Status.FAILURE
    assert "s3cret" not in stored


def test_items_cannot_hold_a_secret(monkeypatch):
    control = ForeachControl(enumerator=ADOEnumerator(rows=[(1, "fine"), (2, SECRET)]))
    outcome, stored = attempt(monkeypatch, Loop(name="each", control=control, children=(step("use", lambda: None),)))
    assert "a sensitive value" in outcome.cause.message
    assert "s3cret" not in stored


def test_a_very_short_secret_is_not_found_in_innocent_text(monkeypatch):
    assert attempt(monkeypatch, step("fine", lambda: "a sandwich"), "sa")[0].status is Status.SUCCESS
    assert attempt(monkeypatch, step("leak", lambda: "sa"), "sa")[0].status is Status.FAILURE
