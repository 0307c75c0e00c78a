"""``retry_from_start``: a sequence that runs again whole."""

from __future__ import annotations

from dataclasses import replace

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.executable import Frames
from airflow_ssis_provider.engine.notes import take_within
from airflow_ssis_provider.engine.outcome import Outcome
from airflow_ssis_provider.engine.position import Frame
from airflow_ssis_provider.engine.retries import Retries
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.engine.sequence import SequenceExecutable
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.model.nodes import Status

_BEFORE = "before/"  # in the frame's state, with a variable's key: its value when the try began


class UnitExecutable(SequenceExecutable):
    """Each try finds the variables as the first one did."""

    def __init__(self, ctx: CompileContext) -> None:
        super().__init__(ctx)
        self._retries = Retries(ctx, self.node.retry_delays)

    def work(self, run: Run, frames: Frames) -> Outcome:
        state = frames.setdefault(self.name, Frame()).state
        if self is run.root and state.setdefault("try", run.try_number) != run.try_number:
            self.reopen(run, frames, Outcome(Status.FAILURE))  # the task's last try was cut short
        while True:
            self._retries.wait(run)
            outcome = self._try(run, frames)
            if outcome.status is not Status.FAILURE or not (cause := outcome.cause):
                break
            if outcome.jump or not self._retries.schedule(run, StepError(str(cause), permanent=cause.permanent)):
                if self.node.retry_delays and not self.ctx.unit:  # as for a step, its own retries are all that it gets
                    outcome.cause = replace(cause, permanent=True)
                break
            self.reopen(run, frames, outcome)
        self._retries.forget(run)
        return outcome

    def reopen(self, run: Run, frames: Frames, outcome: Outcome) -> None:
        run.values.restore(outcome.undo)
        if frame := frames.get(self.name):
            kept = (pair for pair in frame.state.items() if pair[0].startswith(_BEFORE))
            run.values.restore({name.removeprefix(_BEFORE): before for name, before in kept})
            run.values.forget((*self.ctx.own_keys, *self.ctx.kept_keys))
            take_within(run.outputs, self.ctx)
            take_within(run.notes, self.ctx)
            frames[self.name] = Frame(state={"try": run.try_number})

    def _try(self, run: Run, frames: Frames) -> Outcome:
        def watch(key: str) -> None:
            state = frames[self.name].state
            if _BEFORE + key not in state and not self.ctx.owns(key):
                state[_BEFORE + key] = run.values.copies([key])[key]

        final_try = run.final_try
        run.final_try |= bool(self.node.retry_delays)  # no retry of the task will run its failure paths
        run.values.watchers.append(watch)
        try:
            return super().work(run, frames)
        finally:
            run.values.watchers.pop()
            run.final_try = final_try if self.node.retry_delays else run.final_try
