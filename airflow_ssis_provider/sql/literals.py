"""Lists, times and durations as text, for the dialects that bind them so and for data flows, which hold them so."""

import datetime as dt
import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from airflow_ssis_provider.expressions.dates import is_clock
from airflow_ssis_provider.expressions.verbatim import Verbatim, text_of, write_json
from airflow_ssis_provider.sql.driver import plain_datetime

_NEEDS_QUOTES = re.compile(r'^$|^null$|[{}",\\\s]', re.IGNORECASE)


def bound_moment(value: dt.datetime, session_zone: Callable[[], str]) -> dt.datetime | str:
    """
    Bind a clock time as text, unless its offset is the session's own.

    From text, a column with no zone gets the wall time as written. From a datetime it would get the session's.
    """
    if value.tzinfo and is_clock(value):
        with suppress(LookupError, ValueError):
            if value.astimezone(ZoneInfo(session_zone())).utcoffset() == value.utcoffset():
                return value
        return value.isoformat(" ")
    return plain_datetime(value)


def time_text(span: dt.timedelta) -> str:
    """Write a TIME, which can be negative or longer than a day. The drivers get the one or its fraction wrong."""
    hours, rest = divmod(abs(span), dt.timedelta(hours=1))
    return f"{'-' * (span < dt.timedelta())}{hours:02}:{str(rest)[2:]}"


def array_text(items: list[Any]) -> str:
    return f"{{{','.join(map(_element_text, items))}}}"


def is_subarray(item: Any) -> bool:
    return isinstance(item, list) and not isinstance(item, Verbatim)


def _element_text(item: Any) -> str:
    if item is None or is_subarray(item):
        return "NULL" if item is None else array_text(item)
    if isinstance(item, Verbatim):
        text = text_of(item)
    elif isinstance(item, dt.timedelta):
        text = f"{item.days} days {item - dt.timedelta(item.days)}" if item.days else str(item)
    elif isinstance(item, bytes | Decimal):
        text = f"\\x{item.hex()}" if isinstance(item, bytes) else format(item, "f")
    else:
        text = write_json(item) if isinstance(item, dict) else str(item)
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"' if _NEEDS_QUOTES.search(text) else text
