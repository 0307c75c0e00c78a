"""Gives the number that SQL Server has for a database's error, for ``SqlException.Number``."""

from __future__ import annotations

from collections.abc import Mapping

from airflow_ssis_provider.sql.session import Session

# A script that reads either fails the step. The number for text that is too long depends on the server's version.
_UNKNOWN, _TOO_LONG = -1, -2
_LENGTH_CODES: Mapping[str, object] = {"PostgreSQL": "22001", "MySQL": 1406, "Oracle": 12899}
_NULL, _CONFLICT, _DUPLICATE_IN_INDEX, _DUPLICATE, _BY_ZERO = 515, 547, 2601, 2627, 8134
_BY_CODE: Mapping[str, Mapping[object, int]] = {
    "PostgreSQL": {"23502": _NULL, "23503": _CONFLICT, "23514": _CONFLICT, "23505": _DUPLICATE, "22012": _BY_ZERO},
    "MySQL": {1048: _NULL, 1062: _DUPLICATE, **dict.fromkeys((1451, 1452, 3819, 4025), _CONFLICT)},
    "Oracle": {1400: _NULL, 1407: _NULL, 1: _DUPLICATE, **dict.fromkeys((2290, 2291, 2292), _CONFLICT)},
}
# SQLite and DuckDB tell these apart by their words, which come before any value.
_BY_WORDS = {
    "not null constraint failed": _NULL,
    "check constraint failed": _CONFLICT,
    "foreign key constraint failed": _CONFLICT,
    "violates foreign key constraint": _CONFLICT,
    "unique constraint failed": _DUPLICATE,
    "duplicate key": _DUPLICATE,
    "primary key or unique constraint violat": _DUPLICATE,
}
_IS_CONSTRAINT = (
    "SELECT 1 FROM pg_constraint JOIN pg_class c ON c.oid = conindid JOIN pg_namespace n ON n.oid = relnamespace "
    "WHERE contype IN ('p', 'u') AND nspname = ? AND relname = ?"
)


def error_number(session: Session, error: BaseException, script: str) -> int:
    """:param script: its source, in which the numbers that it tests for can be seen"""
    dialect, code = session.dialect, session.dialect.error_code(error)
    if dialect.speaks_tsql:
        return code if isinstance(code, int) else _UNKNOWN
    if code is not None and code == _LENGTH_CODES.get(dialect.name):
        return _TOO_LONG
    if dialect.name in ("SQLite", "DuckDB"):
        text = str(error).lower().removeprefix("constraint error: ")
        number = next((number for words, number in _BY_WORDS.items() if text.startswith(words)), _UNKNOWN)
    else:
        number = _BY_CODE.get(dialect.name, {}).get(code, _UNKNOWN)
    if number == _CONFLICT and "tsql " in str(error):  # translation's check of a type's range
        return _UNKNOWN
    if number == _DUPLICATE and (report := getattr(error, "diag", None)):
        is_constraint = session.query(_IS_CONSTRAINT, [report.schema_name, report.constraint_name])
        return _DUPLICATE if is_constraint else _DUPLICATE_IN_INDEX
    if number == _DUPLICATE and str(_DUPLICATE_IN_INDEX) in script and str(_DUPLICATE) not in script:
        return _UNKNOWN  # this database does not say whether it was an index
    return number
