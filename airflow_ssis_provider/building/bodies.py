"""Takes the operators of a body out of their DAG, to run inside another task."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from airflow.sdk import BaseOperator, XComArg

from airflow_ssis_provider.building.reading import NodeSource, containers_around, tasks_of
from airflow_ssis_provider.building.templates import references, templated
from airflow_ssis_provider.exceptions import DefinitionError
from airflow_ssis_provider.runtime.compat import MappedOperator, unregister
from airflow_ssis_provider.runtime.registry import DagPackage


def lift(package: DagPackage, members: Iterable[Any]) -> None:
    for member in members:
        unregister(package.dag, member)
        package.lifted.update({task.task_id: task for task in tasks_of(member)})


def reroute(
    package: DagPackage, members: Iterable[Any], first: Any = None, last: Any = None, owner: Any = None
) -> None:
    """Move the edges between a body and the outside to its container's first and last task. A handler has neither."""
    inside = {task.task_id: task for member in members for task in tasks_of(member)}
    own = inside.keys() | {task.task_id for task in (tasks_of(owner) if owner else ())}
    for task in inside.values():
        for other_id in sorted(task.upstream_task_ids - own):
            other = _find(package, other_id)
            _check_unread(package, other, task)
            _check_rule(task, other, inside, first)
            package.from_outside.add(task.task_id)
            _move(package, (other, task), (other, first))
        for other_id in sorted(task.downstream_task_ids - own):
            other = _find(package, other_id)
            _check_unread(package, task, other)
            _move(package, (task, other), (last, other))
        if task.outlets and task.task_id in package.lifted:
            if last is None:
                raise DefinitionError(f"{task.task_id!r} is in an event handler, which has no task to emit its outlets")
            new = [outlet for outlet in task.outlets if outlet not in last.outlets]
            package.forwarded_outlets.setdefault(last.task_id, []).extend(new)
            last.outlets = [*last.outlets, *new]


def _check_rule(step: Any, outside: Any, inside: Mapping[str, Any], first: Any) -> None:
    """A task outside has to succeed for a body to start at all, whatever a step's own trigger rule would allow."""
    if first is None:
        return
    if step.is_teardown and outside.is_setup:
        raise DefinitionError(
            f"{step.task_id!r} would tear down after each iteration what {outside.task_id!r} sets up once; "
            "put both inside the container, or both outside"
        )
    alone = step.upstream_task_ids.isdisjoint(inside)
    if alone and not step.is_teardown and step.trigger_rule not in ("all_success", "always", first.trigger_rule):
        raise DefinitionError(
            f"the trigger_rule of {step.task_id!r} concerns {outside.task_id!r}, which is outside its container; "
            "give the trigger_rule to the container"
        )


def link(upstream: Any, downstream: Any) -> None:
    upstream.downstream_task_ids.add(downstream.task_id)
    downstream.upstream_task_ids.add(upstream.task_id)


def read_by(member: Any) -> dict[str, Any]:
    """Return the tasks whose XComArgs a task or one of our groups takes, by id."""
    sources = list(member.xcom_sources()) if isinstance(member, NodeSource) else []
    if isinstance(member, BaseOperator):
        sources += [operator for operator, _ in XComArg.iter_xcom_references(member)]
    elif isinstance(member, MappedOperator):
        sources += references([templated(value) for value in member.partial_kwargs.values()])
        sources += member.iter_mapped_dependencies()
    return {operator.task_id: operator for operator in sources}


def _find(package: DagPackage, task_id: str) -> Any:
    return package.dag.task_dict.get(task_id) or package.lifted[task_id]


def _move(package: DagPackage, old: tuple[Any, Any], new: tuple[Any, Any]) -> None:
    old[0].downstream_task_ids.discard(old[1].task_id)
    old[1].upstream_task_ids.discard(old[0].task_id)
    constraint = package.constraints.pop((old[0].task_id, old[1].task_id), None)
    if all(new):
        link(*new)
        if constraint:
            package.constraints[new[0].task_id, new[1].task_id] = constraint


def _check_unread(package: DagPackage, step: Any, task: Any) -> None:
    """Refuse an edge out of a body along which a task, or a loop around it, would read an XCom that is not there."""
    if step.task_id not in package.lifted and step.task_id not in package.passes:
        return
    for reader in (task, *containers_around(task)):
        if step.task_id in read_by(reader):
            raise DefinitionError(
                f"{reader.node_id!r} takes the XCom of {step.task_id!r}, which only lasts for one iteration of its "
                "loop; give the loop collect= and take its output"
            )
