"""
The parsed form of an expression.

Runs of operators and of ``? :`` are flat, so a tree is only as deep as its text is nested. Each node's ``position`` is
the offset that an error about it points at.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from airflow_ssis_provider.expressions.types import DataType


@dataclass(frozen=True, slots=True, eq=False)
class SyntaxNode:
    position: int
    operands: tuple[SyntaxNode, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Literal(SyntaxNode):
    """A number, string or Boolean, or ``NULL(type)`` with the value None."""

    type: DataType
    value: Any


@dataclass(frozen=True, slots=True, eq=False)
class VariableName(SyntaxNode):
    name: str


@dataclass(frozen=True, slots=True, eq=False)
class ColumnName(SyntaxNode):
    """Named ``Name``, ``Source.Name``, ``#123`` or ``#{path}``: without brackets, but with the ``#`` and braces."""

    name: str


@dataclass(frozen=True, slots=True, eq=False)
class Unary(SyntaxNode):
    operator: str


@dataclass(frozen=True, slots=True, eq=False)
class Cast(SyntaxNode):
    type: DataType


@dataclass(frozen=True, slots=True, eq=False)
class Chain(SyntaxNode):
    """Operands joined left to right by operators of one precedence; ``positions`` has each operator's offset."""

    operators: tuple[str, ...]
    positions: tuple[int, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Conditional(SyntaxNode):
    """``a ? b : c ? d : e``. The operands are in written order: test and result pairs, then the last result."""


@dataclass(frozen=True, slots=True, eq=False)
class FunctionCall(SyntaxNode):
    name: str


def walk(root: SyntaxNode) -> Iterator[tuple[SyntaxNode, int]]:
    """Every node with its depth, operands first and in written order, without recursion."""
    stack = [(root, iter(root.operands))]
    while stack:
        node, operands = stack[-1]
        if operand := next(operands, None):
            stack.append((operand, iter(operand.operands)))
        else:
            yield node, len(stack)
            stack.pop()
