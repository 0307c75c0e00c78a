"""
Casts whole columns.

The evaluator's casts decide every result. An Arrow kernel does a column only if all its values are of a plain form on
which the two agree, and otherwise the evaluator does each distinct value.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from airflow_ssis_provider.dataflow.arrays import (
    Array,
    arrow_type,
    every,
    has_offsets,
    held_as_text,
    native,
    restored,
    to_array,
    to_values,
    true_rows,
)
from airflow_ssis_provider.dataflow.lazy import pa, pc
from airflow_ssis_provider.dataflow.locales import exact_cast, flow_cast
from airflow_ssis_provider.dataflow.schema import has_no_scale, real_type
from airflow_ssis_provider.exceptions import ExpressionError
from airflow_ssis_provider.expressions import WSTR, DataType, dates
from airflow_ssis_provider.expressions.casts import Converter, chained, offset_carrier
from airflow_ssis_provider.expressions.errors import show
from airflow_ssis_provider.expressions.locales import ISO_AFTER_COMMAS, has_point, respelling
from airflow_ssis_provider.expressions.types import (
    DATES,
    DECIMALS,
    INTEGERS,
    NAIVE_TIMESTAMPS,
    TEXTS,
    digits,
)

# What went wrong, by the row's index in its batch.
Faults = dict[int, ExpressionError]

_DAY = r"[1-9]\d\d\d-\d\d-\d\d"
# The digits that always fit in the types whose bounds are powers of two.
_SAFE_DIGITS = {"DT_CY": 18, "DT_DECIMAL": 28}


def convert(
    array: Array,
    source: DataType,
    target: DataType,
    locale: str | None = None,
    *,
    cut: bool = False,
    exact: bool = False,
    zone: dt.tzinfo | None = None,
) -> tuple[Array, Faults]:
    """
    Return the column in the target type, with NULL where there is a fault.

    :param cut: shorten what is too long
    :param exact: drop no digit; a number that would lose a decimal place is a fault
    :param zone: in a type with no offset, show an instant in this zone and not in UTC
    """
    if source == target:
        return array, {}
    if array.null_count == len(array):
        return pa.nulls(len(array), arrow_type(target)), {}
    with suppress(pa.ArrowInvalid):
        if (result := kernel(array, source, target, locale)) is not None:
            return result, {}
    if zone and (carrier := offset_carrier(source, target)):
        cast = chained(_zone_reader(source, carrier, locale, zone, target), flow_cast(carrier, target))
    else:
        cast = exact_cast(source, target, locale) if exact else flow_cast(source, target, locale, cut)
    return map_distinct(array, source, target, cast)


def _zone_reader(
    source: DataType, carrier: DataType, locale: str | None, zone: dt.tzinfo, target: DataType
) -> Converter:
    read, rest = flow_cast(source, carrier, locale), real_type(source)
    holds_times = rest is not source and rest.kind in DATES
    is_day_of_text, plain = target.kind == "DT_DBDATE" and source.kind in TEXTS, respelling(carrier, locale)

    def cast(value: Any) -> Any:
        if holds_times and not isinstance(moment := restored(value, rest), str):
            return dates.local(moment, zone)
        if not (instant := read(value)).tzinfo:
            return instant
        moment = dates.clock_in(instant, zone)
        if is_day_of_text and moment.date() != dates.parse(plain(value))[0]:
            raise ExpressionError(
                f"{show(value)} is on {moment.date()} in the DAG's time zone; for that day, read it as a datetime "
                "first, and for the day that is written, cut the text to its date in a DerivedColumn"
            )
        return moment

    return cast


def respelt(text: Array, target: DataType, locale: str) -> tuple[Array, Faults]:
    """Put a locale's numbers or dates into the spelling that a database reads in only one way."""
    plain = _DAY if target.kind in DATES else r"-?\d*\.?\d*$" if _reads_points(locale) else r"-?\d*$"
    if every(pc.match_substring_regex(text, f"^{plain}")):
        return text, {}
    return map_distinct(text, WSTR, WSTR, respelling(target, locale))


def map_distinct(
    array: Array, source: DataType, target: DataType, function: Callable[[Any], Any], *, nulls: bool = False
) -> tuple[Array, Faults]:
    """:param nulls: give the function NULL too"""
    encoded = array.dictionary_encode("encode" if nulls else "mask")
    results, faults = map_values(to_values(encoded.dictionary, source), function)
    result = to_array(results, target).take(encoded.indices)
    if not faults:
        return result, {}
    rows = true_rows(pc.is_in(encoded.indices, pa.array(list(faults), encoded.indices.type)))
    return result, dict(zip(rows, map(faults.__getitem__, encoded.indices.take(rows).to_pylist()), strict=True))


