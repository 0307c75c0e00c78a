"""The demo and its client, against an API that is too busy to answer."""

import time
from contextlib import ExitStack
from threading import Event

import httpx
import pytest

from dev.demo import Example, StoppedError, run_examples
from dev.servers import Client
from tests.loopback import serve

TROUBLES = ["stall", "drop", 503]
EXAMPLES = [Example(dag_id, "select 1", (1,), "{} row") for dag_id in "ab"]


class BusyAirflow:
    """Requests meet ``before[kind]`` in place of their work, and ``after[kind]`` in place of their answer."""

    def __init__(self):
        self.before, self.after, self.requests, self.runs = {}, {}, [], []
        self.states, self.healths, self.closing = [], [], Event()

    def answer(self, request):
        place = request.path.partition("?")[0].split("/")[-1]
        kind = f"{request.command} {'run' if place.startswith('run_') else place}"
        self.requests.append(kind)
        if self.before.get(kind):
            return self.fail(self.before[kind].pop(0))
        reply = self.work(kind, place, request.json)
        return self.fail(self.after[kind].pop(0)) if self.after.get(kind) else reply

    def work(self, kind, place, body):
        if kind == "POST dagRuns":
            self.runs.append(body["dag_run_id"])
        elif kind == "GET run":
            return (
                (200, {"state": self.states.pop(0) if self.states else "success"}) if place in self.runs else (404, {})
            )
        elif kind == "GET health":
            return 200, {"scheduler": {"status": self.healths.pop(0)}}
        return 200, {"access_token": "token", "is_stale": False}

    def fail(self, trouble):
        if trouble == "stall":
            self.closing.wait()
        return (trouble, {}) if isinstance(trouble, int) else None


@pytest.fixture
def airflow(monkeypatch):
    airflow = BusyAirflow()
    monkeypatch.setattr(time, "sleep", lambda seconds: airflow.closing.wait(0.01))
    with ExitStack() as stack:
        airflow.server = stack.enter_context(ExitStack())
        url = airflow.server.enter_context(serve(airflow.answer))
        stack.callback(airflow.closing.set)
        airflow.client = lambda patience=30: stack.enter_context(
            Client(url, "admin", "admin", timeout=0.25, patience=patience)
        )
        yield airflow


def results(api, database):
    return [str(result) for _, result in run_examples(api, database, EXAMPLES)]


@pytest.mark.parametrize("trouble", TROUBLES)
def test_the_demo_outlasts_trouble_at_every_request_and_starts_each_run_once(airflow, database, trouble):
    kinds = ["POST token", "GET a", "PATCH a", "POST dagRuns", "GET run", "GET health"]
    airflow.after = {kind: [trouble] for kind in kinds}
    airflow.states, airflow.healths = ["queued"] * 3, ["unhealthy", "unhealthy", "healthy"]
    assert results(airflow.client(), database) == ["1 row", "1 row"]
    assert (airflow.requests.count("POST dagRuns"), len(airflow.runs)) == (2, 2)
    assert not any(airflow.after.values())


@pytest.mark.parametrize("trouble", TROUBLES)
def test_a_change_that_may_have_been_made_is_not_sent_again(airflow, trouble):
    airflow.after = {"POST clear": [trouble]}
    with pytest.raises(httpx.HTTPError):
        airflow.client().request("POST", "/clear")
    assert airflow.requests.count("POST clear") == 1


def test_a_run_is_asked_for_again_once_the_server_has_failed_to_make_it(airflow):
    airflow.before = {"POST dagRuns": [500, 500]}
    assert [airflow.client().trigger("a").run_id] == airflow.runs


def test_a_refusal_is_final(airflow):
    airflow.before = {"GET pools": [403]}
    with pytest.raises(httpx.HTTPStatusError, match="403"):
        airflow.client().get("/pools")


def test_a_request_that_is_never_answered_fails_only_its_example(airflow, database):
    airflow.before = {"POST dagRuns": ["stall"]}
    first, second = results(airflow.client(patience=0.5), database)
    assert first.startswith("Airflow did not carry out POST /api/v2/dags/a/dagRuns: ReadTimeout")
    assert (second, airflow.requests.count("POST dagRuns")) == ("1 row", 2)


def test_a_scheduler_that_has_stopped_ends_the_demo(airflow, database, monkeypatch):
    monkeypatch.setattr("dev.demo.examples.SCHEDULER_PATIENCE", 0)
    airflow.states, airflow.healths = ["queued"], ["unhealthy"]
    with pytest.raises(StoppedError, match="scheduler"):
        results(airflow.client(), database)


def test_an_api_server_that_has_stopped_ends_the_demo(airflow, database):
    api = airflow.client(patience=0.5)
    airflow.server.close()
    with pytest.raises(StoppedError, match="API server"):
        results(api, database)
