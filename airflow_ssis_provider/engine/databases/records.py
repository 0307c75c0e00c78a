"""Text records in the target database itself, so that a position can commit together with the work."""

from __future__ import annotations

import hashlib

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.sql.dialect import POSITIONS
from airflow_ssis_provider.sql.session import Session

_UPDATE = f"UPDATE {POSITIONS} SET record = ? WHERE id = ? AND holder = ?"


class Records:
    """Records by key. Only the last holder to claim one may change it, and only ``update`` belongs in a transaction."""

    def __init__(self, session: Session) -> None:
        if not session.dialect.positions:
            raise StepError(
                f"exactly_once cannot keep its position in a {session.dialect.name} database", permanent=True
            )
        self.session, self._sql = session, session.dialect.positions

    def claim(self, key: str, holder: str) -> str:
        """Take a record over and return it. This waits for a commit that the last holder has under way."""
        self._create()
        self.session.execute(self._sql.claim, [holder, _id(key)])
        return str(self.session.query(f"SELECT record FROM {POSITIONS} WHERE id = ?", [_id(key)])[0][0])

    def update(self, key: str, holder: str, record: str) -> bool:
        """Give a record a new text, and say whether it is still this holder's."""
        if self.session.execute(_UPDATE, [record, _id(key), holder]):
            return True
        # SQL Server counts no rows under NOCOUNT, and MySQL none that stay the same.
        held = f"SELECT 1 FROM {POSITIONS} WHERE id = ? AND holder = ?"
        return bool(self.session.query(held + self._sql.lock, [_id(key), holder]))

    def delete(self, key: str) -> None:
        """Remove a record. The table stays, since another run may be about to use it."""
        if self._exists():
            self.session.execute(f"DELETE FROM {POSITIONS} WHERE id = ?", [_id(key)])

    def _create(self) -> None:
        if self._exists():
            return
        text = self._sql.text_type
        columns = f"(id CHAR(64) NOT NULL PRIMARY KEY, holder VARCHAR(64) NOT NULL, record {text} NOT NULL)"
        try:
            self.session.execute(f"CREATE TABLE {POSITIONS} {columns}{self._sql.table_options}")
        except StepError as error:
            if self.session.closed or not self._exists():  # another task may just have made it
                raise StepError(f"table {POSITIONS} cannot be created: {error}", detail=error.detail) from error

    def _exists(self) -> bool:
        return self.session.query(self._sql.exists)[0][0] is not None


def _id(key: str) -> str:
    """A hash has one length, and means the same under any collation."""
    return hashlib.sha256(key.encode()).hexdigest()
