"""Inserts rows into a table."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC
from functools import partial
from itertools import groupby
from typing import Any

from airflow_ssis_provider.dataflow import tables
from airflow_ssis_provider.dataflow.arrays import Array, Batch, has_offsets, to_values
from airflow_ssis_provider.dataflow.base import OUTPUT, Destination, Fallible, Given, Shape, StageFactory
from airflow_ssis_provider.dataflow.lazy import arrow_csv, pa, pc
from airflow_ssis_provider.dataflow.load import WritingStage
from airflow_ssis_provider.dataflow.query import Sql
from airflow_ssis_provider.dataflow.schema import Schema
from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.expressions import WSTR, DataType
from airflow_ssis_provider.sql.mysql_values import TIMESTAMP
from airflow_ssis_provider.sql.postgres_values import WITHOUT_ZONE
from airflow_ssis_provider.sql.tokens import Dialect

_SQL_SERVER_ROWS, _SQL_SERVER_VALUES = 1_000, 2_000  # its limits for one statement
_MOST_RUNS = 100


@dataclass(frozen=True, kw_only=True)
class DatabaseDestination(Destination, Sql, Fallible):
    """
    Inserts into a table.

    :param keep_nulls: store NULL even in a column that has a default
    :param keep_identity: on SQL Server, store the values for an identity column; otherwise the server makes its own
    """

    computable = (*Sql.computable, "table")

    table: str
    keep_nulls: bool = True
    keep_identity: bool = True

    def shape(self, given: Given) -> Shape:
        return self.mapped(given.inputs[0], given.found, f"the table {self.table}")

    def prepare(self, ctx: CompileContext) -> StageFactory:
        return partial(DatabaseDestinationStage, self.prepare_database(ctx, self.table, writes=True))


class DatabaseDestinationStage(WritingStage[DatabaseDestination]):
    def open(self) -> Schema:
        self.connect()
        self._table = tables.find_table(self.session, self.settings.table)
        self._codes = tables.column_types(self.session, self._table.sql)
        return dict.fromkeys(self._codes, WSTR)

    def begin(self) -> None:
        self.flow.transact(self.session)
        self._types = self.shape.types
        self._identity = tables.identity_columns(self.session, self._table) & set(self._types)
        self._names = [name for name in self._types if self.settings.keep_identity or name not in self._identity]
        self._defaults: set[str] | None = None
        # COPY would drop the offset, where INSERT moves the time to the session's zone.
        instants = (name for name in self._names if self._types[name].kind == "DT_DBTIMESTAMPOFFSET")
        self._copies = self._table.takes_copy and WITHOUT_ZONE.isdisjoint(map(self._codes.get, instants))
        self.session.report(self.session.statement(self._insert_sql(self._names)))

    def receive(self, port: int, batch: Batch) -> None:
        # The error output needs the input's columns, so the converted ones are added under bracketed names.
        stored = self.convert_all(batch, self.inputs[0])
        both = self.sift(batch.plus({f"[{name}]": array for name, array in stored.items()}), lambda: batch)
        rows = both.only({name: both.columns[f"[{name}]"] for name in self._names})
        with self._identity_insert():
            refused = self.store(rows, self._load)
        self.emit(self.sift(both.only({name: both.columns[name] for name in batch.columns})))
        if self.settings.on_error == "ignore":
            self.counts[OUTPUT] -= len(refused)

    @contextmanager
    def _identity_insert(self) -> Iterator[None]:
        if not (self._identity and self.settings.keep_identity):
            yield
            return
        self.session.execute(f"SET IDENTITY_INSERT {self._table.sql} ON")
        try:
            yield
        finally:
            with suppress(Exception):
                self.session.driver.command(f"SET IDENTITY_INSERT {self._table.sql} OFF")

    def _load(self, batch: Batch) -> None:
        for names, rows in self._by_defaults(batch):
            if not names:
                empty = "() VALUES ()" if self.session.dialect is Dialect.MYSQL else "DEFAULT VALUES"
                for _ in range(len(rows)):
                    self.session.execute(f"INSERT INTO {self._table.sql} {empty}")
            elif self._copies:
                self._copy(names, rows)
            else:
                self._insert(names, list(zip(*(self._values(rows, name) for name in names), strict=True)))

    def _values(self, batch: Batch, name: str) -> list[Any]:
        array, kind, dialect = batch.columns[name], self._types[name], self.session.dialect
        values = _for_insert(array, kind, dialect)
        if dialect is Dialect.MYSQL and self._codes[name] == TIMESTAMP and has_offsets(array, kind):
            return [value.astimezone(UTC) if value and value.tzinfo else value for value in values]  # not as wall times
        return values

    def _by_defaults(self, batch: Batch) -> Iterator[tuple[list[str], Batch]]:
        """Yield sets of rows with the columns to send. A column gets its default by being left out."""
        nullable = [] if self.settings.keep_nulls else [name for name in self._names if batch.columns[name].null_count]
        if nullable and self._defaults is None:
            self._defaults = tables.columns_with_defaults(self.session, self._table)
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

    def _target(self, names: Sequence[str]) -> str:
        return f"{self._table.sql} ({', '.join(map(self.session.quote, names))})"

    def _insert_sql(self, names: Sequence[str], rows: int = 1) -> str:
        markers = f"({', '.join('?' * len(names))})"
        return f"INSERT INTO {self._target(names)} VALUES {', '.join([markers] * rows)}"

    def _insert(self, names: Sequence[str], rows: list[tuple[Any, ...]]) -> None:
        if self.session.dialect is not Dialect.MSSQL:
            self.session.execute_many(self._insert_sql(names), rows)
            return
        # Its drivers' executemany sends each row by itself.
        size = max(min(_SQL_SERVER_ROWS, _SQL_SERVER_VALUES // len(names)), 1)
        for start in range(0, len(rows), size):
            some = rows[start : start + size]
            self.session.execute(self._insert_sql(names, len(some)), [value for row in some for value in row])

    def _copy(self, names: Sequence[str], batch: Batch) -> None:
        sink = pa.BufferOutputStream()
        table = pa.record_batch([_for_copy(batch.columns[name]) for name in names], names=names)
        arrow_csv.write_csv(table, sink, arrow_csv.WriteOptions(include_header=False, batch_size=len(batch)))
        sql = f"COPY {self._target(names)} FROM STDIN (FORMAT csv, ENCODING 'UTF8')"
        with self.session.guard(self.session.statement(sql)), closing(self.session.driver.cursor()) as cursor:
            if hasattr(cursor, "copy_expert"):
                cursor.copy_expert(sql, io.BytesIO(sink.getvalue()), size=1 << 17)
                return
            with cursor.copy(sql) as copy:
                copy.write(memoryview(sink.getvalue()))


def _for_insert(array: Array, kind: DataType, dialect: Dialect) -> list[Any]:
    """For SQLite, do to a whole column what the driver would do to each value."""
    short_decimal = dialect is Dialect.SQLITE and pa.types.is_decimal(array.type) and array.type.precision <= 15
    if short_decimal or kind.kind == "DT_R4":  # through text, or 0.1 would widen to 0.10000000149
        array = array.cast(pa.string()).cast(pa.float64())
    elif dialect is Dialect.SQLITE and (pa.types.is_timestamp(array.type) or pa.types.is_date(array.type)):
        array, kind = pc.replace_substring(array.cast(pa.string()), ".000000", ""), WSTR
    return to_values(array, kind)


def _for_copy(array: Array) -> Array:
    if pa.types.is_boolean(array.type):
        return array.cast(pa.int8())  # which a column of numbers takes too
    if pa.types.is_binary(array.type):
        return pa.array([None if data is None else f"\\x{data.hex()}" for data in array.to_pylist()], pa.string())
    return array.cast(pa.string()) if pa.types.is_null(array.type) else array
