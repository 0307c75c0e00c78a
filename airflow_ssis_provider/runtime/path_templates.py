"""Renders a path's template so that what the author wrote can be told from what came from data."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NoReturn

import jinja2
from airflow.sdk import DAG

from airflow_ssis_provider.engine.built_path import BuiltPath
from airflow_ssis_provider.engine.view import Variables, pieces_of
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.expressions.pieces import Piece

_MARK = "\0"  # stands where each {{ }} was; no path can hold it


class _Null(jinja2.Undefined):
    """None, for a template that may test for it or give it a default, but must not spell it."""

    def __str__(self) -> NoReturn:
        name = f"{self._undefined_name!r}" if self._undefined_name else "a value"
        raise StepError(f"{name} is NULL, which cannot be part of a path; give it a default, or leave the item out")

    __repr__ = __str__

    def __eq__(self, other: object) -> bool:
        return other is None or isinstance(other, _Null)

    def __hash__(self) -> int:
        return hash(None)


class PathTemplates:
    def __init__(self, dag: DAG) -> None:
        environment: Any = dag.get_template_env(force_sandboxed=True).overlay(finalize=self._output, optimized=False)
        for name in ("getattr", "getitem", "call"):
            setattr(environment, name, self._watching(getattr(environment, name)))
        environment.tests = environment.tests | {"none": lambda value: value is None or isinstance(value, _Null)}
        self._compile = lru_cache(256)(environment.from_string)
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
            return _Null(name=name if isinstance(name, str) else None) if value is None else value

        return watched

    @jinja2.pass_context  # or Jinja would call this for a constant while it compiles
    def _output(self, context: Any, value: Any) -> str:
        text = str(_Null() if value is None else value)
        sources = tuple(piece.text for each in self._read.values() for piece in each if piece.is_data)
        self._outputs.append(self._read[text] if value is self._held else [Piece(text, True, sources)])
        self._read, self._held = {}, None
        return _MARK
