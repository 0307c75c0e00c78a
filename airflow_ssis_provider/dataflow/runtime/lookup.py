"""Looks rows up in a reference table or query."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import Any

import pyarrow as pa

from airflow_ssis_provider.dataflow.components import NO_MATCH, Lookup
from airflow_ssis_provider.dataflow.runtime.arrays import Array, Batch, joined, native, places, to_array, to_values
from airflow_ssis_provider.dataflow.runtime.blocking import MAX_BYTES
from airflow_ssis_provider.dataflow.runtime.convert import convert, map_distinct
from airflow_ssis_provider.dataflow.runtime.query import SqlStage
from airflow_ssis_provider.dataflow.runtime.spool import typed, widened
from airflow_ssis_provider.dataflow.runtime.stage import NoMatchError
from airflow_ssis_provider.dataflow.runtime.tables import column_types
from airflow_ssis_provider.dataflow.schema import I8, ONLY_NULLS, Schema, find, match, meet, pairs, unlimited
from airflow_ssis_provider.dataflow.shapes import declared
from airflow_ssis_provider.expressions import DataType
from airflow_ssis_provider.expressions.errors import show
from airflow_ssis_provider.sql.session import Rows

MAX_CACHED_ROWS = 20_000_000
_NO_CACHE = "select fewer rows or columns, or turn its cache off"

# The columns of some reference rows, each with its type.
Reference = dict[str, tuple[Array, DataType]]


class LookupStage(SqlStage[Lookup]):
    def open(self) -> Schema | None:
        self.connect()
        settings = self.settings
        self._statements = self.selection(settings, len(settings.parameters))
        if not settings.cache and all(column.type for column in declared(settings).values()):
            return None
        self._spool = self.spooled(self._statements)
        self._found = self._spool.schema()
        return self._found

    def begin(self) -> None:
        if self.settings.cache:
            self._fill_cache()
        elif not self.settings.parameters:
            *before, last = self._statements
            inner = f"({last.plain}\n) reference"
            names = column_types(self.session, inner)
            keys = [match(name, names) or name for name in pairs(self.settings.keys).values()]
            tests = " AND ".join(f"reference.{self.session.quote(key)} = ?" for key in keys)
            self._statements = [*before, self.session.statement(f"SELECT * FROM {inner} WHERE {tests}")]

    def receive(self, port: int, batch: Batch) -> None:
        reference, matches = (self._reference, self._cached(batch)) if self.settings.cache else self._asked(batch)
        missing = matches.is_null()
        if self.settings.no_match == "redirect":
            self.emit(batch.filter(missing), NO_MATCH)
            batch, matches = batch.filter(matches.is_valid()), matches.drop_null()
        elif rows := places(missing):
            keys = batch.take(rows).tuples(self.shape.keys[0], self.inputs[0])
            self.judge(
                batch,
                {row: NoMatchError(f"no match for {self._told(key)}") for row, key in zip(rows, keys, strict=True)},
            )
        added = {}
        for name, column in self.shape.columns.items():
            array, kind = reference[column.source or name]
            added[name] = self.convert(batch, name, array.take(matches), kind)
        self.emit(self.sift(batch.plus(added), lambda: batch))

    def _told(self, key: Sequence[Any]) -> str:
        shown = ("NULL" if value is None else show(value) if isinstance(value, str) else str(value) for value in key)
        return ", ".join(f"{name} = {value}" for name, value in zip(self.shape.keys[0], shown, strict=True))

    def _fill_cache(self) -> None:
        ours, theirs = self.shape.keys
        self._key_types = [_key_type(self.inputs[0][a], self._found[b]) for a, b in zip(ours, theirs, strict=True)]
        wanted = {column.source or name for name, column in self.shape.columns.items()}
        held = {name: [to_array([], self._found[name])] for name in wanted}
        self._index: dict[tuple[Any, ...], int] = {}
        count = size = 0
        for batch, types in self._spool:
            for row, key in enumerate(self._keys(batch, theirs, types), count):
                if key and self._index.setdefault(key, row) != row and self.settings.unique:
                    raise self.failure(f"its reference has more than one row for {self._told(key)}")
            for name, arrays in held.items():
                array, faults = convert(
                    *widened(batch.columns[name], types[name], self._found[name]), self._found[name]
                )
                for row, error in faults.items():
                    raise self.failure(f"{batch.place(row)}, column {name!r}: {error}")
                arrays.append(array)
                size += array.nbytes
            if (count := count + len(batch)) > MAX_CACHED_ROWS or size > MAX_BYTES:
                raise self.failure(f"its reference is past the limit of {MAX_CACHED_ROWS:,} rows or 2 GiB; {_NO_CACHE}")
        self._reference = {name: (joined(arrays), self._found[name]) for name, arrays in held.items()}

    def _keys(self, batch: Batch, names: Sequence[str], schema: Schema) -> list[Any]:
        """Give each row's key, or None if it has a value that nothing on the other side could equal."""
        columns, unfit = [], set[int]()
        for name, kind in zip(names, self._key_types, strict=True):
            array, faults = convert(batch.columns[name], schema[name], kind)
            columns.append(to_values(native(array, kind), kind))
            unfit.update(faults)
        keys = list(zip(*columns, strict=True))
        return [None if row in unfit else key for row, key in enumerate(keys)] if unfit else keys

    def _cached(self, batch: Batch) -> Array:
        names, find_row = self.shape.keys[0], self._index.get
        if len(names) == 1:
            array, faults = convert(batch.columns[names[0]], self.inputs[0][names[0]], self._key_types[0])
            if not faults:
                array = native(array, self._key_types[0])
                return map_distinct(array, self._key_types[0], I8, lambda value: find_row((value,)), nulls=True)[0]
        return pa.array(list(map(find_row, self._keys(batch, names, self.inputs[0]))), pa.int64())

    def _asked(self, batch: Batch) -> tuple[Reference, Array]:
        keys = batch.tuples(self.shape.keys[0], self.inputs[0])
        wanted = [column.source or name for name, column in self.shape.columns.items()]
        found: list[list[Any]] = []
        index: dict[tuple[Any, ...], int] = {}

        def read(rows: Rows) -> None:
            for row in islice(rows, int(key not in index)):
                index[key] = len(found)
                found.append([row[rows.columns.index(find(name, rows.columns, "the reference"))] for name in wanted])

        for key in dict.fromkeys(keys):
            self.send(self._statements, key, read)
        reference = {name: typed([row[place] for row in found]) for place, name in enumerate(wanted)}
        return reference, pa.array(list(map(index.get, keys)), pa.int64())


def _key_type(ours: DataType, theirs: DataType) -> DataType:
    """The type in which keys are compared. SQLite gives dates as text, and has no Booleans or short floats."""
    if ours.kind == "DT_R4" and theirs != ONLY_NULLS:
        return ours
    return unlimited(meet(ours, theirs) or ours)
