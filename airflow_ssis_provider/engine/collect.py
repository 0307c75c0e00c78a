"""``collect=``: what a loop keeps of each iteration."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.copies import plain_copy
from airflow_ssis_provider.engine.executable import Executable
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.engine.sequence import SequenceExecutable
from airflow_ssis_provider.engine.view import as_one_change, with_variables
from airflow_ssis_provider.model.nodes import Loop


def collector(ctx: CompileContext, what: Any, body: list[Executable]) -> Callable[[Run], Any]:
    """
    Return a function that gives the current iteration's result.

    :param what: a variable, a step, an expression, a list of those, a function of ``ssis``, or True for the last step
    """
    steps = {step.ctx.path.removeprefix(f"{ctx.path}."): step for step in _steps(body)}
    read = _output(list(steps.values())[-1]) if what is True else _reader(ctx, what, steps)

    def collect(run: Run) -> Any:
        value = read(run)
        run.values.secrets.refuse(value, "collect= would store")
        return plain_copy(value) if isinstance(value, list | dict | set) else value

    return collect


def _steps(children: list[Executable]) -> Iterator[Executable]:
    """Yield what has an output. A sequence has none, but its steps do."""
    for child in children:
        if isinstance(child, SequenceExecutable) and not isinstance(child.node, Loop):
            yield from _steps(child.children)
        else:
            yield child


def _output(step: Executable) -> Callable[[Run], Any]:
    step.output_is_read = True
    step.ctx.may_read_outputs()
    return lambda run: run.outputs.get(step.ctx.path)


def _reader(ctx: CompileContext, what: Any, steps: dict[str, Executable]) -> Callable[[Run], Any]:
    if callable(what):
        return as_one_change(with_variables(what, ctx))
    if isinstance(what, list | tuple):
        parts = {name: _reader(ctx, name, steps) for name in what}
        return lambda run: {name: read(run) for name, read in parts.items()}
    if not isinstance(what, str):
        raise ctx.refuse(f"collect must be a variable, a step, an expression or a function, not {what!r}")
    if what in steps and ctx.scope.lookup(what) is None:
        return _output(steps[what])
    read = ctx.expression(what, "collect").run if "@" in what or "(" in what else ctx.reader(what)
    return lambda run: read(run.values)
