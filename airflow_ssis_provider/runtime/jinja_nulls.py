"""Keeps Jinja from turning NULL into the word ``None``. A template may still test for it, or give it a default."""

from __future__ import annotations

from typing import Any

from jinja2 import Environment, nodes
from jinja2.ext import Extension
from jinja2.filters import FILTERS
from jinja2.nativetypes import NativeEnvironment
from jinja2.visitor import NodeTransformer

from airflow_ssis_provider.exceptions import NullTemplateError

_GUARD = "ssis_not_null"
_SPELLING = FILTERS.keys() - {"default", "d", "tojson"}  # as `upper` gives NONE, and `int` 0


class RefuseNull(Extension):
    """Guards the templates that name ``ssis``, or all of them in an environment with ``refuses_any_null``."""

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)

        class Generator(environment.code_generator_class):  # type: ignore[name-defined, misc]
            def visit_Template(self, node: nodes.Template, frame: Any = None) -> None:
                super().visit_Template(_guarded(node, self.environment), frame)

        environment.extend(refuses_any_null=False)
        environment.filters[_GUARD] = _not_null
        environment.code_generator_class = Generator


def _not_null(value: Any, alone: bool = False) -> Any:
    if value is None:
        raise NullTemplateError(alone)
    return value


def _guarded(template: nodes.Template, environment: Any) -> nodes.Template:
    reads = any(name.name == "ssis" for name in template.find_all(nodes.Name))
    if not (reads or environment.refuses_any_null or template.find(nodes.Macro)):  # a macro may be given a variable
        return template
    _Guards().visit(template)
    match template.body:
        case [nodes.Output(nodes=[nodes.Filter() as guard]) as output]:
            guard.args = [nodes.Const(True)]
            if not environment.refuses_any_null and isinstance(environment, NativeEnvironment):
                output.nodes = [guard.node]  # type: ignore[list-item]  # it is given as None, and not as text
    template.set_environment(environment)
    return template


class _Guards(NodeTransformer):
    """Puts the guard wherever Jinja makes text of a value."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        super().generic_visit(node)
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
            if isinstance(node.node, nodes.Dict) and node.name == "urlencode":
                for pair in node.node.items:
                    pair.value = _guard(pair.value)
            mapped = node.name == "map" and any(getattr(each, "value", None) in _SPELLING for each in node.args[:1])
            node.node = (
                _filter(_guard(node.node), "map", _GUARD) if mapped or node.name == "join" else _guard(node.node)
            )
        return node


def _guard(value: nodes.Expr) -> nodes.Expr:
    return _filter(value, _GUARD)


def _filter(value: nodes.Expr, name: str, *args: str) -> nodes.Expr:
    return nodes.Filter(value, name, [nodes.Const(each) for each in args], [], None, None, lineno=value.lineno)
