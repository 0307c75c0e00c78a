"""One execution of a node in this process, from a position to the next."""

from __future__ import annotations

import copy
import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from airflow_ssis_provider.engine.databases import Databases
from airflow_ssis_provider.engine.earlier_failures import EarlierFailures
from airflow_ssis_provider.engine.host import Host
from airflow_ssis_provider.engine.interrupts import Interrupts, SaveFailed, saving
from airflow_ssis_provider.engine.notes import Note
from airflow_ssis_provider.engine.observer import Observer
from airflow_ssis_provider.engine.outcome import Failure, Iteration, Outcome
from airflow_ssis_provider.engine.position import Frame, Position
from airflow_ssis_provider.engine.values import Values
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.expressions import TIME_ZONE
from airflow_ssis_provider.model.nodes import Status, Step

if TYPE_CHECKING:
    from airflow_ssis_provider.engine.context import CompileContext
    from airflow_ssis_provider.engine.executable import Executable
    from airflow_ssis_provider.engine.exposures import Exposures
    from airflow_ssis_provider.engine.ledger import Ledger
    from airflow_ssis_provider.engine.loop import LoopExecutable
    from airflow_ssis_provider.model.recordset import Recordset

AT_RISK = 0.2  # the seconds of quick steps that a kill may repeat
LONG_WAIT = 30.0
_SAVE_INTERVAL = 1.0  # when nothing is at risk
_SAVE_SHARE = 0.05  # a large position is saved less often, so that saving takes no more than this share of the time


class Paused(BaseException):
    """The run has reached the iteration at which it was told to hand over."""


class Suspended(BaseException):
    """The run has a long wait ahead, and can be taken up again at ``wake_at``."""

    def __init__(self, wake_at: float) -> None:
        super().__init__(wake_at)
        self.wake_at = wake_at


