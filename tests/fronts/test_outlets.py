"""A step in a body emits the asset events that it would as a task."""

import pytest
from airflow.models.asset import AssetEvent
from airflow.sdk import Asset, AssetAlias, Metadata, task
from airflow.sdk.exceptions import AirflowSkipException
from airflow.utils.session import create_session
from sqlalchemy import select

from airflow_ssis_provider import PackageVariable

pytestmark = pytest.mark.parametrize("bench", ["mapped", "operator"], indirect=True)


def events(bench):
    """Run the DAG, and give each event's extra by the last part of its asset's name."""
    bench.run()
    with create_session() as session:
        found = session.scalars(select(AssetEvent).where(AssetEvent.source_dag_id == bench.dag.dag_id))
        return {event.asset.name.rpartition(".")[2]: event.extra for event in found}


def asset(bench, name):
    return Asset(f"{bench.dag.dag_id}.{name}")


def skip(ssis):
    raise AirflowSkipException


def test_only_a_step_that_has_succeeded_emits(bench):
    def body():
        return [
            bench.fail("once", lambda ssis: ssis.i == 1, outlets=[asset(bench, "once")]),
            bench.fail("never", outlets=[asset(bench, "never")], trigger_rule="all_done"),
            bench.note("blocked", outlets=[asset(bench, "blocked")]),
            bench.step("skipped", skip, outlets=[asset(bench, "skipped")], trigger_rule="all_done"),
        ]

    bench.count("loop", 2, body, max_error_count=0)
    bench.count("empty", 0, lambda: bench.note("unused", outlets=[asset(bench, "unused")]))
    assert events(bench) == {"once": {}}


def test_extras_and_aliases_arrive(bench):
    direct, yielded, alias = asset(bench, "direct"), asset(bench, "yielded"), AssetAlias(bench.dag.dag_id)

    @task(outlets=[direct, alias])
    def write(ssis=None, outlet_events=None):
        outlet_events[direct].extra = {"last": ssis.i, f"pass {ssis.i}": True}
        outlet_events[alias].add(asset(bench, f"part{ssis.i}"), extra={"i": ssis.i})

    @task(outlets=[yielded])
    def generate():
        yield Metadata(yielded, {"rows": 3})

    bench.count("loop", 2, lambda: [write(), generate()])
    assert events(bench) == {
        "direct": {"last": 1, "pass 0": True, "pass 1": True},
        "part0": {"i": 0},
        "part1": {"i": 1},
        "yielded": {"rows": 3},
    }


def test_an_event_cannot_hold_a_secret(bench, monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_PLANTED", "s3cret-word")
    asset = Asset(f"{bench.dag.dag_id}.leaky")

    def tell(ssis=None, outlet_events=None):
        outlet_events[asset].extra["key"] = ssis.key

    secret = {"key": PackageVariable("planted", sensitive=True)}
    bench.count("loop", 1, lambda: task(tell, outlets=[asset])(), variables=secret)
    assert "a sensitive value" in bench.run("failed").error
