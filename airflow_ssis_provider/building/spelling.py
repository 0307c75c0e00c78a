"""Refuses a keyword that a group or an operator does not have, before Airflow blames one of the tasks that it makes."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from functools import cache
from typing import Any

from airflow.sdk import BaseOperator, TaskGroup

from airflow_ssis_provider.building.keywords import TaskGroupKeywords
from airflow_ssis_provider.building.settings import LoopSettings
from airflow_ssis_provider.exceptions import DefinitionError

_INTERNAL = ("self", "control", "action", "ssis_settings")


def check_keywords(kind: Any, name: Any, given: Mapping[str, Any]) -> None:
    """:param kind: a class with ``keywords``, the TypedDict of the settings that it takes"""
    if not _is_ours(kind.__init__):
        return  # a subclass may take anything from its **kwargs
    own, known = _keywords(kind)
    for keyword in given:
        if keyword not in known and not keyword.startswith("_airflow"):
            title = kind.__name__ + (f" {name!r}" if isinstance(name, str) else "")
            raise DefinitionError(f"{title} has no keyword {keyword!r}; {_way_out(kind, keyword, own, known)}")


def _way_out(kind: Any, keyword: str, own: list[str], known: set[str]) -> str:
    from difflib import get_close_matches

    if issubclass(kind, TaskGroup) and keyword in ("body", "task_id"):
        return "it is a group, so give it a name as its first argument, and write its steps in a with block"
    if keyword in LoopSettings.__annotations__:
        return f"give that to a {'container' if keyword in ('max_error_count', 'retain_connection') else 'loop'}"
    for names, cutoff in ((known, 0.75), ([*own, *kind.keywords.__annotations__], 0.6)):
        if near := get_close_matches(keyword, set(names).difference(_INTERNAL), 1, cutoff):
            return f"did you mean {near[0]!r}?"
    return f"its own are {', '.join([*own, *kind.keywords.__annotations__])}"


@cache
def _keywords(kind: Any) -> tuple[list[str], set[str]]:
    """Give those of its own constructor, and all that it takes."""
    known = {name for base in kind.__mro__ if _is_ours(base.__init__) for name in _parameters(base)}
    known |= {*kind.keywords.__annotations__, *_parameters(BaseOperator)}
    if issubclass(kind, TaskGroup):
        known = known - {"task_id", "task_group"} | TaskGroupKeywords.__annotations__.keys()
    return [name for name in _parameters(kind) if name not in (*_INTERNAL, "group_id")], known


def _parameters(kind: Any) -> tuple[str, ...]:
    code = inspect.unwrap(kind.__init__).__code__
    return tuple(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])


def _is_ours(function: Any) -> bool:
    return getattr(function, "__module__", "").startswith("airflow_ssis_provider.")
