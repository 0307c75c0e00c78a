"""Files as people save them give the right value, or an error that names the cause."""

import datetime as dt
from decimal import Decimal

import pytest
import xlwt
from openpyxl import Workbook

from airflow_ssis_provider.dataflow import (
    Column,
    DatabaseDestination,
    DataConversion,
    DataFlow,
    DerivedColumn,
    ExcelSource,
    FlatFileDestination,
)
from tests.dataflow.helpers import failure, rows_and_errors, rows_of, source, succeed
from tests.steps.helpers import memory_store
from tests.support import counting, package, run_package, step


def sheet(folder, *cells, kind=None, shown="General", **settings):
    """A workbook with one column, ``v``."""
    book = Workbook()
    for cell in ("v", *cells):
        book.active.append([cell])
    for (cell,) in book.active.iter_rows(min_row=2):
        cell.number_format = cell.number_format if shown == "General" else shown
    book.save(folder / "in.xlsx")
    return ExcelSource(name="in", path=str(folder / "in.xlsx"), columns=kind and {"v": kind}, **settings)


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        ([1.234, "2,5", "1.234"], float, [1.234, 2.5, 1234]),
        ([1.234, "2,5"], "DT_NUMERIC,9,3", [Decimal("1.234"), Decimal("2.5")]),
        ([dt.datetime(2024, 3, 4), "5.3.2024", 45357], dt.date, [dt.date(2024, 3, day) for day in (4, 5, 6)]),
        ([45355.5], dt.datetime, [dt.datetime(2024, 3, 4, 12)]),
        ([0.75, dt.time(6)], dt.time, [dt.time(18), dt.time(6)]),
        ([4.0, True, "7"], int, [4, 1, 7]),
    ],
)
def test_only_text_cells_are_read_by_the_locale(tmp_path, cells, kind, expected):
    assert [value for (value,) in rows_of(sheet(tmp_path, *cells, kind=kind, locale="de-DE"))] == expected


@pytest.mark.parametrize(
    ("cell", "kind", "message"),
    [
        (2.5, int, "2.5"),
        ("#N/A", str, "the cell has the error #N/A"),
        ("#DIV/0!", None, "the cell has the error #DIV/0!"),
        ("=A2*2", None, "the formula =A2*2 has no saved result"),
        (dt.timedelta(hours=30), dt.time, "the cell has the duration 30:00:00"),
        (dt.datetime(2024, 3, 4), int, "the cell has the date 2024-03-04"),
        (-3, dt.date, "the number -3 is not the serial number"),
    ],
)
def test_a_cell_with_no_such_value_is_named(tmp_path, cell, kind, message):
    error = failure(sheet(tmp_path, None if kind else 2, cell, kind=kind))
    assert "in.xlsx, sheet 'Sheet', row 3, column 'v'" in error
    assert message in error


def test_a_rejected_row_keeps_its_bad_cell(tmp_path):
    read = sheet(tmp_path, 1, 2.5, "#N/A", "many", kind=int, on_error="redirect", on_truncation="redirect")
    assert rows_and_errors(read, of="in.error", columns=["v"]) == ([(1,)], [("2.5",), ("#N/A",), ("many",)])


@pytest.mark.parametrize("shown", ["[h]:mm:ss", "h:mm"])
def test_a_duration_over_a_day_stays_one(tmp_path, shown):
    assert rows_of(sheet(tmp_path, 1.25, kind=str, shown=shown)) == [("30:00:00",)]
    book = xlwt.Workbook()
    old = book.add_sheet("Old")
    old.write(0, 0, "v")
    old.write(1, 0, 1.25, xlwt.easyxf(num_format_str=shown))
    book.save(str(tmp_path / "old.xls"))
    assert rows_of(ExcelSource(path=str(tmp_path / "old.xls"), columns={"v": str})) == [("30:00:00",)]


def test_a_title_is_no_header(tmp_path):
    assert "the header is in row 2, not 1; set skip_rows to 1" in failure(source(tmp_path, "March,\nitem,qty\na,1\n"))
    book = Workbook()
    for row in (["March"], [], ["item", "qty"], ["a", 1]):
        book.active.append(row)
    book.save(tmp_path / "in.xlsx")
    assert 'sheet="Sheet$A3:Z"' in failure(ExcelSource(path=str(tmp_path / "in.xlsx")))
    assert rows_of(ExcelSource(path=str(tmp_path / "in.xlsx"), sheet="Sheet$A3:Z")) == [("a", 1)]


