"""Repeats a write through psycopg's libpq layer, as its cursor takes about as long as the server does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from psycopg import adapt, errors, pq

_MOST_STATEMENTS = 64
_COMMAND_OK, _IDLE = int(pq.ExecStatus.COMMAND_OK), int(pq.TransactionStatus.IDLE)
_AUTO = [adapt.PyFormat.AUTO]


class PreparedWrites:
    """Only outside transactions: there, a statement that the server has forgotten can simply be sent again."""

    def __init__(self, connection: Any) -> None:
        self._connection, self._libpq = connection, connection.pgconn
        self._transformer = adapt.Transformer(connection)
        self._names: dict[tuple[Any, ...], bytes | None] = {}

    def send(self, text: str, values: Sequence[Any]) -> int | None:
        """Return the row count, or None if nothing has run and the write is left to a cursor."""
        if self._libpq.transaction_status != _IDLE:
            return None
        transformer = self._transformer
        parameters = transformer.dump_sequence(values, _AUTO * len(values))
        key = (text, transformer.types)
        if key not in self._names and len(self._names) < _MOST_STATEMENTS:
            self._names[key] = self._prepare(text, len(values))
        if (name := self._names.get(key)) is None:
            return None
        result = self._libpq.exec_prepared(name, parameters, transformer.formats)
        if result.status == _COMMAND_OK:
            return result.command_tuples or 0
        error = errors.error_from_result(result, self._connection.info.encoding)
        if not isinstance(error, errors.InvalidSqlStatementName):
            raise error
        self._names[key] = None  # lost to a DEALLOCATE ALL, or to a pooler
        return None

    def _prepare(self, text: str, count: int) -> bytes | None:
        if self._connection.prepare_threshold is None:  # how one tells psycopg of a pooler
            return None
        name = f"ssis_{uuid4().hex}".encode()
        numbered = text % tuple(f"${number}" for number in range(1, count + 1)) if count else text
        result = self._libpq.prepare(name, numbered.encode(self._connection.info.encoding), self._transformer.types)
        return name if result.status == _COMMAND_OK else None
