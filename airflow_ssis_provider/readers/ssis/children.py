"""Which package an Execute Package task runs, and what it hands to it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.effects import Reach
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.model.nodes import Step
from airflow_ssis_provider.model.variables import PackageVariable, Scope
from airflow_ssis_provider.readers.package import UnreadableError, Unsupported
from airflow_ssis_provider.readers.ssis.objects import Document, DtsExecutable, DtsPart, DtsVariable
from airflow_ssis_provider.readers.ssis.task import TaskReader
from airflow_ssis_provider.readers.ssis.variables import Declarations

Finder = Callable[[str], Document]


def target(task: TaskReader) -> tuple[Any, Finder]:
    """Return the child's name or path, which may be an ``Expr``, and the function that opens it."""
    task.ignore("ExecuteOutOfProcess", "PackageID", "VersionID", "PackageNameFromProjectReference")
    project, paths = task.connections.document.project, task.paths
    name, reference = task.setting("PackageName"), task.text("Connection")
    if task.flag("UseProjectReference"):
        return name, project.package
    if task.manager(reference).kind != "FILE":
        # It is stored in msdb, so the nearest thing here is an exported file of the same name.
        return name, lambda stored: project.package(stored.rpartition("\\")[2])
    return task.file(reference), lambda location: project.package_at(location, paths)


def opened(find: Finder, location: str) -> Document:
    try:
        return find(location)
    except UnreadableError as error:
        raise Unsupported("Missing child package", f"the child package {location} cannot be read: {error}") from None


@dataclass(frozen=True)
class Copy:
    """Gives each first variable the value of the second, as a child package starts."""

    pairs: tuple[tuple[str, str], ...]

    def prepare(self, ctx: CompileContext) -> Callable[[Run], Any]:
        moves = [(ctx.writer(target), ctx.reader(source)) for target, source in self.pairs]
        ctx.reach = Reach.VARIABLES

        def copy(run: Run) -> None:
            for write, read in moves:
                write(run.values, read(run.values))

        return copy


def copying(pairs: list[tuple[str, str]], name: str, label: str) -> list[Step]:
    return [Step(name=name, label=label, action=Copy(tuple(pairs)), quiet=True)] if pairs else []


class Bindings:
    """
    The parent's values that a child starts with.

    They are held between the two, under names of their own, because the child's names may hide the parent's.

    :param scope: the task's
    """

    def __init__(self, task: DtsExecutable, child: Document, scope: Scope) -> None:
        self.variables: Declarations = {}
        self.copies: list[tuple[str, str]] = []
        self._task, self._child, self._scope = task, child, scope

    def resolve(self, inherited: list[tuple[str, DtsPart, str]]) -> tuple[Declarations, list[Step]]:
        """
        Return the child's bound parameters, and the step that copies values into its variables, if any.

        :param inherited: its parent-variable configurations
        """
        child, parameters, copies = self._child, {}, []
        for name, source in self._task.bindings:
            parameter = next((each for each in child.parameters if each.name == f"$Package::{name}"), None)
            if parameter is None:
                raise Unsupported("Invalid binding", f"{child.file_name} has no parameter {name!r}")
            parameters[parameter.name] = PackageVariable(None, parameter.kind, expression=f"@[{self._held(source)}]")
        for source, part, name in inherited:
            if self._scope.lookup(source) is None:
                child.warnings.append(f"its configuration is not applied: the parent has no variable {source}")
            elif isinstance(part, DtsVariable) and part in child.root.variables and name == "Value":
                if not part.flag("EvaluateAsExpression"):
                    part.properties.pop("ReadOnly", None)
                    copies.append((part.name, self._held(source)))
            else:
                part.expressions.setdefault(name, f"@[{self._held(source)}]")
        self._scope.declared.update(self.variables)
        return parameters, copying(copies, "inherit", "Parent variables")

    def _held(self, source: str) -> str:
        variable = self._scope.require(source)
        name = f"Binding{len(self.variables)}::{source.rpartition('::')[2]} of the parent"
        if self._scope.is_sensitive(variable.symbol):
            self.variables[name] = PackageVariable(None, variable.type.name, expression=f"@[{source}]")
        else:
            self.variables[name] = PackageVariable(None, variable.type.name)
            self.copies.append((name, source))
        return name
