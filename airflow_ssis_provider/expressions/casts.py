"""
Conversions between data types.

Values are plain: bool, int, float, Decimal, str, bytes, UUID, date (DT_DBDATE), time, and datetime. Which conversion
applies is settled once for a pair of types, never for each value.
"""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from operator import attrgetter
from typing import Any
from uuid import UUID

from airflow_ssis_provider.exceptions import ExpressionError
from airflow_ssis_provider.expressions import dates
from airflow_ssis_provider.expressions.errors import TruncationError, show
from airflow_ssis_provider.expressions.numbers import (
    decimal_fitter,
    fitter,
    float_decimal,
    float_text,
    integer_fitter,
    overflow,
    parse_number,
)
from airflow_ssis_provider.expressions.strings import to_units
from airflow_ssis_provider.expressions.types import (
    DATE,
    DECIMALS,
    FLOATS,
    I8,
    INSTANT,
    INTEGERS,
    NAIVE_TIMESTAMPS,
    NUMBERS,
    R8,
    RANGES,
    STRINGS,
    TEMPORALS,
    TEXTS,
    TIMES,
    TIMESTAMP,
    UNSIGNED,
    DataType,
    encoding,
    fraction_digits,
)
from airflow_ssis_provider.expressions.verbatim import seventh_digit, with_seventh_digit, written_seventh_digit

Converter = Callable[[Any], Any]

_DAY_NUMBERS = (INTEGERS - {"DT_I8", "DT_UI8"}) | FLOATS
_GUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"


def unchanged(value: Any) -> Any:
    """The cast that has nothing to do; callers can test for it and skip the call."""
    return value


@lru_cache(maxsize=1024)
def cast_function(source: DataType, target: DataType) -> Converter:
    """
    The function that converts one value, which must not be NULL.

    Raises ExpressionError at once if SSIS has no such cast. The function raises TruncationError for a value that is too
    long, and ExpressionError for any other that does not convert.
    """
    if source == target:
        return unchanged
    cast = next(build for kinds, build in _BUILDERS if target.kind in kinds)(source, target)
    if cast is None:
        raise ExpressionError(f"cannot cast {source.kind} to {target.kind}")
    return cast


def chained(first: Converter, *others: Converter) -> Converter:
    """Apply each in turn."""
    if not others:
        return first
    rest = chained(*others)
    if unchanged in (first, rest):
        return rest if first is unchanged else first
    return lambda value: rest(first(value))


def parse_boolean(text: str) -> bool:
    word = text.strip().lower()
    if word in ("true", "false"):
        return word == "true"
    try:
        return bool(parse_number(word))
    except ExpressionError:
        raise ExpressionError(f"expected True, False or a number, found {show(text)}") from None


def _to_boolean(source: DataType, target: DataType) -> Converter | None:
    if source.kind in STRINGS:
        return parse_boolean
    if source.kind == "DT_DATE":
        return lambda moment: moment != dates.DAY_ZERO
    return bool if source.kind in NUMBERS else None


def _to_number(source: DataType, target: DataType) -> Converter | None:
    if source.kind == "DT_BOOL":
        # TRUE has every bit set.
        true = RANGES[target.kind][1] if target.kind in UNSIGNED else -1
        return chained(lambda flag: true if flag else 0, _between_numbers(I8, target))
    if source.kind == "DT_DATE" and target.kind not in ("DT_CY", "DT_DECIMAL"):
        return chained(dates.to_day_number, _between_numbers(R8, target))
    if source.kind in STRINGS:
        if target.kind in INTEGERS:
            return _integer_parser(target)
        return chained(parse_number, _between_numbers(DataType("DT_NUMERIC"), target))
    return _between_numbers(source, target) if source.kind in NUMBERS else None


