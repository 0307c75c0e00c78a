"""Variable declarations, and the scopes in which names are looked up."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from datetime import date
from typing import Any

from airflow_ssis_provider.exceptions import DefinitionError, ExpressionError, UnknownNameError
from airflow_ssis_provider.expressions import (
    Symbol,
    VariableType,
    compile_expression,
    infer_variable_type,
    variable_type,
)
from airflow_ssis_provider.expressions.locales import require_clear_day

_READ_ONLY_NAMESPACES = ("System::", "$Package::", "$Project::", "Input::")


@dataclass(frozen=True)
class PackageVariable:
    """
    A variable that needs more than an initial value.

    :param value: the initial value, None for NULL, or a class such as ``datetime`` for that type's default
    :param type: an SSIS variable type such as ``"Int64"``; by default it follows from the value
    :param expression: computes the variable afresh on every read
    :param sensitive: ``value`` names an Airflow Variable, or a connection's field as ``conn.<id>.<field>``
    :param persist: carry the value to the next run, once this one has succeeded
    :param read_only: refuse writes
    """

    value: Any = object
    type: str | None = None
    _: KW_ONLY
    expression: str | None = None
    sensitive: bool = False
    persist: bool = False
    read_only: bool = False


@dataclass(frozen=True)
class Variable:
    """A declaration, checked and bound to its place."""

    symbol: Symbol
    type: VariableType
    initial: Any
    declaration: PackageVariable
    ssis_rules: bool

    def coerce(self, value: Any) -> Any:
        return self.type.coerce(value, self.ssis_rules)

    def from_user(self, value: Any) -> Any:
        """Coerce what someone has typed, who may write the day first."""
        if isinstance(fitted := self.coerce(value), date) and isinstance(value, str):
            require_clear_day(value)
        return fitted


def qualify(name: str) -> str:
    return name if "::" in name else f"User::{name}"


def shorten(name: str) -> str:
    return name.removeprefix("User::")


class Scope:
    """
    The variables of one container. Inner names hide outer ones.

    A variable's key is its name behind the path of its container, so that one flat dict holds a whole run's values.
    """

    def __init__(
        self,
        variables: Mapping[str, Any],
        path: str = "",
        parent: Scope | None = None,
        ssis_rules: bool = False,
        locale: str | None = None,
    ) -> None:
        self.ssis_rules = ssis_rules
        self.locale: str = locale or (parent.locale if parent and ssis_rules else "en-US")
        self.path = path
        self.parent = parent
        self.by_key: dict[str, Variable] = parent.by_key if parent else {}
        self.declared = {qualify(name): value for name, value in variables.items()}
        self._bound: dict[str, Variable] = {}
        self._binding: set[str] = set()

    def key(self, name: str) -> str:
        return f"{self.path}/{name}" if self.path else name

    def find(self, name: str) -> Symbol | None:
        variable = self.lookup(name)
        return variable.symbol if variable else None

    def lookup(self, name: str) -> Variable | None:
        qualified = qualify(name)
        for scope in self._outward():
            if qualified in scope.declared:
                return scope._bind(qualified)
        if "::" in name:
            return None
        matches = sorted(known for known in set(self.names()) if known.endswith(f"::{name}"))
        if len(matches) > 1:
            raise ExpressionError(f"{name!r} could be {' or '.join(matches)}; write the namespace")
        return self.lookup(matches[0]) if matches else None

    def require(self, name: str) -> Variable:
        """Look a variable up by name, with or without an expression's ``@[...]`` around it."""
        if not isinstance(name, str):
            raise ExpressionError(f"expected a variable's name, such as 'total', found {name!r}")
        if variable := self.lookup(name.strip("@[]") if name.startswith(("@", "[")) else name):
            return variable
        from difflib import get_close_matches

        known = {shorten(known).lower(): shorten(known) for known in self.names()}
        near = get_close_matches(shorten(name).lower(), known, n=1)
        hint = f"did you mean {known[near[0]]!r}?" if near else "declare it in variables= or declare_variables()"
        raise UnknownNameError(f"unknown variable {name!r}; {hint}")

    def names(self) -> Iterator[str]:
        for scope in self._outward():
            yield from scope.declared

    def is_sensitive(self, symbol: Symbol) -> bool:
        keys = symbol.compute.reads if symbol.compute else (symbol.key,)
        return any(key in self.by_key and self.by_key[key].declaration.sensitive for key in keys)

    def _outward(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def _bind(self, name: str) -> Variable:
        if name not in self._bound:
            if name in self._binding:
                raise ExpressionError(f"expression variables form a cycle through {name}")
            self._binding.add(name)
            try:
                self._bound[name] = self.by_key[self.key(name)] = self._check(name)
            except ExpressionError as error:
                error.where = error.where or f"variable {shorten(name)!r}"
                raise
            finally:
                self._binding.discard(name)
        return self._bound[name]

    def _check(self, name: str) -> Variable:
        given = self.declared[name]
        declaration = given if isinstance(given, PackageVariable) else PackageVariable(given)
        value = declaration.value
        if declaration.type:
            kind = variable_type(declaration.type)
        else:
            kind = infer_variable_type(str if declaration.sensitive else value)
        text = declaration.expression
        compute = None if text is None else compile_expression(text, self, cast_to=kind.data_type)
        is_computed = compute and not self.ssis_rules  # SSIS lets one be assigned, and ignores the value
        read_only = bool(declaration.read_only or declaration.sensitive or is_computed) or name.startswith(
            _READ_ONLY_NAMESPACES
        )
        if declaration.persist and (read_only or self.path):
            raise DefinitionError(
                f"variable {shorten(name)!r} cannot persist: declare it with declare_variables(), "
                "and not as read-only, sensitive or an expression"
            )
        unset = isinstance(value, type) or declaration.sensitive or (value is None and self.ssis_rules)
        data_type = compute.type if compute else kind.data_type
        symbol = Symbol(name, self.key(name), data_type, read_only, compute)
        return Variable(symbol, kind, kind.default if unset else kind.coerce(value), declaration, self.ssis_rules)
