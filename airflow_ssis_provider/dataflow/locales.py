"""Casts as a data flow does them: in a locale, and if asked, cutting what is too long."""

from __future__ import annotations

import re
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, NamedTuple

from airflow_ssis_provider.dataflow.local_words import whole_year, with_month_number, without_currency
from airflow_ssis_provider.dataflow.schema import ONLY_NULLS, Column, FallbackText, Schema, has_no_scale, unlimited
from airflow_ssis_provider.exceptions import DefinitionError, ExpressionError
from airflow_ssis_provider.expressions import WSTR, DataType, TruncationError, cast_function
from airflow_ssis_provider.expressions.casts import Converter, chained, unchanged
from airflow_ssis_provider.expressions.dates import without_zone
from airflow_ssis_provider.expressions.errors import show
from airflow_ssis_provider.expressions.numbers import exact_float_text
from airflow_ssis_provider.expressions.types import (
    DATE,
    DATES,
    DECIMALS,
    FLOATS,
    INTEGERS,
    NAIVE_TIMESTAMPS,
    NUMBERS,
    STRINGS,
    TEXTS,
    TIMESTAMP,
    WIDE_DECIMAL,
    encoding,
)


class Locale(NamedTuple):
    """
    :param groups: the characters that may stand between thousands
    :param date: the short date, with ``d``, ``m`` and ``y`` for its parts
    """

    point: str
    groups: str
    date: str


ISO = "iso"  # takes only what every locale reads alike
ISO_AFTER_COMMAS = "iso,"  # nor 1.234, for text that may come from a file with decimal commas
_SPACES = " \u00a0\u202f"
# Each locale by its name and its Windows LCID.
_TABLE = {
    Locale(".", ",", "m/d/y"): "en-US:1033 en-PH:13321 iv:127",
    Locale(".", ",", "d/m/y"): "en-GB:2057 en-AU:3081 en-NZ:5129 en-IE:6153 en-SG:18441 en-MY:17417 es-MX:2058 "
    "es-PE:10250 es-DO:7178 es-GT:4106 he-IL:1037 th-TH:1054 ms-MY:1086 ar-EG:3073 ar-AE:14337",
    Locale(".", ",", "d-m-y"): "en-IN:16393 hi-IN:1081",
    Locale(".", ",", "y-m-d"): "en-CA:4105 ko-KR:1042",
    Locale(".", ",", "y/m/d"): "ja-JP:1041 zh-CN:2052 zh-TW:1028",
    Locale(".", "'\u2019", "d.m.y"): "de-CH:2055 it-CH:2064",
    Locale(",", ".", "d/m/y"): "es-ES:3082 es-ES-tradnl:1034 es-AR:11274 es-CO:9226 es-EC:12298 es-UY:14346 es-VE:8202 "
    "it-IT:1040 pt-BR:1046 nl-BE:2067 el-GR:1032 id-ID:1057 vi-VN:1066 ca-ES:1027",
    Locale(",", ".", "d.m.y"): "de-DE:1031 de-AT:3079 tr-TR:1055 sl-SI:1060 ro-RO:1048 hr-HR:1050 sr-RS:9242",
    Locale(",", ".", "d-m-y"): "nl-NL:1043 da-DK:1030 es-CL:13322",
    Locale(",", _SPACES, "d/m/y"): "fr-FR:1036 fr-BE:2060 pt-PT:2070",
    Locale(",", _SPACES, "d.m.y"): "ru-RU:1049 uk-UA:1058 be-BY:1059 pl-PL:1045 cs-CZ:1029 sk-SK:1051 fi-FI:1035 "
    "nb-NO:1044 bg-BG:1026 et-EE:1061 lv-LV:1062 kk-KZ:1087",
    Locale(",", _SPACES, "y-m-d"): "sv-SE:1053 fr-CA:3084 lt-LT:1063",
    Locale(",", _SPACES, "y/m/d"): "en-ZA:7177",
    Locale(",", _SPACES, "y.m.d"): "hu-HU:1038",
}
_LOCALES = {entry.partition(":")[0].lower(): locale for locale, text in _TABLE.items() for entry in text.split()}
BY_LCID = {int(lcid): name for text in _TABLE.values() for name, lcid in (entry.split(":") for entry in text.split())}

