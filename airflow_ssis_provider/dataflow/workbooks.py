"""The sheets and named ranges of a workbook, in either of Excel's formats."""

from __future__ import annotations

import datetime as dt
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from string import digits
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile

from airflow_ssis_provider.dataflow.lazy import load_extra
from airflow_ssis_provider.exceptions import RunError

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"  # .xls, and any workbook with a password


class NotAWorkbookError(RunError):
    """The file cannot be opened as a workbook."""


class Area(NamedTuple):
    """Part of a sheet, as slices would bound it."""

    sheet: str
    top: int = 0
    bottom: int | None = None
    left: int = 0
    right: int | None = None

    @classmethod
    def of(cls, sheet: str, cells: str | None) -> Area:
        """:param cells: such as ``A3:D90``, ``A3:D`` or ``$B$2``"""
        corners = (cells or "").replace("$", "").upper().split(":")
        (left, top), (right, bottom) = map(_corner, (corners[0], corners[-1]))
        return cls(sheet, max(top - 1, 0), bottom or None, max(left - 1, 0), right or None)


def _corner(cell: str) -> tuple[int, int]:
    letters = cell.rstrip(digits)
    column = sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
    return column, int(cell[len(letters) :] or 0)


class Workbook(NamedTuple):
    """
    :param names: each defined name, with the sheet that it is local to, if it is
    :param rows: gives a sheet's rows from the first, each from column A
    """

    sheets: list[str]
    names: list[tuple[str | None, str, Area]]
    rows: Callable[[str], Iterator[Sequence[Any]]]


def open_workbook(stream: IO[bytes]) -> AbstractContextManager[Workbook]:
    is_old = stream.read(len(_COMPOUND_FILE)) == _COMPOUND_FILE
    stream.seek(0)
    return _xls(stream) if is_old else _xlsx(stream)


@contextmanager
def _xlsx(stream: IO[bytes]) -> Iterator[Workbook]:
    load_workbook = load_extra("openpyxl").load_workbook

    def rows(title: str) -> Iterator[Sequence[Any]]:
        book[title].reset_dimensions()  # some programs state a wrong size
        yield from book[title].iter_rows(values_only=True)

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which are not read
            with closing(load_workbook(stream, read_only=True, data_only=True, keep_links=False)) as book:
                scopes = [(None, book), *((sheet.title, sheet) for sheet in book.worksheets)]
                names = []
                for owner, scope in scopes:
                    for name, defined in getattr(scope, "defined_names", {}).items():
                        with suppress(AttributeError, ValueError):  # a name may stand for a formula, or for #REF!
                            ((title, cells),) = defined.destinations
                            names.append((owner, name, Area.of(title.replace("''", "'"), cells)))
                yield Workbook([sheet.title for sheet in book.worksheets], names, rows)
    except (BadZipFile, KeyError, SyntaxError) as error:
        raise NotAWorkbookError(str(error)) from None


@contextmanager
def _xls(stream: IO[bytes]) -> Iterator[Workbook]:
    xlrd = load_extra("xlrd")

    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_DATE:
            moment: dt.datetime = xlrd.xldate_as_datetime(cell.value, book.datemode)
            return moment.time() if cell.value < 1 else moment
        if cell.ctype == xlrd.XL_CELL_NUMBER:
            return int(cell.value) if cell.value.is_integer() and abs(cell.value) < 2**53 else cell.value
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value or None

    try:
        book = xlrd.open_workbook(file_contents=stream.read(), logfile=io.StringIO())
    except Exception as error:  # it has no one error for a damaged file
        raise NotAWorkbookError(str(error)) from None
    sheets, names = book.sheet_names(), []
    for name in book.name_obj_list:
        with suppress(xlrd.XLRDError):
            sheet, *bounds = name.area2d()
            names.append((sheets[name.scope] if name.scope >= 0 else None, name.name, Area(sheet.name, *bounds)))
    yield Workbook(sheets, names, lambda title: (list(map(value, row)) for row in book.sheet_by_name(title).get_rows()))
