"""How each locale spells numbers and dates."""

from __future__ import annotations

import re
from functools import lru_cache, partial
from typing import Any, NamedTuple

from airflow_ssis_provider.exceptions import DefinitionError, ExpressionError
from airflow_ssis_provider.expressions.casts import Converter, cast_function, chained, unchanged
from airflow_ssis_provider.expressions.dates import DAY_ZERO
from airflow_ssis_provider.expressions.errors import show
from airflow_ssis_provider.expressions.local_words import whole_year, with_month_number, without_currency
from airflow_ssis_provider.expressions.types import DATES, DECIMALS, FLOATS, NUMBERS, STRINGS, WSTR, DataType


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
_DAY_AND_MONTH = re.compile(r"\s*(\d\d?)[-/](\d\d?)[-/]")
_WRITTEN_LOCALLY = FLOATS | DECIMALS | {"DT_DATE"}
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
def local_cast(source: DataType, target: DataType, locale: str) -> Converter:
    """The cast of a control-flow expression. ``ISO`` stands for a LocaleID whose formats are not known."""
    cast = cast_function(source, target)
    if is_american(locale):
        return cast
    if target.kind not in STRINGS or source.kind not in _WRITTEN_LOCALLY:
        return reading_cast(source, target, stated(locale) or ISO_AFTER_COMMAS)
    if not stated(locale):
        raise ExpressionError(f"it is not known how this LocaleID writes a {source.kind}; choose one such as 1033")
    return chained(cast_function(source, WSTR), local_writer(source, locale), cast_function(WSTR, target))


def is_american(locale: str) -> bool:
    return find_locale(locale) == _LOCALES["en-us"]


def require_one_meaning(text: str, target: DataType, locale: str) -> None:
    """Refuse text that is read plainly, but that this locale would read as another number or day."""
    point, _, date = find_locale(locale)
    if target.kind in NUMBERS and (point == "," or not stated(locale)) and _THOUSANDS.fullmatch(text):
        raise ExpressionError(f"{show(text)} could be thousands under this LocaleID; add a 0, or leave out the point")
    if target.kind in DATES and not date.startswith("m"):
        require_clear_day(text)


def require_clear_day(text: str) -> None:
    if (found := _DAY_AND_MONTH.match(text)) and int(found[1]) != int(found[2]) <= 12:
        raise ExpressionError(f"{text!r} could start with the day or the month; write the year first")


def reading_cast(source: DataType, target: DataType, locale: str | None) -> Converter:
    """The evaluator's cast, with text first taken out of a locale's spelling."""
    cast = cast_function(source, target)
    if source.kind not in STRINGS or target.kind not in NUMBERS | DATES:
        return cast
    read, where = respelling(target, locale), f" in the locale {locale}" if stated(locale) else ""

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
        return _date_reader(stated(locale))
    return _number_reader(locale) if locale and stated(locale) else partial(_plain_number, locale == ISO_AFTER_COMMAS)


def stated(locale: str | None) -> str | None:
    return None if locale in (ISO, ISO_AFTER_COMMAS) else locale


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


def local_writer(source: DataType, name: str | None) -> Converter:
    if source.kind in FLOATS | DECIMALS and not has_point(name):
        return lambda text: text.replace(".", ",")
    if source.kind != "DT_DATE" or name is None or (form := find_locale(name).date).startswith("m"):
        return unchanged
    read = cast_function(WSTR, source)
    pattern = form.replace("d", "%d").replace("m", "%m").replace("y", "%Y") + " %H:%M:%S"

    def write(text: str) -> str:
        if (moment := read(text)).date() == DAY_ZERO.date():
            return f"{moment:%H:%M:%S}"
        return str(moment.strftime(pattern).removesuffix(" 00:00:00"))

    return write
