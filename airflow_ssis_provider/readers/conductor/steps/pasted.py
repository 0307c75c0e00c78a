"""
Keeps data from changing a script or a jq program.

Conductor pastes the value of a ``${...}`` into the code. So do we, but a value that would be read as anything but data
fails the task. A run that succeeds has therefore run the same text as Conductor.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import ExpressionError, StepError
from airflow_ssis_provider.readers.conductor.steps.placeholders import java_text
from airflow_ssis_provider.readers.conductor.steps.workflow import WorkflowState

# This compiles only inside a string or a comment, so the language's own parser can say where a placeholder is.
_NOT_CODE = "@("
# Each character that can end some kind of string or comment, with the text in which it does.
_ENDINGS = {mark: mark for mark in "'\"`\n\r\u2028\u2029"} | {"$": "${", "/": "*/"}


@dataclass(frozen=True)
class PastedScript:
    """
    :param name: the input that holds the script
    :param check_syntax: raises ExpressionError for a script that cannot be compiled
    """

    name: str
    text: str = field(repr=False)
    check_syntax: Callable[[str], Any]

    def prepare(self, state: WorkflowState) -> Callable[[Run], None]:
        pieces = state.pieces(self.text.strip())
        if len(pieces) == 1:
            return lambda run: None  # a placeholder that is the whole script is meant to give code
        texts = [piece if isinstance(piece, str) else "null" for piece in pieces]

        @cache
        def is_quoted_after(place: int, text: str) -> bool:
            try:
                self.check_syntax("".join([*texts[:place], text, _NOT_CODE, *texts[place + 1 :]]))
            except ExpressionError:
                return False
            return True

        def is_data(place: int, value: Any) -> bool:
            if not isinstance(value, str | list | dict):
                return True
            text = java_text(value)
            if is_quoted_after(place, ""):
                endings = (ending for mark, ending in _ENDINGS.items() if mark in text)
                return "\\" not in text and all(is_quoted_after(place, ending) for ending in endings)
            is_field_name = place > 0 and texts[place - 1].endswith(".") and text.isidentifier()
            return is_field_name or _is_literal(text, value)

        def check(run: Run) -> None:
            placeholders = ((place, read) for place, read in enumerate(pieces) if not isinstance(read, str))
            for number, (place, read) in enumerate(placeholders, 1):
                if not is_data(place, read(run)):
                    message = f"the value of placeholder {number} in {self.name} would be read as code"
                    raise StepError(f"{message}; give it to the task as an input, and read that", permanent=True)

        return check


def _is_literal(text: str, value: Any) -> bool:
    """Java writes the strings in a list without quotes, so ``["1, 2"]`` would come back as two numbers."""
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        return False
    return isinstance(value, str) or bool(parsed == value)
