"""SQL Server through pymssql."""

from __future__ import annotations

import datetime as dt
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.sql.dialects.sql_server.driver import Cursor, TsqlDriver
from airflow_ssis_provider.sql.statement import Statement, Trait

_OTHER = 2  # its one type code for binary data, sql_variant, uniqueidentifier and the newer times
_NAME, _TYPE, _SCALE = 2, 5, 8  # places in a row of sp_describe_first_result_set
_REMEMBERED = 256


class Pymssql(TsqlDriver):
    marker = "%s"
    rounds_values = True

    def set_up(self) -> None:
        if not hasattr(self.connection, "server_side_params") or sys.modules["pymssql"].VERSION < (2, 6):
            message = "this pymssql pastes values into the SQL, which changes some; install pymssql 2.6 or later"
            raise StepError(message, permanent=True, fatal=True)
        self.connection.autocommit(True)
        self.connection.server_side_params = True
        self._doubts: dict[tuple[int, int], type] = {}  # by the id of a result's description, and a column's place
        self._described: dict[str, list[Any]] = {}
        super().set_up()

    def cursor(self, statement: Statement | None = None, stream: bool = False) -> Cursor:
        if statement:
            self._doubts = {}
        return Cursor(self.connection.cursor(as_dict=False), self.reader)

    def reader(self, cursor: Any) -> Callable[[int], Any]:
        """It gives the inner bytes of a sql_variant, and drops a time's seventh digit. Note where that may be so."""
        description = cursor.description
        places = [place for place, column in enumerate(description) if column[1] == _OTHER]

        def fetch(count: int) -> Any:
            rows = cursor.fetchmany(count)
            for place in tuple(places):
                kinds = (type(row[place]) for row in rows if _may_differ(row[place]))
                if kind := next(kinds, None):
                    self._doubts[id(description), place] = kind
                    places.remove(place)
            return rows

        return fetch

    def check_exact(self, statement: Statement, values: Sequence[Any], descriptions: Sequence[Any]) -> None:
        doubts = {place: kind for (which, place), kind in self._doubts.items() if which in map(id, descriptions[:1])}
        all_digits = Trait.FLAT in statement.traits or not self.ssis_rules  # SSIS's variables have fewer
        for place, kind in doubts.items():
            if kind is not bytes and not (all_digits and self._has_seven_digits):
                continue
            column = next(iter(self._describe(statement, values)[place:]), None)
            name = descriptions[0][place][0] or f"number {place + 1}"
            if column and column[_TYPE] == "sql_variant":
                message = f"pymssql cannot read the sql_variant column {name!r}; CAST it, or use an ODBC connection"
                raise StepError(message, permanent=True, fatal=True)
            if kind is not bytes and (column is None or column[_SCALE] == 7):
                raise StepError(
                    f"pymssql drops the seventh digit of a second, which column {name!r} may have; use an ODBC "
                    "connection, or select it with CONVERT(varchar(33), ..., 126), or CAST it to datetime2(3)",
                    permanent=True,
                    fatal=True,
                )

    @cached_property
    def _has_seven_digits(self) -> bool:
        return bool(self.command("SELECT DATEPART(nanosecond, CAST('00:00:00.0000001' AS time))"))

    def _describe(self, statement: Statement, values: Sequence[Any]) -> list[Any]:
        """Give the columns of its first result, or none if the server cannot tell without running it."""
        if statement.text not in self._described:
            text, parameters = self.parameters_of(statement, values)
            declared = "".join(f"DECLARE {name} {each.type}; " for name, each in parameters.items())
            found = []
            with suppress(Exception), self.connector.connect() as other, other.cursor(as_dict=False) as cursor:
                other.server_side_params = True  # on this connection, a failure could end the transaction
                cursor.execute("SET LOCK_TIMEOUT 0; EXEC sp_describe_first_result_set %s", (declared + text,))
                found = cursor.fetchall()
            self._described = self._described if len(self._described) < _REMEMBERED else {}
            self._described[statement.text] = found
        return self._described[statement.text]

    def cancel(self, cursor: Any) -> None:
        self.connection._conn.cancel()  # the DB-API layer has no cancel of its own

    def cancels_quietly(self, statement: Statement) -> bool:
        return True


def _may_differ(value: Any) -> bool:
    return isinstance(value, bytes) or (isinstance(value, dt.datetime | dt.time) and bool(value.microsecond % 1000))