_NUMERIC_DATE = re.compile(r"\s*(\d{1,4})[-/.] ?(\d\d?)[-/.] ?(\d{1,4})\.?(?!\d)(.*)", re.ASCII | re.DOTALL)
_THOUSANDS = re.compile(r"\s*[+-]?[1-9]\d{0,2}\.\d{3}\s*")


def find_locale(name: str) -> Locale:
    if name in (ISO, ISO_AFTER_COMMAS):
        return Locale(".", "", "y-m-d")
    if locale := _LOCALES.get(name.replace("_", "-").lower()):
        return locale
    raise DefinitionError(f"unknown locale {name!r}; there are: {', '.join(sorted(BY_LCID.values()))}")


def has_point(locale: str | None) -> bool:
    return locale is None or find_locale(locale).point == "."


@lru_cache(maxsize=1024)
def flow_cast(source: DataType, target: DataType, locale: str | None = None, cut: bool = False) -> Converter:
    """
    The evaluator's cast, with text put into or taken out of a locale's spelling.

    :param locale: by default ISO
    :param cut: shorten what is too long, in place of raising TruncationError
    """
    if target == ONLY_NULLS:
        raise ExpressionError("it had no values by which to tell its type; declare one")
    if target.kind in NUMBERS and isinstance(source, FallbackText) and not has_point(locale):
        raise ExpressionError("it has both numbers and text; declare its type, and give the locale, in its source")
    if source.kind in TEXTS - STRINGS and target.kind not in TEXTS | {"DT_IMAGE"}:
        source = unlimited(source)
    if target.kind in TEXTS or (cut and target.kind == "DT_BYTES"):
        whole = unlimited(target)
        fit = _cutter(target) if cut else cast_function(whole, target)
        write = chained(cast_function(source, whole), _writer(source, _stated(locale)))
        return chained(_with_offset(write) if source.kind in NAIVE_TIMESTAMPS else write, fit)
    cast = cast_function(source, target)
    if source.kind not in STRINGS or target.kind not in NUMBERS | DATES:
        return cast
    read, where = respelling(target, locale), f" in the locale {locale}" if _stated(locale) else ""

    def run(text: str) -> Any:
        plain = read(text)
        try:
            return cast(plain)
        except ExpressionError as error:  # the message must quote what the user can find
            raise type(error)(error.message.replace(show(plain), show(text)) + where) from None

    return run


def respelling(target: DataType, locale: str | None) -> Converter:
    """Give what turns a locale's spelling of a number or a date into the plain one."""
    if target.kind in DATES:
        return _date_reader(_stated(locale))
    return _number_reader(locale) if locale and _stated(locale) else partial(_plain_number, locale == ISO_AFTER_COMMAS)


def _stated(locale: str | None) -> str | None:
    return None if locale in (ISO, ISO_AFTER_COMMAS) else locale


def exact_cast(source: DataType, target: DataType, locale: str | None) -> Converter:
    """Do as ``flow_cast`` does, but drop no digit of a number or a second."""
    if target.kind in TEXTS and source.kind in FLOATS:
        return chained(partial(exact_float_text, kind=source.kind), _writer(source, locale), flow_cast(WSTR, target))
    if target.kind in TEXTS and source == DATE and not _stated(locale):
        return flow_cast(TIMESTAMP, target)
    cast = flow_cast(source, target, locale)
    if source.kind not in NUMBERS | TEXTS or target.kind not in INTEGERS | DECIMALS or has_no_scale(target):
        return cast
    whole = flow_cast(source, WIDE_DECIMAL, locale)

    def run(value: Any) -> Any:
        if (result := cast(value)) != (given := whole(value)):
            raise too_many_places(given, target)
        return result

    return run


