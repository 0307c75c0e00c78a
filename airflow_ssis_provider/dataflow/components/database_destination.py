"""Inserts rows into a table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import groupby
from typing import Any

from airflow_ssis_provider.dataflow.arrays import Array, Batch, to_parameters
from airflow_ssis_provider.dataflow.base import OUTPUT, Destination, Fallible, Given, Shape, StageFactory
from airflow_ssis_provider.dataflow.lazy import arrow_csv, pa, pc
from airflow_ssis_provider.dataflow.query import Sql, WritingStage, describe, find_table
from airflow_ssis_provider.dataflow.rounding import would_change
from airflow_ssis_provider.dataflow.schema import Schema, real_type
from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.expressions import WSTR, DataType
from airflow_ssis_provider.expressions.types import INSTANT
from airflow_ssis_provider.model.settings import AnyComputed

_MOST_RUNS = 100


class DatabaseDestination(Destination, Sql, Fallible):
    """
    Inserts into a table.

    :param keep_nulls: store NULL even in a column that has a default
    :param keep_identity: on SQL Server, store the values for an identity column; otherwise the server makes its own
    """

    computable = (*Sql.computable, "table")

    table: str | AnyComputed
    keep_nulls: bool = True
    keep_identity: bool = True

    def shape(self, given: Given) -> Shape:
        return self.mapped(given.inputs[0], given.found, f"the table {self.table}")

    def prepare(self, ctx: CompileContext) -> StageFactory:
        return partial(DatabaseDestinationStage, self.prepare_database(ctx, self.table, writes=True))


class DatabaseDestinationStage(WritingStage[DatabaseDestination]):
    def open(self) -> Schema:
        self._table = find_table(self.session, self.settings.table)
        self._columns = describe(self.session, self._table.sql)
        return dict.fromkeys(self._columns, WSTR)

    def begin(self) -> None:
        self.flow.transact(self.session)
        self._types = self.shape.types
        self._identity = self.session.dialect.identity_columns(self.session, self._table) & set(self._types)
        self._names = [name for name in self._types if self.settings.keep_identity or name not in self._identity]
        self._defaults: set[str] | None = None
        # COPY would drop the offset, where INSERT moves the time to the session's zone.
        instants = (name for name in self._names if real_type(self._types[name]).kind == INSTANT)
        drops_offset = any(self._columns[name].code in self.session.dialect.wall_time_types for name in instants)
        self._copies = self._table.takes_copy and not drops_offset
        self.session.report(self.session.statement(self.session.dialect.insert_sql(self._table, self._names)))

    def receive(self, port: int, batch: Batch) -> None:
        # The error output needs the input's columns, so the converted ones are added under bracketed names.
        stored = self.convert_all(batch, self.inputs[0])
        for name, array in stored.items():
            self._check_rounding(batch, name, array)
        both = self.route_faults(batch.plus({f"[{name}]": array for name, array in stored.items()}), lambda: batch)
        rows = both.only({name: both.columns[f"[{name}]"] for name in self._names})
        keeps = self._identity and self.settings.keep_identity
        with self.session.dialect.keeping_identity(self.session, self._table) if keeps else nullcontext():
            refused = self.store(rows, self._load)
        self.emit(self.route_faults(both.only({name: both.columns[name] for name in batch.columns})))
        if self.settings.on_error == "ignore":
            self.counts[OUTPUT] -= len(refused)

    def _check_rounding(self, batch: Batch, name: str, array: Array) -> None:
        code, scale = self._columns[name]
        kind, rules = self.session.dialect.rounding_types.get(code), self.settings.rules(self.shape.columns[name])
        if kind and rules.on_truncation != "ignore" and not self.ctx.ssis_rules:
            # psycopg and psycopg2 have their own large numbers for a negative scale, and for none.
            column = DataType(kind, scale=scale if (scale or 0) <= 1000 else None)
            self.mark_faults(batch, would_change(array, self._types[name], column), name)

    def _load(self, batch: Batch) -> None:
        session, dialect = self.session, self.session.dialect
        for names, rows in self._by_defaults(batch):
            if not names:
                for _ in range(len(rows)):
                    session.execute(dialect.insert_sql(self._table, names))
            elif self._copies:
                dialect.copy(session, self._table, names, _csv(names, rows))
            else:
                columns = (self._values(rows, name) for name in names)
                dialect.insert(session, self._table, names, list(zip(*columns, strict=True)))

    def _values(self, batch: Batch, name: str) -> list[Any]:
        values = _for_insert(batch.columns[name], self._types[name], self.session.dialect.typed_columns)
        return self.as_instants(values, self._columns[name].code)

    def _by_defaults(self, batch: Batch) -> Iterator[tuple[list[str], Batch]]:
        """Yield sets of rows with the columns to send. A column gets its default by being left out."""
        nullable = [] if self.settings.keep_nulls else [name for name in self._names if batch.columns[name].null_count]
        if nullable and self._defaults is None:
            self._defaults = self.session.dialect.columns_with_defaults(self.session, self._table)
        if not (optional := [name for name in nullable if name in (self._defaults or ())]):
            yield self._names, batch
            return
        patterns = list(zip(*(batch.columns[name].is_null().to_pylist() for name in optional), strict=True))
        order = list(range(len(batch)))
        if sum(1 for _ in groupby(patterns)) > _MOST_RUNS:
            order.sort(key=patterns.__getitem__)
        for pattern, rows in groupby(order, patterns.__getitem__):
            omitted = {name for name, is_null in zip(optional, pattern, strict=True) if is_null}
            yield [name for name in self._names if name not in omitted], batch.take(list(rows))


def _csv(names: Sequence[str], batch: Batch) -> memoryview:
    sink = pa.BufferOutputStream()
    table = pa.record_batch([_for_copy(batch.columns[name]) for name in names], names=names)
    arrow_csv.write_csv(table, sink, arrow_csv.WriteOptions(include_header=False, batch_size=len(batch)))
    return memoryview(sink.getvalue())


def _for_insert(array: Array, kind: DataType, typed: bool) -> list[Any]:
    """If the database has no such type, do to a whole column what the driver would do to each value."""
    short_decimal = not typed and pa.types.is_decimal(array.type) and array.type.precision <= 15
    if short_decimal or kind.kind == "DT_R4":  # through text, or 0.1 would widen to 0.10000000149
        array = array.cast(pa.string()).cast(pa.float64())
    elif not typed and (pa.types.is_timestamp(array.type) or pa.types.is_date(array.type)):
        array, kind = pc.replace_substring(array.cast(pa.string()), ".000000", ""), WSTR
    return to_parameters(array, kind)


def _for_copy(array: Array) -> Array:
    if pa.types.is_boolean(array.type):
        return array.cast(pa.int8())  # which a column of numbers takes too
    if pa.types.is_binary(array.type):
        return pa.array([None if data is None else f"\\x{data.hex()}" for data in array.to_pylist()], pa.string())
    return array.cast(pa.string()) if pa.types.is_null(array.type) else array
