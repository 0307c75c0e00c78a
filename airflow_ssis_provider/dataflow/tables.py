"""Finds a table by the name that a flow gives it, and asks the database about its columns."""

from __future__ import annotations

import re
from typing import NamedTuple

from airflow_ssis_provider.exceptions import DefinitionError
from airflow_ssis_provider.sql.session import Rows, Session
from airflow_ssis_provider.sql.tokens import Dialect

_PART = r"""\[(?:[^\]]|\]\])+\]|"(?:[^"]|"")+"|`(?:[^`]|``)+`|[^.\[\]"`]*"""
_NAME = re.compile(rf"\s*({_PART})\s*(\.|\Z)")
_DEFAULT_SCHEMA = "dbo"


class Table(NamedTuple):
    """
    :param sql: the name as this database takes it
    :param takes_copy: PostgreSQL's COPY has the effect that INSERT would
    """

    sql: str
    takes_copy: bool = False


def find_table(session: Session, written: object) -> Table:
    """Take a name in any dialect's quotes. Outside SQL Server, dbo stands for the default schema."""
    parts = _parts(str(written or ""))
    names = [name for name, _ in parts]
    if session.dialect is Dialect.MSSQL:
        return Table(".".join(name and session.quote(name) for name in names))
    if session.dialect is Dialect.OTHER:
        return Table(
            ".".join(name if not quoted and name.isidentifier() else session.quote(name) for name, quoted in parts)
        )
    start = len(names) - 1 if len(names) == 2 and names[0].lower() == _DEFAULT_SCHEMA else 0
    if session.dialect is not Dialect.POSTGRES:
        return Table(session.quote(*names[start:]))
    spellings = [[name if quoted else name.lower() for name, quoted in parts], names, [name.lower() for name in names]]
    candidates = list(dict.fromkeys(session.quote(*each[skip:]) for skip in (0, start) for each in spellings))
    found = session.query(
        "SELECT oid::regclass::text, relkind IN ('r', 'p') AND NOT relrowsecurity AND NOT relhasrules FROM pg_class "
        f"WHERE oid = coalesce({', '.join(['to_regclass(?)'] * len(candidates))})",
        candidates,
    )
    return Table(*found[0]) if found else Table(candidates[0])


def _parts(written: str) -> list[tuple[str, bool]]:
    """Split a name at its dots, and say of each part whether it was quoted."""
    parts, place = [], 0
    while found := _NAME.match(written, place):
        part, place = found[1].strip(), found.end()
        quoted = part.startswith(("[", '"', "`"))
        parts.append((part[1:-1].replace(part[-1] * 2, part[-1]) if quoted else part, quoted))
        if not found[2] and part:
            return parts
        if not found[2]:
            break
    raise DefinitionError(f"{written!r} is not the name of a table")


def column_types(session: Session, source: str) -> dict[str, object]:
    """Give the driver's code for the type of each column."""
    found: dict[str, object] = {}

    def read(rows: Rows) -> None:
        found.update((name, column[1]) for name, column in zip(rows.columns, rows.description, strict=True))

    session.execute(f"SELECT * FROM {source} WHERE 1 = 0", (), read)
    return found


def columns_with_defaults(session: Session, table: Table) -> set[str]:
    if session.dialect is Dialect.SQLITE:
        *schema, name = (part for part, _ in _parts(table.sql))
        rows = session.query(f"PRAGMA {session.quote(*schema, 'table_info')}({session.quote(name)})")
        return {row[1] for row in rows if row[4] is not None}
    if session.dialect is Dialect.MYSQL:
        return {row[0] for row in session.query(f"SHOW COLUMNS FROM {table.sql}") if row[4] is not None}
    if session.dialect is Dialect.POSTGRES:
        sql = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(?) AND atthasdef"
        return {name for (name,) in session.query(sql, [table.sql])}
    return _on_sql_server(session, table, "default_object_id <> 0")


def identity_columns(session: Session, table: Table) -> set[str]:
    return _on_sql_server(session, table, "is_identity = 1")


def _on_sql_server(session: Session, table: Table, condition: str) -> set[str]:
    if session.dialect is not Dialect.MSSQL:
        return set()
    parts = [name for name, _ in _parts(table.sql)]
    temporary = parts[-1].startswith("#")
    catalog = session.quote(*(["tempdb"] if temporary else parts[-3:-2]), "sys", "columns")
    sql = f"SELECT name FROM {catalog} WHERE object_id = OBJECT_ID(?) AND {condition}"
    return {name for (name,) in session.query(sql, [f"tempdb..[{parts[-1]}]" if temporary else table.sql])}
