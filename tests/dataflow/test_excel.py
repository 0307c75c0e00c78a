import datetime as dt
from decimal import Decimal

import pytest
import xlwt
from openpyxl import Workbook
from openpyxl.workbook.defined_name import DefinedName

from airflow_ssis_provider.dataflow import ExcelSource
from tests.dataflow.helpers import failure, rows_of

COLUMNS = {"No#": "DT_I4", "Price": "DT_CY", "Day": dt.date, "Code": "DT_WSTR,9"}
ROWS = [(1, Decimal("1.1"), dt.date(2024, 2, 29), "007"), (2, Decimal(3), None, "12")]


@pytest.fixture
def path(tmp_path):
    book = Workbook()
    table = [("No.", "Price ", "Day", "Code"), (1, 1.1, dt.datetime(2024, 2, 29), "007"), (), (2, 3, None, 12)]
    titled = book.create_sheet("Q1 sales")
    titled.append(["Sales"])
    for row in table:
        book.active.append(row)
        titled.append((None, *row))
    book.defined_names["Recent"] = DefinedName("Recent", attr_text="'Q1 sales'!$B$2:$E$5")
    book.save(tmp_path / "book.xlsx")
    return str(tmp_path / "book.xlsx")


@pytest.mark.parametrize("sheet", [None, "Sheet", "sheet$", "[Sheet$]", "Q1 sales$A2:Z", "'Q1 sales$'B2:E5", "Recent"])
def test_sheets_and_ranges(path, sheet):
    assert rows_of(ExcelSource(path=path, sheet=sheet, columns=COLUMNS)) == ROWS


def test_types_follow_the_values(path):
    assert rows_of(ExcelSource(path=path))[1] == (2, 3.0, None, "12")
    assert rows_of(ExcelSource(path=path, header=False, columns=["F4"])) == [("Code",), ("007",), ("12",)]


def test_rows_without_a_needed_value_are_left_out(path):
    assert rows_of(ExcelSource(path=path, columns=COLUMNS, not_null=["Day"])) == ROWS[:1]


def test_the_old_format(tmp_path):
    book = xlwt.Workbook()
    sheet, day = book.add_sheet("Old"), xlwt.easyxf(num_format_str="yyyy-mm-dd")
    for number, row in enumerate(
        [("No.", "Price", "Day", "Code"), (1, 1.1, dt.date(2024, 2, 29), "007"), (2, 3, None, 12)]
    ):
        for place, value in enumerate(row):
            sheet.write(number + 1, place + 1, value, *[day] * isinstance(value, dt.date))
    book.save(str(tmp_path / "old.xls"))
    assert rows_of(ExcelSource(path=str(tmp_path / "old.xls"), sheet="Old$", columns=COLUMNS)) == ROWS


def test_errors_name_the_cause(path, tmp_path):
    assert "the header is in row 2" in failure(ExcelSource(path=path, sheet="Q1 sales", columns=["Price", "Day"]))
    assert "has no sheet or range 'Q2'; it has 'Sheet'" in failure(ExcelSource(path=path, sheet="Q2"))
    assert "book.xlsx, sheet 'Sheet', row 2, column 'Code': truncation" in failure(
        ExcelSource(path=path, columns={"Code": "DT_WSTR,2"})
    )
    (tmp_path / "old.xls").write_bytes(b"\xd0\xcf\x11\xe0" * 200)
    assert "is not an .xlsx or .xls workbook" in failure(ExcelSource(path=str(tmp_path / "old.xls")))
