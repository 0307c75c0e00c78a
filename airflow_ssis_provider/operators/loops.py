"""A whole loop as one task."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise, product
from typing import Any, Unpack

from airflow.sdk import TaskGroup, XComArg

from airflow_ssis_provider.building import controls
from airflow_ssis_provider.building.bodies import lift, link, read_by, reroute
from airflow_ssis_provider.building.controls import Assignment, Condition, Items, Language, Parameters, Source
from airflow_ssis_provider.building.finalise import package_of
from airflow_ssis_provider.building.keywords import LoopOperatorKeywords
from airflow_ssis_provider.building.reading import (
    EnclosingTask,
    NodeSource,
    Place,
    check,
    check_runs_inside,
    check_single,
    own_settings,
    read_children,
    tasks_of,
)
from airflow_ssis_provider.building.settings import LoopSettings, make_node
from airflow_ssis_provider.building.templates import references
from airflow_ssis_provider.engine.databases import Database
from airflow_ssis_provider.exceptions import DefinitionError
from airflow_ssis_provider.model.nodes import Control, Loop, Node, Step
from airflow_ssis_provider.model.settings import Computed
from airflow_ssis_provider.monitoring.link import LoopsLink
from airflow_ssis_provider.operators.base import PublicOperator, StepOperator, as_data
from airflow_ssis_provider.runtime.compat import Operator, is_task_function, outside_dag
from airflow_ssis_provider.runtime.registry import DagPackage
from airflow_ssis_provider.steps.function import Function

Body = Callable[..., Any] | Sequence[Any]


class LoopOperator(PublicOperator):
    """
    The base of the loop operators. It also takes the keywords of ``LoopSettings``.

    :param body: a function of ``ssis``, or a list of steps; a step without edges of its own follows the one before
    """

    keywords = LoopSettings
    operator_extra_links = (LoopsLink(),)

    def __init__(self, *, control: Control, body: Body, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.control = control
        self.follow_xcom_sources()
        check_single(f"{self.task_type} {self.task_id!r}", self.ssis_settings)
        if not (given := _listed(body)):
            raise DefinitionError(f"{self.task_type} {self.task_id!r}: its body is empty; give it at least one step")
        self.steps: list[Any] = []
        for item in given:
            self.steps.append(self._step(item))
        self._chain_steps()
        if self.get_dag():
            self._check(package_of(self.dag))

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        body, title = kwargs.get("body", ()), f"{cls.__name__} {kwargs.get('task_id')!r}"
        check_single(title, kwargs)
        # Airflow only makes the operator when an instance starts, too late to take tasks out of the DAG.
        if any(is_task_function(item) or not callable(item) for item in _listed(body)):
            raise DefinitionError(f"{title} is mapped, so its body can only be plain functions; map a task group")
        return super().partial(**kwargs)

    def xcom_sources(self) -> Iterable[Any]:
        return references(self.control)

    def take_body(self, package: DagPackage) -> None:
        lift(package, self.steps)
        reroute(package, self.steps, self, self, self)
        for step in self.steps:
            if isinstance(step, NodeSource):
                step.take_body(package)

    def ssis_node(self, place: Place) -> Node:
        if place.runner:
            check_runs_inside(self, place.runner)
        runner = place.runner or EnclosingTask.within(place.package, self.task_group, vars(self))
        children = read_children(self.steps, replace(place, runner=runner))
        fields = {"control": self.control, "children": children, "keeps_output": place.runner is not None}
        return make_node(Loop, own_settings(self, place), name=place.name, **fields)

    def _chain_steps(self) -> None:
        """Put each step after the one before, unless it has an edge from another. Reading an XCom is no such edge."""
        step_ids = self._step_ids()
        for before, step in pairwise(self.steps):
            drawn = {up for task in tasks_of(step) for up in task.upstream_task_ids.difference(read_by(task))}
            if drawn.isdisjoint(step_ids):
                for last, first in product(before.leaves, step.roots):
                    link(last, first)

    def _step_ids(self) -> set[str]:
        return {task.task_id for step in self.steps for task in tasks_of(step)}

    def _step(self, item: Any) -> Any:
        if isinstance(item, XComArg):
            return item.operator  # type: ignore[attr-defined]
        if is_task_function(item):
            return item().operator
        if isinstance(item, NodeSource):
            item.join_body(self.task_id)
        if isinstance(item, Operator | TaskGroup):
            return item
        if not callable(item):
            raise DefinitionError(f"{self.task_id!r}: its body holds {item!r}, which is not a task or a function")
        name = re.sub(r"\W", "", getattr(item, "__name__", "")) or "step"
        while f"{self.task_id}.{name}" in self._step_ids():
            name += "_"
        with outside_dag():
            return FunctionStep(task_id=f"{self.task_id}.{name}", action=Function(item, lenient=True))

    def _check(self, package: DagPackage) -> None:
        self.take_body(package)
        check(self, package, may_move=True)


def _listed(body: Body) -> list[Any]:
    return list(body) if isinstance(body, list | tuple) else [body]


class FunctionStep(StepOperator):
    """Stands for a function in a body. It is never part of a DAG."""

    verbatim = True

    def ssis_node(self, place: Place) -> Node:
        """It has no Airflow settings of its own, so those of its loop's task apply."""
        return Step(name=place.name, action=self.action)


