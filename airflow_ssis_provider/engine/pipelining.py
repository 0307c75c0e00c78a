"""
Sends plain writes, each with its marker and its commit, without waiting for an answer in between.

Where a loop's body is only such writes and assignments, a dry run gives the values of the next iterations. Their
statements go at once, and the loop then finds each step done. An error stops all that follows it.
"""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from airflow_ssis_provider.engine.notes import DONE
from airflow_ssis_provider.exceptions import SsisError, StepError
from airflow_ssis_provider.model.nodes import Loop, Step
from airflow_ssis_provider.sql.session import Session
from airflow_ssis_provider.sql.statement import Statement

if TYPE_CHECKING:
    from airflow_ssis_provider.engine.context import CompileContext
    from airflow_ssis_provider.engine.executable import Executable
    from airflow_ssis_provider.engine.ledger import Ledger
    from airflow_ssis_provider.engine.loop import LoopExecutable
    from airflow_ssis_provider.engine.position import Frame
    from airflow_ssis_provider.engine.run import Run
    from airflow_ssis_provider.engine.values import Values

_SECONDS = 0.1  # that one batch should take
_MOST_ITERATIONS = 500
_GROWTH = 4
_WRITE, _MARKER, _COMMANDS = 1, 2, 4  # the places in BEGIN, write, marker, COMMIT


class Write(NamedTuple):
    session: Session
    statement: Statement
    values: Sequence[Any]


def send_write(
    run: Run, ledger: Ledger, ctx: CompileContext, write: Write, use: Callable[[Values, int], None] | None
) -> int | None:
    """
    Commit a step's one write, and return its count. Return None if the server has forgotten the statement.

    :param use: puts the count in a variable
    """
    if use or run.root.ctx.reads_outputs or ctx is run.root.ctx:  # the marker must hold the count, so it waits for that
        counts, error = write.session.send_all([(write.session.statement("BEGIN"), ()), write[1:]])
        if error is None and len(counts) > _WRITE:
            count = counts[_WRITE]
            return _commit(ledger, ctx, write.session, count, lambda: use(run.values, count) if use else None)
        counts = []
    else:
        counts, error = _send(ledger, [ctx.path], [write])
    if error:
        raise error
    return counts[0] if counts else None


def _commit(ledger: Ledger, ctx: CompileContext, session: Session, count: int, use: Callable[[], None]) -> int | None:
    try:
        use()
        row = ledger.prepare(session)
        marker, values, version = row.command(row.version, ledger.record(ctx, count), 0, ledger.defers)
    except BaseException:
        session.abort()
        raise
    counts, error = session.send_all([(marker, values), (session.statement("COMMIT"), ())])
    if error:
        raise error if counts else _marker_error(ledger, session, error)
    if not counts:
        return None
    ledger.committed(row, version, deferred=ledger.defers)
    return count


def _send(ledger: Ledger, paths: list[str], writes: list[Write]) -> tuple[list[int], StepError | None]:
    """Return the counts of the writes that have committed, and the error of the next."""
    session, defers = writes[0].session, ledger.defers
    begin, commit = ((session.statement(word), ()) for word in ("BEGIN", "COMMIT"))
    record: str | None = ledger.record(paths=paths)
    row = ledger.prepare(session)
    commands: list[tuple[Statement, Sequence[Any]]] = []
    versions = [row.version]
    for ahead, write in enumerate(writes, 1):
        marker, values, version = row.command(versions[-1], record, ahead, defers)
        commands += (begin, write[1:], (marker, values), commit)
        versions.append(version)
        record = None
    counts, error = session.send_all(commands)
    if done := len(counts) // _COMMANDS:
        ledger.committed(row, versions[done], deferred=defers)
    if error and len(counts) % _COMMANDS == _MARKER:
        error = _marker_error(ledger, session, error)
    return counts[_WRITE : done * _COMMANDS : _COMMANDS], error


