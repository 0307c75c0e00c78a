"""The bases of the public operators."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from airflow_ssis_provider.building.finalise import package_of
from airflow_ssis_provider.building.node_task import NodeOperator
from airflow_ssis_provider.building.reading import NodeSource, Place, step_node
from airflow_ssis_provider.building.settings import NodeSettings, take
from airflow_ssis_provider.building.templates import references, templated
from airflow_ssis_provider.model.nodes import Node, Preparable
from airflow_ssis_provider.model.settings import field_names
from airflow_ssis_provider.runtime.callbacks import WithCallbacks


class PublicOperator(NodeOperator, NodeSource):
    """What the step and loop operators share."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if self.get_dag():
            package_of(self.dag)

    @property
    def operator_name(self) -> str:
        return self.task_type

    def depend_on(self, settings: Any) -> None:
        for operator in references(settings):
            self.set_upstream(operator)


def action_from(kind: Callable[..., Preparable], arguments: Mapping[str, Any], **changes: Any) -> Preparable:
    """Make an action from the ``locals()`` of a constructor whose parameters are named after its fields."""
    return kind(**{name: arguments[name] for name in field_names(kind) if name in arguments} | changes)


class StepOperator(PublicOperator):
    """
    A step, as a task of its own or in the body of a loop. It also takes the keywords of ``NodeSettings``.

    :param action: the step's settings; those that hold Jinja or XComArgs are rendered on each pass
    """

    verbatim = False  # whether the action's text is never a template

    def __init__(self, *, action: Preparable, **kwargs: Any) -> None:
        self.ssis_settings = take(NodeSettings, kwargs)
        super().__init__(**kwargs)
        self.action = action if self.verbatim else templated(action)
        self.depend_on(self.action)

    def ssis_node(self, place: Place) -> Node:
        node = step_node(self, self.action, place)
        callbacks = place.own_callbacks(self)
        return WithCallbacks.around(node, self, callbacks) if callbacks else node
