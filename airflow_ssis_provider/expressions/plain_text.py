"""A value as text that loses nothing of it. For the text that SSIS gives a value, cast it to DT_WSTR."""

from __future__ import annotations

import datetime as dt
import os
from decimal import Decimal
from numbers import Real
from typing import Any
from uuid import UUID

from airflow_ssis_provider.expressions.verbatim import Verbatim, text_of


def plain_text(value: Any) -> str | None:
    """Give None for what has no one obvious text, such as NULL, bytes or a list."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Verbatim):
        return text_of(value)
    if isinstance(value, Decimal) or type(value) is int:
        return format(Decimal(value), "f")  # str() would write an exponent, or refuse a very long int
    if isinstance(value, Real | UUID | dt.date | dt.time):
        return str(value)
    return os.fsdecode(value) if isinstance(value, os.PathLike) else None
