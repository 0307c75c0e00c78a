"""SSIS's Foreach ADO.NET Schema Rowset enumerator."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.databases import Database
from airflow_ssis_provider.engine.run import Run
from airflow_ssis_provider.model.recordset import Recordset
from airflow_ssis_provider.model.settings import AnyComputed
from airflow_ssis_provider.steps.enumerators.catalog import CatalogRow, catalog_rows

_TABLE = "TABLE_CATALOG TABLE_SCHEMA TABLE_NAME"
_COLUMN = f"{_TABLE} COLUMN_NAME COLUMN_GUID COLUMN_PROPID"
_DATES = "DATE_CREATED DATE_MODIFIED"
_PROCEDURE = "PROCEDURE_CATALOG PROCEDURE_SCHEMA PROCEDURE_NAME PROCEDURE_TYPE"


def _both_sides(names: str) -> str:
    return " ".join(f"{side}_{name}" for side in ("PK", "FK") for name in names.split())


_Rowset = Literal["catalogs", "schemata", "tables", "views", "columns", "primary_keys", "foreign_keys", "procedures"]
# Each rowset's columns, and those that a list of restrictions stands for, both in OLE DB's order.
_ROWSETS = {
    "catalogs": ("CATALOG_NAME DESCRIPTION", "CATALOG_NAME"),
    "schemata": ("CATALOG_NAME SCHEMA_NAME SCHEMA_OWNER",) * 2,
    "tables": (f"{_TABLE} TABLE_TYPE TABLE_GUID DESCRIPTION TABLE_PROPID {_DATES}", f"{_TABLE} TABLE_TYPE"),
    "views": (f"{_TABLE} VIEW_DEFINITION CHECK_OPTION IS_UPDATABLE DESCRIPTION {_DATES}", _TABLE),
    "columns": (
        f"{_COLUMN} ORDINAL_POSITION COLUMN_HASDEFAULT COLUMN_DEFAULT COLUMN_FLAGS IS_NULLABLE DATA_TYPE TYPE_GUID "
        "CHARACTER_MAXIMUM_LENGTH CHARACTER_OCTET_LENGTH NUMERIC_PRECISION NUMERIC_SCALE DATETIME_PRECISION",
        f"{_TABLE} COLUMN_NAME",
    ),
    "primary_keys": (f"{_COLUMN} ORDINAL PK_NAME", _TABLE),
    "foreign_keys": (f"{_both_sides(_COLUMN)} ORDINAL UPDATE_RULE DELETE_RULE PK_NAME FK_NAME", _both_sides(_TABLE)),
    "procedures": (_PROCEDURE,) * 2,
}


@dataclass(frozen=True, kw_only=True)
class SchemaRowsetEnumerator:
    """
    The rows of one of OLE DB's schema rowsets.

    :param schema: tables, views, columns, primary_keys, foreign_keys, procedures, schemata or catalogs
    :param restrictions: values by column name, or a list in OLE DB's order with None for any
    """

    conn_id: str | Database | AnyComputed
    database: str | AnyComputed | None = None
    schema: _Rowset = "tables"
    restrictions: Mapping[str, Any] | Sequence[Any] = field(default_factory=dict, metadata={"each": True})

    @property
    def columns(self) -> list[str]:
        return _ROWSETS[self._rowset][0].split()

    @property
    def _rowset(self) -> str:
        return str(self.schema).lower().replace(" ", "_")

    def prepare(self, ctx: CompileContext) -> Callable[[Run], Recordset]:
        if self._rowset not in _ROWSETS:
            raise ctx.refuse(f"schema must be one of {', '.join(_ROWSETS)}, not {self.schema!r}")
        session, columns = Database.of(self.conn_id, self.database).prepare(ctx), self.columns
        wanted = {name: ctx.setting(value, name) for name, value in self._restrictions(ctx).items()}

        def rows(run: Run) -> Recordset:
            values = {name: current(run) for name, current in wanted.items()}
            found = catalog_rows(session(run), self._rowset, values, self._rowset)
            return Recordset(([_value(entry, name) for name in columns] for entry in found), columns)

        return rows

    def preview(self) -> Recordset:
        return Recordset((), self.columns)

    sample = preview

    def __str__(self) -> str:
        return f"the {self.schema} of {Database.of(self.conn_id, self.database)}"

    def _restrictions(self, ctx: CompileContext) -> dict[str, Any]:
        given, ordered = self.restrictions, _ROWSETS[self._rowset][1].split()
        if isinstance(given, Mapping) and {str(name).upper() for name in given} <= set(self.columns):
            return {name.upper(): value for name, value in given.items()}
        if isinstance(given, list | tuple) and len(given) <= len(ordered):
            return dict(zip(ordered, given, strict=False))
        raise ctx.refuse(f"the restrictions of {self._rowset} are {', '.join(ordered)}, by name or in that order")


def _value(entry: CatalogRow, name: str) -> Any:
    if name == "COLUMN_HASDEFAULT":
        return entry["COLUMN_DEFAULT"] not in (None, "NULL")
    return entry.get(name) == "YES" if name.startswith("IS_") else entry.get(name)
