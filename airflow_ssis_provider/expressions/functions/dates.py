"""Date functions. Weeks start on Sunday, and the week of 1 January is week 1."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

from airflow_ssis_provider.exceptions import ExpressionError
from airflow_ssis_provider.expressions.dates import comparable, out_of_range, without_zone
from airflow_ssis_provider.expressions.errors import show
from airflow_ssis_provider.expressions.functions.registry import INTEGER, BuiltinParameter, function
from airflow_ssis_provider.expressions.numbers import integer_fitter
from airflow_ssis_provider.expressions.types import I4, STRINGS, TEMPORALS, TIMESTAMP


class _Part(NamedTuple):
    """A date part is as long as some months, or as a fixed span."""

    extract: Callable[[dt.datetime], int]
    months: int = 0
    span: dt.timedelta = dt.timedelta(days=1)


def _day_of_year(moment: dt.datetime) -> int:
    return moment.timetuple().tm_yday


def _week(moment: dt.datetime) -> int:
    # Ordinal 7 is a Sunday, so dividing by 7 numbers the weeks.
    return moment.toordinal() // 7 - dt.date(moment.year, 1, 1).toordinal() // 7 + 1


def _millisecond(moment: dt.datetime) -> int:
    """Snapped to the 1/300 s ticks of SQL Server's datetime."""
    ticks = (moment.microsecond * 3 + 5000) // 10_000
    return (ticks * 10 + 1) // 3 % 1000


_WEEK = _Part(_week, span=dt.timedelta(weeks=1))
_DAY = dt.timedelta(days=1)
_SPELLINGS = {
    "year yy yyyy": _Part(attrgetter("year"), months=12),
    "quarter qq q": _Part(lambda moment: (moment.month + 2) // 3, months=3),
    "month mm m": _Part(attrgetter("month"), months=1),
    "dayofyear dy y": _Part(_day_of_year),
    "day dd d": _Part(attrgetter("day")),
    "week wk ww": _WEEK,
    "weekday dw w": _Part(lambda moment: moment.toordinal() % 7 + 1),
    "hour hh": _Part(attrgetter("hour"), span=dt.timedelta(hours=1)),
    "minute mi n": _Part(attrgetter("minute"), span=dt.timedelta(minutes=1)),
    "second ss s": _Part(attrgetter("second"), span=dt.timedelta(seconds=1)),
    "millisecond ms": _Part(_millisecond, span=dt.timedelta(milliseconds=1)),
}
_PARTS = {name: part for names, part in _SPELLINGS.items() for name in names.split()}


def _read_part(name: str) -> _Part:
    if part := _PARTS.get(name.lower()):
        return part
    choices = ", ".join(names.split()[0] for names in _SPELLINGS)
    raise ExpressionError(f"expected a date part ({choices}), found {show(name)}")


_PART = BuiltinParameter('a date part in quotes, such as "day"', STRINGS, read=_read_part)
_DATE = BuiltinParameter(
    "a date", TEMPORALS, '; text needs a cast, as in (DT_DBTIMESTAMP) "2020-01-31"', cast_to=TIMESTAMP
)
_fit_i4 = integer_fitter(I4)


@function("DATEADD", _PART, INTEGER, _DATE, returns=TIMESTAMP)
def _dateadd(part: _Part, count: int, moment: dt.datetime) -> dt.datetime:
    """In a time zone, hours are elapsed time and days follow the calendar."""
    try:
        if moment.tzinfo and part.span < _DAY:
            return (moment.astimezone(dt.UTC) + part.span * count).astimezone(moment.tzinfo)
        if not part.months:
            return moment + part.span * count
        import pendulum

        day = pendulum.date(moment.year, moment.month, moment.day).add(months=part.months * count)
    except (OverflowError, ValueError):
        raise out_of_range() from None
    return moment.replace(day.year, day.month, day.day)


def _boundaries_before(part: _Part, moment: dt.datetime) -> int:
    if part.months:
        return (moment.year * 12 + moment.month - 1) // part.months
    return moment.toordinal() // 7 if part is _WEEK else (moment - dt.datetime.min) // part.span


@function("DATEDIFF", _PART, _DATE, _DATE, returns=I4)
def _datediff(part: _Part, start: dt.datetime, end: dt.datetime) -> int:
    start, end = comparable(start, end) if part.span < _DAY else map(without_zone, (start, end))
    return _fit_i4(_boundaries_before(part, end) - _boundaries_before(part, start))


@function("DATEPART", _PART, _DATE, returns=I4)
def _datepart(part: _Part, moment: dt.datetime) -> int:
    return part.extract(moment)


for _name in ("day", "month", "year"):
    function(_name.upper(), _DATE, returns=I4)(_PARTS[_name].extract)
