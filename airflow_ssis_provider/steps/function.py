"""A plain Python function as a step."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.engine.view import with_variables
from airflow_ssis_provider.model.codec import Codec
from airflow_ssis_provider.model.nodes import Loop
from airflow_ssis_provider.model.recordset import Recordset


@dataclass(frozen=True)
class Function:
    """
    Calls a function with ``ssis``; what it returns is the step's output.

    :param lenient: drop an output that cannot be stored, unless the loop collects
    """

    function: Callable[..., Any]
    lenient: bool = False

    def prepare(self, ctx: CompileContext) -> Callable[[Run], Any]:
        call = with_variables(self.function, ctx)
        if not self.lenient or (ctx.loop and cast(Loop, ctx.loop.node).collect):
            return call

        def perform(run: Run) -> Any:
            # A lambda returns whatever it last called gives, such as a cursor, which must not stop the saving.
            output = call(run)
            return output if Codec.knows(output) or isinstance(output, Recordset) else None

        return perform
