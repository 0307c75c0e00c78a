"""The things that go wrong. Each says whether it found something to strike."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from random import Random

import psutil

from dev.servers import Airflow, Database, Postgres, Run

_RUNNING = (
    "select dag_id, run_id, task_id, region_index, pid from task_instance where state = 'running' order by 1, 3, 4"
)
_WRITTEN = "select run_id, count(*) from effect join load on load.id = effect.load group by run_id"
_LOOPING = ("loop", "loop.iterations")
_HEAD_START = 10  # rows; an orphan or a task that is being stopped writes a few more


@dataclass(frozen=True)
class Victim:
    """A running task instance."""

    run: Run
    task_id: str
    map_index: int
    process: psutil.Process

    @property
    def name(self) -> str | tuple[str, int]:
        return self.task_id if self.map_index < 0 else (self.task_id, self.map_index)


@dataclass
class Faults:
    airflow: Airflow
    metadata: Postgres
    target: Postgres
    database: Database
    random: Random
    _written: dict[str, int] = field(default_factory=dict)

    def kill_task(self) -> bool:
        return self._signal(signal.SIGKILL)

    def terminate_task(self) -> bool:
        return self._signal(signal.SIGTERM)

    def kill_supervisor(self) -> bool:
        """The task lives on, with nobody to stop it."""
        return self._signal(signal.SIGKILL, supervisor=True, task=False)

    def kill_worker(self) -> bool:
        victim = self._victim()
        for name, component in self.airflow.components.items():
            if victim and name.startswith("worker") and victim.process in component.family():
                self.airflow.restart(name)
                return True
        return self._signal(signal.SIGKILL, supervisor=True)  # LocalExecutor's workers are the supervisors

    def kill_scheduler(self) -> bool:
        self.airflow.restart("scheduler")
        return True

    def crash_target_database(self) -> bool:
        self.target.restart(crash=True)
        return True

    def restart_metadata_database(self) -> bool:
        self.metadata.restart()
        return True

    def clear_running_task(self) -> bool:
        with self._held(self._victim()) as victim:
            if victim:
                victim.run.clear(victim.name, only_running=True)
        return bool(victim)

    def mark_failed_and_clear(self) -> bool:
        """The next try may start while the marked one is still alive."""
        with self._held(self._victim()) as victim:
            if victim is None or victim.task_id not in _LOOPING:
                return False
            victim.run.mark(victim.task_id, "failed", None if victim.map_index < 0 else victim.map_index)
        victim.run.clear(only_failed=True)
        return True

    def clear_finished_batch(self) -> bool:
        """That asks for it to run again, which only ``exactly_once=True`` declines."""
        victim = self._victim("once", "unmarked")
        if victim is None or victim.map_index < 1:
            return False
        victim.run.clear((victim.task_id, self.random.randrange(victim.map_index)))
        return True

    def clear_whole_run(self) -> bool:
        if victim := self._victim():
            victim.run.clear_run()
        return bool(victim)

    @contextmanager
    def _held(self, victim: Victim | None) -> Iterator[Victim | None]:
        """Keep a task from succeeding meanwhile: to clear one that has is to ask for a repeat."""
        with suppress(psutil.NoSuchProcess):
            if victim:
                victim.process.suspend()
        try:
            time.sleep(0.5 if victim else 0)  # its supervisor may be reporting already
            running = {pid for *_, pid in self.airflow.metadata.query(_RUNNING)}
            yield victim if victim and victim.process.pid in running else None
        finally:
            with suppress(psutil.NoSuchProcess):
                if victim:
                    victim.process.resume()

    def _signal(self, number: int, *, supervisor: bool = False, task: bool = True) -> bool:
        with suppress(psutil.NoSuchProcess):
            if (victim := self._victim()) and (parent := victim.process.parent()) and parent in self._ours():
                for process in [parent] * supervisor + [victim.process] * task:
                    process.send_signal(number)
                return True
        return False

    def _victim(self, *dag_ids: str) -> Victim | None:
        """Choose a running task, and nearly always one whose loop has moved on since it was last struck."""
        ours = {process.pid: process for process in self._ours()}
        found = [
            Victim(Run(self.airflow.api, dag_id, run_id), task_id, map_index, ours[pid])
            for dag_id, run_id, task_id, map_index, pid in self.airflow.metadata.query(_RUNNING)
            if pid in ours and dag_id in (dag_ids or [dag_id])
        ]
        written = dict(self.database.query(_WRITTEN))
        moving = [
            victim
            for victim in found
            if victim.task_id in _LOOPING
            and written.get(victim.run.run_id, 0) > self._written.get(victim.run.run_id, 0) + _HEAD_START
        ]
        if not (choices := found if self.random.random() < 0.03 else moving):
            return None
        victim = self.random.choice(choices)
        self._written[victim.run.run_id] = written.get(victim.run.run_id, 0)
        return victim

    def _ours(self) -> set[psutil.Process]:
        return set().union(*(component.family() for component in self.airflow.components.values()))


WEIGHTS = {
    Faults.kill_task: 20,
    Faults.kill_supervisor: 2,
    Faults.kill_worker: 2,
    Faults.terminate_task: 4,
    Faults.crash_target_database: 4,
    Faults.clear_running_task: 4,
    Faults.kill_scheduler: 1,
    Faults.mark_failed_and_clear: 2,
    Faults.restart_metadata_database: 1,
    Faults.clear_finished_batch: 1,
    Faults.clear_whole_run: 1,
}
