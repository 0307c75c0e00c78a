"""A pause."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Unpack

from airflow_ssis_provider.building.keywords import StepKeywords
from airflow_ssis_provider.model.settings import Computed
from airflow_ssis_provider.operators.base import StepOperator, action_from
from airflow_ssis_provider.steps.wait import Wait


class WaitOperator(StepOperator):
    """
    Waits, and frees the worker if it is for long.

    :param duration: seconds, or a timedelta
    :param until: a datetime or ISO text, in the DAG's time zone unless it names one
    """

    def __init__(
        self,
        *,
        duration: timedelta | float | str | Computed | None = None,
        until: datetime | str | Computed | None = None,
        **kwargs: Unpack[StepKeywords],
    ) -> None:
        super().__init__(action=action_from(Wait, locals()), **kwargs)
