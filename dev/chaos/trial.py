"""Keeps one run of each loop going while the faults strike, and checks each run when it ends."""

import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import cycle, groupby, islice
from pathlib import Path
from random import Random
from tempfile import mkdtemp
from typing import Any

import httpx

from dev.chaos.faults import WEIGHTS, Faults
from dev.servers import Airflow, Database, Postgres, Run

DAGS_FOLDER = Path(__file__).with_name("dags")
LOOPS = ["plain", "once", "unmarked", "quick", "mixed", "parallel", "nested", "do_while", "operator"]

# Airflow takes minutes to notice a death, unless it is told to hurry.
DEATHS = {
    "workers.min_heartbeat_interval": 2,
    "scheduler.task_instance_heartbeat_timeout": 20,
    "scheduler.task_instance_heartbeat_timeout_detection_interval": 2,
}
CONFIG = DEATHS | {
    "core.parallelism": 12,
    "scheduler.scheduler_heartbeat_sec": 2,
    "scheduler.scheduler_health_check_threshold": 10,
    "scheduler.orphaned_tasks_check_interval": 4,
    "scheduler.task_queued_timeout": 30,
}
_SCHEMA = (
    "create table load (id serial primary key, run_id text)",
    "create table effect (id serial primary key, load int, step text, item int, total int, "
    "session int default pg_backend_pid())",
    "create index on effect (load)",
)
_EFFECTS = "select step, item, total, session from effect where load = (select max(id) from load where run_id = ?)"
_PAUSE = 0.04  # in each step, so that there is time to strike
_PATIENCE = 300

Fault = Callable[[Faults], bool]
Effect = tuple[Any, ...]


@dataclass
class Report:
    faults: Counter[str] = field(default_factory=Counter)
    runs: Counter[str] = field(default_factory=Counter)
    repeats: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        lines = ["", "| Fault | Times |", "| --- | --- |"]
        lines += [f"| {name} | {count} |" for name, count in self.faults.most_common()]
        lines += ["", "| Loop | Runs | Steps that ran twice |", "| --- | --- | --- |"]
        lines += [f"| {name} | {count} | {self.repeats[name]} |" for name, count in sorted(self.runs.items())]
        verdict = f"{self.faults.total()} faults, {self.runs.total()} runs, {len(self.problems)} problems"
        return "\n".join([*lines, "", *self.problems, verdict])


