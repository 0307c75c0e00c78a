"""Tells a bad item, which a loop may tolerate, from a fault that the next item would meet as well."""

from __future__ import annotations

import errno
import re
import traceback
from collections.abc import Iterator
from datetime import date
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.notes import WORKED
from airflow_ssis_provider.exceptions import DefinitionError, StepError, UnknownNameError, WrongSqlError
from airflow_ssis_provider.model.nodes import Loop
from airflow_ssis_provider.sql.dialects import dialect_of

if TYPE_CHECKING:
    from airflow_ssis_provider.engine.run import Run

# By name, as none of these libraries need be installed: requests, httpx, botocore, Jinja and others.
_FATAL_CLASSES = frozenset(
    {
        *("ConnectionError", "ConnectError", "ConnectTimeout", "gaierror", "NoCredentialsError"),
        *("SMTPServerDisconnected", "SMTPConnectError", "SMTPAuthenticationError", "NoValidConnectionsError"),
        *("NameError", "ImportError", "TemplateSyntaxError", "TemplateNotFound"),
    }
)
_FATAL_TEXTS = (
    ("AirflowNotFoundException", "conn_id"),
    ("AirflowRuntimeError", "VARIABLE_NOT_FOUND"),
    ("AirflowException", "exit code 127"),  # BashOperator's shell has not found a program
    ("UndefinedError", "is undefined"),
    ("ValueError", "No filesystem registered"),
    ("ValueError", "Unsupported filesystem"),
)
_FATAL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.ENETUNREACH, errno.EHOSTUNREACH, errno.ESTALE)
_MISSING_NAME = re.compile(
    r"""(?:no such \w+: |with name |(?:relation|table|column|schema|name) ["'](?![^"]*" does not have))"""
    r"""((?:(?! does not exist)[^"'\n])+)""",
    re.I,
)
_WORD = re.compile(r"\d+|[^\W\d_]+")
_DISTINCT = 4  # a shorter word could be found by chance inside a longer one


def is_fatal(error: BaseException, run: Run, ctx: CompileContext) -> bool:
    if not (ctx.loop or isinstance(ctx.node, Loop)):
        return False
    causes = list(_causes(error))
    if any(map(_is_fatal, causes)):
        return True
    wrong_sql = next((cause for cause in causes if _is_wrong_sql(cause)), None)
    drops = isinstance(error, StepError) and error.detail.lstrip().lower().startswith("drop ")
    if wrong_sql is None or drops or ctx.node.force_result:
        return False
    # SQL that varies is taken for a mistake too, unless something points to the item.
    return bool(ctx.fixed_sql) or not (_names_item(wrong_sql, run) or WORKED.pop(run, ctx))


def forbids_retry(error: BaseException) -> bool:
    return any(type(cause).__name__ == "AirflowFailException" for cause in _causes(error))


def _is_wrong_sql(error: BaseException) -> bool:
    return isinstance(error, WrongSqlError) or dialect_of(error).is_wrong_sql(error)


def _names_item(error: BaseException, run: Run) -> bool:
    """Whether the name that the database does not know is made from a variable that a loop sets."""
    if not (missing := _MISSING_NAME.search(str(error).partition("\n")[0])):
        return False
    name = missing[1].casefold()
    keys = {key for loop, _ in run.loops for key in loop.ctx.control_keys | loop.ctx.writes}
    values = [run.values.get(key) for key in keys]
    texts = [
        PureWindowsPath(str(part).casefold()).name  # the folder is the same for every file
        for value in values
        for part in (value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else [value])
        if isinstance(part, str | int | date)
    ]
    words = {word for text in texts for word in _WORD.findall(text)}
    return any(word in (name if len(word) >= _DISTINCT else _WORD.findall(name)) for word in words)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _is_wrong_call(error: TypeError) -> bool:
    """Whether Airflow or the engine could not call a user's function at all."""
    callers = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    ours = bool(callers) and callers[-1].startswith(("airflow.", "airflow_ssis_provider."))
    return ours and "() missing " in str(error)


def _is_fatal(error: BaseException) -> bool:
    if isinstance(error, StepError):
        return error.fatal
    names = {kind.__name__ for kind in type(error).__mro__}
    if isinstance(error, DefinitionError | UnknownNameError) or names & _FATAL_CLASSES:
        return True
    if isinstance(error, TypeError):
        return _is_wrong_call(error)
    if isinstance(error, OSError):
        return error.errno in _FATAL_ERRNOS
    if names & {"DatabaseError", "InterfaceError"}:
        return dialect_of(error).is_outage(error)
    return any(name in names and text in str(error) for name, text in _FATAL_TEXTS)
