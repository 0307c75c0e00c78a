"""Reads a sheet of a workbook."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from itertools import chain, islice
from typing import Any

from airflow_ssis_provider.dataflow.arrays import BATCH_ROWS
from airflow_ssis_provider.dataflow.base import ExternalSource, File, Given, Shape, StageFactory
from airflow_ssis_provider.dataflow.schema import Schema, find, listed, match
from airflow_ssis_provider.dataflow.spool import Spool, SpooledSource
from airflow_ssis_provider.dataflow.workbooks import Area, NotAWorkbookError, Workbook, open_workbook
from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.staging import note_file
from airflow_ssis_provider.model.settings import AnyComputed
from airflow_ssis_provider.steps.paths import resolve

_SHEET = re.compile(r"(?P<name>.*)\$(?P<cells>[A-Z]{1,3}\d*:[A-Z]{1,3}\d*)?", re.IGNORECASE | re.DOTALL)
# How SSIS's Excel driver spells the characters that a column's name cannot have.
_AS_DRIVER = str.maketrans({".": "#", "[": "(", "]": ")", "!": "_", "`": "_", "\n": "_"})
_LONGEST_NAME = 64
_SEARCHED_ROWS = 50

NumberedRow = tuple[int, Sequence[Any]]


class ExcelSource(File, ExternalSource):
    """
    Reads an .xlsx or .xls workbook.

    :param sheet: a sheet, a range as in ``"Sheet1$A3:D90"``, or a defined name; by default the first sheet
    :param header: the first row has the columns' names; otherwise they are F1, F2 and so on
    :param not_null: read only the rows that have a value in each of these columns
    :param rename: without ``columns``, a new name for each of these
    """

    computable = (*File.computable, "sheet", "header")
    reads_file = True

    sheet: str | AnyComputed | None = None
    not_null: Sequence[str] = ()
    header: bool | AnyComputed = True
    rename: Mapping[str, str] = field(default_factory=dict)

    def shape(self, given: Given) -> Shape | None:
        return self.shape_of(given.found, self.rename, f"the file {self.path}")

    def prepare(self, ctx: CompileContext) -> StageFactory:
        note_file(ctx, self.path)
        return ExcelSourceStage


class ExcelSourceStage(SpooledSource[ExcelSource]):
    def open(self) -> Schema:
        self._path = path = resolve(self.run, self.settings.path, self.settings.paths, self.settings.conn_id)
        try:
            with path.open("rb") as stream, open_workbook(stream) as workbook:
                area = self._area(workbook)
                numbered = islice(enumerate(workbook.rows(area.sheet), 1), area.top, area.bottom)
                rows = ((number, row[area.left : area.right]) for number, row in numbered)
                self._read(row for row in rows if any(value is not None for value in row[1]))
        except OSError as error:
            raise self.failure(f"{path} cannot be read: {error.strerror or error}") from None
        except NotAWorkbookError as error:
            raise self.failure(f"{path} is not an .xlsx or .xls workbook without a password ({error})") from None
        return self.spool.schema

    def _area(self, workbook: Workbook) -> Area:
        given = self.settings.sheet
        if title := workbook.sheets[0] if given is None else match(given, workbook.sheets):
            return Area(title)
        bare = re.sub(r"^'(.*\$)'", lambda quoted: quoted[1].replace("''", "'"), str(given).strip("[]`"))
        titles = {title.translate(_AS_DRIVER): title for title in workbook.sheets}
        if (found := _SHEET.fullmatch(bare)) and (title := match(found["name"].translate(_AS_DRIVER), titles)):
            return Area.of(titles[title], found["cells"])
        names = {
            (f"{owner}${name}" if owner else name).translate(_AS_DRIVER): area for owner, name, area in workbook.names
        }
        if name := match(bare.translate(_AS_DRIVER), names):
            return names[name]
        raise self.failure(f"{self._path} has no sheet or range {given!r}; it has {listed([*workbook.sheets, *names])}")

    def _read(self, rows: Iterator[NumberedRow]) -> None:
        wanted = self.settings.wanted()
        first = list(islice(rows, BATCH_ROWS))
        # Like SSIS, start at the first column that has anything in it.
        used = {place for _, row in first for place, value in enumerate(row) if value is not None}
        start, stop = min(used, default=0), max(used, default=-1) + 1
        titles = _fitted(first.pop(0)[1][start:] if self.settings.header and first else (), stop - start)
        names = [self._name(place, title, [*wanted, *self.settings.not_null]) for place, title in enumerate(titles, 1)]
        self._check_header(names, wanted, first)
        self.spool = Spool(names or wanted, str(self._path), self)
        needed = [names.index(find(name, names, f"the file {self._path}")) for name in self.settings.not_null if names]
        fitted = ((number, _fitted(row[start:], stop - start)) for number, row in chain(first, rows))
        kept = (row for row in fitted if all(row[1][place] is not None for place in needed))
        while chunk := list(islice(kept, BATCH_ROWS)):
            self.check()
            self.spool.add([row for _, row in chunk], [number for number, _ in chunk])

    @staticmethod
    def _name(place: int, title: Any, wanted: list[str]) -> str:
        if title is None:
            return f"F{place}"
        name = str(title).strip()
        return match(name, wanted) or match(name.translate(_AS_DRIVER)[:_LONGEST_NAME], wanted) or name

    def _check_header(self, names: list[str], wanted: list[str], rows: list[NumberedRow]) -> None:
        for number, row in rows[:_SEARCHED_ROWS] if set(wanted) - set(names) else ():
            if all(match(name, list(map(str, row))) for name in wanted):
                hint = f'name a range that starts there, as in "Sheet1$A{number}:Z"'
                raise self.failure(f"{self._path}: the header is in row {number}; {hint}")


def _fitted(row: Sequence[Any], width: int) -> tuple[Any, ...]:
    return (*row[:width], *[None] * (width - len(row)))
