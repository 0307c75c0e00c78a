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

W = TypeVar("W", bound=Sql)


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
                if (
                    session.failure
                    or not session.dialect.refuses_row(error.__cause__ or error)
                    or not (halves or count == 1)
                ):
                    raise self.failure(f"{batch.place(start)} or a later one: {error}", error.detail) from error
                if count == 1:
                    faults[start] = RefusedError(session.dialect.explain_row(str(error)))
                else:
                    pending += [(start + count // 2, count - count // 2), (start, count // 2)]
        self.judge(batch, faults)
        return faults
