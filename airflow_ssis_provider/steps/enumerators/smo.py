"""SSIS's Foreach SMO enumerator."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, get_args

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.databases import Database
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.model.settings import AnyComputed
from airflow_ssis_provider.steps.enumerators.catalog import Entry, entries

_Form = Literal["names", "urns", "objects", "locations"]
_Kind = Literal["databases", "schemas", "tables", "views", "columns", "procedures", "functions"]
_SqlServerKind = Literal["jobs", "file_groups", "data_files", "log_files", "logins", "linked_servers"]
_FILES = ("data_files", "log_files")
# For each kind: the rowset, the column that holds the name, and SMO's word for it.
_KINDS: dict[_Kind | _SqlServerKind, tuple[str, str, str]] = {
    "databases": ("catalogs", "CATALOG_NAME", "Database"),
    "schemas": ("schemata", "SCHEMA_NAME", "Schema"),
    "tables": ("tables", "TABLE_NAME", "Table"),
    "views": ("views", "TABLE_NAME", "View"),
    "columns": ("columns", "COLUMN_NAME", "Column"),
    "procedures": ("procedures", "PROCEDURE_NAME", "StoredProcedure"),
    "functions": ("procedures", "PROCEDURE_NAME", "UserDefinedFunction"),
    "jobs": ("jobs", "NAME", "JobServer/Job"),
    "file_groups": ("file_groups", "NAME", "FileGroup"),
    "data_files": ("data_files", "NAME", "File"),
    "log_files": ("log_files", "NAME", "LogFile"),
    "logins": ("logins", "NAME", "Login"),
    "linked_servers": ("linked_servers", "NAME", "LinkedServer"),
}
_ONLY = {
    "tables": {"TABLE_TYPE": "TABLE"},
    "procedures": {"PROCEDURE_TYPE": "PROCEDURE"},
    "functions": {"PROCEDURE_TYPE": "FUNCTION"},
}
_SCHEMA_COLUMNS = {"tables": "TABLE", "views": "TABLE", "columns": "TABLE", "procedures": "PROCEDURE"}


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
        rowset = _KINDS[self.kind][0]
        if (self.schema and rowset not in _SCHEMA_COLUMNS) or (self.table and self.kind != "columns"):
            raise ctx.refuse(f"{self.kind} do not belong to a {'table' if self.table else 'schema'}")
        database = Database.of(self.conn_id, self.database)
        session, schema_column = database.prepare(ctx), f"{_SCHEMA_COLUMNS.get(rowset)}_SCHEMA"
        schema, table = ctx.setting(self.schema, "schema", str), ctx.setting(self.table, "table", str)

        def items(run: Run) -> list[Any]:
            wanted = {schema_column: schema(run), "TABLE_NAME": table(run), **_ONLY.get(self.kind, {})}
            found = entries(session(run), rowset, wanted, self.kind.replace("_", " "))
            return [self._item(entry, entry.get(schema_column)) for entry in found]

        return items

    def __str__(self) -> str:
        return f"the {self.kind} of {Database.of(self.conn_id, self.database)}"

    def _item(self, entry: Entry, schema: str | None) -> Any:
        _, column, word = _KINDS[self.kind]
        name = entry[column]
        if self.form in ("names", "locations"):
            return name if self.form == "names" else entry["LOCATION"]
        steps = ["Server"]
        catalog = next((value for key, value in entry.items() if "CATALOG" in key and key != column), None)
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
