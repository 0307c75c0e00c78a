"""Says which database a step uses."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.model.nodes import Loop
from airflow_ssis_provider.model.settings import AnyComputed, Expr, Template

if TYPE_CHECKING:
    from airflow_ssis_provider.engine.context import CompileContext
    from airflow_ssis_provider.engine.host import Host
    from airflow_ssis_provider.engine.run import Run
    from airflow_ssis_provider.sql.session import Session

_PAIR = re.compile(r"""([^=;]*)=\s*(?:"((?:[^"]|"")*)"|'((?:[^']|'')*)'|\{((?:[^}]|\}\})*)\}|([^;]*))""")
_SERVER_KEYS = ("data source", "server", "address", "addr", "network address", "host")
_DATABASE_KEYS = ("initial catalog", "database")


@dataclass(frozen=True)
class Database:
    """
    A database behind an Airflow connection. An ``Expr`` or a ``Template`` may stand in for any text.

    :param database: used in place of the connection's own, on the same server
    :param server: must be the connection's own host or one of ``servers``, so credentials never go elsewhere
    :param connection_string: gives ``server`` and ``database`` in SSIS's form; nothing else in it is used
    :param servers: pairs of a server's name and the id of the Airflow connection for it
    """

    conn_id: str | AnyComputed
    database: str | AnyComputed | None = None
    server: str | AnyComputed | None = None
    _: KW_ONLY
    connection_string: str | AnyComputed | None = field(default=None, repr=False)
    servers: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, conn_id: str | Database, database: str | None = None) -> Database:
        """Join the two settings by which a step names its database."""
        reference = conn_id if isinstance(conn_id, Database) else cls(conn_id)
        return reference if database is None else replace(reference, database=database)

    @property
    def changes(self) -> bool:
        parts: tuple[object, ...] = (self.conn_id, self.database, self.server, self.connection_string)
        return any(isinstance(part, Expr | Template) for part in parts)

    def prepare(self, ctx: CompileContext, *, join: bool = True) -> Callable[[Run], Session]:
        """
        Record that the node uses this database, and return a function that gives the session for each pass.

        :param join: False for a step that only reads it, and so needs no part in a transaction on another
        """
        if not (self.conn_id and isinstance(self.conn_id, str | Expr | Template)):
            raise ctx.refuse(f"conn_id must be the id of an Airflow connection, not {self.conn_id!r}")
        join = join and not isinstance(ctx.node, Loop)  # an enumerator only reads
        if join:
            ctx.uses(self)
        ctx.sends_sql(fixed=not self.changes)
        current = ctx.settings(self)
        if not self.changes and self.server is None and self.connection_string is None:
            target = (str(self.conn_id), self.database or None)
            return lambda run: run.databases.open(target, ctx, join=join)
        return lambda run: run.databases.open(current(run).target(run.host), ctx, join=join)

    def target(self, host: Host) -> tuple[str, str | None]:
        """Give the connection's id and the database on it, once the fields hold values."""
        if not self.conn_id:
            raise StepError("the expression for conn_id gave no id", permanent=True)
        given = _read(self.connection_string or "")
        server = self.server or next((given[key] for key in _SERVER_KEYS if key in given), None)
        database = self.database or next((given[key] for key in _DATABASE_KEYS if key in given), None)
        return self._connection_for(server, host) if server else self.conn_id, database or None

    def _connection_for(self, server: str, host: Host) -> str:
        wanted = server.strip().casefold()
        for name, conn_id in self.servers:
            if name.strip().casefold() == wanted:
                return conn_id
        own = host.connection(self.conn_id)
        if wanted.removeprefix("tcp:") in (str(own.host).casefold(), f"{own.host},{own.port}".casefold()):
            return self.conn_id
        raise StepError(
            f"server {server!r} is not the host of connection {self.conn_id!r}, whose credentials go nowhere else; "
            "add an Airflow connection for that server, and map the server's name to it",
            permanent=True,
            fatal=True,
        )

    def __hash__(self) -> int:
        return hash(str(self))  # what a Template holds need not be hashable

    def __str__(self) -> str:
        parts: tuple[object, ...] = (self.conn_id, self.server, self.database)
        return "/".join(
            str(p.text if isinstance(p, Expr) else p.value if isinstance(p, Template) else p) for p in parts if p
        )


def _read(connection_string: str) -> dict[str, str]:
    return {key.strip().casefold(): "".join(forms).strip() for key, *forms in _PAIR.findall(connection_string)}
