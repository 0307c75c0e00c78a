"""Runs the engine in a task so that, however the task ends, the next try can go on from there."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from airflow.sdk import conf
from airflow.sdk.exceptions import AirflowFailException

from airflow_ssis_provider.engine.executable import Executable
from airflow_ssis_provider.engine.ledger import Ledger
from airflow_ssis_provider.engine.position import Position
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import SsisError
from airflow_ssis_provider.runtime import skips
from airflow_ssis_provider.runtime.progress import Progress, succeeded
from airflow_ssis_provider.runtime.store import RowsGone, Store
from airflow_ssis_provider.runtime.task_host import TaskHost

log = logging.getLogger(__name__)


class Checkpointer:
    """
    One run, with its ``Progress`` under one key of a store.

    :param base: a digest of what the work starts from
    """

    def __init__(self, task: TaskHost, store: Store, key: str, base: str, position: Position, root: Executable) -> None:
        self._task, self._store, self._key, self._base, self._stamp = task, store, key, base, str(task.ti.id)
        self._origin = task.origin if task.package.persists else None
        self.run: Run = task.new_run(position, self._save, root)
        instance = "/".join([task.ti.dag_id, task.ti.run_id, task.ti.task_id, str(task.map_index)])
        self._ledger = Ledger(instance, self._stamp, base, store)

    @contextmanager
    def running(self) -> Iterator[Run]:
        with self._task.running(self.run, self._cut_short):
            yield self.run

    def take_over(self, earlier: Progress | None, end: int | None = None) -> None:
        """
        Shut out the last try, and record that this one has begun. Call it before the first step.

        :param earlier: what the last try left, if the run is at its position
        :param end: the index at which the task's iterations end, if it is known
        """
        task, run = self._task, self.run
        if earlier and not earlier.exact:
            self.outlast_last_try()
        if task.is_first_start and run.root.ctx.ledgers:
            self._ledger.release(run)  # a deleted run with the same id may have left it
        try:
            self._ledger.claim(run)
        except RowsGone:
            self._ledger.release(run)
            raise AirflowFailException(
                f"{run.root.ctx.title} has committed some iterations, but its items were discarded with the task's "
                "state, so it cannot resume. If you clear it again, it will start from the top."
            ) from None
        if earlier and not earlier.done:
            earlier.announce(run, end)
        with skips.taking_skips(task, run):
            run.save()

    def outlast_last_try(self) -> None:
        """A try that has only been marked as failed lives until its next heartbeat."""
        if not self._task.is_dag_test:
            self.run.interrupts.call(time.sleep, conf.getfloat("workers", "min_heartbeat_interval") + 1)

    def keep(self, *, handover: str = "") -> Progress:
        """Record how the task's work has ended."""
        position, run = self.run.position(), self.run
        done = succeeded(position)
        wake_at = None if done else self._task.retry_at()
        progress = Progress(position, self._base, self._stamp, True, done, handover, wake_at, self._origin)
        self._store.put(self._key, progress)
        if run.ledger:
            try:
                run.ledger.release(run)
            except SsisError as error:
                if done:
                    raise  # the next try has only this left to do
                log.warning("The row that exactly_once keeps for this task stays until its next try: %s", error)
        return progress

    def _save(self, position: Position) -> None:
        self._store.put(self._key, Progress(position, self._base, self._stamp, origin=self._origin))

    def _cut_short(self, wake_at: float | None) -> None:
        self._store.distrust()
        progress = Progress(
            self.run.position(), self._base, self._stamp, exact=True, wake_at=wake_at, origin=self._origin
        )
        self._store.put(self._key, progress)
