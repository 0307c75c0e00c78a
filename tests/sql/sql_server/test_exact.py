"""Values that the real drivers would change, or could not read, come and go whole."""

import datetime as dt
import json
from decimal import Decimal
from uuid import UUID

import pytest

from airflow_ssis_provider.dataflow import DatabaseCommand
from airflow_ssis_provider.model.codec import Codec
from airflow_ssis_provider.sql.dialects.sql_server import dblib
from dev.servers.tds import Error, Result
from tests.dataflow.helpers import failure, rows_of, succeed
from tests.dataflow.test_databases import load, query
from tests.sql.sql_server.test_wire import error_of, full, numbers
from tests.steps.sql.test_execute import execute

TIMES = [
    ("datetime2", "2024-02-29T23:59:59.9999999"),
    ("datetime2", "2024-02-01T03:04:05.0000001"),
    ("datetime2", "2024-02-01T03:04:05.0030001"),
    ("datetime2", "2024-02-01T03:04:05.123456"),
    ("datetime2", "9999-12-31T23:59:59.9999999"),
    ("datetime2", "0001-01-01T00:00:00.0000001"),
    ("datetimeoffset", "2024-02-01T23:04:05.1234567-03:30"),
    ("datetimeoffset", "2024-02-01T00:04:05.0000001+14:00"),
    ("datetimeoffset", "2024-02-01T03:04:05.500000+00:00"),
]


def first_value(sql="SELECT v", kind=object):
    return execute(sql, {"v": kind}, result_set="single_row", results={0: "v"})["v"]


def as_bound(server, value, sql="EXEC p ?"):
    execute(sql, {"v": value}, parameters=["v"])
    return server.sent("@ssis_in1_")[-1].parameters[0]


@pytest.mark.parametrize(("kind", "text"), TIMES)
def test_a_time_survives_a_variable_and_a_resume(server, kind, text):
    server.on("SELECT v", Result([f"v {kind}"], [(text,)]))
    for value in (first_value(), first_value(kind=dt.datetime), full("SELECT v")[0][0]):
        assert as_bound(server, value) == as_bound(server, Codec().loads(Codec().dumps(value))) == (kind, text)


def test_each_row_of_each_result_has_its_own_seventh_digit(server):
    texts = [f"2024-02-01 03:04:05.{n * 11:07}" if n % 10 else None for n in range(700)]
    rows = [(text, n, text and text[11:], text and text[:23]) for n, text in enumerate(texts)]
    server.on("EXEC p", Result(["a datetime2", "n int", "b time", "c datetime2(3)"], rows), numbers(1))
    found = [(a and str(a), n, b and str(b), c) for a, n, b, c in full("EXEC p")]
    assert found == [(*row[:3], row[3] and dt.datetime.fromisoformat(row[3])) for row in rows]


def test_a_time_of_day_goes_back_with_its_seventh_digit(server):
    server.on("SELECT v", Result(["v time"], [("01:02:03.0000004",)]))
    assert as_bound(server, first_value())[1] == "01:02:03.0000004"


@pytest.mark.parametrize("server", ["pymssql"], indirect=True)
def test_a_pymssql_that_hides_its_library_refuses_only_what_it_might_change(server, monkeypatch):
    monkeypatch.setattr(dblib, "_library", object)
    server.on("SELECT coarse", Result(["v datetime2"], [("2024-02-01T03:04:05.003",)]))
    server.on("SELECT fine", Result(["v datetime2"], [("2024-02-01T03:04:05.1234567",)]))
    assert first_value("SELECT coarse") == dt.datetime(2024, 2, 1, 3, 4, 5, 3000)
    assert "seventh digit; use an ODBC connection" in error_of("SELECT fine", result_set="single_row")


def instant(text):
    """Give what the server makes of a time's text."""
    whole, _, rest = text.replace("Z", "+00:00").partition(".")
    digits = rest[: len(rest) - len(rest.lstrip("0123456789"))]
    moment = dt.datetime.fromisoformat(whole + rest[len(digits) :])
    return moment, moment.utcoffset(), digits.ljust(7, "0")


