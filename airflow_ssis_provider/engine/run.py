"""One execution of a node in this process, from a position to the next."""

from __future__ import annotations

import copy
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from airflow_ssis_provider.engine.databases import Databases
from airflow_ssis_provider.engine.earlier_failures import EarlierFailures
from airflow_ssis_provider.engine.host import Host
from airflow_ssis_provider.engine.interrupts import Interrupts, SaveFailed
from airflow_ssis_provider.engine.notes import Note
from airflow_ssis_provider.engine.observer import Observer
from airflow_ssis_provider.engine.outcome import Iteration, Outcome
from airflow_ssis_provider.engine.position import Frame, Position
from airflow_ssis_provider.engine.values import Values
from airflow_ssis_provider.expressions import TIME_ZONE
from airflow_ssis_provider.model.nodes import Status, Step

if TYPE_CHECKING:
    from airflow_ssis_provider.engine.context import CompileContext
    from airflow_ssis_provider.engine.executable import Executable
    from airflow_ssis_provider.engine.ledger import Ledger
    from airflow_ssis_provider.engine.loop import LoopExecutable
    from airflow_ssis_provider.model.recordset import Recordset

SAVE_INTERVAL = 0.25
LONG_WAIT = 30.0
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
        self.replay: Recordset | None = None  # the ``failed_items`` of another run, for a root loop to run instead
        self.earlier: EarlierFailures | None = None  # likewise for a root loop
        self.observers = list(observers)
        self.interrupts = interrupts or Interrupts()
        self.databases = Databases(self)
        self.loops: list[tuple[LoopExecutable, Frame]] = []
        self.pause_at: int | None = None
        self.atomic = 0  # above 0 within a transaction or an event handler, where no position is valid
        self.shielded = False
        self.unsaved = False
        self.left_out = False  # the root counts as disabled
        self.final_try = True  # until then a failure of the root is left to be retried, not forced into success
        self.clears = ""  # changes when someone clears the task, but not when it is retried
        self._save = save
        self._save_at = time.monotonic() + SAVE_INTERVAL
        self._last_save = (time.monotonic(), sys.maxsize)

    def restore(self, position: Position) -> None:
        self.frames = position.frames
        self.outputs = position.outputs
        self.notes = position.notes
        self.outcome = position.outcome
        self.commits = position.commits
        self.horizon = position.horizon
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
            horizon=self.horizon,
            skips=self.skips,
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
        began, (then, earlier) = time.monotonic(), self._last_save
        index = frame.index if (frame := self.frames.get(self.root.name)) else 0
        # Twice the iterations that the next interval should hold, so that the horizon seldom forces a save.
        self.horizon = index + 2 + int(2 * max(index - earlier, 0) * max(self._save_at - then, 0) / (began - then or 1))
        try:
            self._save(self.position())
        except Exception as error:
            raise SaveFailed(f"the position could not be saved: {error}") from error
        for observer in self.observers:
            observer.saved(self)
        ended = time.monotonic()
        self.unsaved, self._last_save = False, (ended, index)
        self._save_at = ended + max(SAVE_INTERVAL, (ended - began) / _SAVE_SHARE)

    def wait(self, note: Note[float], ctx: CompileContext, seconds: float) -> None:
        """Wait, off the worker if it is for long. The note lets a later process wait only for what remains."""
        wake_at = note.setdefault(self, ctx, time.time() + seconds)
        remaining = wake_at - time.time()
        if remaining > LONG_WAIT and self._save and not self.atomic and not self.root.ctx.needs_one_process:
            raise Suspended(wake_at)
        if remaining > SAVE_INTERVAL:
            self.save()
        self.interrupts.call(time.sleep, max(remaining, 0))
        note.pop(self, ctx)

    @contextmanager
    def shield(self) -> Iterator[None]:
        """Run an event handler, which a request to stop does not cut short between its steps."""
        shielded, self.shielded = self.shielded, True
        self.atomic += 1
        try:
            yield
        finally:
            self.atomic -= 1
            self.shielded = shielded

    def hide(self, text: str) -> str:
        """Mask every secret in text that people will see."""
        return self.host.redact(self.values.secrets.mask(text))

    def iterations(self) -> tuple[Iteration, ...]:
        return tuple(loop.iteration(self, frame) for loop, frame in self.loops)
