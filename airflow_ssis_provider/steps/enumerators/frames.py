"""Reads a pandas DataFrame, without importing pandas."""

from __future__ import annotations

import datetime as dt
from typing import Any

from airflow_ssis_provider.model.recordset import Recordset


def rows_of_frame(frame: Any) -> Recordset:
    """pandas writes NULL as NaN, NaT or NA."""
    pairs = zip(frame.itertuples(index=False), frame.isna().itertuples(index=False), strict=True)
    rows = ([None if null else _plain(value) for value, null in zip(*pair, strict=True)] for pair in pairs)
    return Recordset(rows, map(str, frame.columns))


def _plain(value: Any) -> Any:
    if isinstance(value, dt.datetime):
        return dt.datetime.combine(value.date(), value.time(), value.tzinfo)
    return value.tolist() if hasattr(value, "tolist") else value
