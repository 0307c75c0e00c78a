"""
Chooses the part of ``$`` to send to the engine, so that a run does not pay for data that it never touches.

The engine cannot call back into Python while its time limit is set. So a large dict is sent with only the keys that
the script's text mentions, and a large list with only its length. A script that reaches for more is stopped, and run
again with more; it has no effects, so nobody can tell.
"""

from __future__ import annotations

import datetime as dt
import math
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence, Set
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

from airflow_ssis_provider.expressions.json_shape import is_array, with_leaves
from airflow_ssis_provider.expressions.verbatim import unwrapped

KeyPath = tuple[str, ...]

# A container of up to this many values, at any depth, is cheaper to send than to stand in for.
_SMALL = 48
_CHARACTERS_PER_VALUE = 200
# A script that asks for more than this is walking the container, or the whole input.
_KEYS_PER_CONTAINER = 3
_RERUNS = 8
_ABSENT = object()


class Projection:
    """What one run has been found to need from ``$``."""

    def __init__(self, bindings: Mapping[str, Any], words: Set[str]) -> None:
        self._bindings = bindings
        self._words = words
        self._asked: dict[KeyPath, set[str]] = {}
        self._whole: set[KeyPath] = set()
        self._reruns = 0
        # Path, length if it is a list, and the keys asked for, of each container that build() left incomplete.
        self.partial: list[tuple[KeyPath, int | None, list[str]]] = []

    def build(self) -> Any:
        self.partial = []
        return self._project(self._bindings, ())

    def widen(self, container: int, key: str | None) -> None:
        """Note that the script wanted one key of an incomplete container, or with None, all of it."""
        path = self.partial[container][0]
        asked = self._asked.setdefault(path, set())
        self._reruns += 1
        if self._reruns > _RERUNS:
            self._whole.add(path[:1] if self._reruns <= 2 * _RERUNS else ())
        elif key is None or len(asked) >= _KEYS_PER_CONTAINER:
            self._whole.add(path)
        else:
            asked.add(key)

    def _project(self, value: Any, path: KeyPath) -> Any:
        is_list = is_array(value)
        if not (is_list or isinstance(value, Mapping)) or path in self._whole or (path and _is_small(value)):
            return with_leaves(value, _js_value)
        asked = self._asked.get(path, set())
        found = {
            key: value[int(key)] if is_list else _entry(value, key)
            for key in (asked if is_list else asked | self._words)
        }
        loaded = {key: self._project(item, (*path, key)) for key, item in found.items() if item is not _ABSENT}
        self.partial.append((path, len(value) if is_list else None, list(asked)))
        return loaded


def _entry(mapping: Mapping[Any, Any], key: str) -> Any:
    if key in mapping:
        return mapping[key]
    return mapping.get(int(key), _ABSENT) if len(key) < 20 and key.removeprefix("-").isdecimal() else _ABSENT


def _is_small(container: Any) -> bool:
    budget, pending = _SMALL, [container]
    while pending and budget >= 0:
        value = pending.pop()
        if isinstance(value, str | bytes):
            budget -= len(value) // _CHARACTERS_PER_VALUE
        elif isinstance(value, Mapping | Sequence):
            budget -= len(value)
            if budget >= 0:
                pending.extend(value.values() if isinstance(value, Mapping) else value)
    return budget >= 0


def _js_value(value: Any) -> Any:
    value = unwrapped(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Real | Decimal):
        whole = isinstance(value, Integral) or (isinstance(value, Decimal) and value.as_tuple().exponent == 0)
        return int(value) if whole else float(value) if math.isfinite(value) else None  # type: ignore[arg-type]
    if isinstance(value, dt.date | dt.time):
        return value.isoformat()
    if isinstance(value, bytes | bytearray | memoryview):
        return b64encode(value).decode()
    return with_leaves(value.tolist(), _js_value) if hasattr(value, "tolist") else str(value)


def changes(before: Any, after: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Each path at which ``after`` has a new or different value."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key, value in after.items():
            yield from changes(before.get(key, _ABSENT), value, (*path, key))
    elif before != after or isinstance(before, bool) != isinstance(after, bool):
        yield path, after
