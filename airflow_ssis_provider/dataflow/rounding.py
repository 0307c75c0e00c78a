"""Finds the values that a table's column would silently change: by rounding, or by dropping a time or an offset."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import partial

from airflow_ssis_provider.dataflow.arrays import Array
from airflow_ssis_provider.dataflow.convert import Faults, map_distinct
from airflow_ssis_provider.dataflow.lazy import pa, pc
from airflow_ssis_provider.dataflow.locales import too_many_places
from airflow_ssis_provider.exceptions import ExpressionError
from airflow_ssis_provider.expressions import WSTR, DataType, TruncationError, dates
from airflow_ssis_provider.expressions.errors import show
from airflow_ssis_provider.expressions.numbers import EXACT, float_decimal, parse_number
from airflow_ssis_provider.expressions.types import DATES, DECIMALS, FLOATS, TEXTS, digits

_OFFSET = r":\d\d(?:\.\d+)? ?(?:Z|[+-]\d\d(?::?\d\d)?)\s*$"


def would_change(array: Array, source: DataType, column: DataType) -> Faults:
    """Text that is no number or date is left for the database to judge."""
    if column.kind == "DT_DBDATE":
        fits = source.kind not in DATES | TEXTS or source == column
        suspect, check = ":", _check_day
    elif column.kind == "DT_DBTIMESTAMP":
        fits, suspect, check = source.kind not in TEXTS, _OFFSET, _check_no_offset
    elif size := digits(column):
        own = digits(source) if source.kind in DECIMALS else None
        fits = own[1] <= size[1] if own else source.kind not in DECIMALS | FLOATS | TEXTS
        suspect, check = rf"\.\d{{{size[1]}}}0*[1-9]|[eE]", partial(_check_places, source, size[1])
    else:
        return {}
    if fits or not pc.match_substring_regex(texts := array.cast(pa.string()), suspect).true_count:
        return {}
    return map_distinct(texts, WSTR, WSTR, check)[1]


def _check_day(text: str) -> None:
    time = None
    with suppress(ExpressionError):
        time = dates.parse(text)[1]
    if time and time.replace(tzinfo=None) != dates.MIDNIGHT:
        raise TruncationError(
            f"truncation: the table's column would drop the time of {show(text)}; "
            "convert it to a date first, or set on_truncation='ignore'"
        )


def _check_no_offset(text: str) -> None:
    if re.search(_OFFSET, text):
        raise TruncationError(
            f"truncation: the table's column would ignore the offset of {show(text)}; "
            "declare it as a datetime, or set on_truncation='ignore'"
        )


def _check_places(source: DataType, scale: int, text: str) -> None:
    try:
        number = parse_number(text)
    except ExpressionError:
        return
    if source.kind in FLOATS:
        number = float_decimal(float(number), source.kind)
    if number and -int(number.normalize(EXACT).as_tuple().exponent) > scale:
        raise too_many_places(number, f"the {scale} of the table's column")
