"""
Columns as they cross to and from a Script Component; ``Buffers.cs`` is the other end.

Each is a byte a row that says whether it has a value, and then either 8 bytes a row, or offsets and the bytes that they
point into. Each part is padded to a multiple of 8 bytes.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from airflow_ssis_provider.dataflow.arrays import Array, arrow_type, wall_times
from airflow_ssis_provider.dataflow.lazy import pa, pc
from airflow_ssis_provider.expressions import WSTR, DataType
from airflow_ssis_provider.expressions.types import FLOATS, INTEGERS, TEXTS
from airflow_ssis_provider.sql.bulk import as_text

_SIZED = ("DT_STR", "DT_WSTR", "DT_BYTES")


def describe(name: str, kind: DataType, *, written: bool) -> list[Any]:
    """Give what ``Column`` in ``Buffers.cs`` is made from."""
    length = kind.length if kind.kind in _SIZED else None
    return [name, kind.kind, _form(kind), length or 0, kind.code_page or 1252, written]


def pack(columns: Iterable[tuple[Array, DataType]]) -> bytes:
    parts: list[Any] = []
    for array, kind in columns:
        parts.append(_values(array.is_valid().cast(pa.uint8()), 1))
        if (form := _form(kind)) in "if":
            parts.append(_values(array.cast(_carrier(kind)).fill_null(0), 8))
            continue
        texts = array if form == "b" or kind.kind in TEXTS else as_text(wall_times(array, kind))
        whole = pa.concat_arrays([texts.cast(pa.binary()).fill_null(b"")])  # its offsets then start at 0
        _, offsets, data = whole.buffers()
        size = memoryview(offsets).cast("B")[4 * len(whole) : 4 * len(whole) + 4].cast("i")[0]
        parts += [offsets[: 4 * len(whole) + 4], data[:size] if size else b""]
    return b"".join(piece for part in parts for piece in (part, bytes(-len(part) % 8)))


class Unpacker:
    """Takes the columns of some rows in turn."""

    def __init__(self, data: bytes, count: int) -> None:
        self._data, self._count, self._place = pa.py_buffer(data), count, 0

    def column(self, kind: DataType) -> tuple[Array, DataType]:
        """Give it with the type that it has crossed as, from which it is still to be converted."""
        count, form = self._count, _form(kind)
        present = pc.not_equal(self.flags(), 0).buffers()[1]
        if form in "if":
            array = pa.Array.from_buffers(_carrier(kind), count, [present, self._take(8 * count)])
            return array.cast(arrow_type(kind)), kind
        offsets = self._take(4 * count + 4)
        data = self._take(memoryview(offsets).cast("B").cast("i")[count])
        array = pa.Array.from_buffers(pa.binary() if form == "b" else pa.string(), count, [present, offsets, data])
        return array, kind if form == "b" else WSTR

    def flags(self) -> Array:
        return pa.Array.from_buffers(pa.uint8(), self._count, [None, self._take(self._count)])

    def _take(self, size: int) -> Any:
        start, self._place = self._place, self._place + size + -size % 8
        return self._data.slice(start, size)


def _form(kind: DataType) -> str:
    if kind.kind in INTEGERS or kind.kind == "DT_BOOL":
        return "i"
    return "f" if kind.kind in FLOATS else "b" if kind.kind in ("DT_BYTES", "DT_IMAGE") else "s"


def _carrier(kind: DataType) -> Any:
    return pa.float64() if kind.kind in FLOATS else pa.uint64() if kind.kind == "DT_UI8" else pa.int64()


def _values(array: Array, width: int) -> Any:
    return array.buffers()[1].slice(array.offset * width, len(array) * width)
