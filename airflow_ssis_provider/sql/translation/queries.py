"""Translates queries. Text is grouped, ordered and made distinct as under SQL Server's default collation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from airflow_ssis_provider.sql.translation.conversions import convert, meeting_type
from airflow_ssis_provider.sql.translation.expressions import Expressions
from airflow_ssis_provider.sql.translation.operators import comparable
from airflow_ssis_provider.sql.translation.scope import RECURSION, Scope, Source
from airflow_ssis_provider.sql.translation.syntax import HINTS, Cursor, name_of, shown
from airflow_ssis_provider.sql.translation.tables import Column, Table, Tables
from airflow_ssis_provider.sql.translation.types import INT, NULL, WHOLES, NotTranslated, Type, common
from airflow_ssis_provider.sql.translation.writer import MARKER, Value, Writer, whole

_KEPT = {"union": "", "except": " HAVING MAX(q.side) = 0", "intersect": " HAVING MIN(q.side) < MAX(q.side)"}
_MOST_RECURSION = 100


@dataclass(frozen=True)
class Query:
    """
    :param columns: with an empty name where T-SQL gives none
    :param rest: all that follows the values
    :param limited: it has ORDER BY or LIMIT
    :param single: it has at most one row
    """

    values: Sequence[Value]
    columns: Sequence[Column]
    rest: str = ""
    limited: bool = False
    single: bool = False

    def sql(self, names: Sequence[str] = ()) -> str:
        """:param names: in quotes, or empty"""
        named = zip(self.values, names or [""] * len(self.values), strict=True)
        return f"SELECT {', '.join(f'{value} AS {name}' if name else value.sql for value, name in named)}{self.rest}"

    def branch(self) -> str:
        sql = self.sql([f"c{number}" for number in range(len(self.values))])
        return f"SELECT * FROM ({sql}) AS q" if self.limited else sql


class Joined(NamedTuple):
    """A table in a FROM, with the words before it and its condition."""

    words: str
    source: Source
    on: str = ""

    def __str__(self) -> str:
        return f"{self.words} {self.source}{f' ON {self.on}' if self.on else ''}"


class Queries(Expressions):
    def __init__(self, write: Writer, tables: Tables, types: Sequence[str | None]) -> None:
        super().__init__(write, types)
        self.tables = tables
        self.named: dict[str, Source] = {}  # the statement's common table expressions

    def name_queries(self, cursor: Cursor) -> None:
        """Read what follows WITH. Each query is written out where it is used, which is what it means in T-SQL."""
        while not self.named or cursor.take(","):
            name, columns = cursor.name(), cursor.names()
            cursor.need("AS")
            tree = cursor.inside().parsed("", "")
            self.named[name.lower()] = (
                self._recursive(tree, name, columns)
                if _uses(tree, name)
                else self.derived(self.query(tree), name, columns)
            )

    def query(self, node: Any, outer: Scope | None = None, *, repeats: bool = False) -> Query:
        """:param repeats: it does not matter if rows are repeated"""
        while node.key in ("subquery", "paren"):
            node = node.this
        if node.key in _KEPT:
            query = self._combined(node, outer)
            return self._ordered(query, node, query, None)
        if node.key == "values":
            return self._stacked([self.row(each.expressions, Scope([], outer)) for each in node.expressions])
        if node.key != "select" or not node.expressions:
            raise NotTranslated(f"{shown(node)} as a query")
        scope = Scope([], outer, keys={})
        joined, where = self.sources(node, scope), node.args.get("where")
        rest = f" WHERE {self.condition(where.this, scope)}" if where else ""
        rest = "".join(str(each._replace(source=scope.with_keys(self.write, each.source))) for each in joined) + rest
        scope.keys = None
        rest += self._grouping(node, scope)
        plain = replace(self.row(node.expressions, scope), rest=rest)
        distinct = node.args.get("distinct") and not (repeats and not node.args.get("limit"))
        query = self._distinct(self._stacked([plain])) if distinct else plain
        query = self._ordered(query, node, plain, scope)
        grouped = node.args.get("group")
        if scope.loose and (grouped or scope.aggregates or node.args.get("having")):
            raise NotTranslated(f"the column {scope.loose[0]}, which is in neither an aggregate nor GROUP BY")
        return replace(query, single=query.single or not rest or (scope.aggregates and not grouped))

    def row(self, items: Sequence[Any], scope: Scope) -> Query:
        """Translate a list of values."""
        found: list[tuple[Value, Column]] = []
        for item in items:
            if item.key == "star" or (item.key == "column" and item.this.key == "star"):
                if not (columns := scope.columns(name_of(item.args.get("table")))):
                    raise NotTranslated(f"{shown(item)} of no table")
                found += [(scope.grouped(self.write, *each), each[1]) for each in columns]
                continue
            inner = item.unalias()
            value = self.value(inner := inner.unnest() if inner.key == "paren" else inner, scope)
            read = inner.key == "column" and not inner.name.startswith(MARKER)
            origins = [each for _, each in scope.columns(name_of(inner.table))] if read else []
            origin = next((each for each in origins if each.name.lower() == name_of(inner).lower()), Column("", NULL))
            name = name_of(item.alias) if item.key == "alias" else name_of(inner) if read else ""
            if name.startswith(MARKER):
                raise NotTranslated("a SELECT that sets a variable")
            found.append((value, origin._replace(name=name, type=value.type)))
        return Query([value for value, _ in found], [column for _, column in found])

    def sources(self, node: Any, scope: Scope) -> list[Joined]:
        """Translate a FROM, and put its tables in the scope."""
        found: list[Joined] = []
        for join in filter(None, (node.args.get("from_"), *(node.args.get("joins") or ()))):
            words, table, on = self._join_words(join), join.this, join.args.get("on")
            scope.sources.append(source := self._source(table, scope if table.key == "lateral" else scope.outer))
            test = self.condition(on, scope) if on else "1 = 1" if table.key == "lateral" else ""
            found.append(Joined(words, source, test))
        words = " ".join(each.words for each in found)
        if "," in words and ("RIGHT" in words or "FULL" in words):
            raise NotTranslated("a comma beside a RIGHT or FULL JOIN")
        return found

    def stored(self, table: Table, name: str) -> Source:
        alias = table.name if name.lower() == table.name.lower() else name.lower()
        return Source(name, self.write.quote(alias), table, self.tables.sql(table), stored=True)

    def limit(self, node: Any) -> str:
        count = self.value(node, Scope())
        if not (count.is_marker or (isinstance(count.constant, int) and count.constant >= 0)):
            raise NotTranslated(f"{shown(node)} as a number of rows")
        if count.kind not in (*WHOLES, "unknown"):
            raise NotTranslated(f"a number of rows of type {count.kind}; use a variable that holds a whole number")
        return self.write("row count", count.bare) if count.bare else count.sql

    def scalar(self, node: Any, scope: Scope) -> Value:
        query = self._one_column(self.query(node, scope))
        if query.single or "a subquery has several rows" in self.write.target.raises:
            return Value(f"({query.sql()})", query.values[0].type)
        only = self.write.checked("MIN(c0)", "COUNT(*) > 1", "a subquery has several rows")
        return Value(f"(SELECT {only} FROM ({query.branch()}) AS q)", query.values[0].type)

    def exists(self, node: Any, scope: Scope) -> str:
        return f"(EXISTS ({self.query(node, scope, repeats=True).sql()}))"

    def within(self, value: Value, node: Any, scope: Scope) -> str:
        query = self._one_column(self.query(node, scope, repeats=True))
        value, inner = comparable(self.write, (value, query.values[0]))
        keys = replace(query, values=[Value(self.write.key(inner), inner.type)])
        return f"({self.write.key(value)} IN ({keys.branch()}))"

    def _one_column(self, query: Query) -> Query:
        if len(query.values) != 1:
            raise NotTranslated("a subquery of several columns as a value")
        return query

    def _join_words(self, join: Any) -> str:
        if join.key == "from":
            return " FROM"
        if join.this.key == "lateral":
            if join.this.args.get("cross_apply") is None:
                raise NotTranslated("LATERAL")
            return self.write("APPLY", "" if join.this.args["cross_apply"] else " LEFT")
        on = bool(join.args.get("on"))
        if join.kind not in (("", "INNER", "OUTER") if on else ("", "CROSS")) or (join.side and not on):
            raise NotTranslated(shown(join))
        if join.side == "FULL":
            return self.write("FULL JOIN")
        return f" {join.side or 'INNER'} JOIN" if on else " CROSS JOIN" if join.kind else ","

    def _source(self, node: Any, outer: Scope | None) -> Source:
        alias = node.args.get("alias") or (node.key == "lateral" and node.this.args.get("alias"))
        columns = [name_of(each) for each in alias.columns] if alias else []
        if node.key != "table":
            if not alias:
                raise NotTranslated(f"{shown(node)}, which has no name")
            return self.derived(
                self.query(node.this if node.key == "lateral" else node, outer), name_of(alias), columns
            )
        hints = [each for hint in node.args.get("hints") or () for each in hint.expressions]
        if node.this.key == "anonymous" and not node.this.name.lower().startswith("ssis_"):  # a hint without WITH
            hints += node.this.expressions
        elif node.this.key != "identifier":
            raise NotTranslated(f"{shown(node)} as a table")
        if unknown := [each for each in (*columns, *(each.name for each in hints)) if each.upper() not in HINTS]:
            raise NotTranslated(f"the table hint {unknown[0]}")
        path = _path(node)
        name = name_of(alias) or path[-1]
        if len(path) == 1 and (named := self.named.get(path[0].lower())):
            return named._replace(name=name, alias=self.write.quote(name.lower()))
        return self.stored(self.tables.get(path), name)

    def derived(self, query: Query, name: str, names: Sequence[str]) -> Source:
        names = [self.write.fold(each) for each in names or [each.name for each in query.columns]]
        if len({each.lower() for each in names if each}) != len(query.columns) or len(names) != len(query.columns):
            raise NotTranslated(f"{name}, whose columns do not each have a name of their own")
        columns = (
            Column(own, each.type, declared=each.declared) for own, each in zip(names, query.columns, strict=True)
        )
        sql = f"({query.sql([self.write.quote(each) for each in names])})"
        return Source(name, self.write.quote(name.lower()), Table(None, name, tuple(columns)), sql)

    def _recursive(self, node: Any, name: str, names: Sequence[str]) -> Source:
        """Count the levels, as T-SQL fails beyond a hundred."""
        if node.key != "union" or node.args.get("distinct") or node.expression.key != "select":
            raise NotTranslated(f"{name}, which is recursive and is not one SELECT after UNION ALL")
        write, anchor = self.write, self.query(node.this)
        source = self.derived(anchor, name, names)
        self.named[name.lower()] = source._replace(sql=RECURSION)
        step = self.query(node.expression)
        uses = _uses(node.expression, name)
        if len(uses) != 1 or uses[0].parent_select is not node.expression or len(step.values) != len(anchor.values):
            raise NotTranslated(f"{name}, which is recursive in a way that T-SQL does not allow")
        level = f"{write.quote((name_of(uses[0].alias) or name).lower())}.ssis_depth"
        deeper = write.checked(f"({level} + 1)", f"{level} >= {_MOST_RECURSION}", "recursion beyond 100 levels")
        types = [each.type for each in anchor.values]
        both = []
        for query, depth in ((anchor, whole(0)), (step, Value(deeper, INT))):
            values = [self._exactly(value, of) for value, of in zip(query.values, types, strict=True)]
            both.append(replace(query, values=[*values, depth]).branch())
        listed = ", ".join(write.quote(each.name) for each in source.table.columns)
        sql = f"WITH RECURSIVE {RECURSION} ({listed}, ssis_depth) AS ({' UNION ALL '.join(both)})"
        return source._replace(sql=f"({sql} SELECT * FROM {RECURSION})")

    def _exactly(self, value: Value, of: Type) -> Value:
        """The first query gives the columns their sizes, and the database their types."""
        sql = convert(self.write, value, of).sql
        return Value(self.write.maybe("any length", sql) if "char" in of.kind else self.write.typed(sql, of), of)

    def _grouping(self, node: Any, scope: Scope) -> str:
        sql, group, having = "", node.args.get("group"), node.args.get("having")
        if group:
            values = [self.value(each, scope) for each in group.expressions]
            if not values or any(each.is_fixed for each in values):
                raise NotTranslated(shown(group))
            scope.groups = {each.sql: self.write.any_of(each) for each in values}
            sql += f" GROUP BY {', '.join(map(self.write.group_key, values))}"
        scope.loose.clear()
        return f"{sql} HAVING {self.condition(having.this, scope)}" if having else sql

    def _stacked(self, queries: Sequence[Query], *, sides: bool = False) -> Query:
        """Select all the rows of some queries, in the types that they have together."""
        if len({len(each.values) for each in queries}) > 1:
            raise NotTranslated("rows of different lengths")
        types = [common(map(meeting_type, each)) for each in zip(*(query.values for query in queries), strict=True)]
        branches = []
        for number, query in enumerate(queries):
            values = [convert(self.write, value, of) for value, of in zip(query.values, types, strict=True)]
            branch = replace(query, values=values).branch()
            branches.append(f"SELECT q.*, {number} AS side FROM ({branch}) AS q" if sides else branch)
        values = [Value(f"q.c{number}", of, bare=f"q.c{number}") for number, of in enumerate(types)]
        columns = [
            Column(each.name, of, declared=each.declared) for each, of in zip(queries[0].columns, types, strict=True)
        ]
        return Query(values, columns, f" FROM ({' UNION ALL '.join(branches)}) AS q")

    def _distinct(self, query: Query, having: str = "") -> Query:
        keys = ", ".join(self.write.group_key(each) for each in query.values)
        return replace(
            query, values=[*map(self.write.any_of, query.values)], rest=f"{query.rest} GROUP BY {keys}{having}"
        )

    def _combined(self, node: Any, outer: Scope | None) -> Query:
        distinct, nodes = node.args.get("distinct"), [node.this, node.expression]
        if node.key != "union" and not distinct:
            raise NotTranslated(f"{node.key.upper()} ALL")
        while node.key == nodes[0].key == "union" and nodes[0].args.get("distinct") == distinct:
            nodes[:1] = nodes[0].this, nodes[0].expression
        query = self._stacked([self.query(each, outer) for each in nodes], sides=node.key != "union")
        for value in query.values if distinct else ():
            comparable(self.write, [value])
        return self._distinct(query, _KEPT[node.key]) if distinct else query

    def _ordered(self, query: Query, node: Any, plain: Query, scope: Scope | None) -> Query:
        order, limit, offset = (node.args.get(each) for each in ("order", "limit", "offset"))
        keys = []
        for each in order.expressions if order else ():
            keys += self.ordering(self._sorted_by(each.this, query, plain, scope), each)
        sql = f" ORDER BY {', '.join(keys)}" if keys else ""
        if limit and limit.key == "limit" and not scope:
            raise NotTranslated("LIMIT")
        if limit and not (rows := limit.args.get("count") or limit.expression):
            raise NotTranslated("FETCH without a number")
        count = limit and self.limit(rows)
        if limit or offset:
            sql += f" LIMIT {count or 2**63 - 1}" + (f" OFFSET {self.limit(offset.expression)}" if offset else "")
        return replace(query, rest=query.rest + sql, limited=bool(sql), single=count == "1")

    def _sorted_by(self, node: Any, query: Query, plain: Query, scope: Scope | None) -> Value:
        """A bare name means a column of the result, if there is one."""
        if node.key == "literal" and node.is_int and 0 < int(node.name) <= len(query.values):
            return query.values[int(node.name) - 1]
        if node.key == "column" and not (node.table and scope):
            named = zip(query.values, query.columns, strict=True)
            if len(found := {value for value, each in named if each.name.lower() == name_of(node).lower()}) == 1:
                return found.pop()
        value = self.value(node, scope) if scope else None
        if value and not value.is_fixed and query is plain:
            return value
        if value in plain.values:
            return query.values[plain.values.index(value)]
        raise NotTranslated(f"ORDER BY {shown(node)}, which is not a column of the result")


def _path(table: Any) -> list[str]:
    parts = [name_of(table.args.get(each)) for each in ("catalog", "db", "this")]
    return parts if parts[0] else parts[1:] if parts[1] else parts[2:]


def _uses(query: Any, name: str) -> list[Any]:
    return [each for each in query.walk() if each.key == "table" and ".".join(_path(each)).lower() == name.lower()]
