"""What the engine needs from whatever runs it."""

from __future__ import annotations

from datetime import datetime, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from airflow_ssis_provider.engine.context import CompileContext
    from airflow_ssis_provider.engine.run import Run
    from airflow_ssis_provider.sql.connector import Connector


class Host(Protocol):
    """Airflow, as far as steps may know it."""

    @property
    def time_zone(self) -> tzinfo: ...

    @property
    def started(self) -> datetime:
        """When the run began, or began again after a clear."""

    @property
    def is_rerun(self) -> bool:
        """Whether the run only makes up for the items that failed in another."""

    def has_written(self, key: str) -> bool:
        """Whether a task that is not before or after this one has left the value with this key."""

    def file_records(self, ctx: CompileContext) -> Any:
        """Give the ``FileRecords`` of a loop, or None if nothing passes from one run to the next."""

    def connection(self, conn_id: str) -> Any:
        """Return the Airflow Connection with this id, or raise RunError."""

    def database(self, conn_id: str, database: str | None = None) -> Connector:
        """Return the way to a connection's database, or to another on its server, or raise RunError."""

    def positions_schema(self, conn_id: str) -> str | None:
        """Name the schema for the table of commit markers, unless it is the connection's default."""

    def path(self, location: str, conn_id: str | None = None) -> Path:
        """Return a local path, or for a URL an ObjectStoragePath, which has pathlib's methods."""

    def secret(self, reference: str) -> str:
        """Return the value that a sensitive variable refers to, masked in logs, or raise LookupError."""

    def redact(self, text: str) -> str:
        """Hide the secrets that Airflow knows of, such as the passwords of connections."""

    def render(self, value: Any, ctx: CompileContext, run: Run) -> Any:
        """Render the value of a ``Template``, or raise NullTemplateError."""

    def render_path(self, value: Any, ctx: CompileContext, run: Run) -> Any:
        """Do as ``render`` does, but give a ``BuiltPath`` for Jinja text."""
