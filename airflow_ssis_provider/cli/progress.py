"""A progress bar for the outermost running loop, and a line for each step outside loops."""

from __future__ import annotations

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from airflow_ssis_provider.engine.executable import Executable
from airflow_ssis_provider.engine.loop import LoopExecutable
from airflow_ssis_provider.engine.observer import Observer
from airflow_ssis_provider.engine.outcome import Outcome
from airflow_ssis_provider.engine.position import Frame
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.model.nodes import Status

_COUNTED_UP_TO = 100_000
_STYLES = {Status.SUCCESS: "green", Status.FAILURE: "red"}


class ProgressBars(Observer):
    def __init__(self) -> None:
        console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        self.display = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._bar: TaskID | None = None
        self._passes = 0

    def iteration_started(self, run: Run, loop: LoopExecutable, frame: Frame) -> None:
        if len(run.loops) > 1:
            return  # an inner loop may start thousands of times a second, and each new bar redraws the screen
        self._passes = frame.index + 1
        if not self.display.disable:
            if self._bar is None:
                self._bar = self.display.add_task(_label(loop), total=loop.estimate(run, frame, _COUNTED_UP_TO))
            self.display.update(self._bar, completed=frame.index)

    def node_ended(self, run: Run, node: Executable, outcome: Outcome, seconds: float) -> None:
        if self._bar is not None and not run.loops:
            self.display.remove_task(self._bar)
            self._bar = None
        if not run.loops and not run.shielded and node.ctx.parent and not node.node.quiet:
            passes = f"{self._passes:,} iterations, " if isinstance(node, LoopExecutable) else ""
            self._passes = 0
            ran = outcome.status not in (Status.SKIPPED, Status.BLOCKED)
            line = f"{outcome.status:<8} {_label(node)}" + (f" ({passes}{seconds:.2f} s)" if ran else "")
            self.display.console.print(line, style=_STYLES.get(outcome.status, "dim"))


def _label(node: Executable) -> str:
    return " > ".join(ctx.node.label or ctx.node.name for ctx in list(node.ctx.outward())[-2::-1])
