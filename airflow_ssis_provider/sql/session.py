"""One open connection: its statements, its transaction, and what to do when it fails or must stop."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any

from airflow_ssis_provider.exceptions import SsisError, StepError
from airflow_ssis_provider.model.recordset import weight
from airflow_ssis_provider.sql.drivers import Driver, open_driver
from airflow_ssis_provider.sql.statement import Statement, Trait, parse
from airflow_ssis_provider.sql.tokens import Dialect

if TYPE_CHECKING:
    from airflow_ssis_provider.engine.run import Run
    from airflow_ssis_provider.sql.connector import Connector

FETCH_ROWS = 5_000
_FIRST_FETCH = 16  # until it is known how wide the rows are
_GROWTH = 8
_FETCH_BYTES = 8 << 20
_SAMPLE = 256
_CANCEL_AGAIN = 0.5
_SHOWN_SQL, _SHOWN_VALUE, _SHOWN_VALUES = 4_000, 200, 50


class Rows:
    """One result of a statement. Read it once, by row or in ``batches()``."""

    def __init__(self, cursor: Any, session: Session) -> None:
        self._cursor, self._check = cursor, session.check
        self._first = cursor.fetchmany(_FIRST_FETCH)  # psycopg2's server-side cursor has no description until then
        self.description = cursor.description
        self.columns = tuple(str(column[0] or "") for column in self.description)
        self._mend = None if session.ssis_rules else session.driver.mender(self.description)
        self.count = 0

    def batches(self) -> Iterator[Sequence[Any]]:
        batch, self._first = self._first, ()
        while batch:
            self.count += len(batch)
            yield list(map(self._mend, batch)) if self._mend else batch
            self._check()
            if self.count < _FIRST_FETCH:
                break
            sample = batch[:: 1 + len(batch) // _SAMPLE]
            fitting = _FETCH_BYTES * len(sample) // (sum(weight(tuple(row)) for row in sample) or 1)
            batch = self._cursor.fetchmany(max(min(FETCH_ROWS, fitting, _GROWTH * len(batch)), 1))

    def __iter__(self) -> Iterator[Any]:
        for batch in self.batches():
            yield from batch


class Session:
    """
    A connection that commits each statement, unless it is in a transaction. Markers are ``?`` in every dialect.

    :param name: the connection's id and the database, for messages
    """

    def __init__(self, run: Run, connector: Connector, name: str) -> None:
        self.name = name
        self.depth = 0  # the transaction and its savepoints
        self.failure = ""  # why the transaction cannot go on
        self.closed = False
        self.ssis_rules = run.root.ctx.root.ssis_rules
        self._run, self._connector = run, connector
        self._cursor: Any = None
        self._canceller: threading.Thread | None = None
        self._ended = threading.Event()
        try:
            self.driver: Driver = self._call(open_driver, connector)
        except SsisError:
            raise
        except Exception as error:
            raise StepError(f"cannot connect to {name!r}: {_message(error)}", fatal=True) from error
        self.dialect, self.style = self.driver.dialect, self.driver.style
        self.connection = self.driver.connection  # use it within guard()

    def quote(self, *names: str) -> str:
        """Quote the parts of a name, and join them with dots."""
        opening, closing = self.driver.quotes[0], self.driver.quotes[1]
        return ".".join(f"{opening}{name.replace(closing, closing * 2)}{closing}" for name in names)

    def statement(self, sql: str | Statement) -> Statement:
        """Translate the markers of one statement: the driver takes its ``text``, with ``driver.parameters(row)``."""
        return parse(sql, self.dialect, self.style) if isinstance(sql, str) else sql

    def execute(
        self,
        sql: str | Statement,
        values: Sequence[Any] = (),
        read: Callable[[Rows], Any] | None = None,
        *,
        stream: bool = False,
    ) -> int | None:
        """
        Run one statement, and return how many rows it changed, or else returned; None if the database does not say.

        :param read: gets each result in turn
        :param stream: a result may be too large for memory
        """
        statement = self.statement(sql)
        with self._executed(statement, values, stream) as (cursor, named):
            changed: list[int] = []
            returned: list[int] = []
            while True:
                if named or cursor.description:
                    rows = Rows(cursor, self)
                    if read:
                        read(rows)
                    for _ in rows.batches():
                        pass
                    returned.append(rows.count)
                elif (count := self.driver.affected(cursor, statement)) >= 0:
                    changed.append(count)
                if not (self.driver.several_results and cursor.nextset()):  # a later result may hold an error
                    break
        traits = statement.traits
        if Trait.HIDES in traits or (Trait.CALLS in traits and not self.driver.counts_calls):
            return None
        if Trait.CHANGES in traits or Trait.CALLS in traits:
            counts = changed + returned if Trait.RETURNS in traits else changed
            return sum(counts) if counts else None
        return (sum(changed) or sum(returned)) if changed or returned else None

    def write(self, statement: Statement, values: Sequence[Any]) -> int | None:
        """Do as ``execute`` does, with less overhead, for one of a few plain writes that return nothing."""
        interrupts = self._run.interrupts
        interrupts.cancel = self._cancel
        try:
            if self.failure or self.closed or interrupts.pending:
                return self.execute(statement, values)
            return self.driver.write(statement.text, values)
        except SsisError:
            raise
        except Exception as error:
            self._stop_cancelling()
            raise self._failed(error, self.detail(statement, values)) from error
        finally:
            interrupts.cancel = None
            if self._canceller:
                self._stop_cancelling()

    def query(self, sql: str | Statement, values: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        """Return all the rows of a small result."""
        found: list[tuple[Any, ...]] = []
        self.execute(sql, values, lambda rows: found.extend(map(tuple, rows)))
        return found

    @contextmanager
    def stream(self, sql: str | Statement, values: Sequence[Any] = ()) -> Iterator[Rows]:
        """Read a query's rows with flat memory. MySQL and SQL Server can do nothing else meanwhile: see ``twin``."""
        with self._executed(self.statement(sql), values, True) as (cursor, named):
            while not (named or cursor.description):
                if not (self.driver.several_results and cursor.nextset()):
                    raise StepError("the SQL returned no result set", detail=self.detail(self.statement(sql), values))
            yield Rows(cursor, self)

    def execute_many(self, sql: str | Statement, rows: Iterable[Sequence[Any]]) -> None:
        statement = self.statement(sql)
        with self.guard(statement):
            cursor = self._cursor = self.driver.cursor(statement)
            try:
                listed = list(rows)
                for row in listed[:1]:
                    self.driver.check_values(statement.text, row)
                cursor.executemany(statement.text, [self.driver.parameters(row) for row in listed])
            finally:
                self.driver.finish(cursor, bool(self.depth))

    @contextmanager
    def atomic(self) -> Iterator[None]:
        """Do some work all or nothing: in a transaction, or under a savepoint if one is open."""
        if self.depth and not self.driver.savepoint:
            yield
            return
        self.begin()
        try:
            yield
            self.commit()
        except BaseException:
            self.rollback()
            raise

    @contextmanager
    def twin(self) -> Iterator[Session]:
        """Open a second connection to the same database, outside any transaction."""
        other = Session(self._run, self._connector, self.name)
        try:
            yield other
        finally:
            other.close()

    @contextmanager
    def guard(self, statement: Statement | None = None, values: Sequence[Any] = ()) -> Iterator[None]:
        """Use the connection so that a request to stop cancels the work, and an error becomes a StepError."""
        if self.failure or self.closed:
            raise StepError(self.failure or f"the connection to {self.name!r} was lost", fatal=self.closed)
        interrupts = self._run.interrupts
        outer, interrupts.cancel = interrupts.cancel, self._cancel
        try:
            self.check()
            yield
        except SsisError:
            raise
        except Exception as error:
            self._stop_cancelling()
            raise self._failed(error, self.detail(statement, values) if statement else "") from error
        finally:
            interrupts.cancel = outer
            if self._canceller:
                self._stop_cancelling()

    def check(self) -> None:
        if self._run.interrupts.pending and not self._run.shielded:
            raise self._run.interrupts.pending

    def begin(self) -> None:
        """Open the transaction, or a savepoint in it. ``commit`` or ``rollback`` ends the innermost."""
        with self.guard():
            if self.depth:
                self._savepoint(0, self.depth)
            else:
                self.driver.begin()
        self.depth += 1

    def commit(self) -> None:
        """If this raises, ``rollback`` must follow. It is never cancelled, which would leave the result unknown."""
        if self.failure:
            raise StepError(self.failure, fatal=self.closed)
        try:
            if self.depth > 1:
                self._savepoint(1, self.depth - 1)
            elif self.driver.aborted():
                raise StepError(f"the transaction on {self.name!r} was aborted or left unbalanced, and cannot commit")
            else:
                self.driver.end(commit=True)
        except SsisError:
            raise
        except Exception as error:
            failure = self._failed(error, "COMMIT")
            if self.closed and self.depth == 1:
                raise StepError(f"{failure}; it is not known whether the commit took effect", fatal=True) from error
            raise failure from error
        self.depth -= 1

    def rollback(self) -> None:
        self.depth -= 1
        try:
            if self.depth:
                self._savepoint(2, self.depth)
                self._savepoint(1, self.depth)
            elif self.dialect is not Dialect.SQLITE or self.driver.in_transaction():
                self.driver.end(commit=False)
        except Exception as error:
            if self.depth:
                self.failure = self.failure or f"the transaction on {self.name!r} has ended: {_message(error)}"
                return
            self.close()
        self.failure = ""

    def in_transaction(self) -> bool:
        """Ask the database, since SQL can begin a transaction of its own."""
        try:
            return bool(self.driver.in_transaction())
        except Exception as error:
            raise self._failed(error, "") from error

    def abort(self) -> None:
        """Roll back any transaction that SQL has begun by itself."""
        try:
            if self.driver.in_transaction():
                self.driver.end(commit=False)
        except Exception:
            self.close()

    def close(self) -> None:
        self.closed = True
        with suppress(Exception):
            self.driver.close()

    def report(self, statement: Statement) -> None:
        """Tell the host's lineage of a statement that has run."""
        self._connector.report(self._run.values.secrets.mask(statement.plain))

    def detail(self, statement: Statement, values: Sequence[Any]) -> str:
        """Show what was sent. Secrets are masked first, as quoting or cutting one would hide it from the mask."""
        mask = self._run.values.secrets.mask
        shown = [
            _cut(repr(mask(value)) if isinstance(value, str) else mask(repr(value)), _SHOWN_VALUE)
            for value in values[:_SHOWN_VALUES]
        ] + ["…"] * (len(values) > _SHOWN_VALUES)
        return _cut(mask(statement.plain), _SHOWN_SQL) + (f"\nparameters: {', '.join(shown)}" if shown else "")

    @contextmanager
    def _executed(self, statement: Statement, values: Sequence[Any], stream: bool) -> Iterator[tuple[Any, bool]]:
        """Yield the cursor, and whether it is one of PostgreSQL's, which exist only for queries in a transaction."""
        driver, traits = self.driver, statement.traits
        if self.depth and Trait.COMMITS in traits:
            raise StepError(
                f"{statement.verb} would end the transaction on {self.name!r}; give this step transaction=False",
                detail=self.detail(statement, values),
                permanent=True,
                fatal=True,
            )
        postgres = stream and self.dialect is Dialect.POSTGRES
        named = postgres and Trait.QUERY in traits
        with self._for_cursor() if named else _NOTHING, self.guard(statement, values):
            cursor = self._cursor = driver.cursor(statement, named if postgres else stream)
            try:
                if driver.can_cancel:
                    driver.send(cursor, statement.text, values)
                else:
                    self._call(driver.send, cursor, statement.text, values)
                yield cursor, named
            except BaseException:
                self._abandon(cursor, stream)
                raise
            driver.finish(cursor, bool(self.depth))
            if Trait.STATEFUL in traits:
                driver.read_settings()
            if self._canceller and Trait.QUERY in traits and self.dialect is Dialect.MYSQL:
                self.check()  # MySQL's SLEEP() and the like return as usual when they are cancelled
            if self.depth and Trait.CONTROLS in traits and driver.in_transaction() is False:
                self.failure = f"the SQL has itself ended the transaction on {self.name!r}"
                raise StepError(self.failure, detail=self.detail(statement, values), permanent=True)

    def _for_cursor(self) -> AbstractContextManager[None]:
        return _NOTHING if self.driver.in_transaction() else self.atomic()

    def _abandon(self, cursor: Any, stream: bool) -> None:
        if stream and self.dialect is Dialect.MYSQL and cursor.description:
            with suppress(Exception):
                self.driver.cancel(cursor)  # or closing it would read every row that remains
        with suppress(Exception):
            self.driver.finish(cursor, True)

    def _savepoint(self, verb: int, level: int) -> None:
        if self.driver.savepoint and (text := self.driver.savepoint[verb]):
            self.driver.command(text.format(f"ssis_{level}"))

    def _failed(self, error: Exception, detail: str) -> StepError:
        message = _message(error)
        if self.dialect is Dialect.SQLITE and "database is locked" in message:
            message += " (SQLite has one writer at a time, so nothing can write beside an open transaction)"
        if not self.driver.alive(bool(self.depth)):
            self.close()
            message = f"the connection to {self.name!r} was lost: {message}"
        if self.depth:
            self.failure = f"the transaction on {self.name!r} cannot go on after an earlier error: {message}"
        return StepError(message, detail=detail, fatal=self.closed)

    def _call(self, function: Callable[..., Any], *args: Any) -> Any:
        """Break into code that cannot be cancelled, unless a handler is running because of that very request."""
        interrupts = self._run.interrupts
        if interrupts.pending and self._run.shielded:
            return function(*args)
        outer = interrupts.cancel
        try:
            return interrupts.call(function, *args)
        finally:
            interrupts.cancel = outer

    def _cancel(self) -> None:
        if not self._canceller:
            self._ended.clear()
            canceller = threading.Thread(target=self._keep_cancelling, daemon=True)
            canceller.start()
            self._canceller = canceller

    def _keep_cancelling(self) -> None:
        """A server ignores a cancellation that comes just before its statement."""
        while self._run.interrupts.cancel == self._cancel:
            with suppress(Exception):
                self.driver.cancel(self._cursor)
            if self._ended.wait(_CANCEL_AGAIN):
                return

    def _stop_cancelling(self) -> None:
        if canceller := self._canceller:
            self._ended.set()
            canceller.join()
            self._canceller = None


_NOTHING = nullcontext()


def _message(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip()}"


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}… ({len(text):,} characters)"
