"""Tells what kind of value each part of a T-SQL statement has. It needs sqlglot, so it is imported late."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import Any

from sqlglot import exp
from sqlglot.optimizer.annotate_types import annotate_types


class Operand(IntEnum):
    """Where two meet, T-SQL converts to the greater."""

    NULL = 0
    TEXT = 1
    UNKNOWN = 2
    WHOLE = 3
    NUMBER = 4  # whole or not
    FRACTION = 5
    MOMENT = 6


# By the names of types in the databases, in sqlglot, and of variables.
_TYPE_NAMES = {
    Operand.TEXT: r"\w*(?:char|text|clob|string)",
    Operand.WHOLE: r"u?(?:tiny|small|medium|big)?int(?:eger|\d+)?\b|s?byte$|bit\b|bool",
    Operand.FRACTION: r"dec|numeric|real|float|double|single|(?:small)?money",
    Operand.MOMENT: r"(?:small)?date|time",
}
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod)
_LIKE_ITS_ARGUMENT = (exp.Paren, exp.Neg, exp.Alias, exp.Subquery, exp.Window, exp.Nullif, exp.Abs, exp.Round)
_AGGREGATES = (exp.Sum, exp.Avg, exp.Min, exp.Max, exp.Ceil, exp.Floor, exp.Lag, exp.Lead)


def of_type(name: Any) -> Operand:
    text = str(name.this.value if isinstance(name, exp.DataType) else name)
    return next((kind for kind, form in _TYPE_NAMES.items() if re.match(form, text, re.IGNORECASE)), Operand.UNKNOWN)


class Tables:
    """The columns of a database's tables, as they will be once the statements seen so far have run."""

    def __init__(self, look_up: Callable[[list[Any]], list[tuple[Any, ...]]]) -> None:
        self._look_up = look_up
        self._known: dict[tuple[str, str], dict[str, Operand]] = {}

    def columns(self, table: Any) -> dict[str, Operand]:
        if (key := _key(table)) not in self._known:
            rows = self._look_up([table.name, table.db or None])
            self._known[key] = {name.lower(): of_type(kind) for name, kind in rows}
        return self._known[key]

    def note(self, statement: Any) -> None:
        if isinstance(statement, exp.Create | exp.Alter) and (table := statement.find(exp.Table)):
            kept = self.columns(table) if isinstance(statement, exp.Alter) else {}
            defined = statement.find_all(exp.ColumnDef, exp.AlterColumn)
            self._known[_key(table)] = kept | {each.name.lower(): of_type(each.args.get("kind")) for each in defined}
        elif (into := statement.args.get("into")) and into.this:
            self._known[_key(into.this)] = {}


class Operands:
    """
    The kinds in one statement. The database is asked only about tables that matter.

    :param marker: gives the kind of the marker that a column stands in for, or None for a real column
    """

    def __init__(self, statement: Any, tables: Tables, marker: Callable[[str], Operand | None]) -> None:
        self._tables, self._marker = tables, marker
        self._sources = list(statement.find_all(exp.Table))
        self._aliases = [each for each in statement.find_all(exp.Alias) if each.parent is not statement]
        self._renames = any(each.columns for each in statement.find_all(exp.TableAlias))
        self._found: dict[int, Operand] = {}

    def __call__(self, node: Any) -> Operand:
        if id(node) not in self._found:
            self._found[id(node)] = Operand.UNKNOWN  # a recursive query leads back here
            self._found[id(node)] = self._kind(node)
        return self._found[id(node)]

    def _kind(self, node: Any) -> Operand:
        if isinstance(node, exp.Null):
            return Operand.NULL
        if isinstance(node, exp.Left | exp.Right | exp.Replace | exp.Reverse | exp.Stuff | exp.Repeat):
            return Operand.TEXT
        if isinstance(node, exp.Column):
            marked = self._marker(node.name)
            return self._column(node) if marked is None else marked
        if isinstance(node, exp.Select | exp.Distinct):
            return self(node.expressions[0])
        if isinstance(node, _LIKE_ITS_ARGUMENT + _AGGREGATES):
            return self(node.this)
        if isinstance(node, _ARITHMETIC):
            return _common(map(self, (node.left, node.right)))
        if isinstance(node, exp.Coalesce):
            return _common(map(self, (node.this, *node.expressions)))
        if isinstance(node, exp.Case | exp.If):
            branches = (*node.args.get("ifs", ()), *map(node.args.get, ("true", "false", "default")))
            return _common(map(self, filter(None, branches)))
        return of_type(annotate_types(node.copy(), dialect="tsql").type)

    def _column(self, column: Any) -> Operand:
        """Scopes are not followed: all that the name could mean in the statement must agree."""
        name, owner = column.name.lower(), column.table.lower()
        named = [table for table in self._sources if table.alias_or_name.lower() == owner]
        found = {self._tables.columns(table).get(name) for table in named or self._sources}
        if None in found or not named:
            aliases = (each for each in self._aliases if each.alias.lower() == name)
            found |= {self(each) for each in aliases if each.parent_select is not column.parent_select}
            found |= {Operand.UNKNOWN} if self._renames else set()
        kinds = [kind for kind in found if kind is not None]
        return kinds[0] if len(kinds) == 1 else Operand.UNKNOWN


def _common(kinds: Iterable[Operand]) -> Operand:
    found = set(kinds)
    return Operand.NUMBER if max(found) is Operand.WHOLE and Operand.UNKNOWN in found else max(found)


def _key(table: Any) -> tuple[str, str]:
    return table.db.lower(), table.name.lower()
