"""The components that must see every row before they can pass any on. They hold their input in memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from airflow_ssis_provider.dataflow import components as parts
from airflow_ssis_provider.dataflow.runtime.arrays import (
    BATCH_ROWS,
    BOXED,
    Array,
    Batch,
    arrow_type,
    has_offsets,
    joined,
    native,
    numbers,
    to_array,
    to_values,
)
from airflow_ssis_provider.dataflow.runtime.convert import convert
from airflow_ssis_provider.dataflow.runtime.stage import C, Stage
from airflow_ssis_provider.dataflow.schema import I8, ONLY_NULLS, TEXTS, meet
from airflow_ssis_provider.dataflow.shapes import total_type
from airflow_ssis_provider.expressions import DataType
from airflow_ssis_provider.expressions.numbers import EXACT, decimal_fitter
from airflow_ssis_provider.expressions.strings import sort_key
from airflow_ssis_provider.expressions.types import DECIMALS, INTEGERS, R8, numeric

MAX_BYTES = 2**31 - 1  # also the most text that one Arrow array can hold
MAX_JOINED_ROWS = 100_000_000
_BATCH_BYTES = 16 << 20


class _Blocking(Stage[C]):
    def begin(self) -> None:
        self._held: list[dict[str, list[Array]]] = [{name: [] for name in names} for names in self.needed()]
        self.sizes = [0] * len(self.inputs)
        self._bytes = 0

    def needed(self) -> Sequence[Sequence[str]]:
        return [list(schema) for schema in self.inputs]

    def receive(self, port: int, batch: Batch) -> None:
        self.sizes[port] += len(batch)
        for name, arrays in self._held[port].items():
            arrays.append(batch.columns[name])
            self._bytes += arrays[-1].nbytes
        if self._bytes > MAX_BYTES:
            raise self.failure("its input is larger than the limit of 2 GiB; load the rows and do this step in SQL")

    def whole(self, port: int = 0) -> dict[str, Array]:
        held, schema = self._held[port], self.inputs[port]
        return {name: joined(held.pop(name) or [to_array([], schema[name])]) for name in list(held)}

    def emit_picked(self, *sides: tuple[Mapping[str, Array], Array]) -> None:
        """Send rows that are made of those at some indices in each of these sets of columns."""
        width = sum(array.nbytes // max(len(array), 1) for columns, _ in sides for array in columns.values())
        size = max(min(BATCH_ROWS, _BATCH_BYTES // (width or 1)), 1)
        for start in range(0, len(sides[0][1]), size):
            picks = [(columns, indices.slice(start, size)) for columns, indices in sides]
            made = {name: array.take(indices) for columns, indices in picks for name, array in columns.items()}
            self.emit(Batch(made, f"the output of {self.settings.name}", numbers(start + 1, len(picks[0][1]))))


def ranks(array: Array, kind: DataType, ignore_case: bool = False, *, ordered: bool = True) -> Array:
    """
    Number the values from 1 in SSIS's order, equal ones alike. NULL comes first, as 0.

    :param ordered: False if any order will do
    """
    if array.null_count == len(array):
        return pa.repeat(pa.scalar(0, pa.int64()), len(array))
    instants = has_offsets(array, kind) and all(each.tzinfo for each in to_values(array.unique().drop_null(), kind))
    array = array if instants else native(array, kind)  # beside a time with no offset, only wall times compare
    encoded = (pc.utf8_lower(array) if ignore_case and kind.kind in TEXTS else array).dictionary_encode()
    values = encoded.dictionary
    if kind.kind in TEXTS and not ordered:
        distinct = numbers(1, len(values))
    elif kind.kind in TEXTS or kind.kind in BOXED or instants:
        plain = to_values(values, kind)
        rank = {value: n for n, value in enumerate(_collated(plain) if kind.kind in TEXTS else sorted(plain), 1)}
        distinct = pa.array(list(map(rank.get, plain)))
    else:
        distinct = pc.rank(values, tiebreaker="dense").cast(pa.int64())
    return distinct.take(encoded.indices).fill_null(0)


def _collated(texts: list[str]) -> Iterator[str]:
    """Sort by ``sort_key``. That is slow, so it only breaks the ties that its first part, the letters, leaves."""
    weights = {char: sort_key(char)[0] for char in set("".join(texts))}
    code = {weight: chr(n) for n, weight in enumerate(sorted(set(chain.from_iterable(weights.values()))))}
    table = str.maketrans({char: "".join(code[weight] for weight in found) for char, found in weights.items()})
    alike = defaultdict(list)
    for text in texts:
        alike[text.translate(table)].append(text)
    for letters in sorted(alike):
        yield from alike[letters] if len(alike[letters]) == 1 else sorted(alike[letters], key=sort_key)


def _codes(array: Array, kind: DataType) -> Array:
    """Number the values, equal ones alike. One instant can be written with many offsets."""
    if kind.kind == "DT_DBTIMESTAMPOFFSET" or has_offsets(array, kind):
        return ranks(array, kind)
    return native(array, kind).dictionary_encode("encode").indices


def _numbered(arrays: Sequence[Array], prefix: str = "key") -> dict[str, Array]:
    return {f"{prefix}{number}": array for number, array in enumerate(arrays)}


class SortStage(_Blocking[parts.Sort]):
    def finish(self) -> None:
        settings, columns, schema = self.settings, self.whole(), self.inputs[0]
        keys = _numbered([ranks(columns[name], schema[name], settings.ignore_case) for name in self.shape.keys[0]])
        table = pa.table(keys | {"row": numbers(0, self.sizes[0])})
        if settings.distinct:
            table = table.group_by(list(keys), use_threads=False).aggregate([("row", "min")])
        directions = ["descending" if name in settings.descending else "ascending" for name in settings.by]
        table = table.sort_by(list(zip(keys, directions, strict=True)))
        self.emit_picked((columns, table["row_min" if settings.distinct else "row"].combine_chunks()))


class AggregateStage(_Blocking[parts.Aggregate]):
    def needed(self) -> Sequence[Sequence[str]]:
        return [[column.source for column in self.shape.columns.values() if column.source]]

    def finish(self) -> None:
        columns, schema = self.whole(), self.inputs[0]
        groups = [column.source or "" for column in self.shape.columns.values() if not column.function]
        self._keys = _numbered([_codes(columns[name], schema[name]) for name in groups])
        rows = numbers(0, self.sizes[0])
        firsts = self._reduce(rows, "min")
        made, types = {}, {}
        for name, column in self.shape.columns.items():
            array, kind = (columns[column.source], schema[column.source]) if column.source else (rows, I8)
            made[name], types[name] = (
                self._total(column.function, array, kind) if column.function else (array.take(firsts), kind)
            )
        batch = Batch(made, f"the output of {self.settings.name}", numbers(1, len(firsts)))
        batch = self.sift(batch.only({name: self.convert(batch, name, made[name], types[name]) for name in made}))
        self.emit_picked((batch.columns, numbers(0, len(batch))))

    def _reduce(self, array: Array, function: str) -> Array:
        """Give one result for each group, with the groups in the order in which they first appear."""
        table = pa.table(self._keys | {"value": array, "row": numbers(0, len(array))})
        result = table.group_by(list(self._keys), use_threads=False).aggregate([("value", function), ("row", "min")])
        return result.sort_by("row_min")[f"value_{function}"].combine_chunks()

    def _total(self, function: str, array: Array, kind: DataType) -> tuple[Array, DataType]:
        result = total_type(function, kind, "")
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
        if kind.kind not in INTEGERS | DECIMALS:
            return self._reduce(array.cast(pa.float64()), "sum" if function == "sum" else "mean"), R8
        # Arrow's sums of integers wrap around, and its means of decimals keep too few places.
        exact = numeric(38, getattr(array.type, "scale", 0))
        sums = self._reduce(array.cast(pa.decimal256(50, exact.scale)), "sum")
        if function == "sum":
            return sums.cast(arrow_type(exact)), exact
        fit = float if result == R8 else decimal_fitter(result)
        pairs = zip(sums.to_pylist(), self._reduce(array, "count").to_pylist(), strict=True)
        return to_array(
            [fit(EXACT.divide(total, Decimal(count))) if count else None for total, count in pairs], result
        ), result

    def _extreme(self, function: str, array: Array, kind: DataType) -> Array:
        if kind.kind not in BOXED and not has_offsets(array, kind):
            return self._reduce(array, function)
        order = pc.if_else(array.is_null(), None, ranks(array, kind))
        return array.take(pc.index_in(self._reduce(order, function), order))


class MergeJoinStage(_Blocking[parts.MergeJoin]):
    def needed(self) -> Sequence[Sequence[str]]:
        return [[*keys, *picks.values()] for keys, picks in zip(self.shape.keys, self.shape.picks, strict=True)]

    def finish(self) -> None:
        sides, how, split = [self.whole(0), self.whole(1)], self.settings.how, self.sizes[0]
        keys = _numbered([self._ranks(sides, names) for names in zip(*self.shape.keys, strict=True)])
        if not self.settings.nulls_equal:
            keys = {name: pc.if_else(pc.equal(rank, 0), None, rank) for name, rank in keys.items()}
        both = pa.table(keys)
        left = both.slice(0, split).append_column("left", numbers(0, split))
        right = both.slice(split).append_column("right", numbers(0, self.sizes[1]))
        self._check_size(left, right, list(keys))
        pairs = left.join(right, list(keys), join_type="inner" if how == "inner" else f"{how} outer")
        order = [pc.fill_null(pairs[name], 0) for name in keys] if how == "full" else []
        table = pa.table(_numbered([*order, pairs["left"], pairs["right"]]))
        pairs = pairs.take(pc.sort_indices(table, [(name, "ascending") for name in table.column_names]))
        self.emit_picked(
            *(
                ({name: columns[source] for name, source in picks.items()}, pairs[side].combine_chunks())
                for side, columns, picks in zip(("left", "right"), sides, self.shape.picks, strict=True)
            )
        )

    def _ranks(self, sides: Sequence[Mapping[str, Array]], names: Sequence[str]) -> Array:
        types = [schema[name] for schema, name in zip(self.inputs, names, strict=True)]
        common, arrays = meet(*types) or ONLY_NULLS, []
        for columns, name, kind in zip(sides, names, types, strict=True):
            array, faults = convert(columns[name], kind, common)
            for error in faults.values():
                raise self.failure(f"key {name!r}: {error}")
            arrays.append(array)
        return ranks(joined(arrays), common, self.settings.ignore_case, ordered=self.settings.how == "full")

    def _check_size(self, left: pa.Table, right: pa.Table, keys: list[str]) -> None:
        if len(left) * len(right) <= MAX_JOINED_ROWS:
            return
        ours, theirs = (
            side.group_by(keys).aggregate([(name, "count")]) for side, name in ((left, "left"), (right, "right"))
        )
        counts = ours.join(theirs, keys, join_type="inner")
        if (size := pc.sum(pc.multiply(counts["left_count"], counts["right_count"])).as_py() or 0) > MAX_JOINED_ROWS:
            raise self.failure(f"it would give {size:,} rows, and the limit is {MAX_JOINED_ROWS:,}; is a key missing?")
