"""Sends a script so that trying it again repeats nothing, and leaves nothing behind in the session."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.databases import survives_failure
from airflow_ssis_provider.engine.notes import Note
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.model.codec import Codec
from airflow_ssis_provider.model.recordset import Recordset
from airflow_ssis_provider.sql.script import SqlScript, Unit
from airflow_ssis_provider.sql.session import Rows, Session
from airflow_ssis_provider.sql.statement import WRITES, Statement, Trait

log = logging.getLogger(__name__)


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

    def execute(self, use: Callable[[SqlResult], Any]) -> Any:
        """Return ``use(result)``. If that raises, the script is undone where it can be."""
        traits, databases, session = self.script.traits, self.run.databases, self.session
        if Trait.STATEFUL not in traits and Trait.CONTROLS not in traits:
            return self._safely(use)
        controls = Trait.CONTROLS in traits and not session.depth
        was_open = databases.in_own_transaction(session)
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
        if session.depth:
            atomic = survives_failure(self.ctx)
        elif (script.several and (script.writes or session.dialect.queries_can_write)) or (
            script.writes and self.keep != 0
        ):
            atomic = Trait.ALONE not in script.traits and not self.run.databases.in_own_transaction(session)
            if not atomic and script.several:
                return self._stepwise(use)
        else:
            atomic = False
        if not atomic:
            return self._all(use)
        with session.atomic():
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
        for number, unit in enumerate(self.script, 1):
            digest.update(_text(unit))
            if number > done:
                self._send(unit)
                if not (controls and self.session.in_transaction()):
                    kept = replace(self.result, outputs=dict(self.result.outputs))
                    if not (run.values.secrets.found_in([kept.rows, kept.outputs])):
                        _COMMITTED.set(run, self.ctx, (where, number, digest.hexdigest(), kept))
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
        for statement, outputs in unit:
            bound = [values[slot] for slot in statement.slots]
            wanted = self.keep != 0 and result.rows is None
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
    return "\0".join(send.statement.plain for send in unit).encode(errors="replace")
