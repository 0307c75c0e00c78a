"""What differs between DB-API drivers: autocommit, cursors, values, transactions and cancelling."""

from __future__ import annotations

import datetime as dt
import logging
import os
import re
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from decimal import Decimal
from functools import lru_cache
from itertools import count
from os import PathLike, fsdecode
from typing import Any, ClassVar
from uuid import UUID

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.expressions.dates import is_clock
from airflow_ssis_provider.expressions.verbatim import Verbatim, text_of, write_json
from airflow_ssis_provider.sql import mysql_values, postgres_values
from airflow_ssis_provider.sql.connector import Connector
from airflow_ssis_provider.sql.statement import Statement, Style, Trait
from airflow_ssis_provider.sql.tokens import Dialect, solid, tokenize

log = logging.getLogger(__name__)

SQLITE_LOCK_WAIT = 30
_KEYED = (Style.KEYED, Style.ESCAPED)  # looking a member up is slow

Adapters = dict[type, Callable[[Any], Any]]


def _plain_datetime(value: dt.datetime) -> dt.datetime:
    """Some drivers go by the exact class, and so do not know pendulum's. A clock time goes as its wall time."""
    return dt.datetime.combine(value.date(), value.time(), None if is_clock(value) else value.tzinfo)


def _with_offset(value: dt.datetime) -> dt.datetime | str:
    """pyodbc would drop the offset."""
    value = _plain_datetime(value)
    return value.isoformat() if value.tzinfo else value


def _iso_text(value: dt.datetime) -> str:
    """With the T, a date reads the same in every language. pymssql itself would cut off the microseconds."""
    return _plain_datetime(value).isoformat("T", "auto" if value.microsecond % 1000 else "milliseconds")


def _sqlite_number(value: Decimal) -> int | float | str:
    """SQLite holds any text greater than any number, so only what no number can hold is sent as text."""
    if value.is_finite() and Decimal(f"{float(value):.15g}") == value:  # it keeps 15 digits when it makes text of one
        return float(value)
    return int(value) if value.is_finite() and value == int(value) and abs(value) < 2**63 else format(value, "f")


