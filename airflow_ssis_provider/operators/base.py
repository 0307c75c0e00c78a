"""The bases of the public operators."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

from airflow.sdk import DAG, literal

from airflow_ssis_provider.building.finalise import package_of
from airflow_ssis_provider.building.node_task import NodeOperator
from airflow_ssis_provider.building.reading import NodeSource, Place, step_node
from airflow_ssis_provider.building.settings import NodeSettings, check_mappable, take
from airflow_ssis_provider.building.spelling import check_keywords
from airflow_ssis_provider.building.templates import references, templated
from airflow_ssis_provider.model.nodes import Node, Preparable
from airflow_ssis_provider.model.settings import field_names
from airflow_ssis_provider.runtime.callbacks import WithCallbacks
from airflow_ssis_provider.runtime.compat import MappedOperator, current_dag, may_come_from_xcom


class PublicOperator(NodeOperator, NodeSource):
    """
    What the step and loop operators share.

    :param ssis_settings: our keywords, as ``partial`` passes them on
    """

    keywords: ClassVar[type] = NodeSettings

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """A misspelt keyword that is required would never reach ``__init__``."""
        check_keywords(cls, kwargs.get("task_id"), kwargs)
        return super().__new__(cls)

    def __init__(self, *, ssis_settings: Mapping[str, Any] | None = None, **kwargs: Any) -> None:
        settings = {**(ssis_settings or {}), **take(self.keywords, kwargs)}
        super().__init__(**kwargs)
        self.ssis_settings = settings

    @NodeOperator.dag.setter  # type: ignore[attr-defined, untyped-decorator]
    def dag(self, dag: DAG | None) -> None:
        """An operator may join its DAG after it is made, through ``add_task`` or an edge."""
        NodeOperator.dag.fset(self, dag)  # type: ignore[attr-defined]
        if dag:
            package_of(dag)

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        """Airflow's own refuses any keyword that no constructor names, so ours travel in one that does."""
        check_keywords(cls, kwargs.get("task_id"), kwargs)
        if settings := take(cls.keywords, kwargs):
            check_mappable(kwargs.get("task_id", ""), settings)
            kwargs["ssis_settings"] = settings
        if dag := kwargs.get("dag") or current_dag():
            package_of(dag)
        return super().partial(**kwargs)

    @property
    def operator_name(self) -> str:
        return self.task_type

    def follow_xcom_sources(self) -> None:
        for operator in self.xcom_sources():
            self.set_upstream(operator)


def action_from(kind: Callable[..., Preparable], arguments: Mapping[str, Any], **changes: Any) -> Preparable:
    """Make an action from the ``locals()`` of a constructor whose parameters are named after its fields."""
    return kind(**{name: arguments[name] for name in field_names(kind) if name in arguments} | changes)


def as_data(keywords: Mapping[str, Any], name: str, value: Any) -> Any:
    """Keep an argument that a mapped task expanded from an XCom from being a template, as Airflow does."""
    declared = dag.task_dict.get(keywords.get("task_id")) if (dag := keywords.get("dag")) else None
    expanded = value is not None and isinstance(declared, MappedOperator) and may_come_from_xcom(declared, name)
    return literal(value) if expanded else value


class StepOperator(PublicOperator):
    """
    A step, as a task of its own or in the body of a loop. It also takes the keywords of ``NodeSettings``.

    :param action: the step's settings; those that hold Jinja or XComArgs are rendered on each pass
    """

    verbatim = False  # whether the action's text is never a template

    def __init__(self, *, action: Preparable, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.action: Any = action
        if not self.verbatim:
            given = {name: getattr(action, name) for name in field_names(action)}
            data = {name: new for name, old in given.items() if (new := as_data(kwargs, name, old)) is not old}
            self.action = templated(replace(action, **data) if data else action)  # type: ignore[type-var]
        self.follow_xcom_sources()

    def xcom_sources(self) -> Iterable[Any]:
        return references(self.action)

    def ssis_node(self, place: Place) -> Node:
        node = step_node(self, self.action, place)
        callbacks = place.own_callbacks(self)
        return WithCallbacks.around(node, self, callbacks) if callbacks else node
