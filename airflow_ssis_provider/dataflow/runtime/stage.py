"""What every running component has in common: its outputs, and what becomes of rows that go wrong."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Generic, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from airflow_ssis_provider.dataflow.components import ERROR, OUTPUT, Column, Component, DataConversion, Fallible
from airflow_ssis_provider.dataflow.flow import Node
from airflow_ssis_provider.dataflow.runtime.arrays import Array, Batch, has_offsets, native, numbers
from airflow_ssis_provider.dataflow.runtime.convert import Faults, convert
from airflow_ssis_provider.dataflow.schema import Schema
from airflow_ssis_provider.dataflow.shapes import Shape
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import ExpressionError, StepError
from airflow_ssis_provider.expressions import DataType, TruncationError
from airflow_ssis_provider.expressions.types import INTEGERS
from airflow_ssis_provider.sql.session import Session

C = TypeVar("C", bound=Component)


class NoMatchError(ExpressionError):
    """A lookup found nothing for a row."""


class RefusedError(ExpressionError):
    """The database would not take a row."""


# The ErrorCode that SSIS gives for each kind of fault.
_CODES = {
    ExpressionError: -1071607676,
    TruncationError: -1071607675,
    NoMatchError: -1071607778,
    RefusedError: -1071607685,
}
_WHOLE_ROW = Column()


class _Reject(NamedTuple):
    error: ExpressionError
    column: str
    number: int


class Flow:
    """
    One run of a flow.

    :param resources: closed when it ends, however it does
    :param transactions: committed before that, if it has succeeded
    """

    def __init__(self, run: Run, resources: ExitStack, transactions: ExitStack) -> None:
        self.run = run
        self.resources = resources
        self.written: dict[str, str] = {}  # the destination that writes each file
        self._transactions = transactions
        self._sessions: set[Session] = set()

    def transact(self, session: Session) -> None:
        if session not in self._sessions:
            self._sessions.add(session)
            self._transactions.enter_context(session.atomic())


class Stage(Generic[C]):
    """
    A component during one run of its flow.

    Every stage is opened, then each finishes after those that feed it: a source sends its rows when it finishes.
    Once all have, they ``settle``, the databases commit, and they ``publish``.
    """

    def __init__(self, node: Node, inputs: Sequence[Schema], flow: Flow) -> None:
        self.node = node
        self.inputs = inputs
        self.flow = flow
        self.run = flow.run
        self.resources = flow.resources
        self.settings: C = node.current(flow.run)
        self.receivers: dict[str, list[Callable[[Batch], None]]] = defaultdict(list)
        self.counts = Counter({OUTPUT: 0})
        self.warnings: dict[str, list[Any]] = {}  # a count and the first example, by what happened
        self._failed: dict[int, _Reject] = {}
        self._redirected: dict[int, _Reject] = {}
        self.shape: Shape = node.shape(inputs, self.open()) or Shape({})

    def open(self) -> Schema | None:
        """Open the file, query or table, and return its columns."""
        return None

    def begin(self) -> None:
        """Get ready for rows. Every source has been opened by now."""

    def receive(self, port: int, batch: Batch) -> None:
        self.emit(batch)

    def finish(self) -> None:
        """No more rows will come."""

    def settle(self) -> None:
        """Do the last things that can still fail the flow."""

    def publish(self) -> None:
        """Make the result visible."""

    def check(self) -> None:
        """Stop here if the task has been asked to."""
        if not self.run.shielded:
            self.run.interrupts.check()

    def emit(self, batch: Batch, output: str = OUTPUT) -> None:
        self.check()
        if len(batch):
            self.counts[output] += len(batch)
            for receive in self.receivers[output]:
                receive(batch)

    def warn(self, what: str, example: str, count: int = 1) -> None:
        self.warnings.setdefault(what, [0, example])[0] += count

    def convert_all(self, batch: Batch, schema: Schema) -> dict[str, Array]:
        """Make each of the shape's columns from its source in the batch."""
        return {
            name: self.convert(batch, name, batch.columns[column.source or name], schema[column.source or name])
            for name, column in self.shape.columns.items()
        }

    def convert(self, batch: Batch, name: str, array: Array, source: DataType) -> Array:
        array, faults = self.try_convert(name, array, source)
        self.judge(batch, faults, name)
        return array

    def try_convert(self, name: str, array: Array, source: DataType) -> tuple[Array, Faults]:
        column = self.shape.columns[name]
        locale = None if column.fast_parse else getattr(self.settings, "locale", None)
        cut, as_ssis = self._disposition(column, "on_truncation") == "ignore", self.node.ctx.ssis_rules
        rounds = isinstance(self.settings, DataConversion) and column.type.kind in INTEGERS  # as it is asked to
        exact = isinstance(self.settings, Fallible) and not (cut or as_ssis or rounds)
        try:
            array, faults = convert(array, source, column.type, locale, cut, exact)
        except ExpressionError as error:
            raise self.failure(f"column {name!r}: {error}") from None
        return native(array, column.type) if as_ssis and has_offsets(array, column.type) else array, faults

    def judge(self, batch: Batch, faults: Faults, name: str = "") -> None:
        """Apply the dispositions to the faults in a column, or in whole rows. ``sift`` then acts on them."""
        if not faults:
            return
        column = self.shape.columns.get(name, _WHOLE_ROW)
        number = list(self.shape.columns).index(name) + 1 if name in self.shape.columns else 0
        for row, error in faults.items():
            reject = _Reject(error, name, number)
            disposition = self._disposition(
                column, "on_truncation" if isinstance(error, TruncationError) else "on_error"
            )
            if disposition != "ignore":
                (self._failed if disposition == "fail" else self._redirected).setdefault(row, reject)
            elif not isinstance(error, NoMatchError):
                self.warn(
                    "errors were ignored", "" if "errors were ignored" in self.warnings else _told(batch, row, reject)
                )

    def sift(self, batch: Batch, as_error: Callable[[], Batch] | None = None) -> Batch:
        """
        Fail, or send the rejected rows to the error output, and return the rest.

        :param as_error: gives the batch as the error output has it
        """
        if self._failed:
            row = min(self._failed)
            raise self.failure(_told(batch, row, self._failed[row]), self._failed[row].error.text)
        if not self._redirected:
            return batch
        rows = sorted(self._redirected)
        rejects, self._redirected = [self._redirected[row] for row in rows], {}
        if not self.receivers[ERROR]:
            self.warn("rows went to an error output that nothing reads", _told(batch, rows[0], rejects[0]), len(rows))
        self.emit((as_error() if as_error else batch).take(rows).plus(self._error_columns(rejects)), ERROR)
        return batch.filter(pc.invert(pc.is_in(numbers(0, len(batch)), pa.array(rows, pa.int64()))))

    def failure(self, message: str, detail: str = "") -> StepError:
        return StepError(f"{self.settings.name}: {message}", detail=detail)

    def _disposition(self, column: Column, kind: str) -> str:
        disposition: str = getattr(column, kind) or getattr(self.settings, kind, "fail")
        return disposition

    def _error_columns(self, rejects: Sequence[_Reject]) -> Mapping[str, Array]:
        assert isinstance(self.settings, Fallible)
        arrays = (
            pa.array([_CODES[type(reject.error)] for reject in rejects], pa.int32()),
            pa.array([reject.number for reject in rejects], pa.int32()),
            pa.array([self.run.values.secrets.mask(_reason(reject)) for reject in rejects], pa.string()),
        )
        return dict(zip(self.settings.error_columns, arrays, strict=True))


def _reason(reject: _Reject) -> str:
    return f"column {reject.column!r}: {reject.error.message}" if reject.column else reject.error.message


def _told(batch: Batch, row: int, reject: _Reject) -> str:
    return f"{batch.place(row)}{', ' if reject.column else ': '}{_reason(reject)}"
