"""SSIS's Foreach ADO enumerator."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal, get_args

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.databases import Database
from airflow_ssis_provider.engine.driver import brief
from airflow_ssis_provider.engine.notes import DONE
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.model.recordset import Recordset
from airflow_ssis_provider.model.settings import AnyComputed, Computed
from airflow_ssis_provider.steps.enumerators.item import by_name_only, is_table, items_of
from airflow_ssis_provider.steps.options import check_now, choice, shown
from airflow_ssis_provider.steps.sql.command import SqlCommand
from airflow_ssis_provider.steps.sql.execute import ExecuteSQL
from airflow_ssis_provider.steps.sql.runner import SqlResult

_Mode = Literal["first_table", "all_rows", "tables"]
_mode = choice("mode", *get_args(_Mode))


@dataclass(frozen=True, kw_only=True)
class ADOEnumerator:
    """
    The rows of a variable, of a list, or of a query.

    :param source: an Object variable with a recordset, a list of rows, a DataFrame, or a list of such tables
    :param rows: the same, given directly
    :param sql: a query on ``conn_id``, with ``parameters`` as for ``ExecuteSQLOperator``
    :param mode: the rows of the ``"first_table"``, ``"all_rows"`` of every table, or the ``"tables"`` themselves
    """

    source: str | None = None
    rows: Any = None
    conn_id: str | Database | AnyComputed | None = None
    database: str | AnyComputed | None = None
    sql: str | AnyComputed | None = None
    parameters: Sequence[Any] | Mapping[Any, Any] = field(default=(), metadata={"each": True})
    mode: _Mode | Computed = "first_table"
    translate: bool | AnyComputed = False
    search_path: tuple[str, ...] = field(default=(), repr=False, compare=False)

    def prepare(self, ctx: CompileContext) -> Callable[[Run], Iterable[Any]]:
        if sum(given is not None for given in (self.source, self.rows, self.sql)) != 1:
            raise ctx.refuse("give its rows in one way: source=, or conn_id= with sql=")
        if (self.sql is None) != (self.conn_id is None) or (self.parameters and self.sql is None):
            raise ctx.refuse("a query needs both conn_id= and sql=")
        check_now(ctx, _mode, self.mode)
        read, mode = self._reader(ctx), ctx.setting(self.mode, "mode", str)

        def items(run: Run) -> Iterable[Any]:
            tables = self._tables(read(run), way := _mode(mode(run)))
            found = _items(tables, way)
            return by_name_only(self.rows, tables[0], found) if tables and way != "tables" else found

        return items

    def preview(self) -> Recordset:
        first = self.rows[:1] if isinstance(self.rows, list) else []
        return Recordset(row for row in first if type(row) in (tuple, dict))

    def sample(self) -> Recordset:
        written = isinstance(self.rows, list | tuple) or is_table(self.rows)
        return _rows(self._tables(self.rows, self.mode)[0]) if written and self.mode == "first_table" else Recordset()

    def __str__(self) -> str:
        return str(self.source or ("rows" if self.sql is None else brief(shown(self.sql))))

    def _reader(self, ctx: CompileContext) -> Callable[[Run], Any]:
        if isinstance(self.source, str) and re.match(r"\s*(select|with|exec|call)\s", self.source, re.I):
            raise ctx.refuse("source names a variable; for a query, give conn_id= and sql=")
        if hasattr(self.rows, "prepare"):
            raise ctx.refuse(f"source takes rows; for a {type(self.rows).__name__}, use Foreach(enumerator=...)")
        if isinstance(self.rows, Iterator | Mapping):
            raise ctx.refuse(f"source takes rows, not a {type(self.rows).__name__}; make a list of them")
        if self.source is not None:
            if not isinstance(self.source, str) or ctx.variable(self.source).type.name != "Object":
                raise ctx.refuse(f"source must name an Object variable, which {self.source!r} is not")
            read = ctx.reader(self.source)
            return lambda run: read(run.values)
        if self.conn_id is None:
            return ctx.setting(self.rows, "rows")
        shared = ("database", "sql", "parameters", "translate", "search_path")
        command = SqlCommand(ExecuteSQL(conn_id=self.conn_id, **{name: getattr(self, name) for name in shared}), ctx)

        def query(run: Run) -> Any:
            if done := DONE.pop(run, ctx):  # it writes as well, and has committed
                rows, wrote = done[0], True
            else:
                execution = command.start(run, None)
                rows, wrote = execution.execute(SqlResult.result_set), execution.changes_data()
            if wrote and ctx is run.root.ctx:
                DONE.set(run, ctx, [rows])  # in case the loop fails to start
            return rows

        return query

    def _tables(self, value: Any, mode: str) -> Sequence[Any]:
        what = "the source of its rows" if self.source is None else f"variable {self.source!r}"
        if value is None:
            raise StepError(f"{what} was never filled; a step before the loop must give it rows, even if none")
        if is_table(value):
            return [value]
        if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
            raise StepError(f"{what} holds a {type(value).__name__}, not rows", permanent=True)
        items = value if isinstance(value, Sequence) else list(value)
        # A list of lists of rows could be rows whose columns are all lists, so only the mode can say.
        nested = mode != "first_table" and all(is_table(item) or _holds_rows(item) for item in items)
        return items if nested or (items and is_table(items[0])) else [items]


def _holds_rows(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(row, list | tuple | Mapping) for row in value)


def _items(tables: Sequence[Any], mode: str) -> Iterable[Any]:
    if mode == "first_table":
        return _rows(tables[0])
    found = [_rows(table) for table in tables]
    if mode == "tables":
        # Rows in a list, unlike a recordset, can be kept within the snapshot of the items.
        return Recordset(([_listed(table)] for table in found), ["table"])
    columns = {table.columns for table in found}
    return Recordset(chain(*found), columns.pop()) if len(columns) == 1 else chain(*map(_listed, found))


def _listed(table: Recordset) -> list[Any]:
    """Give each row its column names, unless they would hide one another."""
    named = table.columns and len(set(table.columns)) == len(table.columns)
    return [dict(zip(table.columns, row, strict=True)) for row in table] if named else list(table)


def _rows(table: Any) -> Recordset:
    if is_table(table):
        return items_of(table, "a table")
    first = table[0] if table else None
    if isinstance(first, Mapping) and all(isinstance(row, Mapping) and row.keys() == first.keys() for row in table):
        return Recordset(([row[name] for name in first] for row in table), map(str, first))
    return Recordset(table, getattr(first, "_fields", ()))
