"""Jinja environments that tell what the author wrote from what came from data."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import jinja2

from airflow_ssis_provider.engine.built_path import BuiltPath
from airflow_ssis_provider.engine.view import Variables, pieces_of
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.expressions.pieces import Piece

_MARK = "\0"  # stands where each {{ }} was; no path can hold it


def environment_for(environment: Any, is_constant: Callable[[Any], bool], *, refuses_any_null: bool = True) -> Any:
    """
    Make a DAG's environment compile each template once.

    :param is_constant: whether an object is the same for every item, so that a name which it lacks is a mistake
    """

    class Undefined(environment.undefined):  # type: ignore[misc]
        def __init__(self, hint: str | None = None, obj: Any = jinja2.utils.missing, name: Any = None, **more: Any):
            super().__init__(hint or (f"{name!r} is undefined" if is_constant(obj) else None), obj, name, **more)

    environment.refuses_any_null = refuses_any_null
    return _overlay(environment, undefined=Undefined)


def _overlay(environment: Any, **changes: Any) -> Any:
    changed = environment.overlay(**changes)
    changed.from_string = lru_cache(256)(type(changed).from_string.__get__(changed))
    return changed


class PathTemplates:
    def __init__(self, sandboxed: Any) -> None:
        environment = _overlay(sandboxed, finalize=self._output, optimized=False)
        for name in ("getattr", "getitem", "call"):
            setattr(environment, name, self._watching(getattr(environment, name)))
        self._compile = environment.from_string
        self._read: dict[str, list[Piece]] = {}  # the texts that have been looked up
        self._held: str | None = None  # the latest, unless a call gave it
        self._outputs: list[list[Piece]] = []

    def render(self, text: str, context: Mapping[str, Any]) -> BuiltPath:
        self._read, self._held, self._outputs = {}, None, []
        first, *written = self._compile(text).render(context).split(_MARK)
        if len(written) != len(self._outputs):
            raise StepError("a path's template cannot use blocks or macros that change its output", permanent=True)
        rest = (
            piece for output, after in zip(self._outputs, written, strict=True) for piece in (*output, Piece(after))
        )
        return BuiltPath([Piece(first), *rest])

    def _watching(self, look_up: Callable[..., Any]) -> Callable[..., Any]:
        def watched(holder: Any, name: Any, /, *args: Any, **kwargs: Any) -> Any:
            value = look_up(holder, name, *args, **kwargs)
            if isinstance(value, str):
                built = pieces_of(holder, name) if isinstance(holder, Variables) else None
                self._read[value] = built or [Piece(value, True)]
                self._held = None if callable(name) else value
            return value

        return watched

    @jinja2.pass_context  # or Jinja would call this for a constant while it compiles
    def _output(self, context: Any, value: Any) -> str:
        text = str(value)
        sources = tuple(piece.text for each in self._read.values() for piece in each if piece.is_data)
        self._outputs.append(self._read[text] if value is self._held else [Piece(text, True, sources)])
        self._read, self._held = {}, None
        return _MARK
