"""Tells a bad item, which a loop may tolerate, from a fault that the next item would meet as well."""

from __future__ import annotations

import errno
import re
from collections.abc import Iterator

from airflow_ssis_provider.exceptions import DefinitionError, StepError, UnknownNameError

# By name, as none of these libraries need be installed: requests, httpx, botocore, Jinja and others.
_FATAL_CLASSES = frozenset(
    {
        *("ConnectionError", "ConnectError", "ConnectTimeout", "gaierror", "NoCredentialsError"),
        *("SMTPServerDisconnected", "SMTPConnectError", "SMTPAuthenticationError", "NoValidConnectionsError"),
        *("NameError", "ImportError", "TemplateSyntaxError", "TemplateNotFound"),
    }
)
_FATAL_TEXTS = {"AirflowNotFoundException": "conn_id", "UndefinedError": "is undefined"}
_FATAL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.ENETUNREACH, errno.EHOSTUNREACH, errno.ESTALE)
# The server is gone, full, read-only, or will not have us. First as SQLSTATE, then in MySQL's and SQL Server's numbers.
_OUTAGE_STATE = re.compile(r"08...|28...|53[13]00|57P0.|58...|25006")
_OUTAGE_NUMBERS = {
    **dict.fromkeys(
        ("MySQLdb", "pymysql", "mysql"), (1040, 1045, 1053, 1114, 1290, 1927, 2002, 2003, 2005, 2006, 2013)
    ),
    "pymssql": (1105, 9002, 18456, 20002, 20004, 20006, 20009, 20017, 20047),
}
_OUTAGE_TEXT = re.compile("database is locked|disk is full|unable to open database|readonly database|disk I/O error")
# The SQL itself is wrong: its syntax, or a name in it.
_WRONG_STATES = ("42601", "42P01", "42703", "42883", "3F000", "42S02", "42S22")
_WRONG_NUMBERS = {
    **dict.fromkeys(("MySQLdb", "pymysql", "mysql"), (1054, 1064, 1136, 1142, 1146, 1305)),
    "pymssql": (102, 156, 207, 208, 213, 229, 2812),
}
_WRONG_TEXT = re.compile(r"no such (?:table|column|function)|syntax error|has no column|values were supplied")


def is_fatal(error: BaseException) -> bool:
    return any(map(_is_fatal, _causes(error)))


def is_wrong_sql(error: BaseException) -> bool:
    return any(map(_is_wrong_sql, _causes(error)))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _is_fatal(error: BaseException) -> bool:
    if isinstance(error, StepError):
        return error.fatal
    names = {kind.__name__ for kind in type(error).__mro__}
    if isinstance(error, DefinitionError | UnknownNameError) or names & _FATAL_CLASSES:
        return True
    if isinstance(error, OSError):
        return error.errno in _FATAL_ERRNOS
    if names & {"DatabaseError", "InterfaceError"}:
        return _is_outage(error, "OperationalError" in names)
    return any(name in names and text in str(error) for name, text in _FATAL_TEXTS.items())


def _is_outage(error: BaseException, operational: bool) -> bool:
    driver, code = _code(error)
    if driver == "sqlite3":
        return bool(_OUTAGE_TEXT.search(str(error)))
    if driver.startswith("psycopg") and code is None:
        return operational  # no server has answered
    return (
        bool(_OUTAGE_STATE.fullmatch(str(code))) if isinstance(code, str) else code in _OUTAGE_NUMBERS.get(driver, ())
    )


def _is_wrong_sql(error: BaseException) -> bool:
    driver, code = _code(error)
    if driver == "sqlite3":
        return bool(_WRONG_TEXT.search(str(error)))
    if (report := getattr(error, "diag", None)) is not None:
        # Without a position, or with a context, PostgreSQL met the name in a value or in a routine's own SQL.
        denied = code == "42501" and "permission denied" in str(error)
        return not report.context and (denied or (code in _WRONG_STATES and bool(report.statement_position)))
    return code in _WRONG_STATES or code in _WRONG_NUMBERS.get(driver, ())


def _code(error: BaseException) -> tuple[str, object]:
    """Give the driver's name, and its SQLSTATE or number for the error."""
    driver = type(error).__module__.partition(".")[0]
    if driver.startswith("psycopg"):
        return driver, getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
    first = next(iter(error.args), None)
    return driver, first[0] if isinstance(first, tuple) and first else first
