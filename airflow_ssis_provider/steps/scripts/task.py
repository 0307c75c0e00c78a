"""SSIS's Script Task."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.effects import Reach
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import StepError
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
        ctx.reach = Reach.OUTSIDE
        prepared = PreparedScript(self.script, ctx)
        if self.value_variable:
            ctx.writer(self.value_variable)

        def execute(run: Run) -> Any:
            script, failed = ScriptRun(prepared, run), True
            if not script.compiled.acts_outside:
                ctx.reach = Reach.VARIABLES  # only the compiler can tell, and it spares a save on each pass
            try:
                result, value = script.call(
                    "task", script.identity, self.script.source.entry, prepared.variables.listed, self.value_variable
                )
                if result:
                    raise StepError(f"the script's TaskResult is {_RESULTS.get(result, result)}")
                failed = False
                return value
            finally:
                script.close(failed=failed)

        return execute
