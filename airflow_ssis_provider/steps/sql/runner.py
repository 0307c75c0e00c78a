"""Sends a script so that trying it again repeats nothing, and leaves nothing behind in the session."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.databases import survives_failure
from airflow_ssis_provider.engine.effects import Effect
from airflow_ssis_provider.engine.ledger import MarkerError
from airflow_ssis_provider.engine.notes import Note
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.model.codec import Codec
from airflow_ssis_provider.model.recordset import Recordset
from airflow_ssis_provider.sql.functions import calls_writer, escapes_rollback, has_own_commits
from airflow_ssis_provider.sql.rows import Rows
from airflow_ssis_provider.sql.script import SqlScript, Unit
from airflow_ssis_provider.sql.session import Session
from airflow_ssis_provider.sql.statement import WRITES, Statement, Trait

log = logging.getLogger(__name__)

T = TypeVar("T")


@Codec.register("SqlResult")
@dataclass(slots=True)
class SqlResult:
    """
    :param changed: the rows that the statements changed
    :param returned: the rows that the queries returned
    :param rows: the first result set
    :param outputs: the values of the output parameters, by slot
    :param uncounted: a statement may have changed rows that the database has not counted
    """

    changed: int | None = None
    returned: int | None = None
    rows: Recordset | None = None
    outputs: dict[int, Any] = field(default_factory=dict)
    uncounted: bool = False

    @property
    def count(self) -> int | None:
        return None if self.uncounted else self.returned if self.changed is None else self.changed

    def result_set(self) -> Recordset:
        if self.rows is None:
            raise StepError("a result was expected, but the SQL returned no result set")
        return self.rows


# The iteration, how many statements have committed in it, their digest, and their result.
_COMMITTED = Note[tuple[list[int], int, str, SqlResult]]("statements")


@dataclass(slots=True)
class Execution:
    """
    One run of a script.

    :param values: the inputs, by slot
    :param keep: how many rows of the first result set are wanted; None is all
    """

    run: Run
    ctx: CompileContext
    session: Session
    script: SqlScript
    values: Sequence[Any]
    keep: int | None
    result: SqlResult = field(default_factory=SqlResult)
    _sent: int = 0  # statements

    def execute(self, use: Callable[[SqlResult], Any]) -> Any:
        """Return ``use(result)``. If that raises, the script is undone where it can be."""
        traits, databases, session = self.script.traits, self.run.databases, self.session
        if Trait.STATEFUL not in traits and Trait.CONTROLS not in traits:
            return self._safely(use)
        controls = Trait.CONTROLS in traits and not session.depth
        was_open = session.left_open
        succeeded = False
        try:
            output = self._safely(use)
            if controls:
                databases.keep_transaction(session, self.ctx, session.in_transaction())
            succeeded = True
            return output
        finally:
            if controls and not (succeeded or was_open):
                session.abort()
            if Trait.STATEFUL in traits:
                databases.keep_state(session, self.ctx, succeeded or bool(_COMMITTED.get(self.run, self.ctx)))

    def _safely(self, use: Callable[[SqlResult], Any]) -> Any:
        script, session = self.script, self.session
        # A marker between two statements would replace what the second reads of the first.
        if (
            self.run.databases.is_retaining
            and Effect.READS_LAST_RESULT in self.run.root.ctx.effects
            and not session.depth
        ):
            session.restricted = True
        if not script.writes and any(calls_writer(session, each) for each in script.statements):
            self.ctx.may(Effect.STORES)
        if session.depth:
            if script.writes:
                self.ctx.may(Effect.WRITES)
            # With no savepoint, a failed part ends the transaction, which a query that finds no row need not do.
            guarded = script.writes or bool(session.driver.savepoint)
            return self._whole(use, atomic=guarded and survives_failure(self.ctx))
        if Trait.ALONE in script.traits and script.writes:
            self.ctx.commits_in_parts = True
        several = script.several and (script.writes or session.dialect.queries_can_write)
        atomic = several or (script.writes and self.keep != 0)
        if atomic and (Trait.ALONE in script.traits or session.left_open):
            if script.several:
                session.restricted |= Trait.LAST_RESULT in script.traits
                return self._stepwise(use)
            atomic = False
        return self._once(script.statements, self.ctx, lambda marked: self._whole(use, atomic=atomic and not marked))

    def _once(self, statements: Sequence[Statement], whole: CompileContext | None, work: Callable[[bool], T]) -> T:
        """
        Do some work so that a kill does not repeat it, or else so that it repeats nothing else.

        :param whole: the node, if this is all its work
        :param work: is told whether it is in a transaction with a marker
        """
        run, ctx, session = self.run, self.ctx, self.session
        if not (run.ledger and ctx.marks) or session.left_open:
            return work(False)
        if not any(map(self._changes_data, statements)):
            if run.owed:
                run.secure()
            return work(False)
        # A marker would not know what is left in a retained session.
        stateful = run.databases.is_retaining and any(Trait.STATEFUL in each.traits for each in statements)
        joins = not stateful and all(map(self._joins, statements))
        # Even where it cannot join, a marker is quicker than a save. But a procedure that gives rows may only read.
        if not run.atomic and (joins or self.keep == 0) and run.ledger.covers(session, ctx) and joins:
            ctx.unmarked, before = False, replace(self.result, outputs=dict(self.result.outputs))
            if not self.script.several and any(escapes_rollback(session, each) for each in statements):
                run.expose(ctx)
            try:
                return run.ledger.atomically(session, whole, lambda: work(True))
            except MarkerError as error:  # it has been rolled back
                log.warning("Step %s runs with no marker, as %s", ctx.path, error)
                session.restricted, self.result = True, before
        ctx.unmarked = True
        run.expose(ctx, part=self._sent)
        return work(False)

    def changes_data(self) -> bool:
        return any(map(self._changes_data, self.script.statements))

    def _changes_data(self, statement: Statement) -> bool:
        reads = Trait.QUERY in statement.traits or Trait.HARMLESS in statement.traits
        return not reads or calls_writer(self.session, statement)

    def _joins(self, statement: Statement) -> bool:
        """Whether it can share a transaction with a marker."""
        if Trait.ALONE not in statement.traits:
            return Trait.RESTRICTS not in statement.traits
        is_call = statement.verb in ("CALL", "DO") and self.session.dialect.atomic_calls
        return is_call and not has_own_commits(self.session, statement)

    def _check_follows(self, statement: Statement) -> None:
        """On another connection, as after a resume, these functions would quietly give 0."""
        session, traits = self.session, statement.traits
        if Trait.LAST_ID in traits:
            follows = not session.verbs.isdisjoint(("INSERT", "REPLACE", "CALL", "LOAD", "WITH"))
        else:
            first = statement is self.script.statements[0]
            marked = first and self.run.ledger and self.run.ledger.row(session) and not session.depth
            follows = Trait.LAST_RESULT not in traits or bool(session.verbs and not marked)
        if not follows:
            raise StepError(
                "the SQL asks about an earlier statement, which is not the last on this connection; "
                "put both in one step, or use row_count= or a result",
                detail=statement.plain,
                permanent=True,
                fatal=True,
            )
        session.verbs.add("INSERT" if "LAST_INSERT_ID" in statement.plain.upper() else statement.verb)  # it can set one

    def _whole(self, use: Callable[[SqlResult], Any], *, atomic: bool) -> Any:
        if not atomic:
            return self._all(use)
        with self.session.atomic():
            return self._all(use)

    def _all(self, use: Callable[[SqlResult], Any]) -> Any:
        for unit in self.script:
            self._send(unit)
        return use(self.result)

    def _stepwise(self, use: Callable[[SqlResult], Any]) -> Any:
        """Note each statement as it commits, so that another try starts at the one that failed."""
        run, digest = self.run, hashlib.blake2b(digest_size=12)
        where = [frame.index for _, frame in run.loops]
        done = self._resume(where)
        controls = Trait.CONTROLS in self.script.traits
        inside = self.session.left_open

        def send(unit: Unit, number: int, marked: bool) -> None:
            nonlocal inside
            self._send(unit)
            inside = controls and not marked and self.session.in_transaction()
            kept = replace(self.result, outputs=dict(self.result.outputs))
            if not (inside or run.values.secrets.found_in([kept.rows, kept.outputs])):
                _COMMITTED.set(run, self.ctx, (where, number, digest.hexdigest(), kept))

        for number, unit in enumerate(self.script, 1):
            digest.update(_text(unit))
            if number <= done:
                continue
            before = _COMMITTED.get(run, self.ctx)
            try:
                work = partial(send, unit, number)
                work(False) if inside else self._once([each.statement for each in unit], None, work)
            except BaseException:  # the note may be of a commit that has failed
                _COMMITTED.set(run, self.ctx, before) if before else _COMMITTED.pop(run, self.ctx)
                raise
            if not inside:
                run.checkpoint()
        output = use(self.result)
        _COMMITTED.pop(run, self.ctx)
        return output

    def _resume(self, where: list[int]) -> int:
        note = _COMMITTED.get(self.run, self.ctx)
        if not note or note[0] != where:
            _COMMITTED.pop(self.run, self.ctx)
            return 0
        _, done, digest, result = note
        units = list(islice(self.script, done))
        if hashlib.blake2b(b"".join(map(_text, units)), digest_size=12).hexdigest() != digest:
            log.warning(
                "Step %s had committed %d statements that have since changed; all run again", self.ctx.path, done
            )
            _COMMITTED.pop(self.run, self.ctx)
            return 0
        stateful = [unit for unit in units if Trait.STATEFUL in unit[-1].statement.traits]
        for unit in () if self.run.databases.retains(self.session) else stateful:
            if Trait.SETTING not in unit[-1].statement.traits:
                raise StepError(
                    f"an earlier try committed {done} statements, and the rest may need what this one left in a "
                    "session that is gone; clear the whole loop, or change any of them to run them all again",
                    detail=unit[-1].statement.plain,
                    permanent=True,
                )
            self._send(unit)
        log.info("Step %s goes on after the %d statements that an earlier try committed", self.ctx.path, done)
        self.result = result
        return int(done)

    def _send(self, unit: Unit) -> None:
        result, values, session = self.result, self.values, self.session
        shares_transaction = self.run.ledger and session.depth and (self.run.atomic or self.script.several)
        for statement, outputs in unit:
            self._check_follows(statement)
            if shares_transaction and escapes_rollback(session, statement):
                self.run.expose(self.ctx, part=self._sent, in_transaction=True)
            self._sent += 1
            bound = [values[slot] for slot in statement.slots]
            only_reports = Trait.REPORTS in statement.traits and self.script.has_rows
            wanted = self.keep != 0 and result.rows is None and not only_reports
            if outputs:
                count = self._with_outputs(statement, bound, outputs, wanted)
            else:
                count = session.execute(statement, bound, self._read if wanted else None, stream=self.keep is None)
            if not WRITES.isdisjoint(statement.traits):
                result.uncounted |= count is None
                result.changed = (result.changed or 0) + (count or 0)
            elif Trait.QUERY in statement.traits or count == 0:
                result.returned = (result.returned or 0) + (count or 0)
            elif count and Trait.CHANGES not in self.script.traits:  # as for CREATE TABLE AS, or COPY
                result.changed = (result.changed or 0) + count
            session.report(statement)

    def _read(self, rows: Rows) -> None:
        if self.result.rows is None:
            self.result.rows = Recordset(islice(rows, self.keep), rows.columns)

    def _with_outputs(
        self, statement: Statement, bound: list[Any], outputs: tuple[int, ...], wanted: bool
    ) -> int | None:
        results: list[Recordset] = []

        def read(rows: Rows) -> None:
            del results[1:]
            results.append(Recordset(islice(rows, 1 if results or self.keep == 0 else self.keep), rows.columns))

        count = self.session.execute(statement, bound, read)
        if not (results and results[-1] and len(results[-1].columns) == len(outputs)):
            raise StepError(
                f"the call did not return one value for each of its {len(outputs)} outputs",
                detail=self.session.detail(statement, bound),
            )
        self.result.outputs.update(zip(outputs, results.pop()[0], strict=True))
        if wanted and results:
            self.result.rows = results[0]
        return count


def _text(unit: Unit) -> bytes:
    return "\0".join(send.statement.origin or send.statement.plain for send in unit).encode(errors="replace")
