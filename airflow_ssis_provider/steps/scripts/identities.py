"""Finds a table's identity columns, which a bulk copy leaves to the database unless it has ``KeepIdentity``."""

from __future__ import annotations

from collections.abc import Mapping

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.sql.columns import TableColumn
from airflow_ssis_provider.sql.dialect import Table
from airflow_ssis_provider.sql.session import Session

_POSTGRES = (
    "SELECT attname, pg_get_serial_sequence(attrelid::regclass::text, attname) FROM pg_attribute JOIN pg_class c "
    "ON c.oid = attrelid WHERE c.oid = to_regclass(?) AND relkind IN ('r', 'p') AND attnum > 0 AND NOT attisdropped"
)


def identities(session: Session, table: Table, columns: Mapping[str, TableColumn]) -> set[str] | None:
    """Give None if this database does not say."""
    dialect = session.dialect
    if dialect.speaks_tsql:
        return {name for name, column in columns.items() if column.is_identity}
    if dialect.name == "PostgreSQL":
        listed = session.query(_POSTGRES, [table.sql])  # a view does not show the sequences behind it
        return {name for name, sequence in listed if sequence} if listed else None
    if dialect.translation:
        schema, name = [None, *table.names][-2:]
        rows = dialect.translation.columns(session, schema, str(name))
        return {row[1] for row in rows if row[4] == "identity"} if rows else None
    if dialect.name == "DuckDB":
        return {row[0] for row in session.query(f"DESCRIBE {table.sql}") if str(row[4]).startswith("nextval(")}
    return None


def reseed(session: Session, table: Table, name: str) -> None:
    """SQL Server numbers later rows from the highest value that it was given. A sequence has to be told."""
    if session.dialect.name == "DuckDB":
        raise StepError(f"KeepIdentity cannot move DuckDB's sequence for {name!r} past the new rows", permanent=True)
    if session.dialect.name == "PostgreSQL":
        session.query(
            f"SELECT setval(counter, top) FROM (SELECT MAX({session.quote(name)}) AS top FROM {table.sql}) AS copied, "
            "pg_sequence, CAST(pg_get_serial_sequence(?, ?) AS regclass) AS counter WHERE seqrelid = counter "
            "AND seqincrement > 0 AND top >= COALESCE(pg_sequence_last_value(counter), seqstart)",
            [table.sql, name],
        )
