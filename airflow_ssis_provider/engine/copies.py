"""Deep copies of variables' values, plain or tracked."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from airflow_ssis_provider.engine.tracked import PLAIN, TRACKED, Edit, Tracked, like
from airflow_ssis_provider.expressions.verbatim import Verbatim
from airflow_ssis_provider.model.codec import ATOMS

_SMALL = 100  # members, at any depth, that are quicker to copy than to track


class UntrackableError(Exception):
    """A value holds an object whose changes cannot be seen."""


def is_mutable(value: Any) -> bool:
    """What is hashed by its value does not change."""
    if type(value) in ATOMS:
        return False
    if isinstance(value, tuple):
        return any(map(is_mutable, value))
    try:
        hash(value)
    except TypeError:
        return True
    return hash(value) == object.__hash__(value)


def is_small(value: Any) -> bool:
    budget, pending = _SMALL, [value]
    while pending and budget >= 0:
        each = pending.pop()
        if isinstance(each, list | dict | set | deque | tuple):
            budget -= len(each)
            pending += () if budget < 0 else each.values() if isinstance(each, dict) else each
    return budget >= 0


def plain_copy(value: Any) -> Any:
    memo: dict[int, Any] = {}

    def copied(each: Any) -> Any:
        kind = PLAIN.get(type(each), type(each))
        if kind in TRACKED:
            return _rebuilt(each, kind, copied)
        if not is_mutable(each):
            return each
        try:
            return copy.deepcopy(each, memo)
        except (TypeError, copy.Error):  # such as a connection, which cannot be stored either
            return each

    return copied(value)


def tracked_copy(value: Any, key: str, edits: list[Edit], *, within: bool = False) -> Any:
    """
    Copy whatever the variable with this key does not track yet, or raise UntrackableError.

    :param within: it is a part of the variable's value, and so need not remember a database's text
    """

    def copied(each: Any) -> Any:
        if isinstance(each, Tracked) and each.key == key and each.edits is edits:
            return each
        kind = type(each).__bases__[1] if isinstance(each, Verbatim) else PLAIN.get(type(each), type(each))
        if kind in TRACKED:
            made = _rebuilt(each, TRACKED[kind], copied)
            made.key, made.edits = key, edits
            return made
        if not is_mutable(each):
            return each
        if isinstance(each, tuple):
            return tuple.__new__(type(each), map(copied, each))
        raise UntrackableError

    if isinstance(value, Verbatim) and not within:
        raise UntrackableError
    return copied(value)


def track_added(edit: Edit, edits: list[Edit]) -> None:
    """Put tracked copies in place of what an edit has added, or raise UntrackableError."""
    container: Any = edit.container
    for place, item in () if isinstance(container, set) else edit.added:
        if not is_mutable(item):
            continue
        places: Iterable[Any] = [place]
        if place is None or not _is_at(container, place, item):  # a later edit may have moved it
            places = list(container) if isinstance(container, dict) else range(len(container))
            places = [] if place is not None and isinstance(container, dict) else places
        for each in places:
            if type(member := container[each]) not in ATOMS:
                PLAIN[type(container)].__setitem__(container, each, tracked_copy(member, edit.key, edits, within=True))


def _is_at(container: Any, place: Any, item: Any) -> bool:
    there = place in container if isinstance(container, dict) else -len(container) <= place < len(container)
    return there and container[place] is item


def _rebuilt(container: Any, kind: type, copied: Callable[[Any], Any]) -> Any:
    items = container.values() if isinstance(container, dict) else container
    if not isinstance(container, set) and not ATOMS.issuperset(map(type, items)):
        items = [item if type(item) in ATOMS else copied(item) for item in items]
    return like(container, kind, zip(container, items, strict=True) if isinstance(container, dict) else items)


def differs(value: Any, was: Any) -> bool:
    try:
        return bool(value != was)
    except ValueError:  # it is, or holds, an array or a data frame, whose comparison has no one answer
        return not (hasattr(value, "equals") and value.equals(was))
