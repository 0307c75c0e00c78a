"""Writes whole Arrow columns as the text that a database loads in bulk. Only a data flow has Arrow installed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

Array = Any  # pyarrow's, which has no type annotations


def as_text(array: Array) -> Array:
    """A Boolean becomes 0 or 1, which a column of numbers takes too."""
    import pyarrow as pa

    texts = (array.cast(pa.int8()) if pa.types.is_boolean(array.type) else array).cast(pa.string())
    return _without_exponents(texts) if _is_fine(array) else texts


def _is_fine(array: Array) -> bool:
    """Past six places, Arrow writes the smallest decimals with an exponent: zero is 0E-8."""
    import pyarrow as pa

    return bool(pa.types.is_decimal(array.type) and array.type.scale > 6)


def _without_exponents(texts: Array) -> Array:
    import pyarrow as pa
    import pyarrow.compute as pc

    small = pc.match_substring(texts, "E").fill_null(False)
    plain = [format(Decimal(text), "f") for text in texts.filter(small).to_pylist()]
    return pc.replace_with_mask(texts, small, pa.array(plain, pa.string())) if plain else texts


def csv_of(columns: Mapping[str, Array]) -> memoryview:
    """Write UTF-8 with no header, in which binary data is hexadecimal after ``\\x``."""
    import pyarrow as pa
    from pyarrow import csv

    def written(array: Array) -> Array:
        if pa.types.is_binary(array.type):
            return pa.array([None if data is None else f"\\x{data.hex()}" for data in array.to_pylist()], pa.string())
        is_ours = pa.types.is_null(array.type) or pa.types.is_boolean(array.type) or _is_fine(array)
        return as_text(array) if is_ours else array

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
