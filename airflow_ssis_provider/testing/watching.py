"""The engine in a test: it records each step, and its waits take no time, though time limits count them."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar, cast

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.copies import plain_copy
from airflow_ssis_provider.engine.executable import Executable, Frames
from airflow_ssis_provider.engine.interrupts import Interrupted, Interrupts
from airflow_ssis_provider.engine.loop import LoopExecutable
from airflow_ssis_provider.engine.notes import Note
from airflow_ssis_provider.engine.observer import Observer
from airflow_ssis_provider.engine.outcome import Outcome
from airflow_ssis_provider.engine.run import Run, Suspended
from airflow_ssis_provider.expressions.verbatim import unwrapped
from airflow_ssis_provider.model.nodes import Status, Step
from airflow_ssis_provider.model.recordset import Recordset
from airflow_ssis_provider.runtime.step_context import FIRST_POKE
from airflow_ssis_provider.runtime.whole_node import for_xcom
from airflow_ssis_provider.testing.result import StepRecord

T = TypeVar("T")


class Watcher(Observer):
    """
    :param alone: the path of the container whose variables are wanted
    :ivar instance: the number of the mapped instance that is running, or of the pass of Airflow's own loop
    """

    def __init__(self, alone: str) -> None:
        self.steps: list[StepRecord] = []
        self.outputs: dict[str, Any] = {}
        self.variables: dict[str, Any] = {}
        self.instance: int | None = None
        self._alone = alone
        self._started: dict[Executable, Frames] = {}

    def add(self, path: str, status: Status, output: Any, iteration: int | None = None) -> None:
        self.steps.append(StepRecord(path, iteration or self.instance, status.value, output))  # type: ignore[arg-type]
        self.outputs[path] = output

    def node_started(self, run: Run, node: Executable, frames: Frames) -> None:
        self._started[node] = frames

    def node_ended(self, run: Run, node: Executable, outcome: Outcome, seconds: float) -> None:
        path, frames = node.ctx.path, self._started.pop(node, None)
        if frames is None:
            return
        if isinstance(node.node, Step) and not node.node.quiet:
            iteration = run.loops[-1][1].index + 1 if run.loops else None
            self.add(path, outcome.status, settled(run.outputs.get(path)), iteration)
        elif isinstance(node, LoopExecutable) and node is not run.root:  # that of a task's own is its XCom
            self.outputs[path] = for_xcom(node.outputs(run, frames.get(node.name))[1])
        if path and path == self._alone:
            self.variables = visible(run, node.ctx)


def visible(run: Run, ctx: CompileContext) -> dict[str, Any]:
    return {name: settled(value) for name, value in run.values.visible(ctx.scope).items()}


def settled(value: Any) -> Any:
    """Copy a value, so that later steps cannot change it, and its rows need not be fetched after the run."""
    return Recordset(value, value.columns) if isinstance(value, Recordset) else plain_copy(unwrapped(value))


class Clock(Interrupts):
    """Stands in for ``time`` where a sensor sleeps, and for a run's ``Interrupts``, which hold its time limits."""

    def __init__(self) -> None:
        super().__init__()
        self.run: Run | None = None
        self._skipped = 0.0
        self._deadlines: dict[Interrupted, float] = {}

    def monotonic(self) -> float:
        return time.monotonic() + self._skipped

    def sleep(self, seconds: float) -> None:
        now = self.monotonic()
        reason = min(self._deadlines, key=self._deadlines.__getitem__, default=None)
        left = self._deadlines[reason] - now if reason else seconds
        self._skipped += (seconds := max(min(seconds, left), 0))
        self.age_loops(seconds)
        is_airflows = getattr(signal.getsignal(signal.SIGALRM), "__module__", "").startswith("airflow.")
        if is_airflows and (alarm := signal.getitimer(signal.ITIMER_REAL)[0]):  # and not pytest-timeout's
            signal.setitimer(signal.ITIMER_REAL, max(alarm - seconds, 1e-6))
        if reason and seconds >= left:
            self.pending = reason
            raise reason

    def age_loops(self, seconds: float) -> None:
        for _, frame in self.run.loops if self.run else ():
            frame.started -= seconds

    def call(self, function: Callable[..., T], *args: Any, cancel: Callable[[], Any] | None = None) -> T:
        return super().call(cast(Any, self.sleep) if function is time.sleep else function, *args, cancel=cancel)

    @contextmanager
    def after(self, seconds: float, reason: Interrupted) -> Iterator[None]:
        self._deadlines[reason] = self.monotonic() + seconds
        try:
            with super().after(seconds, reason):
                yield
        finally:
            del self._deadlines[reason]


class WatchedRun(Run):
    def __init__(self, watcher: Watcher, clock: Clock, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.observers.append(watcher)
        self.interrupts = self._clock = clock

    def execute(self, pause_at: int | None = None) -> Outcome | None:
        self._clock.run = self
        return super().execute(pause_at)

    def wait(self, note: Note[float], ctx: CompileContext, seconds: float) -> None:
        """A long wait still ends the task, but has passed when that starts again."""
        left = max(note.setdefault(self, ctx, time.time() + seconds) - time.time(), 0)
        if first_poke := FIRST_POKE.get(self, ctx):
            FIRST_POKE.set(self, ctx, first_poke - timedelta(seconds=left))
        try:
            super().wait(note, ctx, seconds)
        except Suspended:
            note.set(self, ctx, time.time())
            self._clock.age_loops(left)
            raise
