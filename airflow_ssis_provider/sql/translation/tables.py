"""What a script's tables are called in the target, and their columns as each statement will find them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from airflow_ssis_provider.exceptions import WrongSqlError
from airflow_ssis_provider.sql.session import Session
from airflow_ssis_provider.sql.translation.types import OTHER, UNKNOWN, NotTranslated, Type, parse_type
from airflow_ssis_provider.sql.translation.writer import Writer


class Column(NamedTuple):
    """
    :param role: "identity", "computed", or "key" for one that the database fills if it is left out
    :param declared: its type in the database's own words
    :param native: as in ``Value``
    """

    name: str
    type: Type
    role: str = ""
    declared: str = ""
    native: bool = False


class Table(NamedTuple):
    schema: str | None  # None for the default one
    name: str
    columns: tuple[Column, ...] = ()

    @property
    def parts(self) -> tuple[str, ...]:
        return (self.schema, self.name) if self.schema else (self.name,)

    @property
    def identity(self) -> Column | None:
        return next((each for each in self.columns if each.role in ("identity", "key")), None)

    def column(self, name: str) -> Column:
        for each in self.columns:
            if each.name.lower() == name.lower():
                return each
        raise WrongSqlError(f"no such column: {name}\nin the table {self.name}")


class Catalog(Protocol):
    """All that translation asks of the database."""

    def table(self, schema: str | None, name: str) -> Table | None:
        """Find a table or a view, whatever the case of its name."""

    def is_own(self, database: str) -> bool:
        """Say whether a name means the database that the SQL is sent to."""


class SessionCatalog:
    """:param known_as: the name that the connection's own database has in the SQL"""

    def __init__(self, session: Session, known_as: str | None) -> None:
        assert session.dialect.translation
        self._session, self._target, self._known_as = session, session.dialect.translation, known_as

    def table(self, schema: str | None, name: str) -> Table | None:
        rows = self._target.columns(self._session, schema, name)
        tables = {row[0] for row in rows}
        if len(tables) > 1:
            raise NotTranslated(f"the name {name}, which fits {' and '.join(sorted(tables))}")
        columns = (Column(row[1], self._type(row[2], row[3]), row[4] or "", row[2], bool(row[5])) for row in rows)
        return Table(schema, rows[0][0], tuple(columns)) if rows else None

    def _type(self, declared: str, mark: str | None) -> Type:
        for pattern, name in self._target.column_types.items():
            if found := re.fullmatch(pattern, declared.lower()):
                known = {"unknown": UNKNOWN, "instant": Type("instant")}.get(name) or parse_type(found.expand(name))
                return (known._replace(kind=mark) if "char" in mark else Type(mark)) if mark else known
        return OTHER

    def is_own(self, database: str) -> bool:
        if (own := self._session.target[1] or self._known_as) and own.lower() == database.lower():
            return True
        return str(self._session.query(self._target.database)[0][0]).lower() == database.lower()


class Tables:
    def __init__(self, catalog: Catalog, write: Writer) -> None:
        self.catalog, self._write = catalog, write
        self._known: dict[tuple[str, str], Table | None] = {}

    def named(self, parts: Sequence[str]) -> Table:
        """Give the table that a name would create."""
        *database, schema, name = ("", *parts)[-max(len(parts), 2) :]
        temporary = name.startswith("#")
        if len(database) > 1 or (database and not temporary and not self.catalog.is_own(database[0])):
            raise NotTranslated(f"{'.'.join(parts)}, which is in another database")
        default = temporary or schema.lower() in ("", "dbo")
        return Table(None if default else self._write.fold(schema), self._write.fold(name))

    def find(self, parts: Sequence[str]) -> Table | None:
        table = self.named(parts)
        if (table.schema or "").lower() in ("sys", "information_schema") or table.name.lower() == "sysobjects":
            raise NotTranslated(f"a query of the system view {'.'.join(parts)}")
        if key(table) not in self._known:
            self._known[key(table)] = self.catalog.table(table.schema, table.name)
        return self._known[key(table)]

    def get(self, parts: Sequence[str]) -> Table:
        if table := self.find(parts):
            return table
        raise WrongSqlError(
            f"no such table: {'.'.join(parts)}\nTranslation needs its columns, so if a procedure in this SQL makes "
            "it, call that in an earlier step"
        )

    def note(self, table: Table, *, exists: bool = True) -> None:
        self._known[key(table)] = table if exists else None

    def sql(self, table: Table) -> str:
        return self._write.quote(*table.parts)


def key(table: Table) -> tuple[str, str]:
    return (table.schema or "").lower(), table.name.lower()