class Run:
    """
    The state that steps and containers share while they run.

    :param root: the node to run
    :param position: where to start
    :param save: stores a position; without it the run never suspends
    """

    def __init__(
        self,
        root: Executable,
        host: Host,
        position: Position | None = None,
        *,
        save: Callable[[Position], None] | None = None,
        observers: Iterable[Observer] = (),
        interrupts: Interrupts | None = None,
    ) -> None:
        self.root = root
        self.host = host
        self.values = Values(root.ctx.scope.by_key, host.secret)
        self.values.tracks = not isinstance(root.node, Step)
        self.restore(position or Position())
        self.ledger: Ledger | None = None
        self.exposures: Exposures | None = None
        self.replay: Recordset | None = None  # the ``failed_items`` of another run, for a root loop to run instead
        self.earlier: EarlierFailures | None = None  # likewise for a root loop
        self.observers = list(observers)
        self.interrupts = interrupts or Interrupts()
        self.databases = Databases(self)
        self.helpers: dict[type, Any] = {}  # what steps keep open between passes; each is closed when the run ends
        self.loops: list[tuple[LoopExecutable, Frame]] = []
        self.pause_at: int | None = None
        self.atomic = 0  # above 0 where no position is valid, as within a transaction
        self.shielded = False
        self.at_risk = False  # a kill would repeat a step that may have had an effect
        self.owed = False  # and it is no quick one, so the position must be secured before the next starts
        self.error_ahead: tuple[CompileContext, StepError] | None = None  # of a write that was sent before its turn
        self.seconds_ahead = 0.0  # what each such write took
        self.left_out = False  # the root counts as disabled
        self.final_try = True  # until then a failure of the root is left to be retried, not forced into success
        self.try_number = 1  # of the task
        self.clears = ""  # changes when someone clears the task, but not when it is retried
        self._save = save
        self._save_at = self._routine_save_at = time.monotonic() + _SAVE_INTERVAL
        self._save_seconds = math.inf

    def restore(self, position: Position) -> None:
        self.frames = position.frames
        self.outputs = position.outputs
        self.notes = position.notes
        self.outcome = position.outcome
        self.commits = position.commits
        self.stamp = position.stamp
        self.under_way = position.under_way
        self.skips = position.skips
        self.values.clear()
        self.values.update(position.values, **{TIME_ZONE: self.host.time_zone})
        self.values.written, self.values.conflicts = position.written, position.conflicts

    def execute(self, pause_at: int | None = None) -> Outcome | None:
        """
        Run to the end, or return None once a root loop is about to start the iteration with index ``pause_at``.

        A position at which the node had failed is taken up at the steps that failed.
        """
        if self.outcome and self.outcome.status is not Status.FAILURE:
            return self.outcome
        if self.outcome:
            self.root.reopen(self, self.frames, self.outcome)
        self.outcome, self.pause_at = None, pause_at
        self.values.learn_secrets()
        try:
            self.outcome = self.root.execute(self, self.frames)
        except Paused:
            return None
        finally:
            self.databases.close()
            while self.helpers:
                self.helpers.popitem()[1].close()
        return self.outcome

    def trial(self) -> Run:
        """Copy, for a dry run that must leave the variables as they are."""
        twin = copy.copy(self)
        twin.values = self.values.scratch()
        return twin

    def position(self) -> Position:
        return Position(
            frames=self.frames,
            values=self.values.stored(),
            written=self.values.written,
            conflicts=self.values.conflicts,
            outputs=self.outputs,
            notes=self.notes,
            outcome=self.outcome,
            commits=self.commits,
            skips=self.skips,
            stamp=self.stamp,
            under_way=self.under_way,
        )

    def checkpoint(self) -> None:
        """Mark a point between two pieces of work: stop here if asked to, and save if it is time."""
        if self.interrupts.pending and not self.shielded:
            raise self.interrupts.pending
        if time.monotonic() >= self._save_at:
            self.save()

    def save(self) -> None:
        if self.atomic or not self._save:
            return
        began = time.monotonic()
        self.prepare_save()
        self.stamp = uuid4().hex
        with saving():
            self._save(position := self.position())
        self.values.edited.clear()
        if self.ledger:
            self.ledger.saved(position)
        for observer in self.observers:
            observer.saved(self)
        self._save_seconds = time.monotonic() - began
        self._routine_save_at = time.monotonic() + max(_SAVE_INTERVAL, self._save_seconds / _SAVE_SHARE)
        self.secured()

    def postpone_saves(self) -> None:
        """Save nothing until some work needs it."""
        self._save_at = self._routine_save_at = math.inf

    def prepare_save(self) -> None:
        """Raise SaveFailed if the position may not be saved."""
        if self.ledger:
            self.ledger.check_held()

    def flush(self) -> None:
        """Call it before anything outside a database can depend on what has been committed there."""
        try:
            if self.ledger:
                self.ledger.flush()
        except SaveFailed:
            if not self.shielded:  # a handler must be able to report the outage
                raise

    def secure(self) -> None:
        """Record the position, in a commit marker if there is one."""
        if self.atomic:
            self.flush()
        elif not (self.ledger and self.ledger.secure()):
            self.save()

    def secured(self, spent: float = 0) -> None:
        """:param spent: the seconds that large markers have taken, which a save would make small again"""
        self.at_risk = self.owed = False
        if self.exposures:
            self.exposures.reset()
        self._save_at = 0 if spent > self._save_seconds else self._routine_save_at

    def expose(self, ctx: CompileContext, *, part: int = 0, in_transaction: bool = False) -> None:
        """
        Announce work that no marker covers, so that a kill repeats only that, and the next try can name it.

        :param part: tells the statements of one step apart
        :param in_transaction: the step has a transaction of its own open
        """
        if not (self.ledger and ctx.marks):
            return
        if self.atomic or in_transaction:
            self.flush()
            with suppress(SaveFailed) if self.shielded else nullcontext():
                if self.exposures:
                    self.exposures.note(self, ctx, part)
            self.owed = True
            return
        self.under_way = Failure(ctx.path, "the task was killed there, so it may have run twice", self.iterations())
        try:
            self.secure()
        finally:
            self.under_way = None
        self.owed = True

    def risk(self) -> None:
        """Announce work that a kill may repeat, as long as there is little of it."""
        if not self.at_risk:
            self.at_risk, self._save_at = True, min(self._save_at, time.monotonic() + AT_RISK)

    def wait(self, note: Note[float], ctx: CompileContext, seconds: float) -> None:
        """Wait, off the worker if it is for long. The note lets a later process wait only for what remains."""
        wake_at = note.setdefault(self, ctx, time.time() + seconds)
        remaining = wake_at - time.time()
        if (
            remaining > LONG_WAIT
            and self._save
            and not (self.atomic or self.shielded or self.root.ctx.needs_one_process)
        ):
            raise Suspended(wake_at)
        if remaining > AT_RISK:
            self.save()
        self.interrupts.call(time.sleep, max(remaining, 0))
        note.pop(self, ctx)

    @contextmanager
    def shield(self, *, atomic: bool) -> Iterator[None]:
        """Run an event handler, which a request to stop does not cut short between its steps."""
        shielded, self.shielded = self.shielded, True
        self.atomic += atomic
        try:
            yield
        finally:
            self.atomic -= atomic
            self.shielded = shielded

    def hide(self, text: str) -> str:
        """Mask every secret in text that people will see."""
        return self.host.redact(self.values.secrets.mask(text))

    def iterations(self) -> tuple[Iteration, ...]:
        return tuple(loop.iteration(self, frame) for loop, frame in self.loops)