class Driver:
    """Any DB-API connection. Subclasses know a particular driver."""

    dialect = Dialect.OTHER
    style = Style.FORMAT
    quotes = '""'
    savepoint: tuple[str, str, str] | None = None  # set, release, roll back
    several_results = False
    can_cancel = False
    counts_calls = False  # whether it reports what a procedure's statements have changed
    adapters: ClassVar[Adapters] = {dt.datetime: _plain_datetime, PathLike: fsdecode}

    def __init__(self, connector: Connector, connection: Any) -> None:
        self.connector = connector
        self.connection = connection
        self._adapters: dict[type, Callable[[Any], Any] | None] = {}  # by exact class
        self._by_base: Adapters = {Verbatim: text_of, **self.adapters}
        self._writers: dict[str, Any] = {}
        self._commits = False
        self.set_up()

    def set_up(self) -> None:
        declared = getattr(sys.modules.get(_module(self.connection)), "paramstyle", self.connector.placeholder)
        styles = {"qmark": Style.QMARK, "?": Style.QMARK, "numeric": Style.NUMERIC, "named": Style.NUMERIC}
        self.style = Style.QMARK if self.connector.placeholder == "?" else styles.get(declared, Style.FORMAT)
        self._commits = not self.connector.set_autocommit(self.connection, True)

    def read_settings(self) -> None:
        """Note the session's settings that values depend on."""

    def mender(self, description: Sequence[Any]) -> Callable[[Any], Any] | None:
        """Return a function that adds to a row what the driver has left out, if there is anything."""
        return None

    def close(self) -> None:
        self.connection.close()

    def cursor(self, statement: Statement | None = None, stream: bool = False) -> Any:
        """Make a cursor whose rows are sequences. With ``stream`` it does not read ahead."""
        return self.connection.cursor()

    def finish(self, cursor: Any, in_transaction: bool) -> None:
        cursor.close()
        if self._commits and not in_transaction:
            self.connection.commit()

    def adapt(self, values: Sequence[Any]) -> list[Any]:
        """Turn values into ones that the driver binds without loss."""
        known, adapted = self._adapters, []
        for value in values:
            kind = type(value)
            if kind not in known:
                known[kind] = next((how for base, how in self._by_base.items() if issubclass(kind, base)), None)
            how = known[kind]
            adapted.append(how(value) if how else value)
        return adapted

    def parameters(self, values: Sequence[Any]) -> Any:
        adapted = self.adapt(values)
        if self.style in _KEYED:
            return {f"ssis_{number}": value for number, value in enumerate(adapted, 1)}
        return adapted

    def check_values(self, text: str, values: Sequence[Any]) -> None:
        """Raise if the statement would misread one of its values."""

    def send(self, cursor: Any, text: str, values: Sequence[Any]) -> None:
        if values:
            self.check_values(text, values)
            cursor.execute(text, self.parameters(values))
        else:
            cursor.execute(text)

    def write(self, text: str, values: Sequence[Any]) -> int:
        """Each text keeps a cursor, as psycopg's forgets how to send the values whenever its text changes."""
        cursor = self._writers.get(text) or self._writers.setdefault(text, self.cursor())
        self.send(cursor, text, values)
        return max(int(cursor.rowcount), 0)

    def affected(self, cursor: Any, statement: Statement) -> int:
        """A negative number is that the database has not said."""
        return -1 if cursor.rowcount is None else int(cursor.rowcount)

    def command(self, text: str) -> Any:
        """Run a statement of our own, and return its first value."""
        with closing(self.cursor()) as cursor:
            cursor.execute(text)
            return cursor.fetchall()[0][0] if cursor.description else None

    def begin(self) -> None:
        self.connector.set_autocommit(self.connection, False)

    def end(self, commit: bool) -> None:
        (self.connection.commit if commit else self.connection.rollback)()
        self.connector.set_autocommit(self.connection, True)

    def in_transaction(self) -> bool | None:
        """Ask whether a transaction is open; None is no way to tell."""
        return None

    def aborted(self) -> bool:
        """Say whether the open transaction would answer a commit by rolling back."""
        return False

    def alive(self, in_transaction: bool) -> bool:
        """Check the connection after an error, and leave it ready for use."""
        try:
            if not in_transaction:
                self.connection.rollback()
        except Exception:
            return not self._commits
        return True

    def cancel(self, cursor: Any) -> None:
        """Stop the running statement. Another thread calls this."""


class _Known(Driver):
    """A database that stays in autocommit, and takes its transactions as statements."""

    savepoint = ("SAVEPOINT {}", "RELEASE SAVEPOINT {}", "ROLLBACK TO SAVEPOINT {}")
    opening = "BEGIN"
    can_cancel = True

    def set_up(self) -> None:
        self.connection.autocommit = True

    def begin(self) -> None:
        self.command(self.opening)

    def end(self, commit: bool) -> None:
        self.command("COMMIT" if commit else "ROLLBACK")

    def alive(self, in_transaction: bool) -> bool:
        try:
            self.command("SELECT 1")
        except Exception:
            return False
        return True


_READ = 20  # SQLITE_READ
_TIME = "v GLOB '[0-9][0-9][0-9][0-9]-??-??[ T]*'"
_ODD_TIME = "substr(v, 11, 1) = 'T' OR length(v) NOT IN (19, 25, 26, 32)"  # with or without a fraction and an offset
_NAME = r"""(\w+|"[^"]+"|`[^`]+`|\[[^]]+])"""
_COMPARED = re.compile(rf"{_NAME}\t(?:NOT\t)?((?:[<>=!]\t)+|BETWEEN\t(?:[^\t]+\tAND\t)?)$", re.IGNORECASE)
_MIRRORED = re.compile(rf"\t((?:[<>=!]\t)+)(?:[^\t]+\t\.\t)*{_NAME}")


