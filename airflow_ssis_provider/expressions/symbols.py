"""What the compiler is told about variables, and what it hands back."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from airflow_ssis_provider.expressions.closures import Code
    from airflow_ssis_provider.expressions.nodes import SyntaxNode
    from airflow_ssis_provider.expressions.types import DataType

Values = dict[str, Any]

# The key of the tzinfo that GETDATE() uses. No variable's name has brackets, so it cannot collide with one.
TIME_ZONE = "[time zone]"


@dataclass(frozen=True, slots=True, eq=False)
class Expression:
    """
    A type-checked expression. ``run(values)`` gives a plain value, or None for NULL.

    :param reads: the keys that it reads, through expression variables too
    :param volatile: whether it uses the clock or its zone, through expression variables too
    :param tree: the parsed text
    :param cost: how many operations one run can take
    :param parts: each node of the tree, compiled by itself
    """

    text: str
    type: DataType
    run: Callable[[Values], Any] = field(repr=False)
    reads: frozenset[str]
    volatile: bool
    tree: SyntaxNode = field(repr=False)
    cost: int = field(default=1, repr=False)
    parts: dict[SyntaxNode, Code] = field(default_factory=dict, repr=False)


@dataclass(frozen=True, slots=True)
class Symbol:
    """
    A variable, parameter or column.

    :param name: the qualified name, such as ``User::i``
    :param key: where its value is in :data:`Values`
    :param type: None for an Object variable
    :param compute: the expression that every read evaluates, for an expression variable
    """

    name: str
    key: str
    type: DataType | None
    read_only: bool = False
    compute: Expression | None = None


class Symbols(Protocol):
    """The names that an expression can see."""

    @property
    def ssis_rules(self) -> bool:
        """Whether, as in SSIS, a variable cannot hold NULL and only DT_DBTIMESTAMPOFFSET has an offset."""

    @property
    def locale(self) -> str:
        """In which casts write and read numbers and dates."""

    def find(self, name: str) -> Symbol | None:
        """Look up a name without its ``@`` and brackets. May raise an ExpressionError, which the compiler places."""

    def names(self) -> Iterable[str]:
        """Every qualified name, to suggest one for a misspelling."""


@dataclass(frozen=True, slots=True)
class Assignment:
    """
    ``@target = value``, for the caller to store.

    :param target: None when the text assigns nothing
    :param value: already converted to what the target holds
    """

    target: Symbol | None
    value: Expression