def _between_numbers(source: DataType, target: DataType) -> Converter:
    if target.kind in FLOATS:
        return fitter(target)
    if target.kind in DECIMALS:
        fit = decimal_fitter(target)
        return (lambda value: fit(float_decimal(value, source.kind))) if source.kind in FLOATS else fit
    if source.kind in INTEGERS:
        return integer_fitter(target)
    low, high = RANGES[target.kind]

    def to_integer(value: float | Decimal) -> int:
        if value == value and low - 1 < value < high + 1 and low <= (result := round(value)) <= high:
            return result
        raise overflow(value, target)

    return to_integer


def _integer_parser(target: DataType) -> Converter:
    low, high = RANGES[target.kind]

    def parse(text: str) -> int:
        number = int(text) if len(text) < 20 and text.isascii() and text.isdigit() else parse_number(text)
        if not low <= number <= high:
            raise overflow(text, target)
        if (result := int(number)) != number:
            raise ExpressionError(f"expected a whole number, found {show(text)}; to round it, cast to DT_R8 first")
        return result

    return parse


def _to_text(source: DataType, target: DataType) -> Converter | None:
    if target.kind not in STRINGS and source.kind not in TEXTS:
        if source.kind == "DT_IMAGE":
            return _decoder("utf-16-le" if target.kind == "DT_NTEXT" else encoding(target.code_page))
        return None
    return None if source.kind == "DT_IMAGE" else chained(_writer(source), _text_fitter(target))


def _writer(source: DataType) -> Converter:
    if source.kind in TEXTS:
        return unchanged
    if source.kind in TEMPORALS:
        return dates.formatter(source)
    if source.kind in FLOATS:
        return lambda value: float_text(value, source.kind)
    if source.kind in DECIMALS:
        return lambda value: format(value, "f")
    if source.kind == "DT_GUID":
        return lambda guid: f"{{{guid}}}".upper()
    return (lambda data: data.hex().upper()) if source.kind == "DT_BYTES" else str


def _too_long(size: int, unit: str, target: DataType) -> TruncationError:
    return TruncationError(f"truncation: {size:,} {unit} do not fit in {target}")


def _text_fitter(target: DataType) -> Converter:
    limit, is_wide = target.length, target.code_page is None
    stored, unit = (to_units, "characters") if is_wide else (encoder(target), "bytes")

    def fit(text: str) -> str:
        size = len(text if text.isascii() else stored(text))
        if limit is not None and size > limit:
            raise _too_long(size, unit, target)
        return text

    return unchanged if is_wide and limit is None else fit


def encoder(text_type: DataType) -> Callable[[str], bytes]:
    """How a text type stores its characters."""
    codec = "utf-16-le" if text_type.kind in ("DT_WSTR", "DT_NTEXT") else encoding(text_type.code_page)

    def encode(text: str) -> bytes:
        try:
            return text.encode(codec)
        except UnicodeEncodeError as error:
            raise TruncationError(f"truncation: character {error.start + 1} has no match in {text_type}") from None

    return encode


def _decoder(codec: str) -> Converter:
    def decode(data: bytes) -> str:
        try:
            return data.decode(codec)
        except UnicodeDecodeError:
            raise ExpressionError(f"the bytes are not {codec} text") from None

    return decode


def _parse_hex(text: str) -> bytes:
    try:
        return bytes.fromhex(text)
    except ValueError:
        raise ExpressionError(f"expected pairs of hexadecimal digits, found {show(text)}") from None


def _to_bytes(source: DataType, target: DataType) -> Converter | None:
    def fit(data: bytes) -> bytes:
        if target.length is not None and len(data) > target.length:
            raise _too_long(len(data), "bytes", target)
        return data

    if target.kind == "DT_IMAGE" and source.kind in TEXTS:
        return encoder(source)
    if source.kind in STRINGS:
        return chained(_parse_hex, fit)
    if source.kind == "DT_GUID" and target.kind == "DT_BYTES":
        return chained(attrgetter("bytes_le"), fit)
    return fit if source.kind in ("DT_BYTES", "DT_IMAGE") else None


