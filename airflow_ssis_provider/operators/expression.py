from __future__ import annotations

from typing import Unpack

from airflow_ssis_provider.building.keywords import StepKeywords
from airflow_ssis_provider.operators.base import StepOperator
from airflow_ssis_provider.steps.expression import Assign


class ExpressionOperator(StepOperator):
    """
    SSIS's Expression Task.

    :param expression: ``@variable = value``, or an expression whose value is the task's result
    """

    verbatim = True

    def __init__(self, *, expression: str, **kwargs: Unpack[StepKeywords]) -> None:
        super().__init__(action=Assign(expression=expression), **kwargs)
