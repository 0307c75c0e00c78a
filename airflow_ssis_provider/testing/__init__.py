"""
Runs a DAG, or one loop, in a unit test.

The DAG's own tasks run as they would on a worker, so the engine, its hosts and Airflow's task runner are the real
ones. Only what lies behind them is stood in for: the metadata database, the scheduler's queue, and the clock.
"""

from __future__ import annotations

import copy
import json
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from airflow.sdk import DAG, BaseOperator, TaskGroup

from airflow_ssis_provider.exceptions import DefinitionError
from airflow_ssis_provider.runtime import compat
from airflow_ssis_provider.testing.names import look_up
from airflow_ssis_provider.testing.result import Result, StepRecord
from airflow_ssis_provider.testing.scenario import Scenario
from airflow_ssis_provider.testing.scheduler import Scheduler

__all__ = ["Result", "StepRecord", "run"]


def run(
    dag: DAG | TaskGroup | BaseOperator,
    variables: Mapping[str, Any] | None = None,
    params: Mapping[str, Any] | None = None,
    replace: Mapping[str, Callable[..., Any] | Iterable[Any]] | None = None,
    *,
    logical_date: datetime | None = None,
) -> Result:
    """
    Run a DAG in this process, with no metadata database and no waits. A run that fails is a result, not an exception.

    :param dag: or one of its loops, to run that alone
    :param variables: other initial values, as ``"total"``, or ``"loop.total"`` for a container's own
    :param params: as for a run that is triggered by hand
    :param replace: a function of ``ssis``, or of nothing, for a step, a task or a container, as ``"loop.step"``;
        for ``"loop.enumerator"``, the items or a function that returns them
    :param logical_date: by default, now
    """
    scenario = Scenario(dag, variables or {}, replace or {})
    moment = logical_date or datetime.now(UTC)
    moment = moment.replace(tzinfo=moment.tzinfo or scenario.dag.timezone)
    dag_run = compat.manual_run(scenario.dag, moment, _checked(scenario.dag, params or {}))
    with scenario.in_effect():
        return Scheduler(scenario, dag_run).run()


def _checked(dag: DAG, params: Mapping[str, Any]) -> dict[str, Any]:
    known = {name: name for owner in (dag, *dag.tasks) for name in owner.params}
    for name in params:
        look_up(name, known, "params", "param")
    try:
        given: dict[str, Any] = json.loads(json.dumps(dict(params)))
    except TypeError as error:
        raise DefinitionError(f"params: {error}, and a run's params are JSON; give a date as ISO text") from None
    merged = copy.deepcopy(dag.params)
    merged.update(given)
    merged.validate()
    return given
