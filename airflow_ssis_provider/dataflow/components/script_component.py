"""SSIS's Script Component, as a source, a transformation or a destination."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import field
from functools import partial
from typing import Any, NamedTuple

from airflow_ssis_provider.dataflow import script_batches
from airflow_ssis_provider.dataflow.arrays import Array, Batch, numbers
from airflow_ssis_provider.dataflow.base import Component, Given, Input, Shape, StageFactory
from airflow_ssis_provider.dataflow.lazy import pc
from airflow_ssis_provider.dataflow.schema import Column, Schema, find
from airflow_ssis_provider.dataflow.stage import ERROR_TEXTS, Stage
from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.steps.scripts.script import PreparedScript, Script, ScriptRun


class ScriptOutput(NamedTuple):
    """
    :param port: what other components read it by
    :param name: what the script calls it
    :param id: what the wrappers of SSIS 2008 call it
    :param columns: those that it adds to the input's, if it is synchronous, or else all that it has
    :param group: from 1, the outputs among which the script directs each row; with 0 it gets every row
    """

    port: str
    name: str
    id: int
    columns: Schema
    synchronous: bool
    group: int = 0


class ScriptComponent(Component):
    """
    :param reads: the input columns that the script sees, in its order and with its types
    :param writes: those of them that it may change
    :param managers: the connection manager behind each of the script's names
    :param error_columns: SSIS's name for each column that an ErrorColumn in its input can stand for
    """

    script: Script
    input: Input | None = None
    input_name: str | None = None
    input_id: int = 0
    reads: Schema = field(default_factory=dict)
    writes: Sequence[str] = ()
    outputs: Sequence[ScriptOutput] = ()
    managers: Mapping[str, str] = field(default_factory=dict)
    error_columns: Sequence[str] = ()

    def input_names(self, previous: str | None) -> Sequence[Input]:
        return [self.input] if self.input else []

    def output_names(self) -> list[str]:
        return [each.port for each in self.outputs]

    @property
    def added(self) -> Schema:
        return {name: kind for each in self.outputs if each.synchronous for name, kind in each.columns.items()}

    def shape(self, given: Given) -> Shape:
        passed = given.inputs[0] if given.inputs else {}
        columns = {name: Column(kind, source=find(name, passed)) for name, kind in self.reads.items()}
        columns |= {name: Column(kind) for each in self.outputs for name, kind in each.columns.items()}
        passed = {**passed, **{name: self.reads[name] for name in self.writes}, **self.added}
        return Shape({each.port: passed if each.synchronous else each.columns for each in self.outputs}, columns)

    def prepare(self, ctx: CompileContext) -> StageFactory:
        return partial(ScriptStage, PreparedScript(self.script, ctx))


class ScriptStage(Stage[ScriptComponent]):
    def __init__(self, script: PreparedScript) -> None:
        self._prepared = script
        self._batch: Batch | None = None  # the one that the script has

    def open(self) -> None:
        self._script = script = ScriptRun(self._prepared, self.run, self.flow.transact)
        self._number = next(script.host.numbers)
        script.services |= {"rows": self._emit, "describe_error": _error_text, "name_column": self._column_name}

    def begin(self) -> None:
        given, describe = self.settings, script_batches.describe

        def made(columns: Schema) -> list[Any]:
            return [describe(name, kind, written=True) for name, kind in columns.items()]

        columns = [describe(name, kind, written=name in given.writes) for name, kind in given.reads.items()]
        outputs = [[o.id, o.name, o.group, None if o.synchronous else made(o.columns)] for o in given.outputs]
        self.resources.callback(self._release)
        layout = (given.name, given.input_name, given.input_id, columns + made(given.added), len(columns), outputs)
        self._call("open", self._script.identity, *layout, self._prepared.variables.listed, given.managers)

    def receive(self, port: int, batch: Batch) -> None:
        columns = []
        for name, kind in self.settings.reads.items():
            source = self.shape.sources[name]
            columns.append((self.convert(batch, name, batch.columns[source], self.inputs[0][source]), kind))
        self._batch = self.route_faults(batch)
        if not self.settings.outputs:
            self.counts["output"] += len(batch)
        self._call("rows", len(batch), blob=script_batches.pack(columns))

    def finish(self) -> None:
        self._call("finish")

    def settle(self) -> None:
        self._call("settle")
        self._script.close(failed=False)

    def _call(self, verb: str, *arguments: Any, blob: bytes = b"") -> None:
        self._emitting = False
        try:
            self._script.call(verb, self._number, *arguments, blob=blob)
        except StepError as error:
            if not self._emitting:  # else it is that of a later component
                error.args = (f"{self.settings.name}: {error}",)
            raise
        self._script.step_aside()

    def _release(self) -> None:
        self._script.close(failed=True)
        if self.run.interrupts.pending:
            self._script.channel.close()
        if not self._script.channel.closed:
            self._script.host.call(self._script.channel, ["release", self._number], self._script.services)

    def _emit(self, output: int, count: int) -> None:
        """:param output: its place from 1, or 0 for the input's rows"""
        data, given = script_batches.Unpacker(self._script.host.blob, count), self.settings
        self._emitting = True
        self._script.step_aside()
        if output:
            chosen = given.outputs[output - 1]
            batch = Batch({}, given.name, numbers(self.counts[chosen.port] + 1, count))
            self.emit(self._filled(batch, data, chosen.columns), chosen.port)
        elif self._batch:
            changed = {name: kind for name, kind in given.reads.items() if name in given.writes}
            batch = self._filled(self._batch, data, {**changed, **given.added})
            directions = [data.flags() for _ in range(max(each.group for each in given.outputs))]
            for number, each in enumerate(given.outputs, 1):
                if each.synchronous:
                    rows = batch.filter(pc.equal(directions[each.group - 1], number)) if each.group else batch
                    self.emit(rows, each.port)
        self._emitting = False

    def _filled(self, batch: Batch, data: script_batches.Unpacker, columns: Schema) -> Batch:
        made: dict[str, Array] = {name: self.convert(batch, name, *data.column(kind)) for name, kind in columns.items()}
        return self.route_faults(batch.plus(made))

    def _column_name(self, number: int) -> str:
        if not 0 < number <= len(self.settings.error_columns):
            raise StepError(f"GetIdentificationStringByID knows no column {number}", permanent=True)
        return self.settings.error_columns[number - 1]


def _error_text(code: int) -> str:
    if code not in ERROR_TEXTS:
        raise StepError(f"GetErrorDescription has no text for the code {code}")
    return ERROR_TEXTS[code]
