"""Finds a template's unknown variables when the DAG is parsed."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import jinja2
from jinja2 import nodes

from airflow_ssis_provider.model.variables import Scope, Variable

_PARSER = jinja2.Environment(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"])
_ALLOW_ABSENCE = ("defined", "undefined", "default", "d")


@lru_cache(256)
def parse(text: str) -> nodes.Template | None:
    """Return None if it is no template, or needs an extension of its DAG's."""
    try:
        return _PARSER.parse(text)
    except jinja2.TemplateSyntaxError:
        return None


def require_variables(value: Any, scope: Scope) -> list[Variable]:
    """Look up each variable that the templates in a value are sure to ask for."""
    trees = filter(None, (parse(text) for text in _texts(value) if "ssis" in text and "{" in text))
    return [scope.require(name) for tree in trees for name in _required(tree)]


def variable_in(node: nodes.Node | None) -> str | None:
    """Give the name in ``ssis.name`` or ``ssis["name"]``."""
    match node:
        case nodes.Getattr(node=nodes.Name(name="ssis"), attr=name) if name != "get" and not name.startswith("_"):
            return name
        case nodes.Getitem(node=nodes.Name(name="ssis"), arg=nodes.Const(value=str(name))):
            return name
    return None


def optional_variable(node: nodes.Node) -> str | None:
    """Give the name in ``ssis.name is defined`` or ``ssis.name | default(...)``."""
    allowed = isinstance(node, nodes.Test | nodes.Filter) and node.name in _ALLOW_ABSENCE
    return variable_in(node.node) if allowed else None  # type: ignore[attr-defined]


def _required(tree: nodes.Template) -> list[str]:
    """A name that the template tests for anywhere may be absent throughout."""
    asked, tested = [], set()
    for node in tree.find_all(nodes.Node):
        match node:
            case nodes.Name(name="ssis", ctx="store" | "param") | nodes.Import(target="ssis"):
                return []
            case (
                nodes.Compare(expr=nodes.Const(value=str(name)), ops=[nodes.Operand(expr=nodes.Name(name="ssis"))])
                | nodes.Call(
                    node=nodes.Getattr(node=nodes.Name(name="ssis"), attr="get"),
                    args=[nodes.Const(value=str(name)), *_],
                )
            ):
                tested.add(name)
        asked.append(variable_in(node))
        tested.add(optional_variable(node) or "")
    return [name for name in asked if name and name not in tested]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple | set | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