@pytest.mark.parametrize("way", ["json", "values", "command"])
@pytest.mark.parametrize("kind", ["datetime2", "datetimeoffset", "time"])
def test_a_time_survives_a_data_flow(server, kind, way):
    texts = [text for each, text in TIMES if each == kind] or ["03:04:05.5", "00:00:00.0000001", "23:59:59.9999999"]
    server.on("SELECT v", Result([f"v {kind}"], [(text,) for text in texts]))
    server.table("t", f"v {kind}")
    if way == "values":
        server.on("OPENJSON", Error(208, "Invalid object name 'OPENJSON'."))
    command = DatabaseCommand(conn_id="target", sql="INSERT INTO [t] VALUES (?)", parameters=["v"])
    succeed(query("SELECT v"), command if way == "command" else load("t"))
    sent = [value for request in server.sent("INSERT INTO [t]") for _, value in request.parameters]
    sent = [value for (value,) in json.loads(sent[0])] if way == "json" else sent
    day = "2000-01-01T" * (kind == "time")
    assert [instant(day + text) for text in sent] == [instant(day + text) for text in texts]


@pytest.mark.parametrize(
    ("column", "bound"),
    [("old", ("datetime", "2024-02-01T03:04:05.003")), ("new", ("datetime2", "2024-02-01T03:04:05.003000"))],
)
def test_a_time_is_compared_in_the_type_of_its_column(server, column, bound):
    server.table("t", "old datetime", "new datetime2")
    server.on("SELECT v", Result(["v datetime"], [("2024-02-01 03:04:05.003",)]))
    assert (value := first_value()) == dt.datetime(2024, 2, 1, 3, 4, 5, 3000)
    assert as_bound(server, value, f"UPDATE t SET old = NULL, new = NULL WHERE {column} = ?") == bound


def test_both_drivers_read_the_plain_types_alike(server):
    columns = {
        "bigint": -(2**63),
        "bit": True,
        "float": 0.1,
        "decimal(20, 4)": Decimal("-1234567890123456.0500"),
        "nvarchar": "é\0😀",
        "varchar": "é€",
        "varbinary": b"\0\xff",
    }
    times = {"date": dt.date(1, 1, 1), "time(3)": dt.time(1, 2, 3, 4000), "datetime": dt.datetime(1753, 1, 1, 0, 0, 1)}
    sent, expected = (*columns.values(), *map(str, times.values())), (*columns.values(), *times.values())
    names = [f"c{place} {kind}" for place, kind in enumerate(columns | times)]
    server.on("SELECT v", Result(names, [sent, nulls := (None,) * len(sent)]))
    assert full("SELECT v") == rows_of(query("SELECT v")) == [expected, nulls]


VARIANTS = [
    (None, None),
    (("int", -5), -5),
    (("tinyint", 200), 200),
    (("bigint", 2**40), 2**40),
    (("bit", True), True),
    (("float", 0.1), 0.1),
    (("decimal(9, 2)", "-1.50"), Decimal("-1.50")),
    (("nvarchar", "é😀"), "é😀"),
    (("nvarchar", ""), ""),
    (("varchar", "plain"), "plain"),
    (("varbinary", b"\0\xff"), b"\0\xff"),
    (("uniqueidentifier", UUID(int=171)), UUID(int=171)),
    (("date", "2024-02-01"), dt.date(2024, 2, 1)),
    (("time(3)", "01:02:03.004"), dt.time(1, 2, 3, 4000)),
    (("datetime", "2024-02-01 03:04:05.007"), dt.datetime(2024, 2, 1, 3, 4, 5, 7000)),
    (None, None),
]


@pytest.mark.parametrize("server", ["pyodbc"], indirect=True)
def test_odbc_reads_a_variant_as_its_own_type(server):
    server.on("SELECT v", Result(["v sql_variant", "n int"], [(sent, 1) for sent, _ in VARIANTS * 2]))
    assert repr(full("SELECT v")) == repr([(value, 1) for _, value in VARIANTS * 2])
    for kind, text in TIMES:
        server.on("SELECT v", Result(["v sql_variant"], [((kind, text),)]))
        assert as_bound(server, first_value()) == (kind, text)


def test_a_variant_that_cannot_be_read_is_refused_only_if_it_is_used(server):
    unreadable = Result(["v sql_variant"], [(("varchar", "é"),)] * 20)
    server.on("SELECT v", unreadable)
    assert "sql_variant" in error_of("SELECT v", result_set="single_row")
    assert "sql_variant" in failure(query("SELECT v"))
    execute("SELECT v")
    server.on("SELECT v", Result(["v sql_variant"], [(None,)]), unreadable)
    assert full("SELECT v") == rows_of(query("SELECT v")) == [(None,)]
