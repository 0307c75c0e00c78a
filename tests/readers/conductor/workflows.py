"""Writes Conductor definitions briefly, and runs them through the reader and the engine."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from airflow_ssis_provider import readers
from airflow_ssis_provider.engine.position import Position
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.model.codec import Codec
from airflow_ssis_provider.model.nodes import Status
from airflow_ssis_provider.model.recordset import Recordset
from airflow_ssis_provider.readers.package import Options, Package
from tests.support import run_package


def task(ref, kind="SIMPLE", inputs=None, **fields):
    return {"name": f"{ref}_name", "taskReferenceName": ref, "type": kind, "inputParameters": inputs or {}, **fields}


def inline(ref, expression, optional=False, **inputs):
    return task(ref, "INLINE", {"evaluatorType": "graaljs", "expression": expression, **inputs}, optional=optional)


def echo(ref, value):
    return task(ref, "INLINE", {"evaluatorType": "value-param", "expression": "value", "value": value})


def jq(ref, query, optional=False, **inputs):
    return task(ref, "JSON_JQ_TRANSFORM", {"queryExpression": query, **inputs}, optional=optional)


def loop(condition, *body, ref="loop", inputs=None, **fields):
    return task(ref, "DO_WHILE", inputs, loopCondition=condition, loopOver=list(body), **fields)


def switch(ref, value, cases, default=()):
    fields = {"evaluatorType": "value-param", "expression": "on", "decisionCases": cases, "defaultCase": list(default)}
    return task(ref, "SWITCH", {"on": value}, **fields)


def terminate(status, output=None, ref="stop"):
    return task(
        ref, "TERMINATE", {"terminationStatus": status, "terminationReason": "enough", "workflowOutput": output}
    )


def call(ref, definition, inputs=None, **fields):
    return task(ref, "SUB_WORKFLOW", inputs, subWorkflowParam={"name": ref, "workflowDefinition": definition}, **fields)


def workflow(*tasks, name="flow", **fields):
    return {"name": name, "tasks": list(tasks), **fields}


def read(definition, **options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "definition.json")
        path.write_text(json.dumps(definition))
        return readers.read(path, Options(**options))


@dataclass
class Ended:
    package: Package
    run: Run

    @property
    def output(self):
        assert self.run.outcome.status is Status.SUCCESS, self.run.outcome.cause
        return self.package.output(self.run)

    @property
    def error(self):
        assert self.run.outcome.status is Status.FAILURE
        return str(self.run.outcome.cause)


def run(definition, overrides=None, **given):
    package = read(definition, overrides=overrides or {})
    assert not package.problems
    values = {package.parameters[name].variable: value for name, value in given.items()}
    return Ended(package, run_package(package.root, Position(values=values)))


class _WithRecordsets(Codec):
    def dump_other(self, value):
        return ("recordset", list(value)) if isinstance(value, Recordset) else super().dump_other(value)

    def load_other(self, tag, payload):
        return Recordset(payload)


def stored(run):
    return _WithRecordsets().dumps(run.position())


def restored(text):
    return _WithRecordsets().loads(text)
