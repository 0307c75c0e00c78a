"""Runs the engine in a task so that, however the task ends, the next try can go on from there."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from airflow.sdk import conf
from airflow.sdk.exceptions import AirflowFailException

from airflow_ssis_provider.engine.executable import Executable
from airflow_ssis_provider.engine.exposures import Exposures, check_repeat
from airflow_ssis_provider.engine.interrupts import SaveFailed
from airflow_ssis_provider.engine.ledger import Ledger
from airflow_ssis_provider.engine.position import Position
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.engine.sequence import walk
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.model.nodes import Call, Loop, Step
from airflow_ssis_provider.runtime import skips
from airflow_ssis_provider.runtime.held_lines import defuse
from airflow_ssis_provider.runtime.other_runs import Instance
from airflow_ssis_provider.runtime.progress import Progress, succeeded
from airflow_ssis_provider.runtime.store import Store
from airflow_ssis_provider.runtime.task_host import TaskHost
from airflow_ssis_provider.runtime.task_state import POSITION

log = logging.getLogger(__name__)


class Checkpointer:
    """
    One run, with its ``Progress`` under one key of a store.

    :param base: a digest of what the work starts from
    :param ancestors: as in ``Progress``
    """

    def __init__(
        self,
        task: TaskHost,
        store: Store,
        key: str,
        base: str,
        position: Position,
        root: Executable,
        ancestors: dict[str, str] | None = None,
    ) -> None:
        self._task, self._store, self._key, self._base, stamp = task, store, key, base, str(task.ti.id)
        origin, inherits = task.origin if task.package.persists else None, key == POSITION and bool(task.upstream)
        self._progress = partial(
            Progress, base=base, stamp=stamp, origin=origin, inherits=inherits, ancestors=ancestors
        )
        self.run: Run = task.new_run(position, self._save, root)
        self._behind = False  # a commit marker may be later than the run's position
        self.kept = False  # whether the store has the position at which the task's work ended
        # A marker may be left from before the loop was given exactly_once=False.
        tables = [] if task.is_first_start or task.own_work else store.get(f"{key}_markers") or []
        if tables or (task.own_work is None and _needs_markers(root)):
            instance = Instance(task.ti.run_id, task.ti.task_id, task.map_index).marker_key(task.ti.dag_id)
            keep_tables = partial(store.put, f"{key}_markers")
            self.run.ledger = Ledger(self.run, instance, stamp, store, tables, keep_tables)
            self.run.exposures = Exposures(store, f"{key}_exposed")

    @contextmanager
    def running(self) -> Iterator[Run]:
        with self._task.running(self.run, self._cut_short):
            yield self.run

    def take_over(self, earlier: Progress | None) -> None:
        """
        Shut out the last try, and record that this one has begun. Call it before the first step.

        :param earlier: what the last try left, if the run is at its position
        """
        task, run = self._task, self.run
        if earlier and not earlier.exact:
            self._behind = True
            self.outlast_last_try()
            if run.ledger:
                run.ledger.recover(self._base)
            self._behind = False
        try:
            check_repeat(run)
        except StepError as error:
            raise AirflowFailException(defuse(str(error))) from None
        if earlier and not earlier.done:
            earlier.announce(run)
        with skips.taking_skips(task, run):
            run.save()
        task.repeated, run.under_way = run.under_way, None

    def outlast_last_try(self) -> None:
        """A try that has only been marked as failed lives until its next heartbeat."""
        if not self._task.is_dag_test:
            self.run.interrupts.call(time.sleep, conf.getfloat("workers", "min_heartbeat_interval") + 1)

    def keep(self, *, handover: str = "") -> Progress:
        """Record how the task's work has ended."""
        position, run = self.run.position(), self.run
        done = succeeded(position)
        wake_at = None if done else self._task.retry_at()
        progress = self._progress(position, exact=True, done=done, handover=handover, wake_at=wake_at)
        try:
            run.prepare_save()
        except SaveFailed as error:
            if done:
                raise
            log.warning("The position is not saved, as %s", error)
            return progress
        self._store.save(self._key, progress)
        self.kept = True
        if run.ledger:
            run.ledger.release()
        return progress

    def _save(self, position: Position) -> None:
        self._store.save(self._key, self._progress(position))

    def _cut_short(self, wake_at: float | None) -> None:
        if self._behind:
            return
        try:
            self.run.prepare_save()
        except SaveFailed:
            return  # the position may be ahead of the database, or behind it
        if self.run.exposures:
            self.run.under_way = self.run.under_way or self.run.exposures.cut_short
        self._store.distrust()
        self._store.save(self._key, self._progress(self.run.position(), exact=True, wake_at=wake_at))


def _needs_markers(root: Executable) -> bool:
    """A task outside any loop is as any other of Airflow's, and so is a stock one in ``mode="tasks"``."""
    if isinstance(root.node, Step):
        return bool(root.ctx.loop and root.ctx.marks and root.ctx.databases)
    loops = [each for each in walk(root) if isinstance(each.node, Loop | Call) or each.ctx.loop]
    return any(each.ctx.marks for each in loops)
