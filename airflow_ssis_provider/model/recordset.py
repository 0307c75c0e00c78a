"""A long list of rows, kept in compressed chunks so that it can be stored, and read, a piece at a time."""

from __future__ import annotations

import base64
import copy
import hashlib
import os
import tempfile
import weakref
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import length_hint
from typing import Any, overload

from airflow_ssis_provider.exceptions import RunError
from airflow_ssis_provider.model.codec import ATOMS, Codec

MAX_ROWS = 10_000_000
MAX_BYTES = 1 << 30
CHUNK_ROWS = 5_000
CHUNK_BYTES = 4 << 20
# Rows that never leave their process need not be packed, nor packed ones be put on disk, until there are this many.
_RAW_ROWS, _HELD_BYTES = 50_000, 32 << 20


def weight(value: Any) -> int:
    """Estimate the bytes of text and binary data in a value. Numbers and the like are limited by the row count."""
    if not isinstance(value, list | tuple | dict):
        return len(value) if isinstance(value, str | bytes | bytearray) else 0
    items = value.values() if isinstance(value, dict) else value
    return sum(map(length_hint if ATOMS.issuperset(map(type, items)) else weight, items)) + len(value)


def _unshared(row: Any) -> Any:
    """Copy what its reader could change."""
    flat = type(row) in ATOMS or (type(row) is tuple and ATOMS.issuperset(map(type, row)))
    return row if flat else _copied(row)


def _copied(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(value if ATOMS.issuperset(map(type, value)) else map(_copied, value))
    if type(value) is dict:
        return {key: item if type(item) in ATOMS else _copied(item) for key, item in value.items()}
    return value if type(value) in ATOMS else copy.deepcopy(value)


class _SpillFile:
    """Keeps packed chunks on disk, so that a large recordset takes little memory. It goes when the last one does."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def keep(self, text: str) -> Callable[[], str]:
        """Return a function that gives the text back."""
        start, length = self._file.tell(), self._file.write(text.encode())
        self._file.flush()
        return lambda: os.pread(self._file.fileno(), length, start).decode()


@dataclass(eq=False)
class Chunk:
    """Some rows, in any of three states: in memory, packed, or somewhere from which ``fetch`` brings them."""

    count: int
    rows: list[Any] | None = None
    packed: str | None = None
    digest: str = ""
    address: str | None = None
    fetch: Callable[[], str] | None = None
    codec: Codec | None = None  # the one that packed it

    def pack(self, codec: Codec) -> str:
        if self.packed is None:
            if self.fetch:
                return self.fetch()
            data = codec.dumps(self.rows).encode()
            self.codec = codec
            self.digest = hashlib.blake2b(data, digest_size=12).hexdigest()
            self.packed = base64.b64encode(zlib.compress(data, 1)).decode()
        return self.packed

    def unpack(self, codec: Codec) -> list[Any]:
        if self.rows is not None:
            return self.rows
        rows: list[Any] = (self.codec or codec).loads(zlib.decompress(base64.b64decode(self.pack(codec))).decode())
        return rows


class Recordset(Sequence[Any]):
    """
    Rows that can be appended, but not changed.

    :param columns: the column names; with them every row is a tuple, without them a row is any value
    """

    def __init__(self, rows: Iterable[Any] = (), columns: Iterable[str] = (), codec: Codec | None = None) -> None:
        self.columns = tuple(columns)
        self.chunks: list[Chunk] = []
        self.tail: list[Any] = []
        self._codec = codec or Codec()
        self._starts = [0]
        self.tail_weight = 0
        self._weight = self._bytes = 0
        self._spill: _SpillFile | None = None
        self._open: tuple[int, list[Any]] = (-1, [])
        self.extend(rows)

    def append(self, row: Any) -> None:
        self.tail.append(list(row) if self.columns else row)
        self.tail_weight += weight(row)
        if len(self.tail) >= CHUNK_ROWS or self.tail_weight >= CHUNK_BYTES:
            self.seal()

    def extend(self, rows: Iterable[Any]) -> None:
        for row in rows:
            self.append(row)

    def seal(self) -> None:
        """Turn the rows since the last chunk into one."""
        chunk = Chunk(len(self.tail), self.tail)
        self._weight += self.tail_weight
        self.tail, self.tail_weight = [], 0
        self.add_chunk(chunk)
        if len(self) > _RAW_ROWS or self._weight > _HELD_BYTES:
            self.hold(chunk, chunk.pack(self._codec))
        if len(self) > MAX_ROWS or self._bytes > MAX_BYTES:
            raise RunError(
                f"a recordset holds at most {MAX_ROWS:,} rows and {MAX_BYTES >> 30} GiB compressed; "
                "select fewer rows or columns, or loop over ranges of keys"
            )

    def hold(self, chunk: Chunk, packed: str) -> None:
        """Keep a chunk as this text alone."""
        self._bytes += len(packed) * 3 // 4  # it is Base64
        chunk.rows, chunk.packed = None, packed
        if self._bytes > _HELD_BYTES:
            self._spill = self._spill or _SpillFile()
            chunk.packed, chunk.fetch = None, self._spill.keep(packed)

    def add_chunk(self, chunk: Chunk) -> None:
        self.chunks.append(chunk)
        self._starts.append(self._starts[-1] + chunk.count)

    def copy(self) -> Recordset:
        """Copy cheaply: the chunks never change, so they are shared."""
        twin = Recordset(columns=self.columns, codec=self._codec)
        for chunk in self.chunks:
            twin.add_chunk(chunk)
        twin.tail, twin.tail_weight = self.tail.copy(), self.tail_weight
        twin._weight, twin._bytes, twin._spill, twin._open = self._weight, self._bytes, self._spill, self._open
        return twin

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> Recordset:
        return self.copy()

    def __len__(self) -> int:
        return self._starts[-1] + len(self.tail)

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> list[Any]: ...
    def __getitem__(self, index: int | slice) -> Any:
        place = range(len(self))[index]
        if isinstance(place, range):
            return [self[i] for i in place]
        number = bisect_right(self._starts, place) - 1
        if number == len(self.chunks):
            rows = self.tail
        else:
            if self._open[0] != number:
                self._open = (number, self.chunks[number].unpack(self._codec))
            rows = self._open[1]
        row = rows[place - self._starts[number]]
        return _unshared(tuple(row) if self.columns else row)

    def __iter__(self) -> Iterator[Any]:
        for chunk in (*self.chunks, Chunk(len(self.tail), self.tail)):
            rows = chunk.unpack(self._codec)
            yield from map(_unshared, map(tuple, rows) if self.columns else rows)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Recordset | list) and list(self) == list(other))

    def __repr__(self) -> str:
        return f"Recordset({len(self)} rows{': ' if self.columns else ''}{', '.join(self.columns)})"
