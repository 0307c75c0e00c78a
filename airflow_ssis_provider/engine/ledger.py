"""``exactly_once``: the position in the target database, committed together with the work."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

from airflow_ssis_provider.engine.databases import Database
from airflow_ssis_provider.engine.databases.records import Records
from airflow_ssis_provider.engine.interrupts import SaveFailed
from airflow_ssis_provider.engine.position import Position
from airflow_ssis_provider.model.codec import Codec

if TYPE_CHECKING:
    from airflow_ssis_provider.engine.context import CompileContext
    from airflow_ssis_provider.engine.run import Run


def check_exactly_once(loop: CompileContext) -> None:
    """Refuse a loop that cannot run exactly once. Otherwise mark its transaction as one that commits a position."""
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


class Ledger:
    """
    One task's record in each database that its loops write to exactly once.

    :param key: names the task instance
    :param owner: names this try; once a later one has claimed the record, this one cannot commit
    :param base: names what the work started from; a record of any other work is ignored
    """

    def __init__(self, key: str, owner: str, base: str, codec: Codec) -> None:
        self._key, self._owner, self._codec = key, owner, codec
        self._prefix = f"1 {base} "  # the format comes first

    def claim(self, run: Run) -> None:
        """Shut out any earlier try, and move the run on to the last commit if its position is from before that."""
        for records in self._records(run):
            text = records.claim(self._key, self._owner)
            if text.startswith(self._prefix):
                position: Position = self._codec.loads(text.removeprefix(self._prefix))
                if position.commits > run.commits:
                    run.restore(position)
        run.ledger = self

    def commit(self, run: Run, owner: CompileContext) -> None:
        """Commit a transaction, with the position from which its work would not run again."""
        if session := run.databases.joined(owner):
            try:
                text = self._prefix + self._codec.dumps(replace(run.position(), commits=run.commits + 1))
            except Exception as error:
                raise SaveFailed(f"the position could not be saved: {error}") from error
            if not Records(session).update(self._key, self._owner, text):
                raise SaveFailed("a later try has taken over")
        try:
            run.databases.commit(owner)
        except Exception as error:
            if session and session.closed:
                raise SaveFailed(f"{error}; the next try will find out") from error
            raise
        run.commits += bool(session)

    def release(self, run: Run) -> None:
        """Remove the record, once Airflow has stored a position that is at least as late."""
        for records in self._records(run):
            records.delete(self._key)

    @staticmethod
    def _records(run: Run) -> Iterator[Records]:
        for target in {database.target(run.host) for database in run.root.ctx.ledgers}:
            with closing(run.databases.connect(target)) as session:
                yield Records(session)
