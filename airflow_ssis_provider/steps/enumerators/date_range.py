"""Periods of time, for backfills."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from datetime import date, datetime, time, timedelta
from itertools import pairwise
from typing import Any, ClassVar

import pendulum

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.model.recordset import Recordset
from airflow_ssis_provider.model.settings import AnyComputed
from airflow_ssis_provider.steps.options import check_now, invalid, moment, shown

log = logging.getLogger(__name__)

MAX_PERIODS = 1_000_000

_CALENDAR_UNITS = {"days", "weeks", "months", "years"}
_STEP = re.compile(r"\s*(\d{0,9})\s*(second|minute|hour|day|week|month|quarter|year)s?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class DateRangeEnumerator:
    """
    Periods that follow one another from ``start`` up to, but not including, ``end``.

    Each item has the columns ``start`` and ``end``, to be used as ``>= start and < end``.

    :param start: a date, a datetime or ISO text
    :param end: likewise; the last period is cut short there
    :param step: text such as ``"1 day"``, ``"2 weeks"``, ``"1 month"`` or ``"6 hours"``, or a timedelta
    :param include_end: take in the whole of the day that ``end`` names
    :param reverse: the latest period first
    """

    start: date | str | AnyComputed
    end: date | str | AnyComputed
    step: timedelta | str | AnyComputed = "1 day"
    _: KW_ONLY
    include_end: bool | AnyComputed = False
    reverse: bool | AnyComputed = False

    columns: ClassVar[tuple[str, ...]] = ("start", "end")

    def prepare(self, ctx: CompileContext) -> Callable[[Run], Recordset]:
        check_now(ctx, moment, self.start, "start")
        check_now(ctx, moment, self.end, "end")
        check_now(ctx, _units, self.step)
        check_now(ctx, _require_order, self.start, self.end, self.include_end)
        current = ctx.settings(self)
        return lambda run: run.interrupts.call(current(run)._periods)

    def preview(self) -> Recordset:
        return Recordset((), self.columns)

    sample = preview

    def __str__(self) -> str:
        return (
            f"{shown(self.start)} {'through' if self.include_end else 'up to'} {shown(self.end)} by {shown(self.step)}"
        )

    def _periods(self) -> Recordset:
        given, units = (moment(self.start, "start"), moment(self.end, "end")), _units(self.step)
        start, end = _bounds(*given, self.include_end)
        origin = pendulum.instance(start, tz=None)
        last = _fixed(end)

        def boundary(number: int) -> datetime:
            """Count from the start, not from the last boundary: 31 January then gives 28 February and 31 March."""
            try:
                return min(_fixed(origin.add(**{unit: size * number for unit, size in units.items()})), last)
            except (OverflowError, ValueError):  # past the year 9999
                return last

        if boundary(MAX_PERIODS) < last:
            raise invalid(f"{self} is more than {MAX_PERIODS:,} periods; use a longer step")
        edges = [boundary(0)]
        while edges[-1] < last:
            edges.append(boundary(len(edges)))
        if len(edges) == 1:
            log.warning("There are no periods from %s to %s", self.start, self.end)
        whole_days = not any(isinstance(bound, datetime) for bound in given) and units.keys() <= _CALENDAR_UNITS
        periods = list(pairwise(edge.date() if whole_days else edge for edge in edges))
        return Recordset(reversed(periods) if self.reverse else periods, self.columns)


def _units(step: Any) -> dict[str, int]:
    units = {}
    if isinstance(step, str) and (written := _STEP.fullmatch(step)):
        count, unit = int(written[1] or 1), written[2].lower()
        units = {"months": 3 * count} if unit == "quarter" else {f"{unit}s": count}
    elif isinstance(step, timedelta):
        # pendulum's Duration is a timedelta that counts a month as 30 days, but remembers it.
        years, months = getattr(step, "years", 0), getattr(step, "months", 0)
        rest = timedelta(seconds=step.total_seconds()) - timedelta(days=365 * years + 30 * months)
        units = {"months": 12 * years + months, "days": rest.days, "seconds": rest.seconds}
        units["microseconds"] = rest.microseconds
    if not any(units.values()) or min(units.values()) < 0:
        raise invalid(f"step must be a timedelta above zero, or text such as '1 day' or '3 months', not {step!r}")
    return {unit: size for unit, size in units.items() if size}


def _bounds(start: date, end: date, include_end: bool) -> tuple[datetime, datetime]:
    """Return datetimes that can be compared: one without a time zone takes the other's."""
    first, last = (bound if isinstance(bound, datetime) else datetime.combine(bound, time()) for bound in (start, end))
    if include_end:
        if last.time() != time():
            raise invalid(f"include_end takes in the whole of the last day, so end must be a date, not {end}")
        last = datetime.combine(last.date() + timedelta(days=1), time(), last.tzinfo)
    return first.replace(tzinfo=first.tzinfo or last.tzinfo), last.replace(tzinfo=last.tzinfo or first.tzinfo)


def _require_order(start: Any, end: Any, include_end: bool) -> None:
    first, last = _bounds(moment(start, "start"), moment(end, "end"), include_end)
    if first > last:
        raise invalid(f"start ({start}) is after end ({end}); to go backwards, swap them and use reverse=True")


def _fixed(value: datetime) -> datetime:
    """Return a plain datetime with a fixed offset, as it will be once it has been stored."""
    return datetime.fromisoformat(value.isoformat())