@pytest.mark.parametrize(
    ("locale", "text", "kind", "expected"),
    [
        ("en-US", "$1,020.50", "DT_CY", Decimal("1020.5")),
        ("en-US", "($5.25)", "DT_CY", Decimal("-5.25")),
        ("en-US", "5-", int, -5),
        ("en-GB", "-£3", int, -3),
        ("de-DE", "1.020,50 €", "DT_CY", Decimal("1020.5")),
        ("de-DE", "Montag, 4. März 2024", dt.date, dt.date(2024, 3, 4)),
        ("fr-FR", "4 janv. 2024 10:30", dt.datetime, dt.datetime(2024, 1, 4, 10, 30)),
        ("pt-BR", "4 de março de 2024", dt.date, dt.date(2024, 3, 4)),
        ("en-GB", "04-Mar-24", dt.date, dt.date(2024, 3, 4)),
        ("ja-JP", "2024年3月4日", dt.date, dt.date(2024, 3, 4)),
    ],
)
def test_a_locales_own_forms(tmp_path, locale, text, kind, expected):
    assert rows_of(source(tmp_path, f'v\n"{text}"\n', {"v": kind}, locale=locale)) == [(expected,)]


@pytest.mark.parametrize(("text", "kind"), [("$5", float), ("(-5)", float), ("1.234,5", int), ("31.02.2024", dt.date)])
def test_an_error_quotes_the_files_text_and_names_the_locale(tmp_path, text, kind):
    error = failure(source(tmp_path, f'v\n"{text}"\n', {"v": kind}, locale="de-DE"))
    assert f'"{text}"' in error
    assert "de-DE" in error


def test_a_later_component_does_not_guess_another_locale(tmp_path):
    british, as_date = source(tmp_path, "v\n04/03/2024\n", locale="en-GB"), {"v": "(DT_DBDATE)v"}
    assert "locale=" in failure(british, DerivedColumn(columns=as_date))
    assert rows_of(british, DerivedColumn(columns=as_date, locale="en-GB")) == [(dt.date(2024, 3, 4),)]
    german = source(tmp_path, "v\n1.234\n", locale="de-DE")
    assert "has thousands in its file's locale" in failure(german, DataConversion(columns={"v": float}))


@pytest.mark.parametrize("database", ["sqlite", "postgres"], indirect=True)
def test_a_table_does_not_read_a_locales_text_its_own_way(tmp_path, database):
    database.query("create table sale (day date, kg numeric(9, 3))")
    read = source(tmp_path, "day;kg\n04.03.2024;1.234\n", delimiter=";", locale="de-DE")
    assert "locale=" in failure(read, DatabaseDestination(conn_id="target", table="sale"))
    succeed(read, DatabaseDestination(conn_id="target", table="sale", locale="de-DE"))
    assert [(str(day), kg) for day, kg in database.query("select * from sale")] == [("2024-03-04", 1234)]


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_server_that_puts_the_day_first_does_not_turn_an_american_date_round(tmp_path, database, monkeypatch):
    database.query("create table sale (day date)")
    monkeypatch.setenv("PGDATESTYLE", "ISO, DMY")
    succeed(source(tmp_path, "day\n3/4/2024\n", locale="en-US"), DatabaseDestination(conn_id="target", table="sale"))
    assert database.query("select * from sale") == [(dt.date(2024, 3, 4),)]


def test_a_date_is_not_moved_to_another_day(tmp_path):
    assert rows_of(source(tmp_path, "v\n2024-03-04T10:00-05:00\n", {"v": dt.date})) == [(dt.date(2024, 3, 4),)]
    assert "is on 2024-03-05" in failure(source(tmp_path, "v\n2024-03-04T23:30-05:00\n", {"v": dt.date}))


@pytest.mark.parametrize(("encoding", "width"), [(932, 6), (65001, 8)])
def test_widths_can_count_bytes(tmp_path, encoding, width):
    layout = {"encoding": encoding, "widths": [width, 2], "byte_widths": True, "fields": ["a", "b"], "header": False}
    write = FlatFileDestination(path=str(tmp_path / "out.txt"), **layout)
    succeed(source(tmp_path, "a,b\n大阪,AB\nab,CD\n"), write)
    written = (tmp_path / "out.txt").read_bytes()
    assert {len(line) for line in written.splitlines()} == {width + 2}
    assert rows_of(source(tmp_path, written, **layout)) == [("大阪  ", "AB"), ("ab".ljust(width), "CD")]
    assert "in the middle of a character" in failure(source(tmp_path, written, **layout | {"widths": [1, width + 1]}))
    assert f"wider than the field's {width} bytes" in failure(source(tmp_path, "a,b\n大阪大阪,AB\n"), write)


def test_a_failed_expression_has_ssiss_code(tmp_path):
    cast = DerivedColumn(name="cast", columns={"n": Column(expression="(DT_I4)v", on_error="redirect")})
    _, errors = rows_and_errors(source(tmp_path, "v\nx\n"), cast, of="cast.error", columns=["ErrorCode"])
    assert errors == [(-1073442796,)]


def test_parallel_iterations_cannot_add_to_one_object(tmp_path):
    write = FlatFileDestination(path=str(memory_store(tmp_path.name) / "all.csv"), overwrite=False)
    flow = step("flow", DataFlow(components=[source(tmp_path, "v\n1\n"), write]))
    run = run_package(package(counting(2, flow, parallel=2)))
    assert "parallel iterations cannot add to" in run.outcome.cause.message
