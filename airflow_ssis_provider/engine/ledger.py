"""
Commit markers. A saved position can lag behind a database, so each transaction that writes there also says how far the
run has come since the save. The next try goes on from the latest marker.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any, TypeVar

from airflow_ssis_provider.engine.changes import Baseline, apply
from airflow_ssis_provider.engine.databases import Database, Target
from airflow_ssis_provider.engine.interrupts import SaveFailed, TimedOut, saving
from airflow_ssis_provider.engine.notes import DONE
from airflow_ssis_provider.engine.position import Position
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.model.codec import Codec, to_json
from airflow_ssis_provider.sql.dialect import POSITIONS
from airflow_ssis_provider.sql.marker_row import MarkerRow, Version, positions_table
from airflow_ssis_provider.sql.session import Session

if TYPE_CHECKING:
    from airflow_ssis_provider.engine.context import CompileContext
    from airflow_ssis_provider.engine.run import Run

log = logging.getLogger(__name__)

T = TypeVar("T")
Tables = list[tuple[Target, str]]

FORMAT = "2 "
_MOST_ROWS = 8  # a loop over many databases keeps a row only in the last few
_SMALL_RECORD = 2_000
_PATIENCE = 10  # seconds, for a database that may have stopped answering


class MarkerError(StepError):
    """The session cannot write its marker."""


class Ledger:
    """
    One task's markers.

    :param key: names the task instance
    :param owner: names this try
    :param tables: those in which the task may have a marker
    :param keep_tables: stores that list, for later tries
    """

    def __init__(
        self, run: Run, key: str, owner: str, codec: Codec, tables: Tables, keep_tables: Callable[[Tables], None]
    ) -> None:
        self._run, self._key, self._owner, self._codec = run, key, owner, codec
        self._tables, self._keep_tables = dict(tables), keep_tables
        self._rows: dict[Target, MarkerRow | None] = {}  # None where no marker can be kept
        self._old_rows: dict[Target, MarkerRow] = {}  # of format 1
        self._unflushed: Target | None = None  # its last commits may not be on disk, or may not be known
        self._baseline = Baseline(Position(), codec.tagged)
        self._spent = 0.0  # on large records, since the last save
        self.defers = run.root.ctx.only_sends_sql

    def recover(self, base: str) -> None:
        """
        Shut out the last try, and move the run on from its saved position to the last commit.

        :param base: names what the work started from, as a record of format 1 does
        """
        run, position = self._run, self._run.position()
        found: list[Any] = []
        for target, table in self._tables.items():
            row, text = self._read(target, table, self._row_key(target))
            self._rows[target] = row
            if text.startswith(own := f"{FORMAT}{position.stamp} "):
                found.append((*self._codec.loads(text.removeprefix(own)), row.version.ahead))
        for target in () if position.stamp else {each.target(run.host) for each in run.root.ctx.ledgers}:
            row, text = self._read(target, POSITIONS, self._key)
            self._old_rows[target] = row
            if text.startswith(own := f"1 {base} "):
                position = max(position, self._codec.loads(text.removeprefix(own)), key=lambda each: each.commits)
        if found:
            position.commits, position.under_way, paths, changes, ahead = max(found, key=lambda each: each[0])
            apply(position, changes)
            for number in range(ahead):
                position.notes.setdefault(DONE.key(paths[number % len(paths)]), []).append(None)
        if run.exposures:
            run.exposures.recover(position)
        run.restore(position)

    def saved(self, position: Position) -> None:
        self._baseline, self._spent = Baseline(position, self._codec.tagged), 0

    def covers(self, session: Session, ctx: CompileContext) -> bool:
        """Say whether a marker can join this session's next transaction. Call it before that begins."""
        if session.restricted:
            return False
        if session.target not in self._rows or (ctx.recorded and not self._rows[session.target]):
            self._claim(session, ctx)
        return self._rows[session.target] is not None

    def row(self, session: Session) -> MarkerRow | None:
        return None if session.restricted else self._rows.get(session.target)

    def atomically(self, session: Session, ctx: CompileContext | None, work: Callable[[], T]) -> T:
        """
        Do some SQL in a transaction of its own, with a marker.

        :param ctx: the node whose whole work this is, and whose output is what ``work`` returns
        """
        with session.atomic():
            output = work()
            committed = self.mark(session, self.record(ctx, output), deferred=self.defers)
        committed()
        return output

    def mark(self, session: Session, record: str | None, *, deferred: bool = False) -> Callable[[], None]:
        """Update the marker in the open transaction. Return a function to call once that has committed."""
        row = self.prepare(session)
        try:
            version = row.update(session, record, deferred=deferred)
        except StepError as error:
            raise self.explain(error, session) from error.__cause__
        if version is None:
            raise self.changed(session)
        return lambda: self.committed(row, version, deferred=deferred, recorded=record is not None)

    def prepare(self, session: Session) -> MarkerRow:
        """Call it just before a commit is sent."""
        if self._unflushed != session.target:
            self.flush()  # this marker vouches for the commits in the other database too
        self._unflushed, row = session.target, self._rows[session.target]
        assert row
        return row

    def committed(self, row: MarkerRow, version: Version, *, deferred: bool, recorded: bool = True) -> None:
        row.version = version
        if not (deferred and row.can_defer):
            self._unflushed = None
        if recorded:
            self._run.secured(self._spent)

    def record(self, ctx: CompileContext | None = None, output: Any = None, paths: Sequence[str] = ()) -> str:
        """
        Describe the run's position.

        :param ctx: a node that counts as done there, with this output
        :param paths: the steps, in turn, of the statements that the row's ``ahead`` counts
        """
        run, began = self._run, time.perf_counter()
        run.commits += 1
        position = run.position()
        if ctx:
            run.values.secrets.refuse(output, "its output, which is stored, would hold")
            position.notes = {**position.notes, DONE.key(ctx.path): [output]}
        with saving():
            changes = self._baseline.changes(position, run.values.edited)
            text = to_json([run.commits, self._codec.tagged(run.under_way), paths, changes])
        if len(text) > _SMALL_RECORD:
            self._spent += time.perf_counter() - began
        return f"{FORMAT}{run.stamp} {text}"

    def secure(self) -> bool:
        """Put the run's position in a marker, which is quicker than a save. Return False if there is none at hand."""
        for target in reversed(self._rows):
            if (session := self._run.databases.idle(target)) and self.row(session):
                unflushed = self._unflushed
                try:
                    self.mark(session, self.record())()
                except StepError:  # whether that has taken effect makes no difference to the data
                    self._unflushed = unflushed if unflushed == target else None
                    return False
                return True
        return False

    def flush(self) -> None:
        """See to it that every commit is on disk and known, before anything outside its database depends on it."""
        if (target := self._unflushed) is None:
            return
        databases = self._run.databases
        try:
            with self._run.interrupts.suspended(_PATIENCE):
                if (session := databases.idle(target)) and self.row(session):
                    try:
                        self.mark(session, None)()
                        return
                    except StepError:
                        session.close()  # the server may have closed it long ago
                with closing(databases.connect(target)) as session:
                    self.mark(session, None)()
        except (StepError, TimedOut) as error:
            reason = str(error) or "it does not answer"
            raise SaveFailed(f"the next try will find out what {target[0]!r} has committed: {reason}") from error

    def check_held(self) -> None:
        """Do as ``flush`` does, and stop a try that a later one has shut out from saving over that one's position."""
        free = (each for each in reversed(self._rows) if self._rows[each] and not self._run.databases.is_busy(each))
        if self._unflushed or not (target := next(free, None)):
            self.flush()
            return
        self._unflushed = target
        try:
            self.flush()
        except SaveFailed as error:
            if error.__cause__ is None:  # else the database cannot be reached, and has nothing that is in doubt
                raise
        self._unflushed = None

    def release(self, keep: int = 0) -> None:
        """Remove all but the latest few markers, once a position that is at least as late has been saved."""
        for target in list(self._tables)[: len(self._tables) - keep]:
            table = self._tables.pop(target)
            self._rows.pop(target, None)
            try:
                with self._run.interrupts.suspended(_PATIENCE), closing(self._run.databases.connect(target)) as session:
                    MarkerRow(session, table, self._row_key(target), self._owner).delete(session)
                    if old := self._old_rows.pop(target, None):
                        old.delete(session)
            except (StepError, TimedOut) as error:
                log.warning("This task's commit marker stays in %s, where it does no harm: %s", table, error)

    def changed(self, session: Session) -> SaveFailed:
        return SaveFailed(
            f"its commit marker in {session.name!r} is not as this try left it, because a commit was lost or went "
            f"unheard, a later try has taken over, or other SQL has changed the table {POSITIONS}"
        )

    def explain(self, error: StepError, session: Session) -> StepError:
        if session.closed:
            return error
        way_out = "let the connection's user update that table, or give the loop exactly_once=False"
        return MarkerError(f"the commit marker in {POSITIONS} cannot be written ({error}); {way_out}", fatal=True)

    def _row_key(self, target: Target) -> str:
        """Two connections may lead to one database."""
        return f"{self._key}/{target}"

    def _read(self, target: Target, table: str, key: str) -> tuple[MarkerRow, str]:
        try:
            with closing(self._run.databases.connect(target)) as session:
                row = MarkerRow(session, table, key, self._owner)
                return row, row.claim(session)
        except StepError as error:
            raise SaveFailed(f"only {table} can say what the last try committed, but {error}") from error

    def _claim(self, session: Session, ctx: CompileContext) -> None:
        run, target = self._run, session.target
        if not run.stamp:
            run.save()  # a marker needs a saved position to build on
        if len(self._tables) >= 2 * _MOST_ROWS and not run.atomic:
            run.save()
            self.release(keep=_MOST_ROWS)
        try:
            table = positions_table(session, run.host.positions_schema(target[0]))
            row = MarkerRow(session, table, self._row_key(target), self._owner)
            row.claim(session)
        except StepError as error:
            if session.closed or session.dialect.is_outage(error.__cause__ or error):
                raise
            problem = f"{POSITIONS} cannot be kept in {session.name!r} ({error})"
            if ctx.recorded:
                raise StepError(f"exactly_once needs its table, but {problem}", permanent=True, fatal=True) from error
            log.warning("%s, so after a kill the statement that was under way may run again", problem)
            self._rows[target] = None
            return
        if self._tables.get(target) != row.table:
            self._tables[target] = row.table
            with saving():
                self._keep_tables(list(self._tables.items()))
        self._rows[target] = row


def check_exactly_once(loop: CompileContext) -> None:
    """Refuse a loop whose iterations cannot each be one transaction with a marker."""
    owner = loop.transaction
    if owner is None:
        raise loop.refuse("exactly_once commits its position with its SQL, so it cannot have transaction=False")
    if any(ctx.event or ctx.transaction not in (None, owner) for ctx in loop.outward()):
        raise loop.refuse("exactly_once cannot work in an event handler, or apart from a transaction around it")
    used = [database for database, transaction in loop.databases if transaction is owner]
    if not used:
        raise loop.refuse("exactly_once covers SQL, and no step of it writes to a database in its transaction")
    for database in (database for database in used if isinstance(database, Database)):
        if database.changes:
            raise loop.refuse(f"exactly_once must know its database before it runs, but {database} is computed")
        for ctx in loop.outward():
            ctx.ledgers.add(database)
    owner.recorded = True
