"""SSIS's Foreach Loop."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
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
from airflow_ssis_provider.steps.loops.by_name import WHOLE_ITEM, ByName, ColumnKey, check_hiding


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
    :param mappings: the variable for a column, by position or name, with -1 for the whole item; pairs may repeat one.
        With None, each of the loop's variables takes the column of its name.
    """

    enumerator: Preparable
    mappings: Mapping[ColumnKey, str] | tuple[tuple[ColumnKey, str], ...] | None = field(default_factory=dict)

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
        if not hasattr(loop.enumerator, "prepare") or isinstance(loop.enumerator, type):
            raise ctx.refuse(_no_enumerator(loop.enumerator))
        self._enumerate: Callable[[Run], Iterable[Any]] = loop.enumerator.prepare(ctx)
        check_hiding(ctx)
        self._loop = loop
        self._by_name: ByName | None = None
        self._leaves_out: ByName | None = None
        self._places: tuple[tuple[str, ...], list[ColumnKey]] | None = None
        self._use([] if loop.mappings is None else _pairs(ctx, loop.mappings))
        known = loop.enumerator.preview() if isinstance(loop.enumerator, Previewed) else Recordset()
        with self._refusing():
            for place in self._locate(known.columns):
                for item in known:
                    _part(item, place)

    def complete(self) -> None:
        if self._loop.mappings is None:
            self._by_name = by_name = ByName(self.ctx, self._loop.enumerator)
            with self._refusing():
                self._use(by_name.mappings(by_name.named(by_name.sample)) or [(name, name) for name in by_name.waiting])
        elif self._pairs and not self.ctx.ssis_rules and self._has_unmapped():
            self._leaves_out = ByName(self.ctx, self._loop.enumerator)
        shown = ", ".join(shorten(self.ctx.variable(name).symbol.name) for _, name in self._pairs)
        self.summary = f"for each {shown or 'item'} in {self._loop.enumerator}"

    def start(self, run: Run, frame: Frame) -> None:
        found = self._enumerate(run)
        given = found.items if isinstance(found, Unaligned) else found
        items = given.copy() if isinstance(given, Recordset) else Recordset(given)
        run.values.secrets.refuse(items, "its items, which are stored, would hold")
        self.replay(run, frame, self._by_name.named(items) if self._by_name else items)
        if self._leaves_out and items.columns:
            self._leaves_out.check_given(self._pairs, items.columns)
        for column, _ in self._pairs:
            if isinstance(found, Unaligned) and isinstance(column, int) and column >= found.first:
                raise StepError(f"mappings names column {column}, but {found.reason}", permanent=True)

    def item(self, run: Run, frame: Frame) -> Any:
        return frame.state["items"][frame.index]

    def replay(self, run: Run, frame: Frame, items: Recordset) -> None:
        if self._by_name:
            # They are kept, as they follow from all the items, and from code that may be edited before a resume.
            frame.state["mappings"] = self._by_name.mappings(items)
            self._use(frame.state["mappings"])
        self._locate(items.columns)
        frame.state["items"] = items

    def enter(self, run: Run, frame: Frame) -> bool:
        return frame.index < len(frame.state["items"])

    def bind(self, run: Run, frame: Frame) -> None:
        for value, write in zip(self._values(frame), self._writers, strict=True):
            write(run.values, value)

    def label(self, run: Run, frame: Frame) -> str:
        if values := self._values(frame):
            return f"{self.names[0]}={brief(values[0], run.hide)}"
        return f"item={brief(frame.state['items'][frame.index], run.hide)}"

    def reason(self, run: Run, frame: Frame) -> str:
        return "every item is done" if frame.index else "there are no items"

    def count(self, run: Run, frame: Frame, limit: int) -> int:
        return len(frame.state["items"])

    def seek(self, run: Run, frame: Frame, index: int) -> None:
        frame.index = index

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except StepError as error:
            raise self.ctx.refuse(str(error)) from None

    def _has_unmapped(self) -> bool:
        symbols = (self.ctx.variable(name).symbol for name in self.ctx.node.variables)
        return any(not (symbol.read_only or symbol.key in self.ctx.control_keys) for symbol in symbols)

    def _use(self, pairs: list[tuple[ColumnKey, str]]) -> None:
        ctx = self.ctx
        self._pairs, self._places = pairs, None
        self._writers = [ctx.writer(name, control=True) for _, name in pairs]
        symbols = [ctx.variable(name).symbol for _, name in pairs]
        ctx.control_keys = frozenset(symbol.key for symbol in symbols)
        self.names = tuple(shorten(symbol.name) for symbol in symbols[:1])

    def _values(self, frame: Frame) -> list[Any]:
        if self._by_name and frame.state["mappings"] is not self._pairs:
            self._use(frame.state["mappings"])
        items = frame.state["items"]
        item, places = items[frame.index], self._locate(items.columns)
        return [item[place] if items.columns and place != WHOLE_ITEM else _part(item, place) for place in places]

    def _locate(self, columns: tuple[str, ...]) -> list[ColumnKey]:
        if self._places is None or self._places[0] != columns:
            self._places = (
                columns,
                [column_position(column, columns) if columns else column for column, _ in self._pairs],
            )
        return self._places[1]


