"""Airflow's retry policies, which judge the exception that a step has raised, and not our report of it."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from airflow.sdk import BaseOperator

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.executable import Executable
from airflow_ssis_provider.engine.observer import Observer
from airflow_ssis_provider.engine.outcome import Failure
from airflow_ssis_provider.engine.retries import Verdict
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import SsisError
from airflow_ssis_provider.runtime import compat
from airflow_ssis_provider.runtime.step_context import step_context
from airflow_ssis_provider.runtime.task_host import TaskHost, host_task

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StepPolicy:
    """The ``retry_policy`` of an operator that runs inside another task."""

    operator: BaseOperator

    def prepare(self, ctx: CompileContext) -> Callable[[Run, BaseException], Verdict]:
        def judge(run: Run, error: BaseException) -> Verdict:
            context: Any = step_context(host_task(run), ctx, run, self.operator)
            policy, ti = cast(Any, self.operator.retry_policy), context["ti"]
            facts = {"try_number": ti.try_number, "max_tries": ti.max_tries, "context": context}
            try:
                return self._verdict(policy.evaluate(exception=_raised(error), **facts), run)
            except Exception:
                log.exception("The retry_policy of %s has failed, so its usual retries apply", ctx.title)
                return Verdict()

        return judge

    def _verdict(self, decision: Any, run: Run) -> Verdict:
        action, delay = decision.action.value, decision.retry_delay
        if decision.reason:
            log.info("The retry policy says %s: %s", action, run.hide(decision.reason))
        if action == "reschedule":
            seconds = decision.reschedule_timeout.total_seconds() if decision.reschedule_timeout else math.inf
            delay = self.operator.retry_delay if delay is None else delay
            return Verdict(False, delay.total_seconds(), decision.max_reschedules or math.inf, seconds)
        return Verdict(action == "fail", delay.total_seconds() if action == "retry" and delay is not None else None)


class TaskPolicy(Observer):
    """Stands in for the policy of a task that runs the engine, to give it the exception of the step that has failed."""

    def __init__(self, policy: Any) -> None:
        self._policy = policy
        self._error: BaseException | None = None

    def failed(self, run: Run, node: Executable, failure: Failure, error: BaseException) -> None:
        if not run.shielded:
            self._error = error

    def evaluate(self, exception: BaseException, **facts: Any) -> Any:
        reports_step = self._error and isinstance(exception, SsisError) and not exception.__cause__
        return self._policy.evaluate(
            exception=_raised(self._error) if self._error and reports_step else exception, **facts
        )


def inform_policy(task: TaskHost) -> None:
    operator: Any = task.context["task"]
    if policy := getattr(operator, "retry_policy", None):  # from Airflow 3.3
        task.observers.append(informed := TaskPolicy(policy))
        compat.override(operator, {"retry_policy": informed})


def _raised(error: BaseException) -> BaseException:
    """A rule names a driver's or a library's exception, which our own steps wrap."""
    while isinstance(error, SsisError) and isinstance(error.__cause__, Exception):
        error = error.__cause__
    return error
