"""A task's row in ``ssis_positions``, which each of its writing transactions updates."""

from __future__ import annotations

import hashlib
from typing import Any

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.sql.dialect import POSITIONS, PositionsSql
from airflow_ssis_provider.sql.session import Session
from airflow_ssis_provider.sql.statement import Statement


def positions_table(session: Session, schema: str | None) -> str:
    """Name the table in full, as a step may change the session's default schema. Create it if it is not there."""
    sql = _sql(session)
    *database, default = session.query(sql.schema)[0]
    table: str = session.quote(*database, (schema if sql.has_schemas else None) or default or "", POSITIONS)
    if not _can_read(session, table):
        columns = f"(id CHAR(64) NOT NULL PRIMARY KEY, holder VARCHAR(64) NOT NULL, record {sql.text_type} NOT NULL)"
        try:
            session.execute(f"CREATE TABLE {table} {columns}{sql.table_options}")
        except StepError:
            if not _can_read(session, table):  # another task may just have made it
                raise
    return table


def _sql(session: Session) -> PositionsSql:
    if not session.dialect.positions:
        raise StepError("this kind of database is not known", permanent=True)
    return session.dialect.positions


def _can_read(session: Session, table: str) -> bool:
    try:
        session.execute(f"SELECT id FROM {table} WHERE 1 = 0")
    except StepError:
        if session.closed:
            raise
        return False
    return True


class MarkerRow:
    """
    Each update gives ``holder`` a new value, and needs the old one. So it fails if another try has claimed the row, if
    a crash has lost earlier commits, or if a commit that was given up for lost has taken effect.

    :param owner: names this try
    """

    def __init__(self, session: Session, table: str, key: str, owner: str) -> None:
        self.table, self._owner, self._updates = table, owner, 0
        self.holder = ""  # as the last commit that is known of left it
        self._id = hashlib.sha256(key.encode()).hexdigest()  # it has one length, and means the same in any collation
        sql = _sql(session)
        self.can_defer = bool(sql.deferral)
        self._statements = {
            (recording, deferred, raising): session.statement(
                (sql.raising if raising else "{}").format(
                    f"UPDATE {table} SET {'record = ?, ' * recording}holder = ? WHERE id = ? AND holder = ?"
                    + sql.deferral * deferred
                )
            )
            for recording in (False, True)
            for deferred in (False, True)
            for raising in (False, True)
        }

    @property
    def ahead(self) -> int:
        """How many statements have committed since the position in the record."""
        return int(self.holder.rpartition(" +")[2]) if " +" in self.holder else 0

    def claim(self, session: Session) -> str:
        """Take the row over, and return its record. This waits for a commit that the last holder has under way."""
        select = f"SELECT holder, record FROM {self.table} WHERE id = ?"
        if not session.query(select, [self._id]):
            session.execute(f"INSERT INTO {self.table} (id, holder, record) VALUES (?, '', '')", [self._id])
        with session.atomic():
            session.execute(f"UPDATE {self.table} SET holder = holder WHERE id = ?", [self._id])
            self.holder, record = session.query(select, [self._id])[0]
            self.holder = self.update(session, None, self.ahead, deferred=True) or ""
        return str(record)

    def update(self, session: Session, record: str | None, ahead: int, *, deferred: bool = False) -> str | None:
        """
        Return what ``holder`` becomes once this commits, or None if the row is not as this try left it.

        :param deferred: the commit need not wait for the disk
        """
        statement, values, holder = self.command(self.holder, record, ahead, deferred, raising=False)
        if session.write(statement, values) if session.driver.quick_writes else session.execute(statement, values):
            return holder
        # SQL Server counts no rows under NOCOUNT.
        held = session.query(f"SELECT 1 FROM {self.table} WHERE id = ? AND holder = ?", [self._id, holder])
        return holder if held else None

    def command(
        self, old: str, record: str | None, ahead: int, deferred: bool, *, raising: bool = True
    ) -> tuple[Statement, list[Any], str]:
        """Give an update, its values and its holder. With ``raising``, it is an error for it to find no row."""
        self._updates += 1
        holder = f"{self._owner} {self._updates} +{ahead}"
        values = [holder, self._id, old] if record is None else [record, holder, self._id, old]
        return self._statements[record is not None, deferred, raising], values, holder

    def delete(self, session: Session) -> None:
        """The table stays, since another run may be about to use it."""
        session.execute(f"DELETE FROM {self.table} WHERE id = ?", [self._id])
