"""Every error that this package raises."""

from __future__ import annotations

_EXCERPT = 60


class SsisError(Exception):
    """The root of this package's errors."""


class DefinitionError(SsisError):
    """A DAG or an imported file is wrong in a way that is known before it runs."""


class UnsupportedError(DefinitionError):
    """The definition is valid where it came from, but cannot be run here."""


class RunError(SsisError):
    """Work failed while it ran."""


class StepError(RunError):
    """
    A failure with more to say than its message.

    :param detail: what was attempted, such as the SQL as sent
    :param permanent: trying again would not help
    :param fatal: it is no fault of the item, so no loop tolerates it
    """

    def __init__(self, message: str, *, detail: str = "", permanent: bool = False, fatal: bool = False) -> None:
        super().__init__(message)
        self.detail = detail
        self.permanent = permanent
        self.fatal = fatal


class LimitError(StepError):
    """A loop has reached one of its limits between two iterations, so it cannot go on until that is raised."""


class WrongSqlError(StepError):
    """The SQL names what the database lacks, and this was seen before the database could say so."""


class NullTemplateError(StepError):
    """:param alone: the template has nothing but that value"""

    def __init__(self, alone: bool = False) -> None:
        super().__init__(
            "a template would write NULL as the word None; say what stands in for it, as in {{ ssis.name or '' }}, "
            "or pass the variable itself as a parameter"
        )
        self.alone = alone


class ExpressionError(SsisError):
    """
    An expression cannot be parsed, type-checked or evaluated.

    :param message: what was expected and what was found
    :param text: the expression
    :param position: the offset in ``text`` to point at
    :param where: whose expression it is, such as ``ForLoop 'weeks', condition``
    """

    def __init__(self, message: str, text: str = "", position: int | None = None, where: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.text = text
        self.position = position
        self.where = where

    def __str__(self) -> str:
        headline = f"{self.where}: {self.message}" if self.where else self.message
        if not self.text:
            return headline
        position = self.position or 0
        start = max(self.text.rfind("\n", 0, position) + 1, position - _EXCERPT)
        line = self.text[start : position + _EXCERPT].partition("\n")[0].replace("\t", " ").rstrip()
        caret = "" if self.position is None else f"\n    {' ' * (position - start)}^"
        return f"{headline}\n    {line}{caret}"


class UnknownNameError(ExpressionError):
    """No variable or column has this name."""
