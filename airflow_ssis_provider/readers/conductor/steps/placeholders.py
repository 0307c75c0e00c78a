"""Puts values in place of ``${...}`` in a task's inputs. A value that has been put in is never looked at again."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeVar

from airflow_ssis_provider.exceptions import ExpressionError
from airflow_ssis_provider.readers.conductor.steps.paths import JsonPath, parse_path

C = TypeVar("C")
Reader = Callable[[JsonPath], Callable[[C], Any]]  # gives the function that reads a path

MAX_NESTING = 20
_BRACE = re.compile(r"\$\$\{|\$\{|[{}]")


@dataclass(frozen=True)
class _Placeholder:
    parts: list[str | _Placeholder]

    @property
    def path(self) -> JsonPath | None:
        """The path, unless another placeholder gives a part of it."""
        texts = [part for part in self.parts if isinstance(part, str)]
        return parse_path("".join(texts)) if len(texts) == len(self.parts) else None


def _split(text: str) -> list[str | _Placeholder]:
    """Cut text at its placeholders. A ``${`` that is never closed is plain text."""
    if "${" not in text:
        return [text]
    marks = list(_BRACE.finditer(text))
    opened: list[re.Match[str]] = []
    bounds = set()
    for mark in marks:
        if mark[0] != "}":
            opened.append(mark)
        elif opened and (start := opened.pop())[0] == "${":
            bounds |= {start.start(), mark.start()}
    levels: list[list[str | _Placeholder]] = [[]]
    position = 0
    for mark in marks:
        levels[-1].append(text[position : mark.start()])
        position = mark.end()
        if mark.start() not in bounds:
            levels[-1].append(mark[0].replace("$$", "$"))
        elif mark[0] == "}":
            parts = levels.pop()
            levels[-1].append(_Placeholder(parts))
        elif len(levels) > MAX_NESTING:
            raise ExpressionError(f"placeholders nest more than {MAX_NESTING} deep", text, mark.start())
        else:
            levels.append([])
    return [part for part in (*levels[0], text[position:]) if part != ""]


def paths_in(value: Any) -> Iterator[JsonPath]:
    """Yield the paths that a value reads. Of a path that holds a placeholder, only the start is known."""
    if isinstance(value, str):
        yield from _paths(_split(value))
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from paths_in(item)


def _paths(parts: list[str | _Placeholder]) -> Iterator[JsonPath]:
    for part in parts:
        if isinstance(part, _Placeholder):
            yield part.path or JsonPath("", parse_path(f"{part.parts[0]}(").keys, "")  # "(" drops a half-written name
            yield from _paths(part.parts)


def compile_template(value: Any, reader: Reader[C]) -> Callable[[C], Any]:
    """Return a function that gives the value with its placeholders filled. The parts that have none are not copied."""
    return _compile(value, reader) or (lambda context: value)


def compile_pieces(text: str, reader: Reader[C]) -> list[str | Callable[[C], Any]]:
    """Cut text into its written parts, and the function that reads each placeholder between them."""
    return [part if isinstance(part, str) else _read(part, reader) for part in _split(text)]


def _compile(value: Any, reader: Reader[C]) -> Callable[[C], Any] | None:
    if isinstance(value, str) and "${" in value:
        parts = _split(value)
        if len(parts) == 1 and isinstance(parts[0], _Placeholder):
            return _read(parts[0], reader)
        return _joined(parts, reader)
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    changing = [(key, fill) for key, item in items if (fill := _compile(item, reader))]

    def filled(context: C) -> Any:
        result = value.copy()
        for key, fill in changing:
            result[key] = fill(context)
        return result

    return filled if changing else None


def _joined(parts: list[str | _Placeholder], reader: Reader[C]) -> Callable[[C], str]:
    pieces = [part if isinstance(part, str) else _read(part, reader) for part in parts]
    return lambda context: "".join([p if isinstance(p, str) else java_text(p(context)) for p in pieces])


def _read(placeholder: _Placeholder, reader: Reader[C]) -> Callable[[C], Any]:
    def bind(path: JsonPath) -> Callable[[C], Any]:
        return reader(path) if path.text.strip() else lambda context: ""

    if path := placeholder.path:
        return bind(path)
    text = _joined(placeholder.parts, reader)
    return lambda context: bind(parse_path(text(context)))(context)


def java_text(value: Any) -> str:
    """Write a value as Java's ``toString`` does."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, list):
        return f"[{', '.join(map(java_text, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}={java_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, float) and value and math.isfinite(value) and not 1e-3 <= abs(value) < 1e7:
        digits, _, exponent = f"{Decimal(repr(value)).normalize():E}".partition("E")
        return f"{digits if '.' in digits else digits + '.0'}E{int(exponent)}"
    return str(value)
