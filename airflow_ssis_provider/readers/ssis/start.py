"""Puts the steps that prepare a package's variables before its own work."""

from __future__ import annotations

from dataclasses import replace

from airflow_ssis_provider.model.nodes import Constraint, Event, Node, SequenceNode, Step
from airflow_ssis_provider.readers.package import identifier

BODY = "package_body"


def starting_with(steps: list[Step], package: SequenceNode) -> SequenceNode:
    if not steps:
        return package
    if Event.PRE_EXECUTE in package.handlers:
        # The handler must see the prepared variables, so the package's work and its handlers move a level down.
        own_id = {name: each for name, each in package.variables.items() if name == "System::PackageID"}
        body = replace(package, name=BODY, variables=own_id, keeps_variables=True)
        package = SequenceNode(
            name=package.name,
            label=package.label,
            description=package.description,
            variables=package.variables,
            max_error_count=package.max_error_count,
            children=(body,),
            quiet=True,
            ssis_rules=True,
            locale=package.locale,
        )
    taken = {child.name for child in package.children}
    named = [replace(step, name=identifier(step.name, taken)) for step in steps]
    children: tuple[Node, ...] = package.children
    for step in reversed(named):
        after = (Constraint(step.name),)
        children = (step, *(replace(child, constraints=child.constraints or after) for child in children))
    return replace(package, children=children)
