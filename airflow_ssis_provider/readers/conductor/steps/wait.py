"""WAIT."""

from __future__ import annotations

import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.notes import WAIT
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.readers.conductor.steps.task import Perform
from airflow_ssis_provider.readers.conductor.steps.workflow import Json, WorkflowState

_UNITS = {"days?|d": 86400, "hours?|hrs?|h": 3600, "minutes?|mins?|m": 60, "seconds?|secs?|s": 1}
_DURATION = re.compile("".join(rf"(?:(\d{{1,9}})\s*+(?:{unit})\s*+)?" for unit in _UNITS), re.IGNORECASE)
_UNTIL = re.compile(r"(\d{4})-(\d\d?)-(\d\d?)(?: (\d\d?):(\d\d)(?: (\S+))?)?")
_OFFSET = re.compile(r"(?:GMT|UTC)?([+-])(\d\d?):?(\d\d)?")
_HOURS = {"Z": 0, "PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CST": -6, "CDT": -5, "EST": -5, "EDT": -4}
_HOURS |= {"CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11}


@dataclass(frozen=True)
class WaitTask:
    """Waits for a ``duration``, or ``until`` a time."""

    def prepare(self, ctx: CompileContext) -> Perform:
        state = WorkflowState(ctx)

        def perform(run: Run, inputs: Json) -> Json:
            seconds = seconds_to_wait(inputs.get("duration"), inputs.get("until"), run.host.time_zone)
            run.wait(WAIT, ctx, min(seconds, state.time_left(run)))
            state.time_left(run)
            return {}

        return perform


def seconds_to_wait(duration: Any, until: Any, zone: tzinfo = UTC) -> float:
    if bool(duration) == bool(until):
        raise StepError("a WAIT needs either duration or until, and not both", permanent=True)
    if until:
        return max(_moment(str(until).strip(), zone).timestamp() - time.time(), 0)
    if found := _DURATION.fullmatch(str(duration).strip()):
        return sum(int(count or 0) * seconds for count, seconds in zip(found.groups(), _UNITS.values(), strict=True))
    raise StepError(f"duration must be like '1 day 2 hours 30 minutes' or '45s', not {duration!r}", permanent=True)


def _moment(text: str, zone: tzinfo) -> datetime:
    try:
        if found := _UNTIL.fullmatch(text):
            year, month, day, hour, minute = (int(number or 0) for number in found.groups()[:5])
            return datetime(year, month, day, hour, minute, tzinfo=_zone(found[6]) if found[6] else zone)
    except (ValueError, LookupError, OSError):
        pass
    raise StepError(
        f"until must be like '2030-12-31', '2030-12-31 18:00' or '2030-12-31 18:00 GMT+02:00', not {text!r}",
        permanent=True,
    )


def _zone(name: str) -> tzinfo:
    if offset := _OFFSET.fullmatch(name):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(-size if offset[1] == "-" else size)
    return timezone(timedelta(hours=_HOURS[name])) if name in _HOURS else ZoneInfo(name)
