"""Tells a bad item, which a loop may tolerate, from a fault that the next item would meet as well."""

from __future__ import annotations

import errno
import traceback
from collections.abc import Iterator

from airflow_ssis_provider.exceptions import DefinitionError, StepError, UnknownNameError
from airflow_ssis_provider.sql.dialects import dialect_of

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


def is_fatal(error: BaseException) -> bool:
    return any(map(_is_fatal, _causes(error)))


def is_wrong_sql(error: BaseException) -> bool:
    return any(dialect_of(cause).is_wrong_sql(cause) for cause in _causes(error))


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
