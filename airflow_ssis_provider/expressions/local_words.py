"""A locale's currency signs and month names, as Babel has them from the Unicode CLDR."""

from __future__ import annotations

import datetime as dt
import re
from functools import cache
from typing import Any

_LAST_TWO_DIGIT_YEAR = 2049  # Windows's default
_SINCE = dt.date(2010, 1, 1)  # a file may be older than its country's currency
_AMOUNT = re.compile(r"\((?P<owed>.*)\)|(?P<after>.*\d)\s*-|[-\u2212]\s*(?P<before>.*)")
_WORD, _GAP = r"[^\W\d_]+", r"\.?,?(?:[-/ ]|\s+de\s+|\s+)"
_DAY, _YEAR = r"(?P<day>\d\d?)", r"(?P<year>\d{4}|\d\d)(?![\d:])(?:\s?[\u0433\u0440r]\.)?"
_WEEKDAY = rf"(?:(?P<weekday>{_WORD}(?:-feira)?)\.?,?\s+)??"
_NAMED_DATES = (
    rf"\s*{_WEEKDAY}{_DAY}{_GAP}(?P<month>{_WORD}){_GAP}{_YEAR}(?P<rest>.*)",
    rf"\s*{_WEEKDAY}(?P<month>{_WORD}){_GAP}{_DAY}{_GAP}{_YEAR}(?P<rest>.*)",
    r"\s*(?P<weekday>)(?P<year>\d{4})[年년] ?(?P<month>\d\d?)[月월] ?(?P<day>\d\d?)[日일](?P<rest>.*)",
)


def whole_year(digits: str) -> str:
    return str(_LAST_TWO_DIGIT_YEAR - (_LAST_TWO_DIGIT_YEAR - int(digits)) % 100) if len(digits) == 2 else digits


def without_currency(text: str, locale: str) -> str:
    """Turn ``($5)`` or ``5- €`` into ``-5``. Another country's sign stays, since that is another amount."""
    bare = _currency(locale).sub("", text, count=1).strip()
    if (found := _AMOUNT.fullmatch(bare)) and found.lastgroup:
        bare = f"-{found[found.lastgroup].strip()}"
    return bare if re.search(r"\d", bare) else text


def with_month_number(text: str, locale: str) -> str:
    """Turn ``Montag, 4. März 2024`` into ``2024-03-04``. Other text stays as it is."""
    months, weekdays = _names(locale)
    for found in filter(None, (re.fullmatch(form, text, re.DOTALL) for form in _NAMED_DATES)):
        month = found["month"] if found["month"].isdecimal() else months.get(found["month"].casefold())
        if month and (not found["weekday"] or found["weekday"].casefold() in weekdays):
            return f"{whole_year(found['year'])}-{month:0>2}-{found['day']:0>2}{found['rest']}"
    return text


def _find(locale: str) -> Any:
    from babel import Locale  # few runs need it, and it is slow to import

    return Locale.parse("_".join(re.split("[-_]", locale)[:2]) if locale != "iv" else "en_001")


@cache
def _currency(locale: str) -> re.Pattern[str]:
    from babel import numbers

    own = _find(locale)
    codes = numbers.get_territory_currencies(own.territory, _SINCE, dt.date.max)
    signs = {*codes, *(numbers.get_currency_symbol(code, own) for code in codes)} or {"¤"}
    signs |= {"¥"} if "\uffe5" in signs else set()
    sign = "|".join(map(re.escape, sorted(signs, key=len, reverse=True)))
    return re.compile(rf"(?<![\d.,])(?:{sign})\s*(?=[-(\d.,])|\s*(?:{sign})(?=[-)]?$)")


@cache
def _names(locale: str) -> tuple[dict[str, int], set[str]]:
    """English is read in every locale, but the locale's own words come first."""

    def spelt(table: str) -> dict[str, int]:
        contexts = (context for each in ("en-US", locale) for context in getattr(_find(each), table).values())
        names = (pair for context in contexts for width in ("abbreviated", "wide") for pair in context[width].items())
        return {name.casefold().rstrip("."): number for number, name in names}

    return spelt("months"), set(spelt("days"))
