"""MySQL's times. A TIMESTAMP is an instant, but is sent and read as a wall time in the session's zone."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache
from typing import Any

from airflow_ssis_provider.expressions.dates import as_clock, is_clock, without_zone

FLOAT, TIMESTAMP, _DATE, _DATETIME = 4, 7, 10, 12  # the types' codes in a cursor's description
_DAY = dt.timedelta(days=1)
_STEP = dt.timedelta(minutes=15)  # every zone changes its clocks on a quarter of an hour
_FIRST, _LAST = dt.datetime(1970, 1, 3), dt.datetime(2038, 1, 17)  # CONVERT_TZ does nothing beyond these


class SessionZone:
    """
    Only the server knows what its zone ``SYSTEM`` is, so it is asked for the offsets.

    :param connect: opens a connection to ask on, as the session's own may be in the middle of a result
    """

    def __init__(self, name: str, connect: Callable[[], Any]) -> None:
        self._name, self._connect = name, connect
        self._connection: Any = None
        self._ask = cache(self._asked)

    def wall_time(self, moment: dt.datetime) -> dt.datetime:
        if moment.tzinfo is None or is_clock(moment):
            return dt.datetime.combine(moment.date(), moment.time())
        utc = without_zone(as_clock(moment).astimezone(dt.UTC))
        return dt.datetime.combine(utc.date(), utc.time()) + self._offset(utc)

    def clock_time(self, wall: Any) -> Any:
        """In the hour that the clocks repeat, the server does not say which instant it means, so none is given."""
        if not isinstance(wall, dt.datetime):
            return wall
        near = {self._offset(wall - _DAY), self._offset(wall + _DAY)}
        fitting = [offset for offset in near if self._offset(wall - offset) == offset]
        return as_clock(wall.replace(tzinfo=dt.timezone(fitting[0]))) if len(fitting) == 1 else wall

    def close(self) -> None:
        with suppress(Exception):
            self._connection.close()

    def _offset(self, utc: dt.datetime) -> dt.timedelta:
        if self._name in ("UTC", "+00:00"):
            return dt.timedelta()
        since = min(max(utc, _FIRST), _LAST) - _FIRST
        midnight = _FIRST + since // _DAY * _DAY
        steady = self._ask(midnight) == self._ask(midnight + _DAY)
        return self._ask(midnight if steady else _FIRST + since // _STEP * _STEP)

    def _asked(self, utc: dt.datetime) -> dt.timedelta:
        self._connection = self._connection or self._connect()
        with closing(self._connection.cursor()) as cursor:
            cursor.execute("SELECT TIMESTAMPDIFF(SECOND, %s, CONVERT_TZ(%s, '+00:00', %s)) s", (utc, utc, self._name))
            (row,) = cursor.fetchall()
        return dt.timedelta(seconds=row["s"] if isinstance(row, dict) else row[0])


def keep_zero_dates(connection: Any) -> None:
    """mysqlclient would read ``0000-00-00``, and any other date that does not exist, as NULL."""
    readers = getattr(connection, "converter", None)
    if isinstance(readers, dict):
        for code in (TIMESTAMP, _DATE, _DATETIME):
            readers[code] = lambda text, read=readers[code]: read(text) or text


def time_text(span: dt.timedelta) -> str:
    """Write a TIME, which can be negative or longer than a day. The drivers get the one or its fraction wrong."""
    hours, rest = divmod(abs(span), dt.timedelta(hours=1))
    return f"{'-' * (span < dt.timedelta())}{hours:02}:{str(rest)[2:]}"
