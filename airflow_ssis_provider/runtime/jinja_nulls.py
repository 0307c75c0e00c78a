"""Keeps Jinja from turning NULL into the word ``None``. A template may still test for it, or give it a default."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Set, ValuesView
from typing import Any

from jinja2 import Environment, nodes
from jinja2.ext import Extension
from jinja2.filters import FILTERS
from jinja2.nativetypes import NativeEnvironment
from jinja2.visitor import NodeTransformer

from airflow_ssis_provider.engine.template_names import optional_variable
from airflow_ssis_provider.exceptions import NullTemplateError

_GUARD, _TEXT_GUARD = "ssis_not_null", "ssis_no_nulls"
_SPELLING = FILTERS.keys() - {"default", "d", "tojson"}  # as `upper` gives NONE, and `int` 0
_OF_TEXT = {  # those that would also make text of a whole list or dict
    *("capitalize", "center", "e", "escape", "forceescape", "format", "lower", "pprint", "replace", "safe", "string"),
    *("striptags", "title", "trim", "upper", "urlencode", "urlize"),
}


class RefuseNull(Extension):
    """Guards the templates that name ``ssis``, or all of them in an environment with ``refuses_any_null``."""

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)

        class Generator(environment.code_generator_class):  # type: ignore[name-defined, misc]
            def visit_Template(self, node: nodes.Template, frame: Any = None) -> None:
                super().visit_Template(_guarded(node, self.environment), frame)

        environment.extend(refuses_any_null=False)
        environment.filters |= {_GUARD: _not_null, _TEXT_GUARD: _no_nulls}
        environment.code_generator_class = Generator


def _not_null(value: Any, alone: bool = False) -> Any:
    if value is None:
        raise NullTemplateError(alone)
    return value


def _no_nulls(value: Any, alone: bool = False) -> Any:
    if isinstance(_not_null(value, alone), list | tuple | deque | Set | Mapping | ValuesView):
        for member in value.items() if isinstance(value, Mapping) else value:
            _no_nulls(member)
    return value


def _guarded(template: nodes.Template, environment: Any) -> nodes.Template:
    reads = any(name.name == "ssis" for name in template.find_all(nodes.Name))
    if not (reads or environment.refuses_any_null or template.find(nodes.Macro)):  # a macro may be given a variable
        return template
    _Guards().visit(template)
    match template.body:
        case [nodes.Output(nodes=[nodes.Filter() as guard]) as output]:
            guard.args = [nodes.Const(True)]
            if issubclass(type(environment), NativeEnvironment):  # the value is given as it is, and not as text
                guard.name = _GUARD
                output.nodes = [guard if environment.refuses_any_null else guard.node]  # type: ignore[list-item]
    template.set_environment(environment)
    return template


class _Guards(NodeTransformer):
    """Puts the guard wherever Jinja makes text of a value."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        super().generic_visit(node)
        _allow_absence(node)
        match node:
            case nodes.Output() | nodes.Concat():
                node.nodes = [each if isinstance(each, nodes.TemplateData) else _guard(each) for each in node.nodes]
            case nodes.Mod(right=nodes.Tuple() as values):
                values.items = list(map(_guard, values.items))
            case nodes.Mod():
                node.right = _guard(node.right)
            case nodes.Call(node=nodes.Getattr(attr="format")) | nodes.Filter(name="format" | "replace"):
                node.args = list(map(_guard, node.args))
                for keyword in node.kwargs:
                    keyword.value = _guard(keyword.value)
        if isinstance(node, nodes.Filter) and node.node and node.name in _SPELLING:
            node.node = _filter(node.node, _guard_for(node.name))
            if node.name == "map" and (name := getattr(next(iter(node.args), None), "value", None)) in _SPELLING:
                node.node = _filter(node.node, "map", _guard_for(name))
            elif node.name == "join":
                for picked in [*node.args[1:], *(each.value for each in node.kwargs if each.key == "attribute")]:
                    node.node = nodes.Filter(node.node, "map", [], [nodes.Keyword("attribute", picked)], None, None)
                node.args, node.kwargs = node.args[:1], [each for each in node.kwargs if each.key != "attribute"]
                node.node = _filter(node.node, "map", _TEXT_GUARD)
        return node


def _allow_absence(node: Any) -> None:
    """An unknown variable is an error, and never Jinja's Undefined, unless the template tests for that."""
    if name := optional_variable(node):
        declared = nodes.Compare(nodes.Const(name), [nodes.Operand("in", nodes.Name("ssis", "load"))])
        node.node = nodes.CondExpr(declared, node.node, None, lineno=node.lineno)


def _guard_for(name: object) -> str:
    return _TEXT_GUARD if name in _OF_TEXT else _GUARD


def _guard(value: nodes.Expr) -> nodes.Expr:
    return _filter(value, _TEXT_GUARD)


def _filter(value: nodes.Expr, name: str, *args: str) -> nodes.Expr:
    return nodes.Filter(value, name, [nodes.Const(each) for each in args], [], None, None, lineno=value.lineno)
