"""Values as short text for people, with no secret in it."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from typing import Any
from uuid import UUID

from airflow.providers.common.compat.sdk import redact

from airflow_ssis_provider.engine.secrets import MASK
from airflow_ssis_provider.model.recordset import Recordset

Mask = Callable[[str], str]

WIDTH = 200
_LONGEST_SECRET = 8_000  # text is masked this far past the cut, so that the cut leaves no part of a secret
_ENTRIES = 12
_PRINTABLE = (int, float, Decimal, dt.date, dt.time, dt.timedelta, UUID)


def masked(text: str, mask: Mask, width: int = WIDTH) -> str:
    safe = mask(text[: width + _LONGEST_SECRET])
    return safe if len(safe) <= width else f"{safe[:width]}…"


def shown(value: Any, mask: Mask, name: str = "", width: int = WIDTH, depth: int = 2) -> str:
    """
    Describe a value, at a cost that does not grow with its size.

    :param name: what holds it; Airflow hides the values of names such as ``password``
    """
    if name and is_sensitive(name):
        return MASK
    if isinstance(value, _PRINTABLE):
        return str(value)
    if isinstance(value, str):
        return masked(value, mask, width)
    if value is None:
        return "NULL"
    if isinstance(value, Recordset):
        return f"{len(value):,} rows"
    if isinstance(value, bytes | bytearray):
        return f"{len(value):,} bytes"
    if isinstance(value, dict | list | tuple | set):
        return _entries(value, mask, width, depth) if depth else f"{len(value):,} entries"
    return masked(str(value), mask, width) if hasattr(value, "__fspath__") else f"<{type(value).__name__}>"


def _entries(value: Any, mask: Mask, width: int, depth: int) -> str:
    if isinstance(value, dict):
        pairs = ((shown(key, mask, depth=0), item) for key, item in islice(value.items(), _ENTRIES))
        parts = [f"{key}: {shown(item, mask, key, width, depth - 1)}" for key, item in pairs]
    else:
        parts = [shown(item, mask, "", width, depth - 1) for item in islice(value, _ENTRIES)]
    if len(value) > _ENTRIES:
        parts.append(f"… {len(value):,} in all")
    text = ", ".join(parts)
    text = text if len(text) <= 2 * width else f"{text[: 2 * width]}…"
    return f"{{{text}}}" if isinstance(value, dict) else f"[{text}]"


@lru_cache(1024)
def is_sensitive(name: str) -> bool:
    return bool(redact("", name) == MASK)
