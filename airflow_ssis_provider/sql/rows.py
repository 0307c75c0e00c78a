"""Fetches a result in portions of bounded size."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from airflow_ssis_provider.model.recordset import weight
from airflow_ssis_provider.sql.driver import DatabaseDriver

FETCH_ROWS = 5_000
_FIRST_FETCH = 16  # until it is known how wide the rows are
_LARGEST_FETCH = 500  # the next rows may be far wider than those so far
_GROWTH = 8
_FETCH_BYTES = 8 << 20
_SAMPLE = 24


class Rows:
    """One result of a statement. Read it once, by row or in ``batches()``. ``check`` raises to stop the reading."""

    def __init__(self, cursor: Any, driver: DatabaseDriver, check: Callable[[], None]) -> None:
        self._cursor, self._check = cursor, check
        self._first = cursor.fetchmany(_FIRST_FETCH)  # psycopg2's server-side cursor has no description until then
        self.description = cursor.description
        self.columns = tuple(str(column[0] or "") for column in self.description)
        self._convert = driver.row_converter(self.description) if self._first else None
        self.count = 0

    def batches(self) -> Iterator[Sequence[Any]]:
        for batch in self._gathered():
            self.count += len(batch)
            yield list(map(self._convert, batch)) if self._convert else batch
            self._check()

    def _gathered(self) -> Iterator[Sequence[Any]]:
        """Fetch in growing portions, and end a batch at a number of rows or of bytes."""
        rows, self._first = self._first, ()
        if 0 < len(rows) < _FIRST_FETCH:  # those were all
            yield rows
            return
        batch: list[Any] = []
        size = 0
        while rows:
            sample = rows[:: 1 + len(rows) // _SAMPLE]
            width = sum(weight(tuple(row)) for row in sample) // len(sample) or 1
            batch += rows
            size += width * len(rows)
            if len(batch) >= FETCH_ROWS or size >= _FETCH_BYTES:
                yield batch
                batch, size = [], 0
            room = min(FETCH_ROWS - len(batch), (_FETCH_BYTES - size) // width)
            rows = self._cursor.fetchmany(max(min(room, _LARGEST_FETCH, _GROWTH * len(rows)), 1))
        if batch:
            yield batch

    def skip(self) -> None:
        """Count the rows that nobody wants."""
        self._convert = None
        for _ in self.batches():
            pass

    def __iter__(self) -> Iterator[Any]:
        for batch in self.batches():
            yield from batch
