"""Airflow's connections, variables, object storage and templates, for the engine."""

from __future__ import annotations

from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Any, cast

from airflow.sdk import Connection, ObjectStoragePath, Variable, conf
from airflow.sdk.exceptions import AirflowNotFoundException
from airflow.sdk.log import mask_secret, redact  # type: ignore[attr-defined]

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.engine.secrets import secret_forms
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.runtime.connector import HookConnector
from airflow_ssis_provider.runtime.variables import read_variable
from airflow_ssis_provider.steps.enumerators.known_files import FileRecords


class AirflowHost:
    """Serves the engine wherever Airflow's connections can be read: in a task, or on the command line."""

    outside_task = True
    is_rerun = False

    def __init__(self, time_zone: tzinfo = UTC) -> None:
        self.time_zone = time_zone
        self.started = datetime.now(UTC)
        self._connections: dict[str, Connection] = {}
        self._reported: set[tuple[str, str]] = set()

    def has_written(self, key: str) -> bool:
        return False

    def file_records(self, ctx: CompileContext) -> FileRecords | None:
        return None

    def connection(self, conn_id: str) -> Connection:
        if conn_id not in self._connections:
            try:
                self._connections[conn_id] = Connection.get(conn_id)
            except AirflowNotFoundException:
                raise StepError(
                    f"there is no Airflow connection {conn_id!r}; add it under Admin > Connections", fatal=True
                ) from None
        return self._connections[conn_id]

    def database(self, conn_id: str, database: str | None = None) -> HookConnector:
        return HookConnector(self.connection(conn_id), database, self._reported)

    def positions_schema(self, conn_id: str) -> str | None:
        options = (f"positions_schema_{conn_id}", "positions_schema")
        return next(filter(None, (conf.get("ssis", option, fallback=None) for option in options)), None)

    def path(self, location: str, conn_id: str | None = None) -> Path:
        if conn_id or "://" in location:
            return cast(Path, ObjectStoragePath(location, conn_id=conn_id))
        return Path(location)

    def secret(self, reference: str) -> str:
        if reference.startswith("conn."):
            value = self._connection_field(reference.removeprefix("conn."))
        else:
            value = Variable.get(reference, default=None) if self.outside_task else read_variable(reference)
        if value is None:
            raise LookupError
        for form in secret_forms(str(value)):
            mask_secret(form)
        return str(value)

    def redact(self, text: str) -> str:
        return str(redact(text))

    def render(self, value: Any, ctx: CompileContext, run: Run) -> Any:
        raise StepError("a template or an XComArg can only be rendered in an Airflow task", permanent=True)

    render_path = render

    def _connection_field(self, reference: str) -> Any:
        conn_id, _, field = reference.rpartition(".")
        try:
            connection = self.connection(conn_id)
        except StepError:
            return None
        if field in ("password", "login", "host", "schema", "port"):
            return getattr(connection, field)
        return connection.extra_dejson.get(field)
