from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import pendulum
import pytest

from airflow_ssis_provider.exceptions import DefinitionError
from airflow_ssis_provider.model.settings import Expr
from airflow_ssis_provider.steps.enumerators.date_range import DateRangeEnumerator
from tests.steps.helpers import enumeration_failure, items


def edges(*args, **options):
    periods = items(DateRangeEnumerator(*args, **options))
    assert [end for _, end in periods[:-1]] == [start for start, _ in periods[1:]]
    return [start.isoformat() for start, _ in periods] + [end.isoformat() for _, end in periods[-1:]]


@pytest.mark.parametrize("step", ["month", "1 Month", pendulum.duration(months=1)])
def test_months_do_not_drift(step):
    assert edges("2024-01-31", date(2024, 4, 15), step) == ["2024-01-31", "2024-02-29", "2024-03-31", "2024-04-15"]


def test_the_end_is_left_out_unless_asked_for():
    assert edges("2026-01-01", "2026-01-02") == ["2026-01-01", "2026-01-02"]
    assert edges("2026-01-01", "2026-01-02", include_end=True) == ["2026-01-01", "2026-01-02", "2026-01-03"]
    assert edges("2026-01-01", "2026-01-01") == []


def test_a_step_keeps_its_fraction_of_a_second():
    assert edges("2026-01-01", "2026-01-01T00:00:03", timedelta(seconds=1.5))[1] == "2026-01-01T00:00:01.500000"


def test_hours():
    assert edges("2026-01-01", "2026-01-02", timedelta(hours=18))[1:] == ["2026-01-01T18:00:00", "2026-01-02T00:00:00"]


@pytest.mark.parametrize("zone", [ZoneInfo("Europe/Riga"), pendulum.timezone("Europe/Riga")])
def test_days_follow_the_clock_and_hours_do_not(zone):
    start = datetime(2026, 10, 25, tzinfo=zone)
    assert edges(start, "2026-10-27")[1] == "2026-10-26T00:00:00+02:00"
    assert len(edges(start, "2026-10-26", "hour")) == 25 + 1


def test_expressions_and_reverse():
    weeks = DateRangeEnumerator(Expr("@since"), Expr('DATEADD("dd", 8, @since)'), "1 week", reverse=True)
    assert [start.day for start, _ in items(weeks, since=datetime(2026, 1, 1))] == [8, 1]


def test_a_computed_start_after_the_end_gives_nothing():
    assert items(DateRangeEnumerator(Expr("@since"), "2026-01-01"), since="2026-02-01") == []


def test_too_many_periods():
    assert "longer step" in enumeration_failure(DateRangeEnumerator("1900-01-01", "2100-01-01", "second"))


@pytest.mark.parametrize(
    ("enumerator", "message"),
    [
        (DateRangeEnumerator("01/02/2026", "2026-03-01"), "start must be a date"),
        (DateRangeEnumerator("2026-03-01", "2026-01-01"), "is after end"),
        (DateRangeEnumerator("2026-01-01", "2026-03-01", "0 days"), "above zero"),
        (DateRangeEnumerator("2026-01-01", "2026-03-01", timedelta(hours=-1)), "above zero"),
        (DateRangeEnumerator("2026-01-01", "2026-03-01T10:00", include_end=True), "end must be a date"),
    ],
)
def test_mistakes_show_at_once(enumerator, message):
    with pytest.raises(DefinitionError, match=message):
        items(enumerator)
