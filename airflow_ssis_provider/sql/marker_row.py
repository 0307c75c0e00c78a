"""A task's row in ``ssis_positions``, which each of its writing transactions updates."""

from __future__ import annotations

import hashlib
from itertools import product
from typing import Any, NamedTuple

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.sql.dialect import POSITIONS, PositionsSql
from airflow_ssis_provider.sql.session import Session
from airflow_ssis_provider.sql.statement import Statement

_PREFIX = 56  # of an id's 64 characters, those that name the task
_UPDATES_FOR_ID = 500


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


class Version(NamedTuple):
    """
    One state of the row.

    :param holder: the try, the number of the update, and how many statements have committed since the record's position
    """

    id: str
    holder: str

    @property
    def ahead(self) -> int:
        return int(self.holder.rpartition(" +")[2]) if " +" in self.holder else 0


class MarkerRow:
    """
    Each update makes a new version, and needs the old one. So it fails if another try has claimed the row, if a crash
    has lost earlier commits, or if a commit that was given up for lost has taken effect.

    :param owner: names this try
    """

    def __init__(self, session: Session, table: str, key: str, owner: str) -> None:
        self.table, self._owner, self._updates = table, owner, 0
        self._prefix = hashlib.sha256(key.encode()).hexdigest()[:_PREFIX]  # it means the same in any collation
        self._ids = [self._prefix + digit * (64 - _PREFIX) for digit in "0f"]
        self.version = Version(self._ids[0], "")  # as the last commit that is known of left it
        sql = _sql(session)
        self.can_defer, self._moves = bool(sql.deferral), sql.keeps_old_rows
        self._statements = {
            (recording, deferred, raising): session.statement(
                (sql.raising if raising else "{}").format(
                    f"UPDATE {table} SET {'record = ?, ' * recording}id = ?, holder = ? WHERE id = ? AND holder = ?"
                    + sql.deferral * deferred
                )
            )
            for recording, deferred, raising in product([False, True], repeat=3)
        }

    def claim(self, session: Session) -> str:
        """Take the row over, and return its record. This waits for a commit that the last holder has under way."""
        select = f"SELECT id, holder, record FROM {self.table} WHERE id BETWEEN ? AND ?"
        if not session.query(select, self._ids):
            session.execute(f"INSERT INTO {self.table} (id, holder, record) VALUES (?, '', '')", self._ids[:1])
        with session.atomic():
            session.execute(f"UPDATE {self.table} SET holder = holder WHERE id BETWEEN ? AND ?", self._ids)
            *version, record = session.query(select, self._ids)[0]
            self.version = Version(*version)
            self.version = self.update(session, None, deferred=True) or self.version
        return str(record)

    def update(self, session: Session, record: str | None, *, deferred: bool = False) -> Version | None:
        """
        Return the version that stands once this commits, or None if the row is not as this try left it.

        :param deferred: the commit need not wait for the disk
        """
        ahead = self.version.ahead if record is None else 0
        statement, values, version = self.command(self.version, record, ahead, deferred, raising=False)
        send = session.write if session.driver.quick_writes else session.execute
        return version if send(statement, values) else None

    def command(
        self, old: Version, record: str | None, ahead: int, deferred: bool, *, raising: bool = True
    ) -> tuple[Statement, list[Any], Version]:
        """Give an update, its values and its version. With ``raising``, it is an error for it to find no row."""
        self._updates += 1
        moves = self._moves and not self._updates % _UPDATES_FOR_ID
        new_id = f"{self._prefix}{self._updates:08x}" if moves else old.id
        new = Version(new_id, f"{self._owner} {self._updates} +{ahead}")
        values = [*new, *old] if record is None else [record, *new, *old]
        return self._statements[record is not None, deferred, raising], values, new

    def delete(self, session: Session) -> None:
        """The table stays, since another run may be about to use it."""
        session.execute(f"DELETE FROM {self.table} WHERE id BETWEEN ? AND ?", self._ids)
