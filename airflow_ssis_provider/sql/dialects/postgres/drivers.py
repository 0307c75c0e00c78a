"""PostgreSQL's two drivers."""

from __future__ import annotations

import datetime as dt
import io
import os
import socket
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from decimal import Decimal
from itertools import count
from typing import Any, ClassVar
from uuid import UUID

from airflow_ssis_provider.sql.dialects.postgres.values import bound_list, bound_moment, teach_psycopg, teach_psycopg2
from airflow_ssis_provider.sql.driver import Adapters, AutocommitDriver
from airflow_ssis_provider.sql.statement import Statement, Trait


def _keep_alive(connection: Any) -> None:
    """Notice a server that has vanished within a minute or so, rather than after the system's two hours."""
    with suppress(AttributeError, OSError), socket.socket(fileno=os.dup(connection.fileno())) as link:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in ((socket.TCP_KEEPIDLE, 30), (socket.TCP_KEEPINTVL, 10), (socket.TCP_KEEPCNT, 4)):
            link.setsockopt(socket.IPPROTO_TCP, option, value)


class PostgresDriver(AutocommitDriver):
    declares_cursors = True
    _IDLE, _IN_ERROR = 0, 3  # libpq's PGTransactionStatusType
    _cursor_numbers = count()
    adapters: ClassVar[Adapters] = {**AutocommitDriver.adapters, list: bound_list}

    def set_up(self) -> None:
        super().set_up()
        _keep_alive(self.connection)
        status = self.connection.info.parameter_status
        self._by_base[dt.datetime] = lambda value: bound_moment(value, lambda: status("TimeZone"))

    def in_transaction(self) -> bool:
        return bool(self.connection.info.transaction_status != self._IDLE)

    def aborted(self) -> bool:
        return self.connection.info.transaction_status in (self._IDLE, self._IN_ERROR)

    def alive(self, in_transaction: bool) -> bool:
        return not self.connection.closed

    def cancel(self, cursor: Any) -> None:
        self.connection.cancel()

    def copy(self, sql: str, data: memoryview) -> None:
        with closing(self.cursor()) as cursor, cursor.copy(sql) as copy:
            copy.write(data)


class Psycopg(PostgresDriver):
    def set_up(self) -> None:
        import psycopg
        from psycopg.rows import tuple_row
        from psycopg.types.numeric import Int4

        from airflow_ssis_provider.sql.dialects.postgres.libpq import PreparedWrites

        super().set_up()
        self.connection.row_factory = tuple_row
        teach_psycopg(self.connection)
        # psycopg would send a small number as a smallint, so that ? * ? could overflow.
        self._adapters[int] = lambda value: int.__new__(Int4, value) if -32768 <= value < 32768 else value
        self._kept = psycopg.Cursor(self.connection)  # it remembers how to send and read each type
        self._free = True
        self._prepared = PreparedWrites(self.connection)

    def write(self, text: str, values: Sequence[Any]) -> int:
        changed = self._prepared.send(text, self.adapt(values))
        return super().write(text, values) if changed is None else changed

    def cursor(self, statement: Statement | None = None, stream: bool = False) -> Any:
        if statement and statement.slots and Trait.UNTYPED in statement.traits:
            import psycopg

            client = psycopg.ClientCursor(self.connection)
            return _Inlining(self.cursor(None, True), client) if stream else client
        if stream:
            return self.connection.cursor(f"ssis_{next(self._cursor_numbers)}")
        if statement and self._free:
            self._free = False
            return self._kept
        return self.connection.cursor()

    def finish(self, cursor: Any, in_transaction: bool) -> None:
        if cursor is self._kept:
            self._free = True
        else:
            cursor.close()

    def cancel(self, cursor: Any) -> None:
        self.connection.cancel_safe(timeout=5)


class _Inlining:
    """A server-side cursor whose values psycopg quotes itself."""

    def __init__(self, cursor: Any, client: Any) -> None:
        self._cursor, self._client = cursor, client

    def execute(self, text: str, values: Sequence[Any]) -> None:
        self._cursor.execute(self._client.mogrify(text, values))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cursor, name)


class Psycopg2(PostgresDriver):
    adapters: ClassVar[Adapters] = {
        **PostgresDriver.adapters,
        UUID: str,
        Decimal: lambda value: value if value.is_finite() else str(value),  # it would send an infinity as NaN
        float: lambda value: "-0" if repr(value) == "-0.0" else value,  # as a literal it would lose its sign
    }

    def set_up(self) -> None:
        super().set_up()
        self.connection.cursor_factory = sys.modules["psycopg2.extensions"].cursor
        teach_psycopg2(self.connection)

    def cursor(self, statement: Statement | None = None, stream: bool = False) -> Any:
        # In autocommit psycopg2 insists on WITH HOLD, which costs nothing, as the cursor is closed before the commit.
        name = f"ssis_{next(self._cursor_numbers)}" if stream else None
        return self.connection.cursor(name, withhold=stream)

    def copy(self, sql: str, data: memoryview) -> None:
        with closing(self.cursor()) as cursor:
            cursor.copy_expert(sql, io.BytesIO(data), size=1 << 17)
