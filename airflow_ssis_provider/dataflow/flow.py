"""The Data Flow step: joins components into a graph, checks it, and runs it."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any

from airflow_ssis_provider.dataflow.base import (
    ERROR,
    NO_MATCH,
    OUTPUT,
    Component,
    Destination,
    Fallible,
    Input,
)
from airflow_ssis_provider.dataflow.flow_run import FlowRun
from airflow_ssis_provider.dataflow.schema import Schema, listed
from airflow_ssis_provider.dataflow.stage import Port, PreparedComponent, Stage
from airflow_ssis_provider.engine.context import CompileContext, Wired
from airflow_ssis_provider.engine.effects import Effect, Reach
from airflow_ssis_provider.engine.files import FILES
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import DefinitionError, ExpressionError, StepError, UnknownNameError
from airflow_ssis_provider.expressions.locales import ISO, ISO_AFTER_COMMAS, find_locale, has_point

log = logging.getLogger(__name__)
MAX_COMPONENTS = 250  # a batch passes down a chain of them by nested calls


@dataclass(frozen=True, kw_only=True)
class DataFlow:
    """Moves rows through components. Its output is the number of rows for each component, and for each side output."""

    components: Sequence[Component]

    def prepare(self, ctx: CompileContext) -> Callable[[Run], dict[str, int]]:
        try:
            prepared = _prepared(_named(self.components), ctx)
        except DefinitionError as error:
            raise ctx.refuse(str(error).replace(f"{ctx.title}: ", "")) from None
        ctx.components = [_wired(each.component, each.inputs) for each in prepared]
        ctx.may(Effect.STORES if ctx.databases or FILES in ctx.writes else Effect.NONE)
        outside = FILES in ctx.writes or len(ctx.databases) > 1 or Effect.UNKNOWN in ctx.effects
        ctx.reach = Reach.OUTSIDE if outside else Reach.GUARDED
        return partial(_execute, prepared, ctx)


def _wired(component: Component, inputs: Sequence[Port]) -> Wired:
    return Wired(component.name, type(component).__name__, inputs, isinstance(component, Destination))


def _named(components: Sequence[Component]) -> dict[str, Component]:
    if not isinstance(components, list | tuple) or not all(isinstance(each, Component) for each in components):
        raise DefinitionError("components must be a list of sources, transforms and destinations")
    if len(components) > MAX_COMPONENTS:
        raise DefinitionError(f"a flow has at most {MAX_COMPONENTS} components; split it into several")
    named: dict[str, Component] = {}
    for component in components:
        name = component.name or type(component).__name__
        if name in named and not component.name:
            name = f"{name} {sum(type(other) is type(component) for other in named.values()) + 1}"
        if name in named:
            raise DefinitionError(f"two components are named {name!r}")
        named[name] = dataclasses.replace(component, name=name)
    return named


def _prepared(components: dict[str, Component], ctx: CompileContext) -> list[PreparedComponent]:
    """Prepare the components, each after those that feed it."""
    ports: dict[Input, Port] = {}
    for name, component in components.items():
        with _blaming(name, ctx):
            component.check()
            for output in component.output_names():
                ports[name, output] = ports[name if output == OUTPUT else f"{name}.{output}"] = (name, output)
    feeds = {}
    for before, (name, component) in zip([None, *components], components.items(), strict=False):
        with _blaming(name, ctx):
            feeds[name] = [_port(given, ports) for given in component.input_names(before)]
    try:
        order = list(TopologicalSorter({name: [port[0] for port in fed] for name, fed in feeds.items()}).static_order())
    except CycleError as error:
        raise DefinitionError(f"its components feed each other in a circle: {' > '.join(error.args[1])}") from None
    prepared: list[PreparedComponent] = []
    schemas: dict[Port, Schema] = {}
    rejecting: set[str] = set()
    read = {port for fed in feeds.values() for port in fed}
    locales: dict[str, set[str]] = {}  # those of the files that its rows come from
    for name in order:
        with _blaming(name, ctx):
            fed = feeds[name]
            if fed and all(output in (ERROR, NO_MATCH) or by in rejecting for by, output in fed):
                rejecting.add(name)
            locales[name] = {each for by, _ in fed for each in locales[by]}
            component = components[name] if ctx.ssis_rules else _with_locale(components[name], locales[name])
            prepared.append(PreparedComponent(component, fed, ctx, name in rejecting))
            if not ctx.ssis_rules:
                _check_redirects(components[name], read)
            if all(port in schemas for port in fed) and (shape := prepared[-1].shape([schemas[p] for p in fed])):
                schemas.update({(name, output): schema for output, schema in shape.outputs.items()})
    return prepared


def _with_locale(component: Component, locales: set[str]) -> Component:
    """
    A component with no locale reads a file's text only where that is beyond doubt.

    It cannot simply take the file's, since an expression may have respelt the text.
    """
    if not isinstance(component, Fallible):
        return component
    if component.reads_file:
        locales.add(component.locale or ISO)
    if component.reads_file or component.locale or not locales:
        return component
    if {*map(find_locale, locales)} == {find_locale("en-US")}:  # as expressions are; a database may put the day first
        return dataclasses.replace(component, locale="en-US") if isinstance(component, Destination) else component
    return dataclasses.replace(component, locale=ISO if all(map(has_point, locales)) else ISO_AFTER_COMMAS)


def _port(given: Input, ports: dict[Input, Port]) -> Port:
    if isinstance(given, str | tuple) and given in ports:
        return ports[given]
    known = listed(name for name in ports if isinstance(name, str))
    raise DefinitionError(f"it cannot read from {given!r}; input= takes one of {known}")


@contextmanager
def _blaming(name: str, ctx: CompileContext) -> Iterator[None]:
    try:
        yield
    except ExpressionError as error:
        part = error.where.removeprefix(f"{ctx.title}, ")
        error.where = ", ".join(filter(None, [ctx.title, f"component {name!r}", part]))
        raise
    except DefinitionError as error:
        raise DefinitionError(f"component {name!r}: {error}") from None


def _check_redirects(component: Component, read: set[Port]) -> None:
    for output in component.redirects():
        if (component.name, output) not in read:
            raise DefinitionError(
                f"it redirects rows to {output!r}, which nothing reads, so they would vanish; send them to a "
                f'destination with input="{component.name}.{output}", or to a Multicast if they are to be dropped'
            )


def _execute(graph: Sequence[PreparedComponent], ctx: CompileContext, run: Run) -> dict[str, int]:
    """Run the components, so that the flow either does everything or leaves nothing behind."""
    with FlowRun(run, ctx).running() as flow:
        stages = _open(graph, flow)
        for stage in stages:
            with _failing(stage.prepared, graph):
                stage.begin()
        for stage in stages:
            stage.finish()
        for stage in stages:
            stage.settle()
        for stage in stages:
            stage.publish()
        flow.output = counts = _counts(stages)
    _report(stages, counts, run)
    return counts


def _open(graph: Sequence[PreparedComponent], flow: FlowRun) -> list[Stage[Any]]:
    stages: dict[str, Stage[Any]] = {}
    for prepared in graph:
        name = prepared.component.name
        inputs = [stages[source].shape.outputs[output] for source, output in prepared.inputs]
        stages[name] = prepared.new_stage()
        with _failing(prepared, graph):
            stages[name].start(prepared, inputs, flow)
        for port, (source, output) in enumerate(prepared.inputs):
            stages[source].receivers[output].append(partial(stages[name].receive, port))
    return list(stages.values())


@contextmanager
def _failing(prepared: PreparedComponent, graph: Sequence[PreparedComponent]) -> Iterator[None]:
    name = prepared.component.name
    try:
        yield
    except (DefinitionError, ExpressionError) as error:
        # With fixed SQL and no file, every iteration of a loop would find the same wrong columns, so the loop stops.
        reads_file = any(each.component.reads_file for each in graph)
        fatal = (
            isinstance(error, DefinitionError | UnknownNameError) and bool(prepared.ctx.fixed_sql) and not reads_file
        )
        raise StepError(f"{name}: {error}", fatal=fatal) from None
    except StepError as error:
        error.args = (f"{name}: {str(error).removeprefix(f'{name}: ')}",)
        raise


def _counts(stages: Sequence[Stage[Any]]) -> dict[str, int]:
    outputs = ((stage.settings.name, output, count) for stage in stages for output, count in stage.counts.items())
    return {name if output == OUTPUT else f"{name}.{output}": count for name, output, count in outputs}


def _report(stages: Sequence[Stage[Any]], counts: dict[str, int], run: Run) -> None:
    for stage in stages:
        name = stage.settings.name
        for what, count in stage.warnings.items():
            example = run.values.secrets.mask(stage.examples[what])
            log.warning("%s: %s %s; the first: %s", name, f"{count:,}", what, example)
    log.info("Rows: %s", ", ".join(f"{name} {count:,}" for name, count in counts.items()))