def _comparisons(text: str) -> dict[int, tuple[str, str]]:
    """Find the markers that are compared with a bare column. Give its name, and the operator as seen from it."""
    words = [token.text for token in solid(tokenize(text, Dialect.SQLITE))]
    found = {}
    for number, place in enumerate(place for place, word in enumerate(words) if word == "?"):
        if match := _COMPARED.search("\t".join([*words[max(place - 5, 0) : place], ""])):
            found[number] = match[1].strip('"`[]'), match[2].replace("\t", "")
        elif match := _MIRRORED.match("\t".join(["", *words[place + 1 : place + 8]])):
            found[number] = match[2].strip('"`[]'), match[1].translate({9: "", 60: ">", 62: "<"})
    return found


class Sqlite(_Known):
    dialect = Dialect.SQLITE
    style = Style.QMARK
    opening = "BEGIN IMMEDIATE"  # a read lock that has to become a write lock fails without waiting
    adapters: ClassVar[Adapters] = {
        dt.datetime: lambda value: value.isoformat(" "),
        dt.date: dt.date.isoformat,
        dt.time: dt.time.isoformat,
        Decimal: _sqlite_number,
        UUID: str,
        dict: write_json,
        list: write_json,
        PathLike: fsdecode,
    }

    def set_up(self) -> None:
        self.connection.isolation_level = None
        self.command(f"PRAGMA busy_timeout = {SQLITE_LOCK_WAIT * 1000}")
        self._unchecked = lru_cache(maxsize=256)(_comparisons)

    def check_values(self, text: str, values: Sequence[Any]) -> None:
        """SQLite compares times as text, so refuse a column that spells them otherwise than a parameter does."""
        comparisons = self._unchecked(text)
        for place in [place for place in comparisons if isinstance(values[place], dt.datetime)]:
            name, operator = comparisons[place]
            # A needless .000000 sorts just after the same time without it, which >= and < do not notice.
            odd = _ODD_TIME + " OR v GLOB '*.000000*'" * (operator not in (">=", "<"))
            for source in self._sources(text, len(values), name):
                if found := self.command(f"SELECT max(v) FROM ({source}) WHERE {_TIME} AND ({odd})"):
                    raise StepError(
                        f"column {name} holds times such as {found!r}, which SQLite would compare as text with "
                        f"{self.adapt(values)[place]!r}; compare julianday({name}) with julianday(?), or keep the "
                        "value in a String variable",
                        permanent=True,
                        fatal=True,
                    )
            del comparisons[place]

    def _sources(self, text: str, markers: int, name: str) -> set[str]:
        """Write a query for each column of this name that a statement reads."""
        found = set()

        def note(action: int, table: str, column: str, schema: str, trigger: str) -> int:
            if action == _READ and schema and column.lower() == name.lower():
                parts = ('"{}"'.format(part.replace('"', '""')) for part in (column, schema, table))
                found.add("SELECT {} AS v FROM {}.{}".format(*parts))
            return 0

        self.connection.set_authorizer(note)
        try:
            self.connection.execute(f"EXPLAIN {text}", [None] * markers).close()
        finally:
            self.connection.set_authorizer(None)
        return found

    def affected(self, cursor: Any, statement: Statement) -> int:
        # sqlite3 counts only for statements that begin with their verb.
        hidden = statement.verb == "WITH" and Trait.QUERY not in statement.traits
        return int(self.command("SELECT changes()") if hidden else cursor.rowcount)

    def in_transaction(self) -> bool:
        return bool(self.connection.in_transaction)

    def aborted(self) -> bool:
        return not self.connection.in_transaction

    def cancel(self, cursor: Any) -> None:
        self.connection.interrupt()


class Postgres(_Known):
    dialect = Dialect.POSTGRES
    _IDLE, _IN_ERROR = 0, 3  # libpq's PGTransactionStatusType
    _cursor_numbers = count()
    adapters: ClassVar[Adapters] = {**Driver.adapters, dict: write_json, list: postgres_values.bound_list}

    def set_up(self) -> None:
        super().set_up()
        status = self.connection.info.parameter_status
        self._by_base[dt.datetime] = lambda value: postgres_values.bound_moment(value, lambda: status("TimeZone"))

    def in_transaction(self) -> bool:
        return bool(self.connection.info.transaction_status != self._IDLE)

    def aborted(self) -> bool:
        return self.connection.info.transaction_status in (self._IDLE, self._IN_ERROR)

    def alive(self, in_transaction: bool) -> bool:
        return not self.connection.closed

    def cancel(self, cursor: Any) -> None:
        self.connection.cancel()


