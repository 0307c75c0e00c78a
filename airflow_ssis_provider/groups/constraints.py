"""Precedence constraints, written between two tasks: ``load >> OnFailure() >> alert``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from airflow.sdk import EdgeModifier

from airflow_ssis_provider.building.finalise import package_of
from airflow_ssis_provider.exceptions import DefinitionError
from airflow_ssis_provider.model.nodes import Constraint, Status


class Edge(EdgeModifier):
    """
    :param expression: a Boolean expression that must hold as well as the outcome
    :param either: the outcome or the expression is enough
    """

    on: ClassVar[Status]

    def __init__(self, expression: str | None = None, *, either: bool = False) -> None:
        if either and not expression:
            raise DefinitionError(f"{type(self).__name__}(either=True) needs an expression")
        self.constraint = Constraint("", self.on, expression, either)
        super().__init__(self.constraint.label)
        self._sources: list[Any] = []
        self._targets: list[Any] = []

    @property
    def roots(self) -> list[Any]:
        return []

    leaves = roots

    def update_relative(self, other: Any, *args: Any, **kwargs: Any) -> None:
        if not isinstance(self, Edge):  # Airflow has called this on the class, so it is the task before
            raise DefinitionError(f"a constraint after {self!r} lacks its brackets; write it as in >> OnFailure() >>")
        super().update_relative(other, *args, **kwargs)

    def set_upstream(self, other: Any, edge_modifier: Any = None) -> None:
        self._sources += [leaf for member in _listed(other) for leaf in member.leaves]
        self._connect()

    def set_downstream(self, other: Any, edge_modifier: Any = None) -> None:
        self._targets += [root for member in _listed(other) for root in member.roots]
        self._connect()

    def _connect(self) -> None:
        for source in self._sources:
            for target in self._targets:
                source.set_downstream(target)
                edge, package = (source.task_id, target.task_id), package_of(source.dag)
                if package.is_compiled(target.task_id):
                    raise DefinitionError(
                        f"{' >> '.join(edge)} cannot have the constraint {self.constraint.label!r}; use >> alone"
                    )
                if package.constraints.setdefault(edge, self.constraint) != self.constraint:
                    raise DefinitionError(
                        f"{' >> '.join(edge)} has two constraints; make them one, such as OnSuccess(..., either=True)"
                    )


class OnSuccess(Edge):
    """The task before has succeeded."""

    on = Status.SUCCESS


class OnFailure(Edge):
    """The task before has failed."""

    on = Status.FAILURE


class OnCompletion(Edge):
    """The task before has run, with any result."""

    on = Status.COMPLETION


class When(Edge):
    """The task before has run, with any result, and the expression holds."""

    on = Status.COMPLETION

    def __init__(self, expression: str) -> None:
        super().__init__(expression)


def _listed(other: Any) -> Sequence[Any]:
    return other if isinstance(other, Sequence) else [other]
