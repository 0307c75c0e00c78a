"""The tables that the names in an expression can mean."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from airflow_ssis_provider.exceptions import WrongSqlError
from airflow_ssis_provider.sql.translation.tables import Column, Table
from airflow_ssis_provider.sql.translation.writer import Value, Writer

RECURSION = "ssis_level"  # the name by which a recursive query reads itself


class Source(NamedTuple):
    """
    :param name: what the T-SQL calls it
    :param alias: what the translation does, in quotes; empty if its columns go by their bare names
    :param sql: its place in a FROM, without the alias
    :param stored: it is a table or a view, not a query
    """

    name: str
    alias: str
    table: Table
    sql: str = ""
    stored: bool = False

    def __str__(self) -> str:
        return f"{self.sql} AS {self.alias}"

    def value(self, write: Writer, column: Column) -> Value:
        bare = ".".join(filter(None, (self.alias, write.quote(column.name))))
        if column.type.is_fixed:  # other databases drop the padding
            return Value(write("padded", bare, column.type.size), column.type)
        return Value(write.maybe(f"read {column.type.kind}", bare), column.type, None, bare, column.native)


@dataclass
class Scope:
    """
    :param groups: for the SQL of each expression in GROUP BY, what stands for it outside an aggregate
    :param loose: the columns that have been read outside any aggregate or group
    :param keys: while FROM and WHERE are read, the keys that are computed ahead for each table, by its alias
    """

    sources: list[Source] = field(default_factory=list)
    outer: Scope | None = None
    groups: dict[str, Value] = field(default_factory=dict)
    loose: list[str] = field(default_factory=list)
    aggregates: bool = False
    keys: dict[str, list[str]] | None = None

    def key_ahead(self, write: Writer, left: Value, right: Value) -> str | None:
        """Write a join's test so that a database which cannot join on an expression has a column to look up."""
        if self.keys is None or not (left.bare and right.bare) or left.is_fixed or right.is_fixed:
            return None
        for source in reversed(self.sources):
            for own, other in ((left, right), (right, left)):
                if own.bare.startswith(f"{source.alias}.") and write.key(own) != own.sql and source.sql != RECURSION:
                    (keys := self.keys.setdefault(source.alias, [])).append(write.key(own))
                    return f"({source.alias}.ssis_key_{len(keys)} = {write.key(other)})"
        return None

    def with_keys(self, write: Writer, source: Source, *more: str) -> Source:
        keys = [f"{sql} AS ssis_key_{n}" for n, sql in enumerate((self.keys or {}).get(source.alias, ()), 1)]
        return source._replace(sql=write("keyed table", source, ", ".join((*keys, *more)))) if keys else source

    def columns(self, owner: str) -> list[tuple[Source, Column]]:
        named = (each for each in self.sources if owner.lower() in ("", each.name.lower()))
        return [(source, column) for source in named for column in source.table.columns]

    def read(self, write: Writer, owner: str, name: str) -> Value:
        columns = self.columns(owner)
        found = [(source, column) for source, column in columns if column.name.lower() == name.lower()]
        if not found and self.outer and not (owner and columns):
            return self.outer.read(write, owner, name)
        if len(found) != 1:
            problem = "ambiguous column" if found else "no such column"
            raise WrongSqlError(f"{problem}: {'.'.join(filter(None, (owner, name)))}")
        return self.grouped(write, *found[0])

    def grouped(self, write: Writer, source: Source, column: Column) -> Value:
        value = source.value(write, column)
        if value.sql not in self.groups:
            self.loose.append(column.name)
        return self.groups.get(value.sql, value)
