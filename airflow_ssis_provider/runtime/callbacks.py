"""Airflow's callbacks, for a step that runs inside another task."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from airflow.sdk import BaseOperator, Context

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.interrupts import TimedOut
from airflow_ssis_provider.engine.outcome import Skip, Steer
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.model.nodes import Preparable, Step
from airflow_ssis_provider.runtime.step_context import step_context
from airflow_ssis_provider.runtime.task_host import host_task

log = logging.getLogger(__name__)

CALLBACKS = tuple(f"on_{event}_callback" for event in ("execute", "success", "skipped", "retry", "failure"))


def callbacks_of(operator: BaseOperator, names: tuple[str, ...]) -> list[Callable[..., Any]]:
    return [callback for name in names for callback in getattr(operator, name)]


@dataclass(frozen=True)
class Callbacks:
    """:param names: those that are the step's own; the DAG's defaults belong to the task that runs it"""

    operator: BaseOperator
    names: tuple[str, ...]
    context: Context
    ctx: CompileContext
    run: Run

    @contextmanager
    def around(self) -> Iterator[None]:
        self._call("execute")
        try:
            yield
        except Steer as steer:
            self._call("skipped" if isinstance(steer, Skip) else "success")
            raise
        except (Exception, TimedOut) as error:
            again = self.ctx.retries and self.ctx.retries.follows(self.run, error)
            self._call("retry" if again else "failure", exception=error)
            raise
        self._call("success")

    def _call(self, event: str, **facts: Any) -> None:
        name = f"on_{event}_callback"
        for callback in getattr(self.operator, name) if name in self.names else ():
            try:
                callback({**self.context, **facts})
            except Exception:
                log.exception("The %s of step %s failed", name, self.ctx.path)


@dataclass(frozen=True)
class WithCallbacks:
    """One of our own actions, with the callbacks of the operator that built it."""

    action: Preparable
    operator: BaseOperator
    names: tuple[str, ...]

    @classmethod
    def around(cls, step: Step, operator: BaseOperator, names: tuple[str, ...]) -> Step:
        return replace(step, action=cls(step.action, operator, names))

    def prepare(self, ctx: CompileContext) -> Callable[[Run], Any]:
        act = self.action.prepare(ctx)
        ctx.dry_run = None
        ctx.acts_outside()
        for callback in callbacks_of(self.operator, self.names):
            ctx.calls(callback)
        ctx.may_read_outputs()

        def perform(run: Run) -> Any:
            context = step_context(host_task(run), ctx, run, self.operator)
            with Callbacks(self.operator, self.names, context, ctx, run).around():
                return act(run)

        return perform
