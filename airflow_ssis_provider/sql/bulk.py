"""Writes whole Arrow columns as the text that a database loads in bulk. Only a data flow has Arrow installed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

Array = Any  # pyarrow's, which has no type annotations


def as_text(array: Array) -> Array:
    """A Boolean becomes 0 or 1, which a column of numbers takes too."""
    import pyarrow as pa

    return (array.cast(pa.int8()) if pa.types.is_boolean(array.type) else array).cast(pa.string())


def csv_of(columns: Mapping[str, Array]) -> memoryview:
    """Write UTF-8 with no header, in which binary data is hexadecimal after ``\\x``."""
    import pyarrow as pa
    from pyarrow import csv

    def written(array: Array) -> Array:
        if pa.types.is_binary(array.type):
            return pa.array([None if data is None else f"\\x{data.hex()}" for data in array.to_pylist()], pa.string())
        return as_text(array) if pa.types.is_null(array.type) or pa.types.is_boolean(array.type) else array

    sink, rows = pa.BufferOutputStream(), pa.record_batch({name: written(each) for name, each in columns.items()})
    csv.write_csv(rows, sink, csv.WriteOptions(include_header=False, batch_size=len(rows)))
    return memoryview(sink.getvalue())


def json_of(arrays: Sequence[Array]) -> str:
    """Write an array of rows, each an array of texts and nulls. No text may have a character that JSON escapes."""
    import pyarrow as pa
    import pyarrow.compute as pc

    def written(array: Array) -> Array:
        return pc.binary_join_element_wise('"', as_text(array), '"', "").fill_null("null")

    rows = pc.binary_join_element_wise(*map(written, arrays), ",")
    return f"[[{pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), '],[')[0].as_py()}]]"