def too_many_places(number: Decimal, target: object) -> TruncationError:
    way = "round it in a DerivedColumn, or set on_truncation='ignore'"
    return TruncationError(f"truncation: {number:f} has more decimal places than {target}; {way}")


def _with_offset(write: Converter) -> Converter:
    return lambda moment: f"{write(without_zone(moment))} {moment.isoformat(timespec='seconds')[19:]}".rstrip()


def _cutter(target: DataType) -> Converter:
    if target.kind == "DT_BYTES":
        return lambda data: data[: target.length]
    codec, unit = ("utf-16-le", 2) if target.code_page is None else (encoding(target.code_page), 1)
    size = target.length and target.length * unit
    return lambda text: text.encode(codec, "replace")[:size].decode(codec, "ignore")


def _number_reader(name: str) -> Converter:
    point, groups, _ = find_locale(name)
    form = re.compile(rf"[+-]?(?:\d*|[1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+)(?:[{point}]\d*)?(?:[eE][+-]?\d+)?", re.ASCII)
    plain = str.maketrans({point: "."} | dict.fromkeys(groups))

    def read(text: str) -> str:
        if not (form.fullmatch(bare := text.strip()) or form.fullmatch(bare := without_currency(bare, name))):
            raise ExpressionError(f"expected a number such as 1234{point}5 for the locale {name}, found {show(text)}")
        return bare.translate(plain)

    return read


def _plain_number(after_commas: bool, text: str) -> str:
    if after_commas and _THOUSANDS.fullmatch(text):
        raise ExpressionError(f"{show(text)} has thousands in its file's locale; set locale= to say how to read it")
    if "," in text:
        raise ExpressionError(f'expected a number, found {show(text)}; to say what its comma means, set locale="en-US"')
    return text


def _date_reader(name: str | None) -> Converter:
    day_first = name and find_locale(name).date.startswith("d")

    def read(text: str) -> str:
        if name is None and len(text) == 8 and text.isdecimal():
            return f"{text[:4]}-{text[4:6]}-{text[6:]}"
        if not (found := _NUMERIC_DATE.match(text)):
            return with_month_number(text, name) if name else text
        first, second, third, rest = found.groups()
        if len(first) == 4:
            return _iso(first, second, third, rest)
        if name is None:
            raise ExpressionError(f'{show(text)} could start with the day or the month; set locale="en-GB" or "en-US"')
        if len(third) == 2 and find_locale(name).date.startswith("y"):
            first, second, third = second, third, first
        if len(third) == 2:
            third = whole_year(third)
        return _iso(third, second, first, rest) if day_first else _iso(third, first, second, rest)

    return read


def _iso(year: str, month: str, day: str, rest: str) -> str:
    return f"{year}-{month:0>2}-{day:0>2}{rest}"


def _writer(source: DataType, name: str | None) -> Converter:
    if source.kind in FLOATS | DECIMALS and not has_point(name):
        return lambda text: text.replace(".", ",")
    if source.kind != "DT_DATE" or name is None or (form := find_locale(name).date).startswith("m"):
        return unchanged
    read = cast_function(WSTR, source)
    pattern = form.replace("d", "%d").replace("m", "%m").replace("y", "%Y") + " %H:%M:%S"
    return lambda text: read(text).strftime(pattern).removesuffix(" 00:00:00")


def check_casts(columns: Mapping[str, Column], schema: Schema) -> None:
    """Refuse a column whose source, in this schema, cannot be cast to its type."""
    for name, column in columns.items():
        try:
            if (source := schema[column.source or name]) != ONLY_NULLS:
                flow_cast(source, column.type)
        except ExpressionError as error:
            raise DefinitionError(f"column {name!r}: {error}") from None