def map_values(values: list[Any], function: Callable[[Any], Any]) -> tuple[list[Any], Faults]:
    results, faults = [], {}
    for index, value in enumerate(values):
        try:
            results.append(function(value))
        except ExpressionError as error:
            results.append(None)
            faults[index] = error.with_traceback(None)
    return results, faults


def kernel(array: Array, source: DataType, target: DataType, locale: str | None) -> Array | None:
    """Return None, or raise ArrowInvalid, to leave the column to the evaluator."""
    if (
        has_no_scale(source)
        or has_no_scale(target)
        or has_offsets(array, source)
        or (held_as_text(array, source) and target.kind in TEXTS)
    ):
        return None
    array = native(array, source)
    if source.kind in TEXTS:
        return _fitting(array, target) if target.kind in TEXTS else _parsed(array, target, locale)
    if target.kind in TEXTS:
        text = _written(array, source, locale)
        return None if text is None else _fitting(text, target)
    if source.kind in INTEGERS | DECIMALS:
        return _from_exact(array, source, target)
    whole_moment = target.kind in NAIVE_TIMESTAMPS - {"DT_FILETIME"} and (target.scale is None or target.scale >= 6)
    if (source.kind in NAIVE_TIMESTAMPS or source.kind == "DT_DBDATE") and whole_moment:
        return array.cast(arrow_type(target))
    return None


def fit_decimal(array: Array, target: DataType) -> Array:
    """Raises ArrowInvalid if a digit would be lost."""
    if target.kind in _SAFE_DIGITS:
        array = array.cast(pa.decimal128(_SAFE_DIGITS[target.kind], arrow_type(target).scale))
    return array.cast(arrow_type(target))


def as_decimal(array: Array, kind: DataType) -> Array:
    return array.cast(pa.decimal256(*digits(kind) or ()))


def _from_exact(array: Array, source: DataType, target: DataType) -> Array | None:
    if target.kind in DECIMALS:
        return fit_decimal(as_decimal(array, source), target)
    if target.kind == "DT_R8":
        # Arrow's own cast from a decimal does not always give the nearest float.
        return (array if source.kind in INTEGERS else array.cast(pa.string())).cast(pa.float64())
    return array.cast(arrow_type(target)) if {source.kind, target.kind} <= INTEGERS else None


def _fitting(text: Array, target: DataType) -> Array | None:
    if target.code_page not in (None, 65001) and not every(pc.string_is_ascii(text)):
        return None
    # UTF-8 never has fewer bytes than UTF-16 has units.
    return text if target.length is None or (pc.max(pc.binary_length(text)).as_py() or 0) <= target.length else None


def _written(array: Array, source: DataType, locale: str | None) -> Array | None:
    if source.kind in INTEGERS or source.kind == "DT_DBDATE":
        return array.cast(pa.string())
    if source.kind == "DT_DBTIMESTAMP":
        return pc.replace_substring(pc.binary_join_element_wise(array.cast(pa.string()), "000", ""), ".000000000", "")
    # Past six places Arrow may write an exponent.
    if source.kind in DECIMALS and array.type.scale <= 6 and has_point(locale):
        return array.cast(pa.string())
    return None


def _parsed(text: Array, target: DataType, locale: str | None) -> Array | None:
    if target.kind in INTEGERS and every(pc.ascii_is_decimal(text)):
        return text.cast(arrow_type(target))
    form = _plain_form(target, _reads_points(locale))
    if form is None or not every(pc.match_substring_regex(text, f"^{form}$")):
        return None
    return text.cast(arrow_type(target))


def _reads_points(locale: str | None) -> bool:
    return has_point(locale) and locale != ISO_AFTER_COMMAS


def _plain_form(target: DataType, point: bool) -> str | None:
    if target.kind in INTEGERS:
        return r"-?\d{1,18}"
    if target.kind == "DT_R8" and point:
        return r"-?\d{1,30}(?:\.\d{1,30})?"
    if target.kind in DECIMALS and point:
        precision, scale = digits(target) or (0, 0)
        whole = _SAFE_DIGITS.get(target.kind, precision) - scale
        return "-?" + (rf"\d{{1,{whole}}}" if whole else "0") + _fraction(scale)
    if target.kind in NAIVE_TIMESTAMPS:
        return rf"{_DAY}(?:[ T]\d\d:\d\d:[0-5]\d{_fraction(6 if target.scale is None else min(target.scale, 6))})?"
    return _DAY if target.kind == "DT_DBDATE" else None


def _fraction(scale: int) -> str:
    return rf"(?:\.\d{{1,{scale}}})?" if scale else ""
