"""Groups rows, and totals each group."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Any

from airflow_ssis_provider.dataflow.arrays import (
    Array,
    Batch,
    has_offsets,
    is_boxed,
    native,
    numbers,
    to_array,
    to_values,
)
from airflow_ssis_provider.dataflow.base import OUTPUT, Given, Receiver, Shape, StageFactory
from airflow_ssis_provider.dataflow.blocking import BlockingStage, numbered, ranks
from airflow_ssis_provider.dataflow.lazy import pa, pc
from airflow_ssis_provider.dataflow.schema import (
    ONLY_NULLS,
    Column,
    check_comparable,
    find,
    has_no_scale,
    long_form,
    types_of,
    with_sources,
)
from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.exceptions import DefinitionError
from airflow_ssis_provider.expressions import DataType
from airflow_ssis_provider.expressions.numbers import EXACT, decimal_fitter
from airflow_ssis_provider.expressions.operators import wide_quotient
from airflow_ssis_provider.expressions.types import DECIMALS, FLOATS, I8, INSTANT, NUMBERS, R8, TEXTS, digits, numeric


class Aggregate(Receiver):
    """:param columns: ``("sum", "amount")`` and the like for each result; ``"count"`` alone counts rows"""

    group_by: Mapping[str, str] | Sequence[str] = ()
    columns: Mapping[str, Any] = field(default_factory=dict)

    def declared(self) -> dict[str, Column]:
        columns = self.columns if isinstance(self.columns, Mapping) else dict.fromkeys(self.columns)
        return long_form({name: _column(given) for name, given in columns.items()}, "function", required=True)

    def shape(self, given: Given) -> Shape:
        schema = given.inputs[0]
        columns = with_sources(long_form(self.group_by, "source"), schema)
        for name, column in self.declared().items():
            source = None if column.function == "count" and not column.source else find(column.source or name, schema)
            kind = _total_type(column.function or "", schema[source] if source else I8, name)
            columns[name] = dataclasses.replace(column, source=source, type=column.type or kind)
        for column in columns.values():
            if column.source and column.function in (None, "count_distinct"):
                check_comparable(column.source, schema[column.source], ordered=False)
        return Shape({OUTPUT: types_of(columns)}, columns)

    def prepare(self, ctx: CompileContext) -> StageFactory:
        return AggregateStage


class AggregateStage(BlockingStage[Aggregate]):
    def needed(self) -> Sequence[Sequence[str]]:
        return [[column.source for column in self.shape.columns.values() if column.source]]

    def finish(self) -> None:
        columns, schema = self.whole(), self.inputs[0]
        groups = [column.source or "" for column in self.shape.columns.values() if not column.function]
        self._keys = numbered([_codes(columns[name], schema[name]) for name in groups])
        rows = numbers(0, self.sizes[0])
        firsts = self._reduce(rows, "min")
        made, types = {}, {}
        for name, column in self.shape.columns.items():
            array, kind = (columns[column.source], schema[column.source]) if column.source else (rows, I8)
            made[name], types[name] = (
                self._total(column.function, array, kind) if column.function else (array.take(firsts), kind)
            )
        batch = Batch(made, f"the output of {self.settings.name}", numbers(1, len(firsts)))
        batch = self.route_faults(
            batch.only({name: self.convert(batch, name, made[name], types[name]) for name in made})
        )
        self.emit_picked((batch.columns, numbers(0, len(batch))))

    def _reduce(self, array: Array, function: str) -> Array:
        """Give one result for each group, with the groups in the order in which they first appear."""
        table = pa.table(self._keys | {"value": array, "row": numbers(0, len(array))})
        result = table.group_by(list(self._keys), use_threads=False).aggregate([("value", function), ("row", "min")])
        return result.sort_by("row_min")[f"value_{function}"].combine_chunks()

    def _total(self, function: str, array: Array, kind: DataType) -> tuple[Array, DataType]:
        result = _total_type(function, kind, "")
        if function == "count_distinct" and kind != ONLY_NULLS:
            array = pc.if_else(array.is_null(), None, _codes(array, kind))
        elif kind.kind in DECIMALS:
            array = native(array, kind)
        if function.startswith("count"):
            return self._reduce(array.cast(pa.int8()) if kind == ONLY_NULLS else array, function), result
        if kind == ONLY_NULLS:
            return pa.nulls(len(self._reduce(array, "count"))), kind
        if function in ("min", "max"):
            return self._extreme(function, array, kind), kind
        if kind.kind in FLOATS:
            return self._reduce(array.cast(pa.float64()), "sum" if function == "sum" else "mean"), R8
        sums, exact = self._sums(array, kind)
        if function == "sum":
            return sums, exact
        # Arrow's mean of decimals would keep too few places.
        fit, divide = (
            float if result == R8 else decimal_fitter(result),
            wide_quotient if has_no_scale(kind) else EXACT.divide,
        )
        counts = self._reduce(array, "count").to_pylist()
        means = [fit(divide(s, n)) if n else None for s, n in zip(to_values(sums, exact), counts, strict=True)]
        return to_array(means, result), result

    def _sums(self, array: Array, kind: DataType) -> tuple[Array, DataType]:
        if not has_no_scale(kind):
            scale = array.type.scale if kind.kind in DECIMALS else 0  # as integers, Arrow's sums would wrap around
            total = self._reduce(array.cast(pa.decimal256(50, scale)), "sum")
            return total.cast(pa.decimal128(38, scale)), numeric(38, scale)
        sums: dict[tuple[Any, ...], Any] = {} if self._keys else {(): None}
        for value, *key in zip(to_values(array, kind), *(k.to_pylist() for k in self._keys.values()), strict=True):
            total = sums.get(tuple(key))
            sums[tuple(key)] = total if value is None else EXACT.add(total or 0, value)
        return to_array(list(sums.values()), kind), kind

    def _extreme(self, function: str, array: Array, kind: DataType) -> Array:
        if not is_boxed(kind) and not has_offsets(array, kind):
            return self._reduce(array, function)
        order = pc.if_else(array.is_null(), None, ranks(array, kind))
        return array.take(pc.index_in(self._reduce(order, function), order))


def _column(given: Any) -> Any:
    is_pair = isinstance(given, tuple | list) and len(given) == 2
    return Column(function=given[0], source=given[1]) if is_pair else given


def _total_type(function: str, kind: DataType, name: str) -> DataType:
    if function.startswith("count"):
        return I8
    adds = function in ("sum", "average")
    if kind.kind in TEXTS or (adds and kind.kind not in NUMBERS and kind != ONLY_NULLS):
        raise DefinitionError(f"column {name!r}: {function} does not take {kind}; convert the column first")
    if not adds or kind == ONLY_NULLS or has_no_scale(kind):
        return kind
    if kind.kind in DECIMALS:
        scale = (digits(kind) or (0, 0))[1]
        return numeric(38, scale if function == "sum" else max(scale, 6))
    return R8 if kind.kind in FLOATS or function == "average" else I8


def _codes(array: Array, kind: DataType) -> Array:
    """Number the values, equal ones alike. One instant or decimal can be written in many ways."""
    if kind.kind == INSTANT or has_no_scale(kind) or has_offsets(array, kind):
        return ranks(array, kind)
    return native(array, kind).dictionary_encode("encode").indices