def _no_enumerator(given: Any) -> str:
    if isinstance(given, str):
        way_out = f"for a variable's items write VariableEnumerator({given!r}), and for files FileEnumerator({given!r})"
    elif isinstance(given, Mapping):
        way_out = "write list(...) for its keys, or ItemEnumerator(...) for the columns key and value"
    elif isinstance(given, Set):
        way_out = "a set has no order, so write sorted(...)"
    elif isinstance(given, Iterable):
        way_out = "write list(...), or for items that are only known in a run, return them from a task"
    elif callable(given):
        way_out = "call it" if isinstance(given, type) else "make it a @task"
    else:
        way_out = f"to count, write range({given})" if isinstance(given, int) else "give the items themselves"
    kind = brief(repr(given)) if isinstance(given, str | int | None) else f"a {type(given).__name__}"
    return f"enumerator must be a list, a task or one such as FileEnumerator(...), not {kind}; {way_out}"


def _pairs(ctx: CompileContext, mappings: Any) -> list[tuple[ColumnKey, str]]:
    pairs = list(mappings.items()) if isinstance(mappings, Mapping) else mappings
    if not isinstance(pairs, list | tuple) or not all(isinstance(pair, list | tuple) for pair in pairs):
        raise ctx.refuse(
            f"mappings must be a dict of column: variable, such as {{0: 'id'}}, not {brief(repr(mappings))}; "
            "if the variables are named as the columns, leave it out"
        )
    check_direction(ctx, "mappings", pairs)
    return list(pairs)


def check_direction(ctx: CompileContext, setting: str, pairs: Sequence[tuple[Any, Any]]) -> None:
    """Refuse a mapping from columns to variables that is written the other way round."""

    def is_variable(name: Any) -> bool:
        return isinstance(name, str) and ctx.scope.lookup(name.strip("@[]")) is not None

    for column, name in pairs:
        if not is_variable(name) and is_variable(column) and isinstance(name, int | str):
            turned = {name: column for column, name in pairs if isinstance(name, int | str)}
            raise ctx.refuse(
                f"{setting} goes from column to variable, and {column!r} is a variable while {name!r} is not; "
                + (f"write {setting}={turned}" if isinstance(name, int) else f"declare it, or write {setting}={turned}")
            )
        if not isinstance(column, int | str) or not isinstance(name, str):
            raise ctx.refuse(
                f"{setting} goes from a column's position or name to a variable's name, which {column!r}: {name!r} "
                "does not; write it as in {0: 'id'}, and declare the variable in variables="
            )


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
    problem = f"{setting} names column {column!r}, but the" if shared else f"this item has no column {column!r}; its"
    raise StepError(f"{problem} columns are {known}", permanent=True, fatal=shared)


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
