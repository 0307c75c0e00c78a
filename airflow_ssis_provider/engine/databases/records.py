"""Text records in the target database itself, so that a position can commit together with the work."""

from __future__ import annotations

import hashlib

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.sql.session import Session
from airflow_ssis_provider.sql.tokens import Dialect

TABLE = "ssis_positions"

_TEXT = {Dialect.MYSQL: "LONGTEXT CHARACTER SET utf8mb4", Dialect.MSSQL: "NVARCHAR(MAX)"}
_LOOK_UP = {
    Dialect.SQLITE: f"SELECT max(name) FROM sqlite_master WHERE name = '{TABLE}'",
    Dialect.POSTGRES: f"SELECT to_regclass('{TABLE}')::text",
    Dialect.MYSQL: (
        "SELECT MAX(TABLE_NAME) FROM INFORMATION_SCHEMA.TABLES "
        f"WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = '{TABLE}'"
    ),
    Dialect.MSSQL: f"SELECT OBJECT_ID('{TABLE}')",
}
_INSERT = f"INSERT INTO {TABLE} (holder, id, record) VALUES (?, ?, '')"
_ON_CONFLICT = f"{_INSERT} ON CONFLICT (id) DO UPDATE SET holder = excluded.holder"
_CLAIM = {
    Dialect.SQLITE: _ON_CONFLICT,
    Dialect.POSTGRES: _ON_CONFLICT,
    Dialect.MYSQL: f"{_INSERT} ON DUPLICATE KEY UPDATE holder = VALUES(holder)",
    Dialect.MSSQL: (
        f"MERGE {TABLE} WITH (HOLDLOCK) t USING (SELECT ? AS holder, ? AS id) s ON t.id = s.id "
        "WHEN MATCHED THEN UPDATE SET holder = s.holder WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.holder, '');"
    ),
}
_UPDATE = f"UPDATE {TABLE} SET record = ? WHERE id = ? AND holder = ?"


class Records:
    """Records by key, each with one holder who may change it. Only ``update`` belongs in a transaction."""

    def __init__(self, session: Session) -> None:
        if session.dialect not in _CLAIM:
            raise StepError("exactly_once needs SQLite, PostgreSQL, MySQL, MariaDB or SQL Server", permanent=True)
        self.session = session

    def claim(self, key: str, holder: str) -> str:
        """Take a record over and return it. This waits for a commit that the last holder has under way."""
        self._create()
        self.session.execute(_CLAIM[self.session.dialect], [holder, _id(key)])
        return str(self.session.query(f"SELECT record FROM {TABLE} WHERE id = ?", [_id(key)])[0][0])

    def update(self, key: str, holder: str, record: str) -> bool:
        """Give a record a new text, and say whether it is still this holder's."""
        if self.session.execute(_UPDATE, [record, _id(key), holder]):
            return True
        # SQL Server counts no rows under NOCOUNT, and MySQL none that stay the same.
        held = f"SELECT 1 FROM {TABLE} WHERE id = ? AND holder = ?"
        lock = " FOR UPDATE" if self.session.dialect is Dialect.MYSQL else ""  # or it would read its snapshot
        return bool(self.session.query(held + lock, [_id(key), holder]))

    def delete(self, key: str) -> None:
        """Remove a record. The table stays, since another run may be about to use it."""
        if self._exists():
            self.session.execute(f"DELETE FROM {TABLE} WHERE id = ?", [_id(key)])

    def _create(self) -> None:
        if self._exists():
            return
        dialect = self.session.dialect
        text, engine = _TEXT.get(dialect, "TEXT"), " ENGINE=InnoDB" if dialect is Dialect.MYSQL else ""
        columns = f"(id CHAR(64) NOT NULL PRIMARY KEY, holder VARCHAR(64) NOT NULL, record {text} NOT NULL)"
        try:
            self.session.execute(f"CREATE TABLE {TABLE} {columns}{engine}")
        except StepError as error:
            if self.session.closed or not self._exists():  # another task may just have made it
                raise StepError(f"table {TABLE} cannot be created: {error}", detail=error.detail) from error

    def _exists(self) -> bool:
        return self.session.query(_LOOK_UP[self.session.dialect])[0][0] is not None


def _id(key: str) -> str:
    """A hash has one length, and means the same under any collation."""
    return hashlib.sha256(key.encode()).hexdigest()
