"""Runs the components of a flow, so that it either does everything or leaves nothing behind."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from airflow_ssis_provider.dataflow import components as parts
from airflow_ssis_provider.dataflow.flow import Node
from airflow_ssis_provider.dataflow.runtime import (
    blocking,
    excel,
    flat_destination,
    flat_source,
    load,
    query,
    transforms,
)
from airflow_ssis_provider.dataflow.runtime.lookup import LookupStage
from airflow_ssis_provider.dataflow.runtime.stage import Flow, Stage
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import DefinitionError, ExpressionError, StepError

log = logging.getLogger(__name__)

_STAGES: dict[type, type[Stage[Any]]] = {
    parts.FlatFileSource: flat_source.FlatFileSourceStage,
    parts.ExcelSource: excel.ExcelSourceStage,
    parts.DatabaseSource: query.DatabaseSourceStage,
    parts.DerivedColumn: transforms.DerivedColumnStage,
    parts.DataConversion: transforms.DataConversionStage,
    parts.ConditionalSplit: transforms.ConditionalSplitStage,
    parts.RowCount: transforms.RowCountStage,
    parts.Multicast: Stage,
    parts.UnionAll: transforms.UnionAllStage,
    parts.Lookup: LookupStage,
    parts.Sort: blocking.SortStage,
    parts.Aggregate: blocking.AggregateStage,
    parts.MergeJoin: blocking.MergeJoinStage,
    parts.DatabaseCommand: load.DatabaseCommandStage,
    parts.DatabaseDestination: load.DatabaseDestinationStage,
    parts.FlatFileDestination: flat_destination.FlatFileDestinationStage,
    parts.RecordsetDestination: transforms.RecordsetDestinationStage,
}


def execute(nodes: Sequence[Node], run: Run) -> dict[str, int]:
    with ExitStack() as resources:
        with ExitStack() as transactions:
            stages = _open(nodes, Flow(run, resources, transactions))
            for stage in stages:
                with _blaming(stage.node, nodes):
                    stage.begin()
            for stage in stages:
                stage.finish()
            for stage in stages:
                stage.settle()
        for stage in stages:
            stage.publish()
    return _report(stages, run)


def _open(nodes: Sequence[Node], flow: Flow) -> list[Stage[Any]]:
    stages: dict[str, Stage[Any]] = {}
    for node in nodes:
        name = node.component.name
        inputs = [stages[source].shape.outputs[output] for source, output in node.inputs]
        kind = next(_STAGES[base] for base in type(node.component).__mro__ if base in _STAGES)
        with _blaming(node, nodes):
            stages[name] = kind(node, inputs, flow)
        for port, (source, output) in enumerate(node.inputs):
            stages[source].receivers[output].append(partial(stages[name].receive, port))
    return list(stages.values())


@contextmanager
def _blaming(node: Node, nodes: Sequence[Node]) -> Iterator[None]:
    name = node.component.name
    try:
        yield
    except (DefinitionError, ExpressionError) as error:
        # Columns that do not fit are the item's fault only if the item decides which columns there are.
        reads_file = any(isinstance(each.component, parts.File) and not each.inputs for each in nodes)
        fatal = isinstance(error, DefinitionError) and bool(node.ctx.fixed_sql) and not reads_file
        raise StepError(f"{name}: {error}", fatal=fatal) from None
    except StepError as error:
        error.args = (f"{name}: {str(error).removeprefix(f'{name}: ')}",)
        raise


def _report(stages: Sequence[Stage[Any]], run: Run) -> dict[str, int]:
    counts = {}
    for stage in stages:
        name = stage.settings.name
        counts.update({name if output == parts.OUTPUT else f"{name}.{output}": n for output, n in stage.counts.items()})
        for what, (count, example) in stage.warnings.items():
            log.warning("%s: %s %s; the first: %s", name, f"{count:,}", what, run.values.secrets.mask(example))
    log.info("Rows: %s", ", ".join(f"{name} {count:,}" for name, count in counts.items()))
    return counts
