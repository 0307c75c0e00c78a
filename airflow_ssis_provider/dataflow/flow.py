"""The Data Flow step: joins components into a graph, and checks it."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

from airflow_ssis_provider.dataflow import components as parts
from airflow_ssis_provider.dataflow.checks import check
from airflow_ssis_provider.dataflow.components import ERROR, NO_MATCH, OUTPUT, Component, Input
from airflow_ssis_provider.dataflow.schema import Schema, listed
from airflow_ssis_provider.dataflow.shapes import Given, Shape, declared, output_names, shape_of
from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.databases import Database
from airflow_ssis_provider.engine.files import FILES
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import DefinitionError, ExpressionError, StepError
from airflow_ssis_provider.model.settings import Expr, Template
from airflow_ssis_provider.steps.options import is_computed
from airflow_ssis_provider.steps.paths import check_paths

MAX_COMPONENTS = 250  # a batch passes down a chain of them by nested calls
_DISPOSITIONS = ("on_error", "on_truncation")
Port = tuple[str, str]


class Node:
    """A component in its place, with everything about it that can be prepared once."""

    def __init__(self, component: Component, inputs: Sequence[Port], ctx: CompileContext) -> None:
        self.component = component
        self.inputs = inputs
        self.ctx = ctx
        self.carries_rejects = False  # all its rows are ones that a component before it has turned away
        self._known: tuple[Any, Shape | None] = (None, None)
        settings: Any = component
        if isinstance(component, parts.Sql):
            self.database = Database.of(component.conn_id, component.database)
            self.session = self.database.prepare(ctx, join=not isinstance(component, parts.Query))
            settings = dataclasses.replace(component, conn_id="", database=None)
            ctx.sends_sql(fixed=not any(is_computed(getattr(component, name, None)) for name in ("sql", "table")))
        if isinstance(component, parts.FlatFileDestination) and not ctx.ssis_rules:
            _check_writers(component, ctx)
        if isinstance(component, parts.File):
            check_paths(ctx, component.paths)
        self.current: Callable[[Run], Any] = ctx.settings(settings)
        if isinstance(component, parts.DatabaseSource):
            self.parameters = [ctx.reader(name) for name in component.parameters]
        if isinstance(component, parts.RowCount | parts.RecordsetDestination):
            self.write = ctx.writer(component.variable)
        if isinstance(component, parts.RecordsetDestination) and ctx.variable(component.variable).symbol.type:
            raise DefinitionError(f"variable {component.variable!r} cannot hold rows; declare it as object")

    def shape(self, inputs: Sequence[Schema], found: Schema | None = None) -> Shape | None:
        key = [schema and list(schema.items()) for schema in (*inputs, found)]
        if key != self._known[0]:
            self._known = (key, shape_of(self.component, Given(self.ctx.scope, inputs, found)))
        return self._known[1]


def _check_writers(destination: parts.FlatFileDestination, ctx: CompileContext) -> None:
    """Parallel iterations cannot tell which of them is the first to write a file."""
    for above in ctx.outward():
        above.writes.add(FILES)
    loop = next((above for above in ctx.outward() if above.parallel), None)
    if loop is None or destination.overwrite not in (None, "once"):
        return
    path: object = destination.path
    if isinstance(path, Expr):
        varies = any(map(loop.owns, ctx.expression(path.text, "path").reads))
    elif isinstance(path, Template) and isinstance(path.value, str):
        found = filter(None, map(ctx.scope.find, re.findall(r"\w+", path.value)))
        varies = "xcom_pull" in path.value or any(loop.owns(symbol.key) for symbol in found)
    else:
        varies = isinstance(path, Template)
    if not varies:
        raise DefinitionError(
            f"the iterations of {loop.title} run in parallel, and would replace each other's file; "
            "set overwrite=False to add to it, or put a variable of the loop's own in its path"
        )


@dataclass(frozen=True, kw_only=True)
class DataFlow:
    """Moves rows through components. Its output is the number of rows for each component, and for each side output."""

    components: Sequence[Component]

    def prepare(self, ctx: CompileContext) -> Callable[[Run], dict[str, int]]:
        try:
            nodes = _nodes(_named(self.components), ctx)
        except DefinitionError as error:
            raise ctx.refuse(str(error).replace(f"{ctx.title}: ", "")) from None

        def move_rows(run: Run) -> dict[str, int]:
            try:
                from airflow_ssis_provider.dataflow.runtime.pipeline import execute
            except ModuleNotFoundError as error:
                raise missing_extra(error) from error
            return execute(nodes, run)

        return move_rows


def missing_extra(error: ModuleNotFoundError) -> StepError:
    return StepError(
        f"a data flow needs {error.name}: pip install 'airflow-provider-ssis[dataflow]'", permanent=True, fatal=True
    )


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


def _nodes(components: dict[str, Component], ctx: CompileContext) -> list[Node]:
    """Prepare the components, each after those that feed it."""
    ports: dict[Input, Port] = {}
    for name, component in components.items():
        with _blaming(name, ctx):
            check(component)
            for output in output_names(component):
                ports[name, output] = ports[name if output == OUTPUT else f"{name}.{output}"] = (name, output)
    feeds = {}
    for before, (name, component) in zip([None, *components], components.items(), strict=False):
        with _blaming(name, ctx):
            feeds[name] = [_port(given, ports) for given in _inputs(component, before)]
    try:
        order = list(TopologicalSorter({name: [port[0] for port in fed] for name, fed in feeds.items()}).static_order())
    except CycleError as error:
        raise DefinitionError(f"its components feed each other in a circle: {' > '.join(error.args[1])}") from None
    nodes: list[Node] = []
    schemas: dict[Port, Schema] = {}
    rejecting: set[str] = set()
    read = {port for fed in feeds.values() for port in fed}
    for name in order:
        with _blaming(name, ctx):
            nodes.append(node := Node(components[name], feeds[name], ctx))
            if node.inputs and all(output in (ERROR, NO_MATCH) or by in rejecting for by, output in node.inputs):
                node.carries_rejects = True
                rejecting.add(name)
            if not ctx.ssis_rules:
                _check_redirects(node.component, read)
            if all(port in schemas for port in node.inputs) and (
                shape := node.shape([schemas[p] for p in node.inputs])
            ):
                schemas.update({(name, output): schema for output, schema in shape.outputs.items()})
    return nodes


def _check_redirects(component: Component, read: set[Port]) -> None:
    ways = {getattr(each, kind, None) for each in (component, *declared(component).values()) for kind in _DISPOSITIONS}
    used = [ERROR] * ("redirect" in ways) + [NO_MATCH] * (getattr(component, "no_match", None) == "redirect")
    for output in used:
        if (component.name, output) not in read:
            raise DefinitionError(
                f"it redirects rows to {output!r}, which nothing reads, so they would vanish; send them to a "
                f'destination with input="{component.name}.{output}", or to a Multicast if they are to be dropped'
            )


def _inputs(component: Component, before: str | None) -> Sequence[Input]:
    if isinstance(component, parts.UnionAll):
        return component.inputs
    if isinstance(component, parts.MergeJoin):
        return [component.left, component.right]
    if not isinstance(component, parts.Receiver):
        return []
    if given := component.input or before:
        return [given]
    raise DefinitionError("it comes first, so it has no input; start with a source")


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
