"""SSIS's Foreach Loop."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, runtime_checkable

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.driver import Driver, brief
from airflow_ssis_provider.engine.position import Frame
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.model.nodes import Preparable
from airflow_ssis_provider.model.recordset import Recordset
from airflow_ssis_provider.model.variables import shorten

WHOLE_ITEM = -1

ColumnKey = int | str  # a position or a name


@dataclass(frozen=True)
class Unaligned:
    """
    Items in which a column's position, from ``first`` on, does not say which column it is.

    :param reason: why not, and the way out
    """

    items: Iterable[Any]
    first: int
    reason: str

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)


@runtime_checkable
class Previewed(Protocol):
    """An enumerator that knows enough before the run for the mappings to be checked."""

    def preview(self) -> Recordset:
        """Give the names of the columns, or else a first item."""


@dataclass(frozen=True, kw_only=True)
class ForeachControl:
    """
    Runs the body once for each item in a snapshot of what the enumerator gives.

    :param enumerator: its ``prepare(ctx)`` returns a function from the run to the items
    :param mappings: the variable for a column, by position or name, with -1 for the whole item; pairs may repeat one
    """

    enumerator: Preparable
    mappings: Mapping[ColumnKey, str] | tuple[tuple[ColumnKey, str], ...] = field(default_factory=dict)

    kind: ClassVar[str] = "Foreach"

    @property
    def header(self) -> list[Any]:
        return [None, None, None, self.mappings]

    def prepare(self, ctx: CompileContext) -> Driver:
        return _ForeachDriver(self, ctx)


class _ForeachDriver(Driver):
    max_iterations = None
    predictable = replays = True

    def __init__(self, loop: ForeachControl, ctx: CompileContext) -> None:
        super().__init__(ctx)
        if not hasattr(loop.enumerator, "prepare"):
            raise ctx.refuse(f"enumerator must be one such as FileEnumerator(...), not {loop.enumerator!r}")
        self._enumerate: Callable[[Run], Iterable[Any]] = loop.enumerator.prepare(ctx)
        pairs = list(loop.mappings.items() if isinstance(loop.mappings, Mapping) else loop.mappings)
        self._columns = [column for column, _ in pairs]
        self._writers = [ctx.writer(name, control=True) for _, name in pairs]
        symbols = [ctx.variable(name).symbol for _, name in pairs]
        ctx.control_keys = frozenset(symbol.key for symbol in symbols)
        self.names = tuple(shorten(symbol.name) for symbol in symbols[:1])
        self.summary = f"for each {', '.join(shorten(s.name) for s in symbols) or 'item'} in {loop.enumerator}"
        self._places: tuple[tuple[str, ...], list[ColumnKey]] | None = None
        known = loop.enumerator.preview() if isinstance(loop.enumerator, Previewed) else Recordset()
        try:
            for place in self._locate(known.columns):
                for item in known:
                    _part(item, place)
        except StepError as error:
            raise ctx.refuse(str(error)) from None

    def start(self, run: Run, frame: Frame) -> None:
        found = self._enumerate(run)
        if isinstance(found, Unaligned):
            if unsure := [column for column in self._columns if isinstance(column, int) and column >= found.first]:
                raise StepError(f"mappings names column {unsure[0]}, but {found.reason}", permanent=True)
            found = found.items
        items = found.copy() if isinstance(found, Recordset) else Recordset(found)
        run.values.secrets.refuse(items, "its items, which are stored, would hold")
        self.replay(run, frame, items)

    def item(self, run: Run, frame: Frame) -> Any:
        return frame.state["items"][frame.index]

    def replay(self, run: Run, frame: Frame, items: Recordset) -> None:
        self._locate(items.columns)
        frame.state["items"] = items

    def enter(self, run: Run, frame: Frame) -> bool:
        return frame.index < len(frame.state["items"])

    def bind(self, run: Run, frame: Frame) -> None:
        for value, write in zip(self._values(frame), self._writers, strict=True):
            write(run.values, value)

    def label(self, run: Run, frame: Frame) -> str:
        if self.names:
            return f"{self.names[0]}={brief(self._values(frame)[0], run.hide)}"
        return f"item={brief(frame.state['items'][frame.index], run.hide)}"

    def reason(self, run: Run, frame: Frame) -> str:
        return "every item is done" if frame.index else "there are no items"

    def count(self, run: Run, frame: Frame, limit: int) -> int:
        return len(frame.state["items"])

    def seek(self, run: Run, frame: Frame, index: int) -> None:
        frame.index = index

    def _values(self, frame: Frame) -> list[Any]:
        items = frame.state["items"]
        item, places = items[frame.index], self._locate(items.columns)
        return [item[place] if items.columns and place != WHOLE_ITEM else _part(item, place) for place in places]

    def _locate(self, columns: tuple[str, ...]) -> list[ColumnKey]:
        if self._places is None or self._places[0] != columns:
            self._places = (
                columns,
                [column_position(column, columns) if columns else column for column in self._columns],
            )
        return self._places[1]


def column_position(column: ColumnKey, columns: tuple[str, ...], setting: str = "mappings", shared: bool = True) -> int:
    """:param shared: every item has these columns, so it is the DAG that is wrong if one is missing"""
    if isinstance(column, int):
        if WHOLE_ITEM <= column < len(columns):
            return column
    elif column in columns:
        return columns.index(column)
    elif len(alike := [place for place, name in enumerate(columns) if name.casefold() == column.casefold()]) == 1:
        return alike[0]
    known = ", ".join(f"{place}: {name}" for place, name in enumerate(columns))
    raise StepError(f"{setting} names column {column!r}, but the columns are {known}", permanent=True, fatal=shared)


def _part(item: Any, column: ColumnKey) -> Any:
    """Take a column from an item that comes without column names: a dict, a list, or one value."""
    if column == WHOLE_ITEM:
        return item
    if isinstance(item, Mapping):
        if column in item:
            return item[column]
        return list(item.values())[column_position(column, tuple(map(str, item)), shared=False)]
    values = item if isinstance(item, list | tuple) else (item,)
    if isinstance(column, int) and 0 <= column < len(values):
        return values[column]
    raise StepError(
        f"mappings names column {column!r}, but this item has {len(values)}, with no names, numbered from 0",
        permanent=True,
    )