class Psycopg(Postgres):
    def set_up(self) -> None:
        import psycopg
        from psycopg.rows import tuple_row
        from psycopg.types.numeric import Int4

        from airflow_ssis_provider.sql.libpq import PreparedWrites

        super().set_up()
        self.connection.row_factory = tuple_row
        postgres_values.teach_psycopg(self.connection)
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


class Psycopg2(Postgres):
    adapters: ClassVar[Adapters] = {
        **Postgres.adapters,
        UUID: str,
        Decimal: lambda value: value if value.is_finite() else str(value),  # it would send an infinity as NaN
        float: lambda value: "-0" if repr(value) == "-0.0" else value,  # as a literal it would lose its sign
    }

    def set_up(self) -> None:
        super().set_up()
        self.connection.cursor_factory = sys.modules["psycopg2.extensions"].cursor
        postgres_values.teach_psycopg2(self.connection)

    def cursor(self, statement: Statement | None = None, stream: bool = False) -> Any:
        # In autocommit psycopg2 insists on WITH HOLD, which costs nothing, as the cursor is closed before the commit.
        name = f"ssis_{next(self._cursor_numbers)}" if stream else None
        return self.connection.cursor(name, withhold=stream)


@lru_cache
def _warn_of_float(name: str) -> None:
    log.warning("The server sends only six digits of the FLOAT column %r; select CAST(%s AS DOUBLE)", name, name)


class MySQL(_Known):
    """mysqlclient, or PyMySQL in its place."""

    dialect = Dialect.MYSQL
    quotes = "``"
    several_results = True
    adapters: ClassVar[Adapters] = {
        dt.timedelta: mysql_values.time_text,
        UUID: str,
        dict: write_json,
        list: write_json,
        PathLike: fsdecode,
    }
    _zone: mysql_values.SessionZone | None = None

    def set_up(self) -> None:
        self.connector.set_autocommit(self.connection, True)
        self._id = int(self.command("SELECT CONNECTION_ID()"))
        self.read_settings()
        self._by_base[dt.datetime] = lambda value: self._zone and self._zone.wall_time(value)
        mysql_values.keep_zero_dates(self.connection)

    def read_settings(self) -> None:
        name = self.command("SELECT IF(@@time_zone = 'SYSTEM' AND @@system_time_zone = 'UTC', 'UTC', @@time_zone)")
        if self._zone:
            self._zone.close()
        self._zone = mysql_values.SessionZone(name, self.connector.connect)

    def mender(self, description: Sequence[Any]) -> Callable[[Any], Any] | None:
        for name in [
            column[0] for column in description if column[1] == mysql_values.FLOAT and column[5] in (31, None)
        ]:
            _warn_of_float(name)
        instants, zone = [column[1] == mysql_values.TIMESTAMP for column in description], self._zone
        if not (zone and any(instants)):
            return None
        return lambda row: [zone.clock_time(v) if instant else v for v, instant in zip(row, instants, strict=True)]

    def close(self) -> None:
        if self._zone:
            self._zone.close()
        super().close()

    def cursor(self, statement: Statement | None = None, stream: bool = False) -> Any:
        cursors = sys.modules[f"{_module(self.connection)}.cursors"]
        return self.connection.cursor(cursors.SSCursor if stream else cursors.Cursor)

    def in_transaction(self) -> bool:
        # MySQL has no @@in_transaction, but a savepoint outlives its statement only in a transaction.
        self.command("SAVEPOINT ssis_probe")
        try:
            self.command("RELEASE SAVEPOINT ssis_probe")
        except Exception:
            return False
        return True

    def cancel(self, cursor: Any) -> None:
        with closing(self.connector.connect()) as other, closing(other.cursor()) as killer:
            killer.execute(f"KILL QUERY {self._id}")


