"""Gives a package's parameters and variables other values than those it was saved with."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from airflow_ssis_provider.exceptions import DefinitionError, ExpressionError
from airflow_ssis_provider.model.variables import Scope, Variable
from airflow_ssis_provider.readers.package import Package


def variable_for(package: Package, name: str) -> Variable:
    """Find the parameter, or else the variable of the package itself, that a name means."""
    scope = Scope(package.root.variables, ssis_rules=bool(package.root.ssis_rules), locale=package.root.locale)
    parameter = package.parameters.get(name)
    try:
        found = scope.lookup(parameter.variable if parameter else name.strip("@[]"))
    except ExpressionError as error:
        raise DefinitionError(error.message) from None
    if found is None:
        known = [*package.parameters, *(each for each in scope.names() if each.startswith("User::"))]
        raise DefinitionError(f"there is no parameter or package variable {name!r}; there are: {', '.join(known)}")
    if found.declaration.expression is not None:
        raise DefinitionError(f"{name} cannot be set, because an expression computes it")
    return found


def with_values(package: Package, values: Mapping[str, Any]) -> Package:
    """Copy a package, with other initial values. That of a sensitive parameter is a reference to its secret."""
    changed = {}
    for name, value in values.items():
        variable = variable_for(package, name)
        try:
            fitted = str(value) if variable.declaration.sensitive else variable.from_user(value)
        except ExpressionError as error:
            raise DefinitionError(f"{name}: {error.message}") from None
        changed[variable.symbol.name] = replace(variable.declaration, value=fitted, type=variable.type.name)
    parameters = {
        name: replace(each, default=changed[each.variable].value, required=False) if each.variable in changed else each
        for name, each in package.parameters.items()
    }
    root = replace(package.root, variables={**package.root.variables, **changed})
    return replace(package, root=root, parameters=parameters)
