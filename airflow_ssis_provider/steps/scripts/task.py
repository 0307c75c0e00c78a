"""SSIS's Script Task."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.databases import survives_failure
from airflow_ssis_provider.engine.effects import Reach
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.sql.session import Session
from airflow_ssis_provider.steps.scripts import footprint
from airflow_ssis_provider.steps.scripts.script import PreparedScript, Script, ScriptRun

_RESULTS = {1: "Failure", 2: "Completion", 3: "Canceled"}


@dataclass(frozen=True)
class ScriptTask:
    """
    Runs a script. Its output is the script's ``ExecutionValue``.

    :param value_variable: takes that value too
    """

    script: Script
    value_variable: str | None = None

    def prepare(self, ctx: CompileContext) -> Callable[[Run], Any]:
        prepared, source = PreparedScript(self.script, ctx), self.script.source
        if footprint.acts_outside(source) or (footprint.uses_sql(source) and not ctx.transaction):
            ctx.reach = Reach.OUTSIDE  # it cannot go on from its middle, so no marker can join its own commits
        else:
            ctx.reach = Reach.GUARDED if footprint.uses_sql(source) else Reach.VARIABLES
        ctx.commits_in_parts = ctx.reach is Reach.OUTSIDE
        if self.value_variable:
            ctx.writer(self.value_variable)
        return partial(self._execute, prepared)

    def _execute(self, prepared: PreparedScript, run: Run) -> Any:
        ctx, protected = prepared.ctx, set()

        def protect(session: Session) -> None:
            """The transaction may go on after a failure, as for a retry, and must then hold nothing of this try."""
            if ctx.transaction and survives_failure(ctx) and session not in protected:
                protected.add(session)
                savepoints.enter_context(session.atomic())

        with ExitStack() as savepoints:
            script, failed = ScriptRun(prepared, run, protect), True
            try:
                entry, variables = self.script.source.entry, prepared.variables.listed
                result, value = script.call("task", script.identity, entry, variables, self.value_variable)
                if result:
                    raise StepError(f"the script's TaskResult is {_RESULTS.get(result, result)}")
                failed = False
                return value
            finally:
                script.close(failed=failed)