def _marker_error(ledger: Ledger, session: Session, error: StepError) -> StepError:
    if session.dialect.error_code(error.__cause__ or error) == "22012":  # how ``PositionsSql.raising`` ends
        raise ledger.changed(session)
    return ledger.explain(error, session)


class WriteAhead:
    """Runs the writes of a loop's next iterations, as many as take about a tenth of a second."""

    def __init__(self, loop: LoopExecutable) -> None:
        self._loop = loop
        self._steps = [child for child in loop.children if child.ctx.databases]
        self._done_key = DONE.key(self._steps[0].ctx.path)
        self._size, self._began = 1, 0.0

    @classmethod
    def of(cls, loop: LoopExecutable) -> WriteAhead | None:
        """Nothing but an error may come between the dry run and the real one."""
        ctx = loop.ctx
        timed = any(isinstance(above.node, Loop) and above.node.timeout is not None for above in ctx.outward())
        steady = loop.driver.predictable and not (timed or loop.node.delay or ctx.transaction or ctx.reads_outputs)
        steady &= loop.node.stop_after is None and ctx.memory is None
        steady &= not (ctx.parallel and len(ctx.writes) > 0)  # each iteration would forget them
        return cls(loop) if steady and ctx.databases and ctx.marks and all(map(_is_plain, loop.children)) else None

    def send(self, run: Run, frame: Frame) -> None:
        """Call it as an iteration's body is about to start."""
        if self._done_key in run.notes or run.error_ahead:
            return
        ledger, began = run.ledger, time.perf_counter()
        fitting = self._size * _SECONDS / (began - self._began)
        self._size, self._began = max(int(min(fitting, self._size * _GROWTH, _MOST_ITERATIONS)), 1), began
        run.seconds_ahead = 0
        if self._size == 1 or not ledger or run.atomic or run.skips or frame.earlier or run.root.ctx.reads_outputs:
            return
        writes: list[Write] = []
        with suppress(SsisError):  # the real run will meet it
            for write in self._dry_run(run, frame):
                if not (writes or (write.session.driver.pipelines and ledger.row(write.session))):
                    break
                writes.append(write)
        if writes:
            self._commit(run, ledger, writes)
            run.seconds_ahead = (time.perf_counter() - began) / len(writes)

    def _commit(self, run: Run, ledger: Ledger, writes: list[Write]) -> None:
        steps = [step.ctx for step in self._steps]
        counts, error = _send(ledger, [step.path for step in steps], writes)
        for place, step in enumerate(steps[: len(counts)]):
            DONE.set(run, step, counts[place :: len(steps)])
        if error:
            run.error_ahead, self._size = (steps[len(counts) % len(steps)], error), 1

    def _dry_run(self, run: Run, frame: Frame) -> Iterator[Write]:
        loop, trial, frame = self._loop, run.trial(), copy.copy(frame)
        frame.state = dict(frame.state)
        ends = (frame.index + self._size, loop.limit(run), run.pause_at if loop is run.root else None)
        end, session = min(each for each in ends if each is not None), None
        steps = [(child.ctx.dry_run, child in self._steps) for child in loop.children if child.ctx.dry_run]
        while True:
            for dry_run, writes in steps:
                write = dry_run(trial)
                if writes:
                    if write is None or write.session is not (session := session or write.session):
                        return
                    yield write
            loop.driver.leave(trial, frame)
            frame.index += 1
            if frame.index >= end or not loop.driver.enter(trial, frame):
                return
            trial.values[loop.number_key] = frame.index + 1
            loop.driver.bind(trial, frame)


def _is_plain(step: Executable) -> bool:
    node, ctx = step.node, step.ctx
    if not (isinstance(node, Step) and step.plain and ctx.dry_run) or ctx.volatile or ctx.transaction or step.observed:
        return False
    settings = (node.retry_delays, node.owns_retries, node.timeout, node.disabled, node.force_result, node.setup)
    return not any(settings) and step.start_key not in ctx.reads