def _to_guid(source: DataType, target: DataType) -> Converter | None:
    def from_text(text: str) -> UUID:
        if not re.fullmatch(rf"{_GUID}|\{{{_GUID}\}}", text.strip()):
            raise ExpressionError(f"expected a GUID, found {show(text)}")
        return UUID(text.strip())

    def from_bytes(data: bytes) -> UUID:
        if len(data) != 16:
            raise ExpressionError(f"expected the 16 bytes of a GUID, found {len(data)}")
        return UUID(bytes_le=data)

    if source.kind in STRINGS:
        return from_text
    return from_bytes if source.kind == "DT_BYTES" else None


def _to_temporal(source: DataType, target: DataType) -> Converter | None:
    drops_offset = source.kind not in NAIVE_TIMESTAMPS and target.kind != INSTANT
    as_moment = _as_moment(source, target)
    return as_moment and chained(as_moment, _in_utc if drops_offset else unchanged, _moment_fitter(target))


def offset_carrier(source: DataType, target: DataType) -> DataType | None:
    """
    If a cast may move an offset to UTC, give a timestamp type through which it can pass instead.

    A Python DAG moves the value to its own zone there, so that it shows the same day as any other instant.
    """
    if (source.kind in TEXTS or source.kind == INSTANT) and target.kind in TEMPORALS and target.kind != INSTANT:
        return DATE if target.kind in TIMES or target == DATE else TIMESTAMP
    return None


def _in_utc(moment: dt.datetime) -> dt.datetime:
    return dates.as_clock(dates.moved(moment, dt.UTC)) if moment.tzinfo else moment


def _as_moment(source: DataType, target: DataType) -> Converter | None:
    """Every conversion to a date or time passes through a datetime."""
    if source.kind in STRINGS:
        return _moment_parser(target)
    if source.kind in _DAY_NUMBERS and target.kind in ("DT_DATE", "DT_DBDATE", "DT_DBTIME", "DT_DBTIMESTAMP"):
        return dates.from_day_number
    if source.kind == "DT_DBDATE":
        return lambda day: dt.datetime.combine(day, dates.MIDNIGHT)
    if source.kind in TIMES:
        return lambda time: dt.datetime.combine(dates.now(dt.UTC).date(), time)
    if source.kind in TEMPORALS and (source.kind, target.kind) != ("DT_DATE", "DT_FILETIME"):
        return unchanged
    return None


def _moment_parser(target: DataType) -> Converter:
    needs_day = target.kind not in TIMES and target.kind != "DT_DATE"

    def parse(text: str) -> dt.datetime:
        day, time = dates.parse(text)
        if day is None and needs_day:
            raise ExpressionError(f"expected a date for {target.kind}, found only the time {show(text)}")
        moment = dt.datetime.combine(day or dates.DAY_ZERO, time or dates.MIDNIGHT)
        return with_seventh_digit(moment, written_seventh_digit(text)) if target.scale == 7 else moment

    return parse


def _moment_fitter(target: DataType) -> Converter:
    """Keep the parts of a datetime that a date or time type has."""
    step = 10 ** max(0, 6 - fraction_digits(target))
    keeps_offset, is_day, is_time = target.kind == INSTANT, target.kind == "DT_DBDATE", target.kind in TIMES

    def fit(moment: dt.datetime) -> dt.date | dt.time:
        if (excess := moment.microsecond % step) or (seventh_digit(moment) and fraction_digits(target) < 7):
            moment = moment.replace(microsecond=moment.microsecond - excess)
        if keeps_offset:
            return moment if moment.tzinfo else with_seventh_digit(moment.replace(tzinfo=dt.UTC), seventh_digit(moment))
        return moment.date() if is_day else moment.time() if is_time else moment

    return fit


_BUILDERS: list[tuple[frozenset[str], Callable[[DataType, DataType], Converter | None]]] = [
    (NUMBERS, _to_number),
    (TEXTS, _to_text),
    (TEMPORALS, _to_temporal),
    (frozenset({"DT_BOOL"}), _to_boolean),
    (frozenset({"DT_BYTES", "DT_IMAGE"}), _to_bytes),
    (frozenset({"DT_GUID"}), _to_guid),
]
