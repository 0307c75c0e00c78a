"""A path that is made from data, which must stay where the path's author meant it to be."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Self

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.expressions.pieces import Piece

PATH = {"path": True}  # the metadata of a setting whose templates and expressions give a BuiltPath
_ODD_NAME = re.compile(r"(?<=[^:/\\])[/\\][\s.]*(?:[/\\]|$)")  # an empty one, or dots
_LONGEST = 4096
_SEPARATORS = ("/", "/\\")  # whether a backslash is one depends on the step


def may_stray(value: object) -> bool:
    """Whether this could be a path with an empty name or ``..`` in it, so that it matters who wrote which part."""
    return type(value) is str and len(value) <= _LONGEST and bool(_ODD_NAME.search(value))


class BuiltPath(str):
    """Making one refuses a value that climbs out of the folder before it. The first value may be any path."""

    _values: list[tuple[str, str, str]]  # each with the text before and after it

    def __new__(cls, pieces: Iterable[Piece]) -> Self:
        parts = list(pieces)
        path = super().__new__(cls, "".join(piece.text for piece in parts))
        path._values = []
        for piece, end in zip(parts, accumulate(len(piece.text) for piece in parts), strict=True):
            before = path[: end - len(piece.text)]
            if piece.is_data:
                path._values.append((before, piece.text, path[end:]))
            if not before and _ODD_NAME.search(piece.text):
                # What a function has put where cannot be told, so each value that went into it counts as a name.
                inner = (text for text in piece.sources if not _is_start(text, piece.text))
                path._values += [("/", text, "") for text in inner]
        for before, value, depths in path._depths():
            if before and min(depths) < 0:
                raise path._refuse(f"the value {value!r} leads out of the folder before it")
        return path

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)

    def require_names(self) -> None:
        """For a folder that is about to go: without its own name, the path would be that of its parent."""
        for before, value, depths in self._depths():
            if not (depths[-1] if before else any(depths)):
                raise self._refuse(f"the value {value!r} leaves a folder's name empty")

    def require_no_separator(self, mark: str) -> None:
        """For a list of paths, to which a value within one of them must not add another."""
        for before, value, _ in self._values:
            if mark in value and before.rpartition(mark)[2].strip():
                raise self._refuse(f"the value {value!r} has a {mark} in it, which would start another path")

    def _depths(self) -> Iterator[tuple[str, str, list[int]]]:
        """Follow each value from the folder before it, with the text around it that belongs to the same names."""
        for before, value, after in self._values:
            for separators in _SEPARATORS:
                split = re.compile(f"[{re.escape(separators)}]").split
                head = "" if value.startswith(tuple(separators)) else split(before)[-1]
                names = split(head + value + split(after)[0])
                yield before, value, list(accumulate({"": 0, ".": 0, "..": -1}.get(n.strip(), 1) for n in names))

    def _refuse(self, reason: str) -> StepError:
        return StepError(f"the path {self} is refused: {reason}; correct the data, or leave it out", permanent=True)


def _is_start(source: str, made: str) -> bool:
    """Every absolute path starts with a slash, so a value with no name in it is never taken for the start."""
    return bool(source.strip("/\\. \t\r\n")) and (made.startswith(source) or source.startswith(made))
