"""Sends rows to a database, and finds those that it refuses."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from airflow_ssis_provider.dataflow.arrays import Batch
from airflow_ssis_provider.dataflow.convert import Faults
from airflow_ssis_provider.dataflow.query import Sql, SqlStage
from airflow_ssis_provider.dataflow.schema import Column
from airflow_ssis_provider.dataflow.stage import RefusedError
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.sql.tokens import Dialect

W = TypeVar("W", bound=Sql)

# What drivers raise for a row's values, where that is no DataError or IntegrityError: PostgreSQL's RAISE, then
# MySQL's and SQL Server's numbers for bad values, failed checks and errors from triggers.
_ROW_CODES: dict[Dialect, set[str | int]] = {
    Dialect.POSTGRES: {"P0001", "44000"},
    Dialect.MYSQL: {1048, 1264, 1265, 1292, 1366, 1406, 1644, 3819, 4025},
    Dialect.MSSQL: {220, 241, 242, 245, 248, 515, 547, 2628, 8114, 8115, 8152, 50000},
}


class WritingStage(SqlStage[W]):
    def store(self, batch: Batch, send: Callable[[Batch], None]) -> Faults:
        """Send the rows together. If the database refuses, find the rows at fault by halving."""
        faults: Faults = {}
        session, stop_at_first = self.session, self.settings.rules(Column()).on_error == "fail"
        halves = bool(session.driver.savepoint)
        pending = [(0, len(batch))] if halves or stop_at_first else [(row, 1) for row in reversed(range(len(batch)))]
        while pending and len(batch) and not (faults and stop_at_first):
            start, count = pending.pop()
            try:
                with session.atomic():
                    send(batch.slice(start, count))
            except StepError as error:
                if session.failure or not self._is_about_a_row(error.__cause__) or not (halves or count == 1):
                    raise self.failure(f"{batch.place(start)} or a later one: {error}", error.detail) from error
                if count == 1:
                    faults[start] = RefusedError(_without_context(str(error)))
                else:
                    pending += [(start + count // 2, count - count // 2), (start, count // 2)]
        self.judge(batch, faults)
        return faults

    def _is_about_a_row(self, error: BaseException | None) -> bool:
        if {"DataError", "IntegrityError", "OverflowError"} & {kind.__name__ for kind in type(error).__mro__}:
            return True
        codes = [getattr(error, name, None) for name in ("sqlstate", "pgcode")] + list(getattr(error, "args", ())[:1])
        return any(code in _ROW_CODES.get(self.session.dialect, ()) for code in codes if isinstance(code, str | int))


def _without_context(message: str) -> str:
    """PostgreSQL names a line of the COPY, which is no row of the user's, and a column, which is of use."""
    head, _, context = message.partition("\nCONTEXT:  COPY ")
    column = context.partition(", column ")[2].partition(":")[0]
    return f"column {column!r}: {head}" if column else head