class Trial:
    def __init__(self, faults: Faults) -> None:
        self.airflow, self.target = faults.airflow, faults.database
        self._faults, self._random = faults, faults.random
        self._expected: dict[str, list[Effect]] = {}
        self._report = Report()

    def run(self, loops: Sequence[str], faults: int | Sequence[Fault]) -> Report:
        """:param faults: the faults in order, or how many to draw"""
        for reference in [self.airflow.api.trigger(name) for name in loops]:
            self._expected[reference.dag_id] = [row[:3] for row in self._effects(reference.wait(timeout=_PATIENCE))]
        waiting = self._draw(faults) if isinstance(faults, int) else list(faults)
        running: dict[str, Run] = {}
        deadline = time.monotonic() + _PATIENCE
        while (waiting or running) and time.monotonic() < deadline:
            time.sleep(self._random.uniform(0.1, 0.7))
            self._revive()
            with suppress(httpx.HTTPError):  # the API fails for a moment after its database has restarted
                running = {name: run for name, run in running.items() if not self._has_ended(run)}
                for name in [name for name in loops if waiting and name not in running]:
                    running[name] = self.airflow.api.trigger(name, {"pause": _PAUSE})
                if fault := next((fault for fault in waiting[:6] if self._strike(fault)), None):
                    waiting.remove(fault)
                    deadline = time.monotonic() + _PATIENCE
        self._report.problems += [f"{run.dag_id} {run.run_id} is stuck:\n{run.report()}" for run in running.values()]
        # A marker stays if its task never runs again after a clear, or if the database is down as the task ends.
        excused = sum(self._report.faults[name] for name in ("clear whole run", "crash target database"))
        if self.target.query("select to_regclass('ssis_positions')")[0][0] and (left := self._left_over()) > excused:
            self._report.problems.append(f"ssis_positions still has {left} rows")
        if self._report.problems:
            kept = shutil.copytree(self.airflow.home.path, mkdtemp(prefix="ssis-chaos-"), dirs_exist_ok=True)
            print(f"The logs are kept in {kept}")
        return self._report

    def _draw(self, count: int) -> list[Fault]:
        deck: list[Fault] = [fault for fault, weight in WEIGHTS.items() for _ in range(weight)]
        self._random.shuffle(deck)
        return self._random.sample(list(islice(cycle(deck), count)), count)

    def _strike(self, fault: Fault) -> bool:
        # A fault that needs no victim would otherwise be spent while nothing is at stake.
        if not self.airflow.metadata.query("select 1 from task_instance where state = 'running' and task_id ~ 'loop'"):
            return False
        if struck := fault(self._faults):
            name = fault.__name__.replace("_", " ")
            self._report.faults[name] += 1
            print(f"{self._report.faults.total():4} {name}", flush=True)
        return struck

    def _revive(self) -> None:
        for name, component in self.airflow.components.items():
            if not component.alive:
                self.airflow.restart(name)

    def _has_ended(self, run: Run) -> bool:
        """Check a run that has succeeded, and do for one that has failed what an operator would."""
        state = run.details()["state"]
        if state == "failed":
            print(f"     {run.dag_id} has failed; clearing its failed tasks", flush=True)
            self._random.choice([run.clear, run.clear_run])(only_failed=True)
        elif state == "success":
            problems = list(self._compare(run))
            self._report.runs[run.dag_id] += 1
            self._report.problems += [f"{run.dag_id} {run.run_id}: {problem}" for problem in problems]
            print(f"     {run.dag_id} has ended: {'; '.join(problems) or 'correct'}", flush=True)
        return bool(state == "success")

    def _compare(self, run: Run) -> Iterator[str]:
        rows, expected = self._effects(run), self._expected[run.dag_id]
        firsts = list(dict.fromkeys(row[:3] for row in rows))
        if lost := set(expected) - set(firsts):
            yield f"{len(lost)} rows are lost, such as {min(lost)}"
        if wrong := set(firsts) - set(expected):
            yield f"{len(wrong)} rows are wrong, such as {min(wrong)}"
        if run.dag_id != "parallel":
            if firsts != expected:
                yield "the rows are out of order"
            sessions = [session for session, _ in groupby(row[3] for row in rows)]
            if len(sessions) != len(set(sessions)):
                yield "two tries have run at once"
        in_loop = [row[:3] for row in rows if row[0] != "after"]
        repeats = len(in_loop) - len(set(in_loop))
        self._report.repeats[run.dag_id] += repeats
        if repeats and run.dag_id != "unmarked":
            yield f"{repeats} rows are repeated"

    def _effects(self, run: Run) -> list[Effect]:
        return self.target.query(f"{_EFFECTS} order by id", run.run_id)

    def _left_over(self) -> int:
        return int(self.target.query("select count(*) from ssis_positions")[0][0])


@contextmanager
def open_trial(seed: int, workers: int = 0) -> Iterator[Trial]:
    """Start an Airflow and two database servers: one for its metadata, and one for the loops to write to."""
    with Postgres(fsync=False) as metadata, Postgres(fsync=False) as server:
        target = server.create_database()
        create_tables(target)
        options: dict[str, Any] = {"connections": {"target": target}, "config": CONFIG, "workers": workers}
        with Airflow(DAGS_FOLDER, metadata=metadata.create_database(), **options) as airflow:
            yield Trial(Faults(airflow, metadata, server, target, Random(seed)))


def create_tables(target: Database) -> None:
    for statement in _SCHEMA:
        target.query(statement)
