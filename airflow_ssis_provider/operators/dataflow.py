"""SSIS's Data Flow Task."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Unpack

from airflow_ssis_provider.building.keywords import StepKeywords
from airflow_ssis_provider.building.templates import templated
from airflow_ssis_provider.dataflow import DataFlow
from airflow_ssis_provider.dataflow.base import Component
from airflow_ssis_provider.operators.base import StepOperator


class DataFlowOperator(StepOperator):
    """
    Streams rows from sources, through transforms, to destinations. Its output is the row count of each component.

    :param components: from ``airflow_ssis_provider.dataflow``; each reads the one before it, unless it names an input
    """

    verbatim = True  # braces in a column's name or in an SSIS expression are only text

    def __init__(self, *, components: Sequence[Component], **kwargs: Unpack[StepKeywords]) -> None:
        if isinstance(components, list | tuple):
            components = [_templated(each) if isinstance(each, Component) else each for each in components]
        super().__init__(action=DataFlow(components=components), **kwargs)


def _templated(component: Component) -> Component:
    settings = {name: templated(vars(component)[name]) for name in component.computable}
    return dataclasses.replace(component, **settings)
