"""Skipping, on request, the iteration at which a loop has failed."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from airflow.sdk import Variable

from airflow_ssis_provider.engine.outcome import Failure, Outcome
from airflow_ssis_provider.engine.position import place
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.runtime.variables import variable_key

if TYPE_CHECKING:
    from airflow_ssis_provider.runtime.task_host import TaskHost

log = logging.getLogger(__name__)


def skip_keys(dag_id: str, failure: Failure | None) -> dict[str, str]:
    """
    Name the Variables that would skip a failure's iterations, innermost first, each with that iteration's place.

    A Variable counts if it holds the id of the run.
    """
    iterations = failure.iterations if failure else ()
    if failure and iterations and failure.step == iterations[-1].loop and not iterations[-1].item:
        iterations = iterations[:-1]  # the loop itself has failed, and not one of its iterations
    places = [place(iterations[:depth]) for depth in range(len(iterations), 0, -1)]
    return {variable_key("skip", dag_id, each): each for each in places}


def advice(task: TaskHost, outcome: Outcome) -> str:
    """Say how to get past the iteration that has failed."""
    key = next(iter(skip_keys(task.ti.dag_id, outcome.cause)), None)
    how = f"set the Airflow Variable {key} to {task.ti.run_id} and clear the failed tasks"
    which = "the first of these" if outcome.cause and outcome.cause.others else "this iteration"
    return f"\nTo skip {which}, {how}." if key else ""


@contextmanager
def taking_skips(task: TaskHost, run: Run) -> Iterator[None]:
    """Put a request to skip the iteration that failed into the position, and withdraw it once that is saved."""
    cause = run.outcome.cause if run.outcome else run.under_way
    named = (*cause.others, cause) if cause else ()
    keys = {key: (where, each) for each in named for key, where in skip_keys(task.ti.dag_id, each).items()}
    asked = [key for key in keys if str(Variable.get(key, default="")).strip() == task.ti.run_id]
    for key in asked:
        where, failure = keys[key]
        run.skips[where] = failure.skipped()
        log.warning("An iteration is left out, as the Variable %s asks: %s", key, run.skips[where])
    yield
    for key in asked:
        Variable.delete(key)
