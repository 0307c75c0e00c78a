"""Reads a Conductor workflow, or a single task such as a DO_WHILE, from JSON."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.model.variables import PackageVariable
from airflow_ssis_provider.readers.conductor.builder import Reading, WorkflowBuilder
from airflow_ssis_provider.readers.conductor.definition import Library, flatten, load, workflows_in
from airflow_ssis_provider.readers.conductor.redact import redact, redacted_json
from airflow_ssis_provider.readers.conductor.steps.workflow import PARAMETER, Json, WorkflowState, variable_name
from airflow_ssis_provider.readers.package import Options, Package, Parameter, Problems, choose_package


def read(path: Path, options: Options) -> Package:
    document, problems = load(path), Problems(options)
    workflows = workflows_in(document, path.stem)
    definition = _choose(workflows, options)
    reading = Reading(problems, Library(path, workflows))
    builder = WorkflowBuilder(definition, reading)
    root = builder.workflow()
    defaults = definition.get("inputTemplate", {})
    read_names = [p.keys[2] for p in builder.paths if p.keys[:2] == ("workflow", "input") and len(p.keys) > 2]
    names = map(str, [*definition.get("inputParameters", []), *defaults, *read_names])
    # A DAG's params are stored and shown. An input that is null takes its default when it is read.
    shown = {name: value for name, value in redact(defaults).items() if value == defaults[name]}
    parameters = {name: Parameter(variable_name(PARAMETER, name), shown.get(name)) for name in names}
    declared = {parameter.variable: PackageVariable(parameter.default, "Object") for parameter in parameters.values()}
    if any(path.keys == ("workflow", "input") for path in builder.paths):
        reading.warnings.append("${workflow.input} holds only the inputs that are named; list them in inputParameters")
    return Package(
        root=replace(root, variables={**root.variables, **declared}),
        parameters=parameters,
        problems=problems.finish(),
        warnings=tuple(dict.fromkeys(reading.warnings)),
        source=lambda: redacted_json(document),
        output=_output,
        needs={"variables": sorted(reading.settings)} if reading.settings else {},
    )


def packages(path: Path) -> list[str]:
    """Name the workflows of a file that no other in it calls, if there are several."""
    names = _entry_points(workflows_in(load(path), path.stem))
    return names if len(names) > 1 else []


def _entry_points(workflows: list[Json]) -> list[str]:
    tasks = [task for workflow in workflows for task in flatten(workflow["tasks"])]
    called = [task["subWorkflowParam"].get("name") or task["inputParameters"].get("forkTaskWorkflow") for task in tasks]
    names = list(dict.fromkeys(workflow["name"] for workflow in workflows))
    return [name for name in names if name not in called] or names


def _choose(workflows: list[Json], options: Options) -> Json:
    latest = {workflow["name"]: workflow for workflow in sorted(workflows, key=lambda found: found["version"])}
    return latest[choose_package(list(latest), options, _entry_points(workflows))]


def _output(run: Run) -> Any:
    try:
        return WorkflowState(run.root.ctx).output(run)
    except StepError:
        return None  # the run has failed for the same reason
