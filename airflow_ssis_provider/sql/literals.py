"""Lists and durations as text, for the dialects that bind them so and for data flows, which hold them so."""

import datetime as dt
import re
from decimal import Decimal
from typing import Any

from airflow_ssis_provider.expressions.verbatim import Verbatim, text_of, write_json

_NEEDS_QUOTES = re.compile(r'^$|^null$|[{}",\\\s]', re.IGNORECASE)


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
