"""The pieces that error messages are made of."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

from airflow_ssis_provider.exceptions import ExpressionError

_LONGEST_SHOWN = 60


class TruncationError(ExpressionError):
    """A value is too long for its type, or has a character that the type's code page lacks."""


@dataclass(frozen=True, slots=True)
class ErrorLocation:
    """A place in an expression. Casts, operators and functions know none, so their errors are placed afterwards."""

    text: str
    position: int

    def error(self, message: str) -> ExpressionError:
        return ExpressionError(message, self.text, self.position)

    def __enter__(self) -> None:
        """Errors from the block that have no place get this one."""

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, ExpressionError):
            raise self.place(error) from None

    def place(self, error: ExpressionError) -> ExpressionError:
        if error.text:
            return error
        return type(error)(error.message, self.text, self.position, error.where)


def show(value: object) -> str:
    """Name a value in a message: whole and unescaped, or not at all, so that a log's secret masking still matches."""
    if isinstance(value, str):
        return f'"{value}"' if len(value) <= _LONGEST_SHOWN else f"a text of {len(value):,} characters"
    if isinstance(value, int | float | Decimal):
        text = str(Decimal(value) if type(value) is int else value)
        return text if len(text) <= _LONGEST_SHOWN else "a very long number"
    return f"a value of type {type(value).__name__}"


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A clause that offers the nearest choice, whatever its letter case or namespace; empty if none is near."""
    from difflib import get_close_matches

    def bare(qualified: str) -> str:
        return qualified.rpartition("::")[2].lower()

    by_bare_name = {bare(choice): choice for choice in sorted(choices)}
    nearest = get_close_matches(bare(name)[:200], by_bare_name, n=1)
    return f"; did you mean {by_bare_name[nearest[0]]}?" if nearest else ""
