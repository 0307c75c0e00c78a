"""A DB-API driver that we do not know. It is asked to show that it can do something before that is relied on."""

from __future__ import annotations

import inspect
import re
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import cached_property
from typing import Any
from uuid import uuid4

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.sql.driver import DatabaseDriver
from airflow_ssis_provider.sql.statement import Statement, Trait

_NO_SESSIONS = re.compile("athena|bigquery")  # each statement is a job of its own
_IDLE_NAME = re.compile(r"_*(?:log(?:ger|ging)?|warn(?:ings?)?|debug|info|\w*closed\w*|\w*Error|\w*Warning)")
_TEMPORARY = re.compile(r"\s*CREATE\s+TEMP", re.IGNORECASE)


def _does_nothing(method: Any) -> bool:
    """Many drivers have a ``rollback`` only to look like DB-API: it passes, or logs that it is not supported."""
    code = getattr(inspect.unwrap(method), "__code__", None)
    return bool(code and not code.co_freevars and all(map(_IDLE_NAME.fullmatch, code.co_names)))


class _Counting:
    """A cursor that keeps the first row of its result, which for a write may be where the count is."""

    def __init__(self, cursor: Any) -> None:
        self._cursor = cursor
        self.rows: list[Any] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cursor, name)

    def fetchmany(self, count: int) -> Any:
        rows = self._cursor.fetchmany(count)
        self.rows = self.rows or list(rows or ())
        return rows


class UnknownDriver(DatabaseDriver):
    def set_up(self) -> None:
        super().set_up()
        self._ours = False  # ``begin`` has opened a transaction
        self._theirs = False  # the user's SQL has
        self._wrote = False
        self._undoes_definition = False  # creating a temporary table has been seen not to commit

    @cached_property
    def _separate(self) -> bool:
        """Say whether each cursor is a connection of its own."""
        with closing(self.connection.cursor()) as cursor:
            return cursor is not self.connection and callable(getattr(type(cursor), "cursor", None))

    def cursor(self, statement: Statement | None = None, stream: bool = False) -> Any:
        if statement:
            self._check(statement)
            self._wrote |= Trait.QUERY not in statement.traits
        cursor = self.connection.cursor()
        return _Counting(cursor) if statement and Trait.REPORTS in statement.traits else cursor

    def _check(self, statement: Statement) -> None:
        traits, problem = statement.traits, ""
        sessionless = self._separate or _NO_SESSIONS.search(type(self.connection).__module__)
        harmless = self._undoes_definition and _TEMPORARY.match(statement.plain)
        if sessionless and traits & {Trait.STATEFUL, Trait.CONTROLS}:
            problem = (
                "this driver keeps no session from one statement to the next, so this one would have no effect; "
                "use a permanent table and full names, or send the statements as one BEGIN ... END block"
            )
        elif self._ours and Trait.DEFINES in traits and not (harmless or self._doubt):
            problem = (
                f"on many databases {statement.verb} ends the transaction, and this one is not known; "
                "move the step out of the transaction, or give it transaction=False"
            )
        if problem:
            raise StepError(problem, detail=statement.verb, permanent=True, fatal=True)

    def send(self, cursor: Any, statement: Statement, values: Sequence[Any]) -> None:
        super().send(cursor, statement, values)
        if Trait.CONTROLS in statement.traits:
            self._theirs = statement.verb in ("BEGIN", "START")

    def finish(self, cursor: Any, in_transaction: bool) -> None:
        if self._commits and self._separate:
            self._commit(cursor)
        cursor.close()
        if self._commits and not (in_transaction or self._theirs):
            self._commit(self.connection)

    def abandon(self, cursor: Any, stream: bool) -> None:
        cursor.close()

    def _commit(self, connection: Any) -> None:
        try:
            if hasattr(connection, "commit"):
                connection.commit()
        except Exception as error:
            if type(error).__name__ not in ("NotSupportedError", "NotImplementedError"):
                raise

    def affected(self, cursor: Any, statement: Statement) -> int:
        count = getattr(cursor, "rowcount", None)
        if not isinstance(count, int) or (count == 0 and Trait.CHANGES not in statement.traits):
            return -1
        # Some drivers count the rows of the database's report, and not those that it reports.
        report = cursor.rows if isinstance(cursor, _Counting) else ()
        return -1 if report and count == len(report) and set(filter(None, report[0])) != {count} else count

    def why_no_rollback(self) -> str:
        return self._doubt

    @cached_property
    def _doubt(self) -> str:
        if not hasattr(self.connection, "rollback") or _does_nothing(self.connection.rollback):
            return "its driver has no rollback"
        if self._separate:
            return "each of its driver's cursors is a connection of its own"
        try:
            super().begin()
            self.connection.cursor().close()  # some begin a transaction only now
            stays_on = getattr(self.connection, "autocommit", None) is True
            self.connection.rollback()
        except Exception as error:
            return f"its driver does not roll back ({type(error).__name__}: {error})"
        finally:
            self.connector.set_autocommit(self.connection, True)
        undone = self._try_rollback(define=False)
        self._undoes_definition = bool(undone and self._try_rollback(define=True))
        return "it commits each statement at once" if undone is False or (stays_on and not undone) else ""

    def _try_rollback(self, *, define: bool) -> bool | None:
        """
        Roll back a row of a temporary table, and say whether it went. None means that the database has no such table.

        :param define: create another table before the rollback
        """
        table, undone, made = f"ssis_{uuid4().hex[:12]}", None, []
        with suppress(Exception):
            self.command(f"CREATE TEMPORARY TABLE {table} (n INTEGER)")
            made = [table, f"{table}_2"] if define else [table]
            self.connection.commit()
            super().begin()
            self.command(f"INSERT INTO {table} VALUES (1)")
            if define:
                self.command(f"CREATE TEMPORARY TABLE {table}_2 (n INTEGER)")
            before = self.command(f"SELECT COUNT(*) FROM {table}")
            self.connection.rollback()
            undone = {(1, 0): True, (1, 1): False}.get((before, self.command(f"SELECT COUNT(*) FROM {table}")))
        super().end(commit=False)
        for name in made:
            with suppress(Exception):
                self.command(f"DROP TABLE {name}")
                self.connection.commit()
            self.connection.rollback()
        return undone

    def begin(self) -> None:
        if not self._doubt:
            super().begin()
        self._ours, self._wrote = True, False

    def end(self, commit: bool) -> None:
        if self._theirs:
            self.command("ROLLBACK")
        elif not self._doubt:
            super().end(commit)
        else:
            self._commit(self.connection)
        self._ours = self._theirs = False

    def in_transaction(self) -> bool:
        return self._ours or self._theirs

    def kept_changes(self) -> bool:
        return self._wrote and bool(self._doubt)

    def alive(self, in_transaction: bool) -> bool:
        """A rollback that raises may only mean that the driver has none."""
        if in_transaction or self._theirs or super().alive(in_transaction):
            return True
        with suppress(Exception):
            self.command("SELECT 1")
            return True
        return False
