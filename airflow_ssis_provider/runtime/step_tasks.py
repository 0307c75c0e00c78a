"""``mode="tasks"``: a step of one iteration as a task of its own."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, cast

from airflow.sdk import Context

from airflow_ssis_provider.engine.executable import Executable
from airflow_ssis_provider.engine.loop import LoopExecutable
from airflow_ssis_provider.engine.outcome import Outcome
from airflow_ssis_provider.engine.position import Position
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.model.nodes import Status
from airflow_ssis_provider.runtime.batches import Batches
from airflow_ssis_provider.runtime.compat import loop_index
from airflow_ssis_provider.runtime.registry import DagPackage
from airflow_ssis_provider.runtime.results import Result, merge_writes
from airflow_ssis_provider.runtime.store import XComStore
from airflow_ssis_provider.runtime.task_host import TaskHost


class StepTaskHost(TaskHost):
    """Each iteration is a batch of one. Its steps start from the batch's position, and its last task completes it."""

    def __init__(self, context: Context, package: DagPackage) -> None:
        super().__init__(context, package)
        self.loop = cast(LoopExecutable, self.package.executables[self.package.passes[self.ti.task_id]])
        self.number = self.map_index if self.loop.ctx.parallel else loop_index(context)
        self.batches = Batches(self, self.loop)
        if self.number == 0:
            self.batches.skip_with_plan()
        self.batches.load_plan()

    def store(self, task_id: str) -> XComStore:
        return XComStore(self.context, task_id, -1 if task_id == self.batches.plan_id else self.map_index)

    def publishers(self) -> set[str]:
        return {self.package.ends[child.ctx.path].last for child in self.loop.children}

    def obeys(self, earlier: Outcome) -> bool:
        return True

    @cached_property
    def _entered(self) -> Run:
        """A run of the loop, at the start of this iteration's body."""
        run = super().new_run(self.batches.start_of(self.number)[0], root=self.loop)
        self._begin(run)
        return run

    @property
    def label(self) -> str:
        return self.loop.label(self._entered, self._entered.frames[self.loop.name])

    def inherited(self) -> Position:
        start = self._entered.position()
        writes, conflicts = merge_writes(self.upstream, self.ancestors_of)
        values = {key: value for key, value in start.values.items() if key not in conflicts}
        return Position(values=values | writes, conflicts=start.conflicts | conflicts)

    def new_run(
        self, position: Position, save: Callable[[Position], None] | None = None, root: Executable | None = None
    ) -> Run:
        run = super().new_run(position, save, root)
        if run.root is not self.loop:
            run.loops.append((self.loop, self._entered.frames[self.loop.name]))
        return run

    def publish(self, run: Run, outcome: Outcome | None, task_id: str | None = None, **more: Any) -> None:
        if task_id is None:
            more |= {"outputs": run.outputs, "failures": list(outcome.failures) if outcome else []}
            more["steps"] = self.step_results
        super().publish(run, outcome, task_id, **more)
        if task_id is None and outcome and outcome.status is Status.FAILURE:
            self._fail_loop(run, outcome)

    def _fail_loop(self, step: Run, outcome: Outcome) -> None:
        """No task will end this iteration, so say for the loop what a failure path needs to know."""
        run = self._entered
        for key in {*merge_writes(self.upstream, self.ancestors_of)[0], *step.values.written} & step.values.keys():
            run.values.set(key, step.values[key])
        failed = Outcome(Status.FAILURE, outcome.errors, outcome.cause, jump=outcome.jump)
        self.publish(run, self.loop.conclude(run, failed), self.batches.plan_id)

    def end_iteration(self) -> Run:
        """Give the engine what the steps did, and let it go on to the next iteration or to the loop's end."""
        checkpointer = self.batches.checkpointer(self.number, *self.batches.start_of(self.number))
        with checkpointer.running() as run:
            self._begin(run)
            writes, conflicts = merge_writes(self.upstream, self.ancestors_of)
            run.values.forget(conflicts)
            run.values.conflicts.update(conflicts)
            for key, value in writes.items():
                run.values.set(key, value)
            for child in self.loop.children:
                result = self.result_of(self.package.ends[child.ctx.path].last)
                run.frames[self.loop.name].outcomes[child.name] = _outcome(result)
                run.outputs.update(result.outputs if result else {})
                self.step_results |= result.steps if result else {}
            self.batches.complete(checkpointer, self.number)
        return run

    def _begin(self, run: Run) -> None:
        self.loop.begin_iteration(run, self.batches.enter(run, self.number))


def _outcome(result: Result | None) -> Outcome:
    """Airflow has let the iteration end, so a step that published a failure has been marked as a success."""
    if result is None or result.outcome is None:
        return Outcome(Status.SKIPPED)
    if result.outcome.status is Status.FAILURE:
        return Outcome(Status.SKIPPED, failures=[failure.skipped() for failure in result.failures])
    result.outcome.failures = result.failures
    return result.outcome
