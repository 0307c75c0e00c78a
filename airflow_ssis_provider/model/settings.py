"""Settings whose value is only known while the work runs."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from airflow_ssis_provider.exceptions import DefinitionError

T = TypeVar("T")


@dataclass(frozen=True)
class Expr:
    """
    An SSIS expression that stands in for a setting. It is evaluated each time that the setting is used.

    :param convert: turns the expression's value, as text, into the setting's
    """

    text: str
    convert: Callable[[str], Any] | None = dataclasses.field(default=None, repr=False)


@dataclass(frozen=True)
class Template:
    """A value that the host renders each time: Jinja text or an XComArg, alone or inside a list or dict."""

    value: Any


class Resolvable(Protocol):
    """An XComArg, a DAG's param or a ``literal()``."""

    def iter_references(self) -> Any: ...


# What a user may give in place of a value.
Computed = Expr | Template | Resolvable
# The same, for a field that its own class reads once it has a value: `str | AnyComputed` is checked there as `str`.
AnyComputed = Any


def field_names(settings: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(settings)]


def with_expressions(settings: T, expressions: Mapping[str, str]) -> T:
    """Copy a dataclass, with property expressions in place of the fields that they name."""
    if not expressions:
        return settings
    known = field_names(settings)
    if unknown := sorted(set(expressions) - set(known)):
        raise DefinitionError(f"no setting {unknown[0]!r} to put an expression on; there are: {', '.join(known)}")
    changes = {name: Expr(text) for name, text in expressions.items()}
    return dataclasses.replace(settings, **changes)  # type: ignore[type-var]
