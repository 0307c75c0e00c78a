"""Reading the kinds of setting that several steps share."""

from __future__ import annotations

import codecs
import math
import re
from collections.abc import Callable, Collection
from datetime import date, datetime, timedelta
from typing import Any

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.model.settings import Expr, Template


def invalid(message: str) -> StepError:
    return StepError(message, permanent=True)


def is_computed(value: Any) -> bool:
    return isinstance(value, Expr | Template)


def shown(value: Any) -> str:
    """Describe a setting in a loop's summary, the same way each time that the DAG is parsed."""
    if isinstance(value, Template):
        return value.value if isinstance(value.value, str) else "a computed value"
    return value.text if isinstance(value, Expr) else str(value)


def check_now(ctx: CompileContext, read: Callable[..., Any], *values: Any) -> None:
    """Try ``read`` on settings that are written out, so that its complaint comes when the DAG is parsed."""
    if not any(map(is_computed, values)):
        try:
            read(*values)
        except StepError as error:
            raise ctx.refuse(str(error)) from None


def only_one(ctx: CompileContext, settings: Any, *names: str, required: bool = True) -> None:
    given = [name for name in names if getattr(settings, name) is not None]
    if len(given) > 1:
        raise ctx.refuse(f"give only one of {' and '.join(given)}")
    if required and not given:
        raise ctx.refuse(f"give one of {', '.join(names)}")


def variable_name(ctx: CompileContext, name: Any, part: str) -> str:
    if not isinstance(name, str):
        raise ctx.refuse(f"{part} must be the name of a variable, written out")
    return name


def text_reader(ctx: CompileContext, name: Any, part: str) -> Callable[[Run], str] | None:
    """Return a function that gives a variable's value as text, or None if no variable is named."""
    if name is None:
        return None
    read = ctx.reader(variable_name(ctx, name, part))
    return lambda run: as_text(read(run.values), f"variable {name!r}")


def as_text(value: Any, what: str) -> str:
    if value is None or isinstance(value, bytes) or (isinstance(value, Collection) and not isinstance(value, str)):
        raise invalid(f"{what} must be text or a number, not {'None' if value is None else type(value).__name__}")
    if is_computed(value):
        raise invalid(f"{what} cannot be an Expr inside a list or dict; use a template, such as '{{{{ ssis.name }}}}'")
    return str(value)


def choice(part: str, *names: str, numbered: bool = False) -> Callable[[Any], str]:
    """
    Return a function that finds which of ``names`` a value means: ``CopyFile`` means ``copy_file``.

    :param numbered: accept a name's position too, which is what a property expression gives in SSIS
    """
    known = {name.replace("_", ""): name for name in names}
    known |= {str(place): name for place, name in enumerate(names) if numbered}

    def read(value: Any) -> str:
        if found := known.get(re.sub(r"[_ ]", "", str(value).lower())):
            return found
        raise invalid(f"{part} must be one of {', '.join(names)}, not {value!r}")

    return read


def seconds(value: Any, part: str) -> float:
    try:
        length = value.total_seconds() if isinstance(value, timedelta) else float(value)
    except (TypeError, ValueError):
        length = math.nan
    if not 0 <= length < math.inf:
        raise invalid(f"{part} must be a timedelta or a number of seconds, 0 or more, not {value!r}")
    return length


def moment(value: Any, part: str) -> date:
    """Return a date, or a datetime if the value has a time of day."""
    if isinstance(value, date):
        return value
    for kind in (date, datetime):
        try:
            return kind.fromisoformat(str(value).strip())
        except ValueError:
            continue
    raise invalid(f"{part} must be a date, or ISO text such as 2026-01-31 or 2026-01-31T18:00, not {value!r}")


def unicode_encoding(data: bytes) -> str:
    """That of a file for which none is given: UTF-16 if its byte order mark says so, and otherwise UTF-8."""
    return "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def known_encoding(name: Any) -> str:
    try:
        return codecs.lookup(name).name
    except (LookupError, TypeError):
        raise invalid(f"encoding {name!r} is not one that Python knows, such as utf-8, utf-16 or cp1252") from None
