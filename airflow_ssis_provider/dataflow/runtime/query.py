"""Runs a component's SQL, and reads a table or a query as a source."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from airflow_ssis_provider.dataflow import components as parts
from airflow_ssis_provider.dataflow.runtime.spool import Spool, SpooledSource
from airflow_ssis_provider.dataflow.runtime.stage import Stage
from airflow_ssis_provider.dataflow.runtime.tables import find_table
from airflow_ssis_provider.dataflow.schema import Schema
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.sql.markers import Signature
from airflow_ssis_provider.sql.script import compile_script
from airflow_ssis_provider.sql.session import Rows, Session
from airflow_ssis_provider.sql.statement import Statement, Trait

Q = TypeVar("Q", bound=parts.Sql)


class SqlStage(Stage[Q]):
    session: Session

    def connect(self) -> None:
        self.session = self.node.session(self.run)

    def statements(self, sql: Any, parameters: int = 0) -> list[Statement]:
        """Prepare the user's SQL. Whatever it writes is undone if the flow fails."""
        session = self.session
        signature = Signature(("",) * parameters)
        target = session if self.settings.translate else None
        script = compile_script(str(sql or ""), signature, session.dialect, session.style, False, target)
        if Trait.STATEFUL in script.traits:
            self.resources.callback(self.run.databases.keep_state, session, self.node.ctx)
        if script.writes and Trait.ALONE not in script.traits:
            session = self.session = self.run.databases.session(self.node.database, self.node.ctx)
            self.flow.transact(session)
        statements = [send.statement for unit in script for send in unit]
        for statement in statements:
            session.report(statement)
        return statements

    def selection(self, query: parts.Query, parameters: int = 0) -> list[Statement]:
        if query.table is None:
            return self.statements(query.sql, parameters)
        statement = self.session.statement(f"SELECT * FROM {find_table(self.session, query.table).sql}")
        self.session.report(statement)
        return [statement]

    def send(
        self,
        statements: Sequence[Statement],
        values: Sequence[Any],
        read: Callable[[Rows], Any] | None = None,
        **how: bool,
    ) -> None:
        for statement in statements:
            self.session.execute(statement, [values[slot] for slot in statement.slots], read, **how)

    def spooled(self, statements: Sequence[Statement], values: Sequence[Any] = ()) -> Spool:
        """Read the first result that the statements give."""
        results: list[Spool] = []

        def read(rows: Rows) -> None:
            if not results:
                results.append(Spool(rows.columns, f"the result of {self.settings.name}", self.resources))
                for batch in rows.batches():
                    results[0].add(batch)

        self.send(statements, values, read, stream=True)
        if not results:
            raise StepError("the SQL returned no result set", detail=self.session.detail(statements[-1], values))
        return results[0]


class DatabaseSourceStage(SpooledSource[parts.DatabaseSource], SqlStage[parts.DatabaseSource]):
    def open(self) -> Schema:
        self.connect()
        values = [read(self.run.values) for read in self.node.parameters]
        self.spool = self.spooled(self.selection(self.settings, len(values)), values)
        return self.spool.schema()
