"""SQL Server configurations, which are rows in a table and so can only be read when a run starts."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.model.nodes import Preparable
from airflow_ssis_provider.model.settings import Expr
from airflow_ssis_provider.model.variables import PackageVariable
from airflow_ssis_provider.readers.package import Unsupported
from airflow_ssis_provider.readers.ssis.configurations import IDENTITY, find_property, literal
from airflow_ssis_provider.readers.ssis.connections import FILES, Connections
from airflow_ssis_provider.readers.ssis.objects import Document, DtsPart, Manager, truth
from airflow_ssis_provider.readers.ssis.variables import Declarations

log = logging.getLogger(__name__)

_IDLE = {*IDENTITY, "Description", "IncludeInDebugDump", "RaiseChangedEvent", "ReadOnly", "DelayValidation"}


@dataclass(frozen=True)
class TableConfiguration:
    """
    Sets the package's variables and file paths from rows of a path and a value.

    :param rows: an enumerator of those rows
    """

    rows: Preparable
    document: Document

    def prepare(self, ctx: CompileContext) -> Callable[[Run], Any]:
        fetch = self.rows.prepare(ctx)

        def apply(run: Run) -> None:
            for path, value in fetch(run):
                try:
                    variable = self._variable(path, *find_property(self.document, path), value or "")
                except LookupError as error:
                    log.warning("A configuration is not applied: %s", error)
                    continue
                if variable:
                    ctx.writer(variable)(run.values, value)

        return apply

    def _variable(self, path: str, part: DtsPart, name: str, value: str) -> str | None:
        """Name the variable that takes a row's value, or None if the row changes nothing."""
        if part in self.document.root.variables and name == "Value":
            return None if part.flag("EvaluateAsExpression") else part.name
        if isinstance(part, Manager) and part.kind in FILES and name == "ConnectionString":
            return _holder(self.document, part)
        saved = part.properties.get(name, "")
        unchanged = value == saved or (value.lower() in ("0", "-1", "true", "false") and truth(value) == truth(saved))
        # An Airflow connection, not the package, says where a server is and how to sign in.
        remote = isinstance(part, Manager) and part.kind not in FILES and name != "RetainSameConnection"
        if unchanged or remote or name in _IDLE or name in part.expressions:
            return None
        message = f"the configuration table sets {path}, but only package variables and file paths can be set from one"
        raise StepError(message, permanent=True)


def open_to_tables(document: Document) -> Declarations:
    """Let a run set whatever a table may: read-only variables too, and the path of each file connection."""
    for variable in document.root.variables:
        variable.properties.pop("ReadOnly", None)
    found = {}
    for manager in (each for each in document.managers if each.kind in FILES):
        name = _holder(document, manager)
        found[name] = PackageVariable(manager.properties.get("ConnectionString", ""))
        manager.expressions.setdefault("ConnectionString", f"@[{name}]")
    return found


def table_configuration(source: str, document: Document, connections: Connections) -> TableConfiguration:
    """:param source: ``"connection";"table";"filter";``"""
    from airflow_ssis_provider.steps.enumerators.ado import ADOEnumerator

    parts = re.findall(r'"([^"]*)"', source)
    if len(parts) != 3:
        raise Unsupported("Invalid setting", "it must name a connection, a table and a filter")
    rows = ADOEnumerator(
        **connections.database(connections.find(parts[0])),
        sql=f"SELECT PackagePath, ConfiguredValue FROM {parts[1]} WHERE ConfigurationFilter = ?",
        parameters=[Expr(literal(parts[2]))],
        translate=connections.options.translate,
    )
    return TableConfiguration(rows, document)


def _holder(document: Document, manager: Manager) -> str:
    return f"Configured::file {document.managers.index(manager)}"
