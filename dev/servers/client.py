"""As much of Airflow's REST API as it takes to drive DAG runs."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import quote
from uuid import uuid4

import httpx

from dev.servers.process import tail, wait_until

Json = dict[str, Any]

POLL_INTERVAL = 0.5  # Asking more often slows the run on a small machine.
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)


class RunError(Exception):
    """A DAG did not parse, or its run did not end as expected."""


class Client:
    """
    A signed-in user of one Airflow, which may be too busy to answer.

    A request that times out, loses its connection or gets a 5xx is sent again, unless it may have changed something.

    :param timeout: the seconds to wait for one answer
    :param patience: the seconds to keep trying, after which the last ``httpx.HTTPError`` is raised
    """

    def __init__(self, url: str, user: str, password: str, *, timeout: float = 60, patience: float = 300) -> None:
        self._patience = patience
        # Without keep-alive, no request meets a connection that a restart or an idle time-out has closed.
        limits = httpx.Limits(max_keepalive_connections=0)
        self.http = httpx.Client(base_url=f"{url}/api/v2", timeout=timeout, limits=limits, trust_env=False)
        login = {"username": user, "password": password}  # It signs a token, and stores nothing.
        self.token = self._persist(lambda: self._send("POST", f"{url}/auth/token", json=login))["access_token"]
        self.http.headers["Authorization"] = f"Bearer {self.token}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.http.close()

    def get(self, path: str, **query: Any) -> Any:
        return self._persist(lambda: self._send("GET", path, params=query))

    def find(self, path: str) -> Any:
        """Return None if there is no such thing."""
        try:
            return self.get(path)
        except httpx.HTTPStatusError as error:
            if error.response.status_code != httpx.codes.NOT_FOUND:
                raise
            return None

    def request(self, method: str, path: str, **body: Any) -> Any:
        """Change something, at most once."""
        return self._persist(lambda: self._send(method, path, json=body), lambda error: isinstance(error, _NEVER_SENT))

    def get_all(self, path: str, key: str, **query: Any) -> list[Json]:
        """Read every page of a collection, whose items stand under ``key``."""
        items: list[Json] = []
        while True:
            page = self.get(path, limit=100, offset=len(items), **query)
            items += page[key]
            if not page[key] or len(items) >= page["total_entries"]:
                return items

    def import_errors(self) -> dict[str, str]:
        return {error["filename"]: error["stack_trace"] for error in self.get_all("/importErrors", "import_errors")}

    def wait_for_dag(self, dag_id: str, timeout: float = 60) -> None:
        """Wait until the DAG is parsed. A broken file ends the wait early only if it is named after the DAG."""

        def settled() -> bool:
            return parsed() or f"{dag_id}.py" in self.import_errors()

        def parsed() -> bool:
            dag = self.find(f"/dags/{dag_id}")
            return dag is not None and not dag["is_stale"]

        with suppress(TimeoutError):
            wait_until(settled, dag_id, timeout, POLL_INTERVAL)
        if not parsed():
            errors = [f"--- {file}\n{trace}" for file, trace in self.import_errors().items()]
            raise RunError("\n".join([f"DAG {dag_id} was not parsed", *errors]))

    def trigger(self, dag_id: str, conf: Mapping[str, object] | None = None, **body: Any) -> "Run":
        """Wait for the DAG, unpause it and start a run."""
        self.wait_for_dag(dag_id)
        self._persist(lambda: self._send("PATCH", f"/dags/{dag_id}", json={"is_paused": False}))
        body = {"dag_run_id": f"run_{uuid4().hex[:8]}", "logical_date": None, "conf": conf or {}, **body}
        run = Run(self, dag_id, body["dag_run_id"])
        self._persist(lambda: self._create(run, body), lambda error: _status(error) >= 500)
        return run

    def _create(self, run: "Run", body: Json) -> None:
        """We have named the run, so we can look whether a request that went wrong has made it."""
        try:
            self.request("POST", f"/dags/{run.dag_id}/dagRuns", **body)
        except httpx.HTTPError as error:
            if not _is_busy(error) or isinstance(error, _NEVER_SENT):
                raise
            # A server that has not answered may still be at work on it.
            with suppress(TimeoutError):
                patience = 0 if _status(error) else self._patience
                wait_until(lambda: self.find(run.path), run.run_id, patience, POLL_INTERVAL)
                return
            raise

    def _send(self, method: str, path: str, **options: Any) -> Any:
        return _json(self.http.request(method, path, **options))

    def _persist(self, attempt: Callable[[], Any], is_safe: Callable[[Exception], bool] = lambda error: True) -> Any:
        deadline = time.monotonic() + self._patience
        while True:
            try:
                return attempt()
            except httpx.HTTPError as error:
                if not (_is_busy(error) and is_safe(error)) or time.monotonic() > deadline:
                    raise
            time.sleep(POLL_INTERVAL)


@dataclass(frozen=True)
class Run:
    """One DAG run."""

    api: Client
    dag_id: str
    run_id: str

    @property
    def path(self) -> str:
        return f"/dags/{self.dag_id}/dagRuns/{quote(self.run_id, safe='')}"

    def details(self) -> Json:
        return dict(self.api.get(self.path))

    def wait(self, expect: str | None = "success", timeout: float = 180) -> Self:
        """Wait for the end. Raise with a report unless the state is ``expect``; None accepts either end."""
        with suppress(TimeoutError):
            wait_until(lambda: self.details()["state"] in ("success", "failed"), self.run_id, timeout, POLL_INTERVAL)
        state = self.details()["state"]
        if state not in ([expect] if expect else ["success", "failed"]):
            raise RunError(f"Run {self.run_id} of {self.dag_id} is {state}, not {expect or 'over'}\n{self.report()}")
        return self

    def task_instances(self, task_id: str | None = None) -> list[Json]:
        """List the instances, by task, then by pass of a ``.loop()``, then by map index."""
        found = self.api.get_all(f"{self.path}/taskInstances", "task_instances", order_by="id")
        wanted = (ti for ti in found if task_id in (None, ti["task_id"]))
        return sorted(wanted, key=_order)

    def states(self, task_id: str) -> list[str | None]:
        return [ti["state"] for ti in self.task_instances(task_id)]

    def xcom(self, task_id: str, key: str = "return_value", map_index: int = -1) -> Any:
        """Return the value as it is stored."""
        path = f"{self.path}/taskInstances/{task_id}/xcomEntries/{quote(key, safe='')}"
        return self.api.get(path, map_index=map_index, stringify=False)["value"]

    def log(self, task_id: str, map_index: int = -1, try_number: int | None = None) -> str:
        """Return the log of one try, by default the latest. In a ``.loop()``, this is every pass's in turn."""
        instances = [ti for ti in self.task_instances(task_id) if ti["map_index"] == map_index]
        if not instances:
            raise LookupError(f"{task_id} has no instance with map index {map_index}")
        return "\n".join(self._log(ti, try_number) for ti in instances)

    def clear(self, *tasks: str | tuple[str, int], only_failed: bool = False, **options: Any) -> None:
        """Clear tasks, or (task, map index) pairs, or with none of them every task instance."""
        body = {"dag_run_id": self.run_id, "task_ids": tasks or None, "only_failed": only_failed, **options}
        self.api.request("POST", f"/dags/{self.dag_id}/clearTaskInstances", dry_run=False, **body)

    def clear_run(self, *, only_failed: bool = False, **options: Any) -> None:
        """Clear the run itself, which Airflow does not treat like clearing its task instances."""
        self.api.request("POST", f"{self.path}/clear", dry_run=False, only_failed=only_failed, **options)

    def mark(self, task_id: str, state: str, map_index: int | None = None, **options: Any) -> None:
        index = "" if map_index is None else f"/{map_index}"
        self.api.request("PATCH", f"{self.path}/taskInstances/{task_id}{index}", new_state=state, **options)

    def report(self) -> str:
        """Describe every task's state, and end with the logs of the first few that are in trouble."""
        instances = self.task_instances()
        lines = [f"{_name(ti)}: {ti['state']} (try {ti['try_number']})" for ti in instances]
        troubled = [ti for ti in instances if ti["state"] in ("failed", "up_for_retry", "running")]
        lines += [f"--- {_name(ti)}\n{tail(self._log(ti))}" for ti in troubled[:3]]
        return "\n".join(lines)

    def _log(self, ti: Json, try_number: int | None = None) -> str:
        path = f"{self.path}/taskInstances/{ti['task_id']}/logs/{try_number or ti['try_number']}"
        place = {key: ti[key] for key in ("map_index", "region_id", "region_index") if ti.get(key) is not None}
        return "\n".join(map(_log_line, self.api.get(path, full_content=True, **place)["content"]))


def _json(response: httpx.Response) -> Any:
    try:
        response.raise_for_status()
    except httpx.HTTPStatusError as error:
        error.add_note(response.text)
        raise
    return response.json() if response.content else None


def _status(error: Exception) -> int:
    """Return 0 if there was no answer."""
    return error.response.status_code if isinstance(error, httpx.HTTPStatusError) else 0


def _is_busy(error: Exception) -> bool:
    return isinstance(error, httpx.TransportError) or _status(error) >= 500


def _order(ti: Json) -> tuple[str, int, int]:
    return ti["task_id"], (ti.get("loop_iteration") or {}).get("iteration", 0), ti["map_index"]


def _name(ti: Json) -> str:
    return f"{ti['task_id']}[{ti['map_index']}]" if ti["map_index"] >= 0 else str(ti["task_id"])


def _log_line(record: Json) -> str:
    """Airflow keeps a traceback apart from the message, as data."""
    lines = [record["event"]]
    for error in record.get("error_detail") or []:
        lines += [f"  {frame['filename']}:{frame['lineno']} in {frame['name']}" for frame in error["frames"]]
        lines.append(f"{error['exc_type']}: {error['exc_value']}")
    return "\n".join(lines)
