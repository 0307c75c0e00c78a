"""An instant stays that instant, and is shown in the run's zone."""

import datetime as dt
from zoneinfo import ZoneInfo

import pytest

from airflow_ssis_provider.exceptions import ExpressionError
from airflow_ssis_provider.expressions import TIME_ZONE, compile_assignment
from airflow_ssis_provider.model.codec import Codec
from airflow_ssis_provider.model.variables import Scope

BERLIN, YORK = ZoneInfo("Europe/Berlin"), ZoneInfo("America/New_York")


def utc(text):
    return dt.datetime.fromisoformat(f"{text}Z")


# Berlin's clocks show 02:30 at both.
FIRST, SECOND = utc("2024-10-27 00:30"), utc("2024-10-27 01:30")


def run(text, a=None, b=None):
    scope = Scope({"a": dt.datetime, "b": dt.datetime})
    value = compile_assignment(text, scope).value.run({TIME_ZONE: BERLIN, "User::a": a, "User::b": b})
    value = Codec().loads(Codec().dumps(value))
    return value.astimezone(dt.UTC) if isinstance(value, dt.datetime) and value.tzinfo else value


@pytest.mark.parametrize("zone", [dt.UTC, BERLIN, YORK], ids=str)
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@a = @b", SECOND),
        ("@a = @a > @b ? @a : @b", SECOND),
        ("@a = REPLACENULL(@b, @a)", SECOND),
        ("@a = (DT_DBTIMESTAMP) @b", SECOND),
        ("@a = (DT_DBTIMESTAMPOFFSET, 3) @b", SECOND),
        ('@a = DATEADD("hour", 1, @a)', SECOND),
        ('@a = DATEADD("day", 1, @a)', utc("2024-10-28 01:30")),
        ('@a = (DT_DATE) "2024-10-27T03:30:00+02:00"', SECOND),
        ("@a < @b", True),
        ("@a == @b", False),
        ('DATEDIFF("minute", @a, @b)', 60),
        ('DATEPART("hour", @b)', 2),
        ("(DT_WSTR, 10) (DT_DBDATE) @a", "2024-10-27"),
    ],
)
def test_in_the_hour_that_the_clocks_repeat(text, expected, zone):
    assert run(text, FIRST.astimezone(zone), SECOND.astimezone(zone)) == expected


@pytest.mark.parametrize(
    ("text", "in_berlin", "in_ssis"),
    [
        ('(DT_DBDATE) "2025-01-01T00:30+01:00"', dt.date(2025, 1, 1), dt.date(2024, 12, 31)),
        ('(DT_DBTIME) "2024-12-31T23:30Z"', dt.time(0, 30), dt.time(23, 30)),
        ('YEAR((DT_DBTIMESTAMPOFFSET, 0) "2025-01-01T00:30+01:00")', 2025, 2024),
        ('DATEPART("hour", (DT_DATE) "2024-06-01T12:00+02:00")', 12, 10),
    ],
)
def test_text_with_an_offset_shows_in_the_runs_zone(text, in_berlin, in_ssis):
    assert run(text) == in_berlin
    assert compile_assignment(text, Scope({}, ssis_rules=True)).value.run({TIME_ZONE: BERLIN}) == in_ssis


def test_a_time_of_day_does_not_lose_its_offset():
    with pytest.raises(ExpressionError, match="would lose its offset"):
        run('(DT_DBTIME) "10:00+05:30"')


def test_a_wall_time_gets_no_zone():
    assert run('@a = DATEADD("hour", 1, @b)', b=dt.datetime(2024, 10, 27, 2, 30)) == dt.datetime(2024, 10, 27, 3, 30)


@pytest.mark.parametrize("clock", ["GETDATE()", "GETUTCDATE()"])
def test_both_clocks_give_the_present_instant(clock):
    before = dt.datetime.now(dt.UTC) - dt.timedelta(milliseconds=5)
    assert before <= run(f"@a = {clock}") <= dt.datetime.now(dt.UTC)


def test_taking_its_milliseconds_from_the_clock_leaves_that_second():
    for _ in range(50):
        now = run("@a = GETDATE()")
        assert run('@a = DATEADD("ms", 0 - DATEPART("ms", @b), @b)', b=now) == now.replace(microsecond=0)


def test_the_two_clocks_still_give_the_zones_offset():
    assert run('DATEDIFF("hour", GETUTCDATE(), GETDATE())') in (1, 2)
