"""What a session needs from whoever holds the credentials."""

from __future__ import annotations

from typing import Any, Protocol


class Connector(Protocol):
    """The way to one database."""

    @property
    def placeholder(self) -> str: ...

    def connect(self) -> Any:
        """Open a DB-API connection. Any thread may call this."""

    def set_autocommit(self, connection: Any, autocommit: bool) -> bool:
        """Return whether the driver has such a mode."""

    def report(self, sql: str) -> None:
        """Record for lineage that a statement has run. It never raises."""