class MySQLConnector(MySQL):
    style = Style.ESCAPED  # it takes any %s for a marker, and does not know %%

    def cursor(self, statement: Statement | None = None, stream: bool = False) -> Any:
        return self.connection.cursor()


class SqlServer(_Known):
    """pyodbc."""

    dialect = Dialect.MSSQL
    style = Style.QMARK
    quotes = "[]"
    savepoint = ("SAVE TRANSACTION {}", "", "ROLLBACK TRANSACTION {}")
    opening = "BEGIN TRANSACTION"
    counts_calls = True
    several_results = True
    adapters: ClassVar[Adapters] = {
        dt.datetime: _with_offset,
        dict: write_json,
        list: write_json,
        PathLike: fsdecode,
    }

    def end(self, commit: bool) -> None:
        self.command("COMMIT TRANSACTION" if commit else "IF @@TRANCOUNT > 0 ROLLBACK TRANSACTION")

    def in_transaction(self) -> bool:
        return bool(self.command("SELECT @@TRANCOUNT"))

    def aborted(self) -> bool:
        """A step's own BEGIN TRANSACTION nests, and then our COMMIT would only count down."""
        return bool(self.command("SELECT @@TRANCOUNT") != 1)

    def cancel(self, cursor: Any) -> None:
        cursor.cancel()


class Pymssql(SqlServer):
    style = Style.KEYED  # it takes any %s or %d for a marker, and does not know %%
    adapters: ClassVar[Adapters] = {
        **SqlServer.adapters,
        dt.datetime: _iso_text,
        bytes: bytearray,  # bytes that look like ASCII would be sent as text
    }

    def set_up(self) -> None:
        self.connection.autocommit(True)

    def cursor(self, statement: Statement | None = None, stream: bool = False) -> Any:
        return self.connection.cursor(as_dict=False)

    def send(self, cursor: Any, text: str, values: Sequence[Any]) -> None:
        # A DATETIME column takes neither microseconds nor an offset from text, but does from a typed variable.
        values = [_plain_datetime(value) if isinstance(value, dt.datetime) else value for value in values]
        for number, value in enumerate(values, 1):
            if isinstance(value, dt.datetime) and (value.tzinfo or value.microsecond % 1000):
                marker, name = self.style.value.format(number), f"@ssis_time_{number}"
                kind = "datetimeoffset" if value.tzinfo else "datetime2"
                text = f"DECLARE {name} {kind} = {marker}; {text.replace(marker, name)}"
        super().send(cursor, text, values)

    def cancel(self, cursor: Any) -> None:
        self.connection._conn.cancel()  # the DB-API layer has no cancel of its own


_DRIVERS: dict[str, type[Driver]] = {
    "sqlite3": Sqlite,
    "psycopg": Psycopg,
    "psycopg2": Psycopg2,
    "MySQLdb": MySQL,
    "pymysql": MySQL,
    "mysql": MySQLConnector,
    "pymssql": Pymssql,
}


def _module(connection: Any) -> str:
    names = [kind.__module__.partition(".")[0] for kind in type(connection).__mro__]
    return next((name for name in names if name in _DRIVERS), names[0])


def _keep_alive(connection: Any) -> None:
    """Notice a server that has vanished within a minute or so, rather than after the system's two hours."""
    with suppress(AttributeError, OSError), socket.socket(fileno=os.dup(connection.fileno())) as link:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in ((socket.TCP_KEEPIDLE, 30), (socket.TCP_KEEPINTVL, 10), (socket.TCP_KEEPCNT, 4)):
            link.setsockopt(socket.IPPROTO_TCP, option, value)


def open_driver(connector: Connector) -> Driver:
    connection = connector.connect()
    try:
        module = _module(connection)
        if module in ("psycopg", "psycopg2"):
            _keep_alive(connection)
        odbc = module == "pyodbc" and connector.dialect == Dialect.MSSQL
        return (SqlServer if odbc else _DRIVERS.get(module, Driver))(connector, connection)
    except BaseException:
        with suppress(Exception):
            connection.close()
        raise
