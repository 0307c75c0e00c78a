"""SSIS's Foreach SMO enumerator."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.databases import Database
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.model.recordset import Recordset
from airflow_ssis_provider.model.settings import AnyComputed
from airflow_ssis_provider.steps.enumerators.catalog import CatalogRow, catalog_rows

_Form = Literal["names", "urns", "objects", "locations"]
_Kind = Literal["databases", "schemas", "tables", "views", "columns", "procedures", "functions"]
_SqlServerKind = Literal["jobs", "file_groups", "data_files", "log_files", "logins", "linked_servers"]
_FILES = ("data_files", "log_files")


class _Listing(NamedTuple):
    """Where the objects of one kind are found."""

    rowset: str
    smo_name: str
    name_column: str = "NAME"
    schema_column: str = ""
    only: Mapping[str, str] = {}


_TABLE, _ROUTINE = ("TABLE_NAME", "TABLE_SCHEMA"), ("PROCEDURE_NAME", "PROCEDURE_SCHEMA")
_KINDS: dict[_Kind | _SqlServerKind, _Listing] = {
    "databases": _Listing("catalogs", "Database", "CATALOG_NAME"),
    "schemas": _Listing("schemata", "Schema", "SCHEMA_NAME"),
    "tables": _Listing("tables", "Table", *_TABLE, {"TABLE_TYPE": "TABLE"}),
    "views": _Listing("views", "View", *_TABLE),
    "columns": _Listing("columns", "Column", "COLUMN_NAME", "TABLE_SCHEMA"),
    "procedures": _Listing("procedures", "StoredProcedure", *_ROUTINE, {"PROCEDURE_TYPE": "PROCEDURE"}),
    "functions": _Listing("procedures", "UserDefinedFunction", *_ROUTINE, {"PROCEDURE_TYPE": "FUNCTION"}),
    "jobs": _Listing("jobs", "JobServer/Job"),
    "file_groups": _Listing("file_groups", "FileGroup"),
    "data_files": _Listing("data_files", "File"),
    "log_files": _Listing("log_files", "LogFile"),
    "logins": _Listing("logins", "Login"),
    "linked_servers": _Listing("linked_servers", "LinkedServer"),
}


@dataclass(frozen=True, kw_only=True)
class SMOEnumerator:
    """
    The objects of a server or a database.

    :param kind: databases, schemas, tables, views, columns, procedures or functions; on SQL Server also jobs,
        file_groups, data_files, log_files, logins or linked_servers
    :param form: ``"names"``, ``"urns"``, ``"objects"`` (dicts), or for files ``"locations"``
    :param schema: only the objects of this schema
    :param table: only the columns of this table
    """

    conn_id: str | Database | AnyComputed
    database: str | AnyComputed | None = None
    kind: _Kind | _SqlServerKind = "tables"
    form: _Form = "names"
    schema: str | AnyComputed | None = None
    table: str | AnyComputed | None = None

    def prepare(self, ctx: CompileContext) -> Callable[[Run], list[Any]]:
        if not isinstance(self.kind, str) or self.kind not in _KINDS:
            raise ctx.refuse(f"kind must be one of {', '.join(_KINDS)}, not {self.kind!r}")
        if self.form not in get_args(_Form) or (self.form == "locations" and self.kind not in _FILES):
            raise ctx.refuse(f"form must be names, urns, objects or, for files, locations, not {self.form!r}")
        listing = _KINDS[self.kind]
        if (self.schema and not listing.schema_column) or (self.table and self.kind != "columns"):
            raise ctx.refuse(f"{self.kind} do not belong to a {'table' if self.table else 'schema'}")
        session = Database.of(self.conn_id, self.database).prepare(ctx)
        schema, table = ctx.setting(self.schema, "schema", str), ctx.setting(self.table, "table", str)

        def items(run: Run) -> list[Any]:
            wanted = {listing.schema_column: schema(run), "TABLE_NAME": table(run), **listing.only}
            found = catalog_rows(session(run), listing.rowset, wanted, self.kind.replace("_", " "))
            return [self._item(entry, listing) for entry in found]

        return items

    def sample(self) -> Recordset:
        return Recordset([] if self.form == "objects" else [""])

    def __str__(self) -> str:
        return f"the {self.kind} of {Database.of(self.conn_id, self.database)}"

    def _item(self, entry: CatalogRow, listing: _Listing) -> Any:
        name, schema, word = entry[listing.name_column], entry.get(listing.schema_column), listing.smo_name
        if self.form in ("names", "locations"):
            return name if self.form == "names" else entry["LOCATION"]
        steps = ["Server"]
        catalog = next((value for key, value in entry.items() if "CATALOG" in key and key != listing.name_column), None)
        if catalog or self.kind in ("file_groups", *_FILES):
            steps.append(_step("Database", catalog))
        if self.kind == "columns":
            steps += [_step("Table", entry["TABLE_NAME"], schema), _step(word, name)]
        else:
            steps.append(_step(word, name, schema))
        urn = "/".join(steps)
        if self.form == "urns":
            return urn
        return {"name": name, "schema": schema, "urn": urn} | {key.lower(): value for key, value in entry.items()}


def _step(word: str, name: str | None, schema: str | None = None) -> str:
    tests = ["@{}='{}'".format(k, v.replace("'", "''")) for k, v in (("Name", name), ("Schema", schema)) if v]
    return f"{word}[{' and '.join(tests)}]" if tests else word
