"""Gives any value the shape of JSON. XCom, JavaScript and the command line differ only in how they spell the leaves."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any

_SCALARS = frozenset({str, int, bool, type(None)})


def is_array(value: Any) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray | memoryview)


def with_leaves(value: Any, leaf: Callable[[Any], Any], whole: type | tuple[()] = ()) -> Any:
    """:param whole: a class of container that ``leaf`` takes in one piece"""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, Mapping):
        return {str(key): with_leaves(item, leaf, whole) for key, item in value.items()}
    if (is_array(value) or isinstance(value, Set)) and not isinstance(value, whole):
        return [with_leaves(item, leaf, whole) for item in value]
    return leaf(value)
