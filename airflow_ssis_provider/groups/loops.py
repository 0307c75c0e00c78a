"""The loops as TaskGroups."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from airflow.sdk import BaseOperator

from airflow_ssis_provider.building import controls
from airflow_ssis_provider.building.controls import Assignment, Condition, Items, Language, Parameters, Source
from airflow_ssis_provider.building.keywords import LoopKeywords
from airflow_ssis_provider.building.layout import Arrangement
from airflow_ssis_provider.building.reading import Place, check_single, check_unmapped
from airflow_ssis_provider.building.settings import LoopSettings, make_node
from airflow_ssis_provider.building.templates import references
from airflow_ssis_provider.engine.databases import Database
from airflow_ssis_provider.engine.precedence import is_plain
from airflow_ssis_provider.exceptions import DefinitionError
from airflow_ssis_provider.groups.container import Container
from airflow_ssis_provider.model.nodes import Control, Event, Loop, SequenceNode, Step
from airflow_ssis_provider.model.settings import Computed
from airflow_ssis_provider.runtime import compat

_AFTER_BRANCHES = ("none_failed", "none_failed_min_one_success")
_NOT_IN_TASKS_MODE = (
    *("batch_size", "transaction", "exactly_once", "retain_connection", "force_result", "optional"),
    *("keep_going", "stop_after"),
)


class LoopGroup(Container):
    """The base of the loop groups. It also takes the keywords of ``LoopSettings``."""

    keywords = LoopSettings

    def __init__(self, group_id: str, control: Control, **kwargs: Any) -> None:
        self.control = control
        self._placeholder: BaseOperator | None = None
        super().__init__(group_id, **kwargs)

    @property
    def output(self) -> Any:  # an XComArg, whose public type cannot be indexed
        """The iteration count, why the loop stopped, its final variables, and what it collected."""
        if self.body is None:
            raise DefinitionError(f"{self.title} has no output until its with block has ended")
        if self.ends:
            return self.ends[1].output
        # A nested loop has no task, so this one only gives the XComArg something to point at.
        task_id = self.package.free_id("finish", self)
        self._placeholder = self._placeholder or BaseOperator(task_id=task_id, dag=self.dag, task_group=self)
        return self._placeholder.output

    def xcom_sources(self) -> Iterable[Any]:
        return references(self.control)

    def close(self) -> None:
        for source in self.xcom_sources():
            for root in self.roots:
                root.set_upstream(source)
        if self.is_step:
            check_single(self.title, self.ssis_settings)
        for task in self.iter_tasks():
            check_unmapped(task)
        super().close()

    def check_nested(self, *honoured: str) -> None:
        check_single(self.title, self.ssis_settings)
        super().check_nested()

    def make_node(self, settings: Mapping[str, Any], **fields: Any) -> Loop:
        return make_node(Loop, settings, control=self.control, keeps_output=self._placeholder is not None, **fields)

    def ssis_node(self, place: Place) -> SequenceNode:
        if self._placeholder:
            place.package.paths[self._placeholder.task_id] = place.path
        node = super().ssis_node(place)
        if self.shape is Arrangement.STEP_TASKS:
            self._check_tasks_mode(node)
        return node

    def _check_tasks_mode(self, node: Any) -> None:
        refused = [name for name in _NOT_IN_TASKS_MODE if self.ssis_settings.get(name)]
        if node.max_error_count != 1:
            refused.append("max_error_count")
        if node.delay:
            refused.append("delay")
        steps = [child for child in node.children if isinstance(child, Step)]
        handlers = [each.handlers[Event.ERROR] for each in (node, *steps) if Event.ERROR in each.handlers]
        refused += ["propagate=False" for handler in handlers if not handler.variables["System::Propagate"]]
        refused += [
            f"the constraints on {child.name!r}"
            for child in node.children
            if not is_plain(child) and child.join not in _AFTER_BRANCHES
        ]
        if node.parallel and not compat.BRANCHES_IN_MAPPED_GROUPS:  # every branch would run
            branches = (task for task in self.iter_tasks() if task.inherits_from_skipmixin)
            refused += [f"the branch {task.task_id!r} with parallel= before Airflow 3.4" for task in branches]
        if refused:
            raise DefinitionError(f'{self.title}: mode="tasks" cannot honour {refused[0]}; use the default mode')


class ForLoop(LoopGroup):
    """
    SSIS's For Loop container.

    :param condition: a Boolean expression, or a function of ``ssis``, tested before each iteration
    :param init: an assignment made once, before the first test
    :param assign: an assignment made after each iteration
    """

    def __init__(
        self,
        group_id: str,
        *,
        condition: Condition,
        init: Assignment = None,
        assign: Assignment = None,
        **kwargs: Unpack[LoopKeywords],
    ) -> None:
        super().__init__(group_id, controls.for_loop(condition, init, assign), **kwargs)


class Foreach(LoopGroup):
    """
    SSIS's Foreach Loop container.

    :param enumerator: an enumerator, a list, or a task that returns one
    :param mappings: the variable for each column of an item, by position or name; by default, that of its name
    """

    def __init__(
        self,
        group_id: str,
        *,
        enumerator: Items,
        mappings: Mapping[Any, str] | None = None,
        **kwargs: Unpack[LoopKeywords],
    ) -> None:
        super().__init__(group_id, controls.foreach(enumerator, mappings), **kwargs)


class ForeachADO(LoopGroup):
    """
    SSIS's Foreach Loop container over rows.

    :param source: the name of a variable that holds rows, or a task whose XCom does
    :param sql: a query to take the rows from instead, on ``conn_id``, with ``parameters``
    :param mappings: the variable for each column, by position or name; by default, that of its name
    """

    def __init__(
        self,
        group_id: str,
        *,
        source: Source = None,
        conn_id: str | Database | Computed | None = None,
        sql: str | Computed | None = None,
        parameters: Parameters = None,
        mappings: Mapping[Any, str] | None = None,
        **kwargs: Unpack[LoopKeywords],
    ) -> None:
        control = controls.foreach_ado(source, mappings, conn_id=conn_id, sql=sql, parameters=parameters)
        super().__init__(group_id, control, **kwargs)


class DoWhile(LoopGroup):
    """
    A loop that tests after each iteration.

    :param condition: a Boolean expression, or a function of ``ssis``
    :param language: ``"ssis"`` or ``"javascript"``
    :param inputs: read-only values for the condition and the steps
    :param keep_last: how many iterations' step outputs its output keeps
    """

    def __init__(
        self,
        group_id: str,
        *,
        condition: Condition,
        language: Language = "ssis",
        inputs: Mapping[str, Any] | None = None,
        keep_last: int | None = None,
        **kwargs: Unpack[LoopKeywords],
    ) -> None:
        super().__init__(group_id, controls.do_while(condition, language, inputs, keep_last), **kwargs)
