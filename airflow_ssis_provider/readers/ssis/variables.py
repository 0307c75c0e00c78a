"""Declares a package's variables and parameters."""

from __future__ import annotations

from dataclasses import replace

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.exceptions import ExpressionError
from airflow_ssis_provider.model.nodes import Event, Node
from airflow_ssis_provider.model.variables import PackageVariable
from airflow_ssis_provider.readers.ssis.objects import DtsExecutable, DtsVariable, Kind

Declarations = dict[str, PackageVariable]

_OF_PACKAGE = {
    "CreationDate": "DateTime",
    "CreatorComputerName": "String",
    "CreatorName": "String",
    "LastModifiedProductVersion": "String",
    "LocaleID": "Int32",
    "VersionBuild": "Int32",
    "VersionComments": "String",
    "VersionGUID": "String",
    "VersionMajor": "Int32",
    "VersionMinor": "Int32",
}


def declare(variable: DtsVariable) -> PackageVariable:
    properties = variable.properties
    expression = variable.expressions.get("Value") or properties.get("Expression", "")
    if expression.strip() and (variable.flag("EvaluateAsExpression") or "Value" in variable.expressions):
        return PackageVariable(None, variable.kind, expression=expression)
    if variable.flag("Sensitive"):
        return PackageVariable(variable.bare_name, variable.kind, sensitive=True)
    text = properties.get("Value", "")
    value = (
        text if variable.kind in ("String", "Char") else "" if variable.kind in ("Object", "DBNull") else text.strip()
    )
    return PackageVariable(value or None, variable.kind, read_only=variable.flag("ReadOnly"))


def declarations(source: DtsExecutable) -> Declarations:
    """Declare an executable's variables, with the system variables whose values the file knows."""
    system: Declarations = {}
    if source.kind == Kind.PACKAGE:
        stated = {name: source.properties[name] for name in _OF_PACKAGE if source.properties.get(name)}
        system = {name: PackageVariable(value, _OF_PACKAGE[name]) for name, value in stated.items()}
    if source.kind == Kind.PACKAGE or not source.is_container:
        owner = "Package" if source.kind == Kind.PACKAGE else "Task"
        if source.kind in (Kind.PACKAGE, Kind.EXECUTE_PACKAGE) or "Name" in source.expressions:
            system[f"{owner}Name"] = PackageVariable(source.name, expression=source.expressions.get("Name"))
        if source.id:
            system[f"{owner}ID"] = PackageVariable(source.id)
    own = {variable.name: declare(variable) for variable in source.variables}
    return {f"System::{name}": value for name, value in system.items()} | own


def without_faulty(node: Node, parent: CompileContext | None, event: Event | None) -> tuple[Node, Declarations]:
    """
    Take the variables that cannot be declared out of a node, and return them too.

    SSIS evaluates a variable only when something reads it, so a faulty one is a problem only for its readers.
    """
    doubtful = {
        name: each
        for name, each in node.variables.items()
        if each.expression is not None
        or name != name.strip("@[]")
        or (each.value is not None and each.type not in (None, "String"))
    }
    if not doubtful:
        return node, {}
    scope = CompileContext(replace(node, variables={}), parent, event).scope
    scope.declared.update(node.variables)
    faulty = {}
    for name, declaration in doubtful.items():
        try:
            scope.require(name)
        except ExpressionError:
            faulty[name] = declaration
    if not faulty:
        return node, {}
    kept = {name: each for name, each in node.variables.items() if name not in faulty}
    node, more = without_faulty(replace(node, variables=kept), parent, event)
    return node, faulty | more
