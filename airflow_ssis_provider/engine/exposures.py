"""Work that no rollback takes back, done where the position cannot be recorded, as within a transaction."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol

from airflow_ssis_provider.engine.effects import Reach
from airflow_ssis_provider.engine.interrupts import saving
from airflow_ssis_provider.engine.outcome import Failure
from airflow_ssis_provider.exceptions import StepError

if TYPE_CHECKING:
    from airflow_ssis_provider.engine.context import CompileContext
    from airflow_ssis_provider.engine.position import Position
    from airflow_ssis_provider.engine.run import Run

_AGAIN = "the task was cut short before its work was on record, so it may have run twice"


class Records(Protocol):
    def get(self, key: str) -> Any: ...

    def put(self, key: str, record: Any) -> None: ...


class Exposures:
    """
    Such work runs again with its transaction; it cannot be left out, as it may rest on rows that were rolled back.

    So the next try names one piece of it, and stops to ask if there were more. That takes at most three records.
    """

    def __init__(self, records: Records, key: str) -> None:
        self._records, self._key = records, key
        self._first: tuple[Failure, int] | None = None  # of the work that counts
        self._noted: Failure | None = None  # it is ``permanent`` if more such work has followed
        self.cut_short: Failure | None = None

    def reset(self) -> None:
        """Call it once the position has been recorded."""
        self._first = self._noted = self.cut_short = None

    def note(self, run: Run, ctx: CompileContext, part: int) -> None:
        """:param part: tells the statements of one step apart"""
        # A function must run again to set its variables, and a handler answers the events of the new try.
        counts = ctx.reach is not Reach.PYTHON and not run.shielded
        if not run.stamp or (self._noted and (self._noted.permanent or not counts)):
            return
        work = Failure(ctx.path, _AGAIN, run.iterations())
        if self._first == (work, part):
            return
        if self._first:
            work = replace(self._first[0], detail=ctx.path, permanent=True)
        elif counts:
            self._first = work, part
        self._noted = work
        with saving():
            self._records.put(self._key, [run.stamp, run.commits, work])

    def rolled_back(self) -> None:
        """Call it when a request to stop has ended a transaction."""
        self.cut_short = self._noted

    def recover(self, position: Position) -> None:
        """Put into a position the work that has begun since it was recorded."""
        stamp, commits, work = self._records.get(self._key) or ("", 0, None)
        if work and stamp == position.stamp and commits >= position.commits:
            position.under_way = work


def check_repeat(run: Run) -> None:
    """Raise, but only once, if going on would repeat more than one piece of work."""
    if (work := run.under_way) and work.permanent:
        run.under_way = replace(work, permanent=False)
        run.save()
        problem = (
            "the task was cut short in a transaction, whose rollback has not undone this step's work, nor what "
            f"{work.detail!r} and any such step did after it; they would run again. Undo that work unless it is "
            "safe to repeat, and then clear the task"
        )
        raise StepError(str(replace(work, message=problem)), permanent=True)