class ForLoopOperator(LoopOperator):
    """
    SSIS's For Loop, as one task.

    :param condition: a Boolean expression, or a function of ``ssis``, tested before each iteration
    :param init: an assignment made once, before the first test
    :param assign: an assignment made after each iteration
    """

    def __init__(
        self,
        *,
        condition: Condition,
        init: Assignment = None,
        assign: Assignment = None,
        body: Body,
        **kwargs: Unpack[LoopOperatorKeywords],
    ) -> None:
        super().__init__(control=controls.for_loop(condition, init, assign), body=body, **kwargs)


class ForeachOperator(LoopOperator):
    """
    SSIS's Foreach Loop, as one task.

    :param enumerator: an enumerator, a list, or a task that returns one
    :param mappings: the variable for each column of an item, by position or name; by default, that of its name
    """

    def __init__(
        self,
        *,
        enumerator: Items,
        mappings: Mapping[Any, str] | None = None,
        body: Body,
        **kwargs: Unpack[LoopOperatorKeywords],
    ) -> None:
        control = controls.foreach(as_data(kwargs, "enumerator", enumerator), mappings)
        super().__init__(control=control, body=body, **kwargs)


class ForeachADOOperator(LoopOperator):
    """
    SSIS's Foreach Loop over rows, as one task.

    :param source: the name of a variable that holds rows, or a task whose XCom does
    :param sql: a query to take the rows from instead, on ``conn_id``, with ``parameters``
    :param mappings: the variable for each column, by position or name; by default, that of its name
    """

    def __init__(
        self,
        *,
        source: Source = None,
        conn_id: str | Database | Computed | None = None,
        sql: str | Computed | None = None,
        parameters: Parameters = None,
        mappings: Mapping[Any, str] | None = None,
        body: Body,
        **kwargs: Unpack[LoopOperatorKeywords],
    ) -> None:
        query = {"conn_id": conn_id, "sql": sql, "parameters": parameters}
        control = controls.foreach_ado(source, mappings, **{name: as_data(kwargs, name, query[name]) for name in query})
        super().__init__(control=control, body=body, **kwargs)


class DoWhileOperator(LoopOperator):
    """
    A loop that tests after each iteration, as one task.

    :param condition: a Boolean expression, or a function of ``ssis``
    :param language: ``"ssis"`` or ``"javascript"``
    :param inputs: read-only values for the condition and the steps
    :param keep_last: how many iterations' step outputs its output keeps
    """

    def __init__(
        self,
        *,
        condition: Condition,
        language: Language = "ssis",
        inputs: Mapping[str, Any] | None = None,
        keep_last: int | None = None,
        body: Body,
        **kwargs: Unpack[LoopOperatorKeywords],
    ) -> None:
        if isinstance(inputs, Mapping):
            inputs = {name: as_data(kwargs, "inputs", value) for name, value in inputs.items()}
        super().__init__(control=controls.do_while(condition, language, inputs, keep_last), body=body, **kwargs)
