"""What Sort, Aggregate and MergeJoin share: holding all their input in memory, and ordering its values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from airflow_ssis_provider.dataflow.arrays import (
    BATCH_ROWS,
    Array,
    Batch,
    has_offsets,
    is_boxed,
    joined,
    native,
    numbers,
    to_array,
    to_values,
)
from airflow_ssis_provider.dataflow.lazy import pa, pc
from airflow_ssis_provider.dataflow.stage import C, Stage
from airflow_ssis_provider.expressions import DataType
from airflow_ssis_provider.expressions.strings import sort_key
from airflow_ssis_provider.expressions.types import TEXTS

MAX_BYTES = 2**31 - 1  # also the most text that one Arrow array can hold
_BATCH_BYTES = 16 << 20


class BlockingStage(Stage[C]):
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
        """Send rows in batches. Each side is some columns, and the index in them of each row to send."""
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
    elif kind.kind in TEXTS or is_boxed(kind) or instants:
        plain = to_values(values, kind)
        rank = {value: n for n, value in enumerate(_collated(plain) if kind.kind in TEXTS else sorted(plain), 1)}
        distinct = pa.array(list(map(rank.get, plain)))
    else:
        distinct = pc.rank(values, tiebreaker="dense").cast(pa.int64())
    return distinct.take(encoded.indices).fill_null(0)


def _collated(texts: list[str]) -> Iterator[str]:
    """Sort by ``sort_key``. As that is slow, sort by the letters alone, and use it only for texts that tie."""
    weights = {char: sort_key(char)[0] for char in set("".join(texts))}
    code = {weight: chr(n) for n, weight in enumerate(sorted(set(chain.from_iterable(weights.values()))))}
    table = str.maketrans({char: "".join(code[weight] for weight in found) for char, found in weights.items()})
    alike = defaultdict(list)
    for text in texts:
        alike[text.translate(table)].append(text)
    for letters in sorted(alike):
        yield from alike[letters] if len(alike[letters]) == 1 else sorted(alike[letters], key=sort_key)


def numbered(arrays: Sequence[Array], prefix: str = "key") -> dict[str, Array]:
    return {f"{prefix}{number}": array for number, array in enumerate(arrays)}
