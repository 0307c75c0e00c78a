"""Finds the settings in a Python DAG that Airflow has to render: Jinja text and XComArgs."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import jinja2
from airflow.sdk import DAG, XComArg, literal

from airflow_ssis_provider.engine.template_names import parse
from airflow_ssis_provider.exceptions import DefinitionError
from airflow_ssis_provider.model.settings import Expr, Template

T = TypeVar("T")


def templated(value: Any) -> Any:
    """Wrap whatever needs rendering in a ``Template``, in the fields of dataclasses too."""
    if isinstance(value, Expr | Template):
        return value
    if isinstance(value, type(literal(""))):
        return value.value
    if _is_settings(value):
        fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
        wrap = {f.name: _each_templated if f.metadata.get("each") else templated for f in dataclasses.fields(value)}
        changes = {name: new for name, old in fields.items() if (new := wrap[name](old)) is not old}
        return dataclasses.replace(value, **changes) if changes else value
    if type(value) in (list, tuple) and any(_is_settings(item) and not isinstance(item, Expr) for item in value):
        return type(value)(map(templated, value))
    return Template(_guarded(value)) if _renders(value) else value


def check_variables(where: str, variables: Any) -> None:
    """Refuse what cannot declare variables, and a value that would pass for one that Airflow renders."""
    if not isinstance(variables, Mapping):
        raise DefinitionError(
            f'{where}: variables are a dict of names and initial values, as {{"id": 0, "name": ""}}, not {variables!r}'
        )
    for name, value in variables.items():
        if not isinstance(name, str) or name.startswith(("@", "[")):
            raise DefinitionError(f"{where}: {name!r} cannot name a variable; only an expression puts @ before a name")
        if isinstance(value, XComArg) or (isinstance(value, str) and _is_jinja(value)):
            text = ", or write PackageVariable(...) to keep the text as it is" if isinstance(value, str) else ""
            raise DefinitionError(
                f"{where}: the initial value of {name!r} is never rendered, so it cannot be a template or a task's "
                f"result; give that to the step that needs it, or have a @task assign ssis.{name}{text}"
            )


def search_path(dag: DAG | None) -> tuple[str, ...]:
    """Give the folders in which Airflow looks for a DAG's template files."""
    return (dag.folder, *map(os.fspath, dag.template_searchpath or ())) if dag else ()


def references(value: Any) -> Iterator[Any]:
    """Yield the operators whose XCom these settings read."""
    if isinstance(value, Template):
        yield from (operator for operator, _ in XComArg.iter_xcom_references(value.value))
    elif _is_settings(value):
        yield from references([getattr(value, field.name) for field in dataclasses.fields(value)])
    elif type(value) in (list, tuple, dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from references(item)


def _each_templated(value: Any) -> Any:
    """For a field whose items are settings of their own, such as parameters, where plain text names a variable."""
    if type(value) is dict:
        return {key: templated(item) for key, item in value.items()}
    return type(value)(map(templated, value)) if type(value) in (list, tuple) else templated(value)


def _is_settings(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and type(value).__module__.startswith("airflow_ssis_provider.")


def _renders(value: Any) -> bool:
    if isinstance(value, str):
        return _is_jinja(value)
    if type(value) in (list, tuple, dict):
        return any(map(_renders, value.values() if isinstance(value, dict) else value))
    return hasattr(type(value), "iter_references")


def _is_jinja(text: str) -> bool:
    """Text such as PostgreSQL's ``'{{1,2},{3,4}}'`` has braces too; a template parses, and names something."""
    if "{{" not in text and "{%" not in text:
        return False
    if (tree := parse(text)) is None:
        # A mistyped template must fail when it is rendered, and not pass as text.
        return "{{ " in text or "{% " in text
    return bool(tree.find(jinja2.nodes.Name) or tree.find(jinja2.nodes.Include))


def _guarded(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_guarded, value))
    if type(value) is dict:
        return {key: _guarded(item) for key, item in value.items()}
    return value if _renders(value) else literal(value)
