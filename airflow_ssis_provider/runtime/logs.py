"""What a run writes to the task's log: a fold for each iteration that is worth one, and progress."""

from __future__ import annotations

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from datetime import timedelta
from functools import partial
from typing import Any

from airflow_ssis_provider.engine.executable import Executable
from airflow_ssis_provider.engine.loop import LoopExecutable
from airflow_ssis_provider.engine.observer import Observer
from airflow_ssis_provider.engine.outcome import Failure, Outcome
from airflow_ssis_provider.engine.position import Frame
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.engine.ticking import ticking
from airflow_ssis_provider.exceptions import SsisError
from airflow_ssis_provider.model.nodes import Status
from airflow_ssis_provider.runtime.compat import diverted_logs, log_has_own_channel
from airflow_ssis_provider.runtime.held_lines import HeldLines
from airflow_ssis_provider.runtime.printed import Printed

log = logging.getLogger(__name__)

SHOWN = 100  # for each loop in a task: the first iterations, and again those with a warning or a tolerated error
SLOW = 5.0
PROGRESS_INTERVAL = 10.0


class LogObserver(Observer):
    """:param total: gives the number of iterations of the outermost loop, if it is known"""

    def __init__(self, total: Callable[[], int | None]) -> None:
        self._total = total
        self._lines = HeldLines()
        self._stack: ExitStack | None = None
        self._diverted = False
        self._started: Counter[LoopExecutable] = Counter()
        self._allowance = {logging.WARNING: SHOWN, logging.ERROR: SHOWN}
        self._tolerated = 0
        self._since = self._report_at = 0.0

    @contextmanager
    def following(self) -> Iterator[None]:
        """Keep the lines of an iteration that is cut short, and close its folds."""
        with ExitStack() as self._stack:
            try:
                yield
            finally:
                self._lines.release()
                while self._lines.folds:
                    self._lines.close()
                self._sum_up()
                self._diverted = False

    def iteration_started(self, run: Run, loop: LoopExecutable, frame: Frame) -> None:
        if not self._diverted:
            self._divert()
        self._started[loop] = count = self._started[loop] + 1
        if count == 1 and len(run.loops) == 1:
            self._since = time.time()
        self._lines.open(partial(_title, run, loop, frame), count <= SHOWN)

    def iteration_ended(self, run: Run, loop: LoopExecutable, frame: Frame, outcome: Outcome) -> None:
        lines, failed, now = self._lines, outcome.status is Status.FAILURE, time.time()
        fold = lines.folds[-1]
        if failed and len(lines.folds) == 1:
            lines.release()
        elif outcome.failures and not failed and len(lines.folds) == 1:
            self._tolerated += 1
        if fold.shown and (fold.opened or frame.index < SHOWN):
            log.info("It %s after %s", "failed" if failed else "ended", _duration(now - fold.began))
        lines.close(keep=failed)
        if fold.shown and outcome.failures and not lines.folds:
            failure = outcome.cause or outcome.failures[0]
            lines.say(logging.ERROR if failed else logging.WARNING, f"{'' if failed else 'Tolerated: '}{failure}")
        if now >= self._report_at:
            self._report(run, now)

    def node_ended(self, run: Run, node: Executable, outcome: Outcome, seconds: float) -> None:
        while len(self._lines.folds) > len(run.loops):  # an error or a time limit has cut an iteration short
            if len(self._lines.folds) == 1:
                self._lines.release()
            self._lines.close(keep=True)

    def failed(self, run: Run, node: Executable, failure: Failure, error: BaseException) -> None:
        detail = f"\n{failure.detail}" if failure.detail else ""
        log.error("%s%s", failure, detail, exc_info=None if isinstance(error, SsisError) else error)

    def _divert(self) -> None:
        self._diverted, self._report_at = True, time.time() + PROGRESS_INTERVAL
        if (stack := self._stack) is None:
            return
        stack.enter_context(diverted_logs(self._take))
        if log_has_own_channel():
            stack.enter_context(redirect_stdout(stack.enter_context(Printed("stdout", logging.INFO))))
            stack.enter_context(redirect_stderr(stack.enter_context(Printed("stderr", logging.ERROR))))
        # An iteration that hangs, or is killed, must not take its lines with it.
        stack.enter_context(ticking(SLOW / 5, partial(self._lines.release, older_than=SLOW)))

    def _take(self, level: int, text: str, write: Callable[[str], Any]) -> None:
        folds, kind = self._lines.folds, min(level, logging.ERROR)
        if self._allowance.get(kind) and folds and not folds[-1].shown:
            self._allowance[kind] -= 1
            self._lines.release()
        self._lines.take(text, write)

    def _report(self, run: Run, now: float) -> None:
        self._report_at = now + PROGRESS_INTERVAL
        (loop, frame), *inner = run.loops
        done, total = frame.index + (not inner), self._total()
        parts = [f"{done:,} of {total:,} iterations done" if total else f"{done:,} iterations done"]
        if loop.ctx.parallel:  # the other batches are not in this task's count
            parts = [f"this batch has reached iteration {done:,}"]
        if rate := max(self._started[loop] - bool(inner), 0) / max(now - self._since, 1e-6):
            parts.append(f"{rate:,.1f} a second" if rate >= 1 else f"{_duration(1 / rate)} each")
            if total and total > done and not loop.ctx.parallel:
                parts.append(f"about {_duration((total - done) / rate)} left")
        parts += [f"{each.name!r} is at iteration {place.index + 1:,}" for each, place in inner]
        self._lines.say(logging.INFO, f"Loop {loop.ctx.path!r}: {', '.join(parts)}")

    def _sum_up(self) -> None:
        if dropped := self._lines.dropped:
            errors = f" Iterations with a tolerated error: {self._tolerated:,}." if self._tolerated else ""
            self._lines.say(logging.INFO, f"{dropped:,} lines of quick iterations are left out of this log.{errors}")
        self._lines.dropped = self._tolerated = 0


def _title(run: Run, loop: LoopExecutable, frame: Frame) -> str:
    iteration = loop.iteration(run, frame)
    return f"{loop.name}, iteration {iteration.number:,}" + (f": {iteration.item}" if iteration.item else "")


def _duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.1f} ms"
    return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(seconds)))
