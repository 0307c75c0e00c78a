"""SSIS's Foreach Item enumerator."""

from __future__ import annotations

import ast
import copy
import datetime as dt
import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.driver import brief
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.model.recordset import MAX_ROWS, Recordset
from airflow_ssis_provider.model.settings import AnyComputed, Expr, Template
from airflow_ssis_provider.steps.loops.by_name import WHOLE_ITEM
from airflow_ssis_provider.steps.loops.foreach import Unaligned
from airflow_ssis_provider.steps.options import check_now, invalid, shown


@dataclass(frozen=True)
class ItemEnumerator:
    """
    A list of values, tuples or dicts.

    :param items: the list, or an XComArg or a template that gives one
    :param columns: names for the values in each item
    """

    items: Sequence[Any] | AnyComputed
    _: KW_ONLY
    columns: Sequence[str] = ()

    def prepare(self, ctx: CompileContext) -> Callable[[Run], Iterable[Any]]:
        if not isinstance(self.columns, list | tuple) or not all(isinstance(name, str) for name in self.columns):
            raise ctx.refuse(f"columns must be a list of names, written out, not {self.columns!r}")
        if isinstance(self.items, Iterator):
            raise ctx.refuse("items can be read only once; make a list of them")
        if not isinstance(self.items, range):
            check_now(ctx, self._rows, self.items)
        current = ctx.setting(self.items, "items")

        def items(run: Run) -> Iterable[Any]:
            rows = self._rows(current(run))
            return by_name_only(self.items, rows, rows)

        return items

    def preview(self) -> Recordset:
        return Recordset((), self.columns)

    def sample(self) -> Recordset:
        if self.columns or isinstance(self.items, Expr | Template):
            return self.preview()
        return self._rows(self.items[:1] if isinstance(self.items, range) else self.items)

    def __str__(self) -> str:
        return f"{len(self.items)} items" if isinstance(self.items, list | tuple | range) else shown(self.items)

    def _rows(self, given: Any) -> Recordset:
        if isinstance(given, Mapping) and not isinstance(self.items, Mapping):
            raise invalid(f"items must hold a list, not the dict {brief(given)}; return only the list that is in it")
        items = items_of(given, "items")
        return Recordset(map(self._row, items), self.columns) if self.columns else items

    def _row(self, item: Any) -> Sequence[Any]:
        if isinstance(item, Mapping):
            if missing := [name for name in self.columns if name not in item]:
                raise invalid(f"the item {brief(item)} has no {missing[0]!r}, which columns= names")
            return [item[name] for name in self.columns]
        row = item if isinstance(item, list | tuple) else [item]
        if len(row) != len(self.columns):
            raise invalid(f"the item {brief(item)} has {len(row)} values, but columns= names {len(self.columns)}")
        return row


def by_name_only(setting: Any, given: Any, items: Iterable[Any]) -> Iterable[Any]:
    """Airflow keeps XComs and params as JSON, whose keys PostgreSQL and MySQL put in an order of their own."""
    if not isinstance(setting, Template) or _holds_dicts(setting.value) or not _holds_dicts(given):
        return items
    first = WHOLE_ITEM if isinstance(items, Recordset) and items.columns else 0  # such a whole item is a tuple
    return Unaligned(items, first, "Airflow may have reordered the keys of these dicts; map their values by name")


def _holds_dicts(rows: Any) -> bool:
    return isinstance(rows, Sequence) and any(isinstance(row, Mapping) and len(row) > 1 for row in rows[:1])


def items_of(value: Any, what: str) -> Recordset:
    """Take a snapshot of anything that holds items."""
    if isinstance(value, Recordset):
        return value
    if isinstance(value, str):
        value = _written_list(value)
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        raise invalid(f"{what} must hold a list, not {'None' if value is None else brief(repr(value))}")
    if isinstance(value, Collection) and len(value) > MAX_ROWS:
        raise invalid(f"{what} holds {len(value):,} items, and at most {MAX_ROWS:,} are allowed; use a ForLoop")
    if is_table(value):
        return _rows_of_frame(value)
    if isinstance(value, Mapping):
        return Recordset(copy.deepcopy(list(value.items())), ("key", "value"))
    if isinstance(value, set | frozenset):  # whose order differs from one process to the next
        value = sorted(value, key=lambda item: (0, item) if isinstance(item, int | float) else (1, str(item)))
    return Recordset(_aligned(value))


def is_table(value: Any) -> bool:
    """Recognise a recordset, or a DataFrame without importing pandas."""
    return isinstance(value, Recordset) or hasattr(value, "itertuples")


def _rows_of_frame(frame: Any) -> Recordset:
    """pandas writes NULL as NaN, NaT or NA."""
    pairs = zip(frame.itertuples(index=False), frame.isna().itertuples(index=False), strict=True)
    rows = ([None if null else _python_value(value) for value, null in zip(*pair, strict=True)] for pair in pairs)
    return Recordset(rows, map(str, frame.columns))


def _python_value(value: Any) -> Any:
    if isinstance(value, dt.datetime):
        return dt.datetime.combine(value.date(), value.time(), value.tzinfo)
    return value.tolist() if hasattr(value, "tolist") else value


def _written_list(text: str) -> Any:
    """Read the text that a template makes of a list, with or without ``tojson``."""
    for read in (json.loads, ast.literal_eval):
        try:
            return found if isinstance(found := read(text.strip()), list | tuple | dict) else text
        except (ValueError, SyntaxError, TypeError, RecursionError):
            continue
    return text


def _aligned(items: Iterable[Any]) -> Iterator[Any]:
    """Copy what a step could change, and put dicts' keys in one order, so that a position means one column."""
    first: Mapping[Any, Any] = {}
    for item in items:
        if isinstance(item, Mapping):
            first = first or item
            item = {key: item[key] for key in (first if first.keys() == item.keys() else item)}
        yield copy.deepcopy(item) if isinstance(item, list | dict) else item
