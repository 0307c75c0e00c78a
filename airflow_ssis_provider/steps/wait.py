"""A pause."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.effects import Reach
from airflow_ssis_provider.engine.interrupts import TimedOut
from airflow_ssis_provider.engine.notes import WAIT
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.steps.options import check_now, moment, only_one, seconds


@dataclass(frozen=True, kw_only=True)
class Wait:
    """Waits for ``duration`` (seconds or a timedelta), or ``until`` a moment."""

    duration: timedelta | float | None = None
    until: datetime | str | None = None

    def prepare(self, ctx: CompileContext) -> Callable[[Run], None]:
        only_one(ctx, self, "duration", "until")
        if self.until is None:
            check_now(ctx, seconds, self.duration, "duration")
        else:
            check_now(ctx, moment, self.until, "until")
        current, ctx.reach = ctx.settings(self), Reach.VARIABLES

        def wait(run: Run) -> None:
            now = current(run)
            try:
                run.wait(WAIT, ctx, seconds(now.duration, "duration") if self.until is None else now._remaining(run))
            except TimedOut:
                WAIT.pop(run, ctx)  # the next try or iteration has a wait of its own
                raise

        return wait

    def _remaining(self, run: Run) -> float:
        until = moment(self.until, "until")
        if not isinstance(until, datetime):
            until = datetime(until.year, until.month, until.day)
        return max(until.replace(tzinfo=until.tzinfo or run.host.time_zone).timestamp() - time.time(), 0)
