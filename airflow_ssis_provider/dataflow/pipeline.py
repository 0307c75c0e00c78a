"""Runs the components of a flow, so that it either does everything or leaves nothing behind."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from airflow_ssis_provider.dataflow.base import OUTPUT
from airflow_ssis_provider.dataflow.stage import FlowRun, PreparedComponent, Stage
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import DefinitionError, ExpressionError, StepError

log = logging.getLogger(__name__)


def execute(graph: Sequence[PreparedComponent], run: Run) -> dict[str, int]:
    with ExitStack() as resources:
        with ExitStack() as transactions:
            stages = _open(graph, FlowRun(run, resources, transactions))
            for stage in stages:
                with _blaming(stage.prepared, graph):
                    stage.begin()
            for stage in stages:
                stage.finish()
            for stage in stages:
                stage.settle()
        for stage in stages:
            stage.publish()
    return _report(stages, run)


def _open(graph: Sequence[PreparedComponent], flow: FlowRun) -> list[Stage[Any]]:
    stages: dict[str, Stage[Any]] = {}
    for prepared in graph:
        name = prepared.component.name
        inputs = [stages[source].shape.outputs[output] for source, output in prepared.inputs]
        stages[name] = prepared.new_stage()
        with _blaming(prepared, graph):
            stages[name].start(prepared, inputs, flow)
        for port, (source, output) in enumerate(prepared.inputs):
            stages[source].receivers[output].append(partial(stages[name].receive, port))
    return list(stages.values())


@contextmanager
def _blaming(prepared: PreparedComponent, graph: Sequence[PreparedComponent]) -> Iterator[None]:
    name = prepared.component.name
    try:
        yield
    except (DefinitionError, ExpressionError) as error:
        # With fixed SQL and no file, every iteration of a loop would find the same wrong columns, so the loop stops.
        reads_file = any(each.component.reads_file for each in graph)
        fatal = isinstance(error, DefinitionError) and bool(prepared.ctx.fixed_sql) and not reads_file
        raise StepError(f"{name}: {error}", fatal=fatal) from None
    except StepError as error:
        error.args = (f"{name}: {str(error).removeprefix(f'{name}: ')}",)
        raise


def _report(stages: Sequence[Stage[Any]], run: Run) -> dict[str, int]:
    counts = {}
    for stage in stages:
        name = stage.settings.name
        counts.update({name if output == OUTPUT else f"{name}.{output}": n for output, n in stage.counts.items()})
        for what, (count, example) in stage.warnings.items():
            log.warning("%s: %s %s; the first: %s", name, f"{count:,}", what, run.values.secrets.mask(example))
    log.info("Rows: %s", ", ".join(f"{name} {count:,}" for name, count in counts.items()))
    return counts
