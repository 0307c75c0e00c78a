"""
How the values of each SSIS type are held in Arrow.

Where the type's own array would change them, a column is *held as text*: timestamps that know their offsets or have a
seventh digit of a second, and decimals with differing numbers of places.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any
from uuid import UUID

from airflow_ssis_provider.dataflow.lazy import pa, pc
from airflow_ssis_provider.dataflow.schema import Schema, has_no_scale, real_type
from airflow_ssis_provider.expressions import DataType
from airflow_ssis_provider.expressions.dates import as_clock
from airflow_ssis_provider.expressions.types import DECIMALS, INSTANT, NAIVE_TIMESTAMPS, TEXTS, TIMES, digits
from airflow_ssis_provider.expressions.verbatim import Verbatim, read_moment

BATCH_ROWS = 20_000
Array = Any  # pyarrow's, which has no type annotations

_ARROW_TYPES = {
    "DT_NULL": "null",
    "DT_BOOL": "bool",
    "DT_R4": "float32",
    "DT_R8": "float64",
    "DT_DBDATE": "date32",
    **{f"DT_I{size}": f"int{size * 8}" for size in (1, 2, 4, 8)},
    **{f"DT_UI{size}": f"uint{size * 8}" for size in (1, 2, 4, 8)},
    **dict.fromkeys(("DT_BYTES", "DT_IMAGE"), "binary"),
    **dict.fromkeys((*TEXTS, "DT_GUID", INSTANT), "string"),
    **dict.fromkeys(NAIVE_TIMESTAMPS, "timestamp[us]"),
    **dict.fromkeys(TIMES, "time64[us]"),
}
# These are stored as their str(): Arrow cannot compute on UUIDs, and allows only one offset in a column.
_BOXED: dict[str, Callable[[str], Any]] = {"DT_GUID": UUID, INSTANT: read_moment}


@lru_cache(maxsize=1024)
def arrow_type(kind: DataType) -> Any:
    if kind.kind in DECIMALS:
        return pa.decimal128(*size) if (size := digits(kind)) else pa.string()
    return pa.type_for_alias(_ARROW_TYPES[kind.kind])


def is_boxed(kind: DataType) -> bool:
    """Whether Arrow has no type for it, so that only Python can compute on it."""
    return kind.kind in _BOXED or has_no_scale(kind)


def to_array(values: Sequence[Any], kind: DataType) -> Array:
    if has_no_scale(kind):
        return pa.array([None if value is None else format(Decimal(value), "f") for value in values], pa.string())
    if kind.kind in _BOXED or (kind.kind in NAIVE_TIMESTAMPS and _beyond_arrow(values)):
        return pa.array([None if value is None else str(value) for value in values], pa.string())
    return pa.array(values, arrow_type(kind))


def _beyond_arrow(moments: Sequence[Any]) -> bool:
    return any(each and (each.tzinfo or isinstance(each, Verbatim)) for each in moments)


def held_as_text(array: Array, kind: DataType) -> bool:
    return (kind.kind in DECIMALS or kind.kind in NAIVE_TIMESTAMPS) and array.type == pa.string()


def has_offsets(array: Array, kind: DataType) -> bool:
    return kind.kind in NAIVE_TIMESTAMPS and held_as_text(array, kind)


def native(array: Array, kind: DataType) -> Array:
    """Give a column in its type's own array, to compute on. Timestamps become their wall times."""
    if has_offsets(array, kind):
        array = pc.replace_substring_regex(array, r"(:\d\d:\d\d(?:\.\d{1,6})?).*", r"\1")
    return array.cast(arrow_type(kind)) if held_as_text(array, kind) else array


def wall_times(array: Array, kind: DataType) -> Array:
    """Drop the offsets of timestamps, but no digit."""
    if has_offsets(array, kind) and pc.match_substring_regex(array, r"\.\d{7}").true_count:
        return pc.replace_substring_regex(array, r"(:\d\d(?:\.\d+)?)[+-].*", r"\1")
    return native(array, kind) if has_offsets(array, kind) else array


def joined(arrays: Sequence[Array]) -> Array:
    if len({array.type for array in arrays}) > 1:
        arrays = [array.cast(pa.string()) for array in arrays]
    return pa.concat_arrays(arrays)


def _clock_time(text: str) -> dt.datetime:
    return as_clock(read_moment(text))


def to_values(array: Array, kind: DataType) -> list[Any]:
    values: list[Any] = array.to_pylist()
    unbox = _BOXED.get(kind.kind)
    if held_as_text(array, kind):
        unbox = Decimal if kind.kind in DECIMALS else _clock_time
    if unbox:
        return [None if value is None else unbox(value) for value in values]
    return values


def to_parameters(array: Array, kind: DataType) -> list[Any]:
    """Do as ``to_values`` does. In a column that has fallen back to text, times with an offset become times again."""
    values, rest = to_values(array, kind), real_type(kind)
    if rest is kind or rest.kind not in {*NAIVE_TIMESTAMPS, INSTANT}:
        return values
    return [value and restored(value, rest) for value in values]


def restored(text: str, kind: DataType) -> dt.datetime | str:
    """Give back the time with an offset that was written as this text, or else the text."""
    with suppress(ValueError):
        if (moment := read_moment(text)).tzinfo and str(moment) == text:
            return moment if kind.kind == INSTANT else as_clock(moment)
    return text


def repeated(value: Any, kind: DataType, count: int) -> Array:
    return pa.repeat(to_array([value], kind)[0], count)


def numbers(start: int, count: int) -> Array:
    return pa.arange(start, start + count)


def every(flags: Array) -> bool:
    """Whether no flag is false; NULLs do not count."""
    return not flags.false_count


def true_rows(flags: Array) -> list[int]:
    found: list[int] = pc.indices_nonzero(flags).to_pylist()
    return found


@dataclass(frozen=True)
class Batch:
    """
    Some rows.

    :param origin: the file or the component that they came from
    :param rows: the number of each row there
    """

    columns: Mapping[str, Array]
    origin: str
    rows: Array

    def __len__(self) -> int:
        return len(self.rows)

    def plus(self, columns: Mapping[str, Array]) -> Batch:
        return Batch({**self.columns, **columns}, self.origin, self.rows)

    def only(self, columns: Mapping[str, Array]) -> Batch:
        return Batch(columns, self.origin, self.rows)

    def filter(self, keep: Array) -> Batch:
        return self if keep.true_count == len(self) else self._each(lambda array: array.filter(keep))

    def take(self, indices: Sequence[int]) -> Batch:
        chosen = pa.array(indices, pa.int64())
        return self._each(lambda array: array.take(chosen))

    def slice(self, start: int, count: int) -> Batch:
        return self._each(lambda array: array.slice(start, count))

    def tuples(
        self, names: Iterable[str], schema: Schema, read: Callable[..., list[Any]] = to_values
    ) -> list[tuple[Any, ...]]:
        columns = [read(self.columns[name], schema[name]) for name in names]
        return list(zip(*columns, strict=True)) if columns else [()] * len(self)

    def place(self, index: int) -> str:
        return f"{self.origin}, row {self.rows[index].as_py()}"

    def _each(self, change: Callable[[Array], Array]) -> Batch:
        return Batch({name: change(array) for name, array in self.columns.items()}, self.origin, change(self.rows))
