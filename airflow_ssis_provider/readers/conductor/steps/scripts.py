"""The tasks that evaluate an expression: INLINE, LAMBDA, and the choice of a SWITCH."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import partial
from math import isfinite

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import ExpressionError, StepError
from airflow_ssis_provider.expressions import compile_javascript
from airflow_ssis_provider.readers.conductor.steps.task import Perform, TaskFailed
from airflow_ssis_provider.readers.conductor.steps.workflow import Json

JAVASCRIPT, VALUE_PARAM = ("javascript", "graaljs"), "value-param"


@dataclass(frozen=True, kw_only=True)
class Evaluate:
    """
    Gives an expression's value as ``result``, with ``$`` bound to the task's inputs.

    :param source: the name of the input that holds the expression
    :param text: the expression itself, if no input holds it
    :param by_name: the expression is the name of an input, and not JavaScript
    """

    source: str = "expression"
    text: str | None = None
    by_name: bool = False
    function_body: bool = False

    def prepare(self, ctx: CompileContext) -> Perform:
        script = partial(compile_javascript, function_body=self.function_body)

        def perform(run: Run, inputs: Json) -> Json:
            text = self.text or inputs.get(self.source)
            try:
                if not isinstance(text, str) or not text.strip():
                    raise ExpressionError(f"the input {self.source!r} must hold an expression")
                result = inputs.get(text) if self.by_name else script(text).run(inputs)
            except ExpressionError as error:
                raise TaskFailed(str(error), {"error": error.message}, permanent=True) from None
            # JSON has no NaN or Infinity, so Conductor gives their names.
            return {"result": json.dumps(result) if isinstance(result, float) and not isfinite(result) else result}

        return perform


@dataclass(frozen=True)
class InlineTask:
    """Chooses the evaluator while it runs, as the inputs of a forked task are not known before."""

    def prepare(self, ctx: CompileContext) -> Perform:
        evaluators = {name: Evaluate(by_name=name == VALUE_PARAM).prepare(ctx) for name in (*JAVASCRIPT, VALUE_PARAM)}

        def perform(run: Run, inputs: Json) -> Json:
            name = str(inputs.get("evaluatorType") or JAVASCRIPT[0])
            if name not in evaluators:
                raise StepError(f"evaluatorType must be one of {', '.join(evaluators)}, not {name!r}", permanent=True)
            return evaluators[name](run, inputs)

        return perform
