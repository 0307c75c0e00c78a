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
        self._named = self._several = False

    def reset(self) -> None:
        """Call it once the position has been recorded."""
        self._first, self._named, self._several = None, False, False

    def note(self, run: Run, ctx: CompileContext, part: int) -> None:
        """:param part: tells the statements of one step apart"""
        # A function must run again to set its variables, and a handler answers the events of the new try.
        counts = ctx.reach is not Reach.PYTHON and not run.shielded
        if not run.stamp or self._several or (self._named and not counts):
            return
        work = Failure(ctx.path, _AGAIN, run.iterations())
        if self._first == (work, part):
            return
        if self._first:
            work, self._several = replace(self._first[0], detail=ctx.path, permanent=True), True
        elif counts:
            self._first = work, part
        self._named = True
        with saving():
            self._records.put(self._key, [run.stamp, run.commits, work])

    def recover(self, position: Position) -> None:
        """Name the work that has begun since this position. Raise, but only once, if there was more than one piece."""
        stamp, commits, work = self._records.get(self._key) or ("", 0, None)
        if not work or stamp != position.stamp or commits < position.commits:
            return
        if work.permanent:
            self._records.put(self._key, [stamp, commits, replace(work, permanent=False)])
            problem = (
                f"the task was cut short in a transaction, whose rollback has not undone this step's work, nor what "
                f"{work.detail!r} and any such step did after it; they would run again. Undo that work unless it is "
                "safe to repeat, and then clear the task"
            )
            raise StepError(str(replace(work, message=problem)), permanent=True)
        position.under_way = work
