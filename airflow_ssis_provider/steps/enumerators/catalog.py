"""Lists what a database holds, from its catalogue. Columns have OLE DB's names."""

from __future__ import annotations

from typing import Any

from airflow_ssis_provider.engine.databases.records import TABLE as OWN_TABLE
from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.sql.session import Rows, Session
from airflow_ssis_provider.sql.tokens import Dialect

Entry = dict[str, Any]


def _standard(catalog: str, visible: str) -> dict[str, str]:
    """Write the queries on INFORMATION_SCHEMA. Both arguments are SQL, with {0} for the prefix of the columns."""

    def select(prefix: str, columns: str, source: str, alias: str = "") -> str:
        name = alias + prefix
        return (
            f"SELECT {catalog.format(name)} AS {prefix}_CATALOG, {name}_SCHEMA, {name}_NAME, {columns} "
            f"FROM INFORMATION_SCHEMA.{source} WHERE {visible.format(name)}"
        )

    keys = (
        "KEY_COLUMN_USAGE k JOIN INFORMATION_SCHEMA.TABLE_CONSTRAINTS c ON c.CONSTRAINT_TYPE = 'PRIMARY KEY' AND "
        "c.CONSTRAINT_NAME = k.CONSTRAINT_NAME AND c.TABLE_SCHEMA = k.TABLE_SCHEMA AND c.TABLE_NAME = k.TABLE_NAME"
    )
    return {
        "tables": select("TABLE", "REPLACE(TABLE_TYPE, 'BASE ', '') AS TABLE_TYPE", "TABLES"),
        "views": select("TABLE", "VIEW_DEFINITION, CHECK_OPTION, IS_UPDATABLE", "VIEWS"),
        "columns": select(
            "TABLE",
            "COLUMN_NAME, ORDINAL_POSITION, COLUMN_DEFAULT, IS_NULLABLE, DATA_TYPE, CHARACTER_MAXIMUM_LENGTH, "
            "CHARACTER_OCTET_LENGTH, NUMERIC_PRECISION, NUMERIC_SCALE, DATETIME_PRECISION",
            "COLUMNS",
        ),
        "primary_keys": select(
            "TABLE", "k.COLUMN_NAME, k.ORDINAL_POSITION AS ORDINAL, k.CONSTRAINT_NAME AS PK_NAME", keys, "k."
        ),
        "procedures": (
            f"SELECT {catalog.format('ROUTINE')} AS PROCEDURE_CATALOG, ROUTINE_SCHEMA AS PROCEDURE_SCHEMA, "
            "ROUTINE_NAME AS PROCEDURE_NAME, ROUTINE_TYPE AS PROCEDURE_TYPE FROM INFORMATION_SCHEMA.ROUTINES "
            f"WHERE {visible.format('ROUTINE')}"
        ),
    }


def _foreign_keys(*values: str) -> str:
    names = [f"{side}_{part}" for side in ("PK", "FK") for part in ("TABLE_SCHEMA", "TABLE_NAME", "COLUMN_NAME")]
    names = ["PK_TABLE_CATALOG", "FK_TABLE_CATALOG", *names, "ORDINAL", "UPDATE_RULE", "DELETE_RULE", "FK_NAME"]
    return "SELECT " + ", ".join(f"{value} AS {name}" for value, name in zip((values[0], *values), names, strict=True))


_MAIN = "'main' AS TABLE_CATALOG, 'main' AS TABLE_SCHEMA, m.name AS TABLE_NAME"
_USERS = "m.type IN ('table', 'view') AND substr(m.name, 1, 7) <> 'sqlite_'"
_PG_VISIBLE = "{0}_SCHEMA <> 'information_schema' AND {0}_SCHEMA !~ '^pg_'"
_PG_RULE = (
    "CASE c.conf{}type WHEN 'c' THEN 'CASCADE' WHEN 'n' THEN 'SET NULL' WHEN 'd' THEN 'SET DEFAULT' "
    "WHEN 'r' THEN 'RESTRICT' ELSE 'NO ACTION' END"
)
_MSSQL_FILES = "SELECT name AS NAME, physical_name AS LOCATION FROM sys.database_files WHERE type = {}"
_QUERIES = {
    Dialect.SQLITE: {
        "catalogs": "SELECT name AS CATALOG_NAME FROM pragma_database_list WHERE name <> 'temp'",
        "schemata": "SELECT 'main' AS CATALOG_NAME, 'main' AS SCHEMA_NAME",
        "tables": f"SELECT {_MAIN}, upper(type) AS TABLE_TYPE FROM sqlite_master m WHERE {_USERS}",
        "views": f"SELECT {_MAIN}, sql AS VIEW_DEFINITION FROM sqlite_master m WHERE type = 'view'",
        "columns": (
            f"SELECT {_MAIN}, c.name AS COLUMN_NAME, cid + 1 AS ORDINAL_POSITION, dflt_value AS COLUMN_DEFAULT, "
            "CASE WHEN \"notnull\" OR pk THEN 'NO' ELSE 'YES' END AS IS_NULLABLE, c.type AS DATA_TYPE "
            f"FROM sqlite_master m, pragma_table_xinfo(m.name) c WHERE {_USERS} AND hidden <> 1"
        ),
        "primary_keys": (
            f"SELECT {_MAIN}, c.name AS COLUMN_NAME, pk AS ORDINAL "
            f"FROM sqlite_master m, pragma_table_info(m.name) c WHERE {_USERS} AND pk"
        ),
        "foreign_keys": _foreign_keys(
            *("'main'", "'main'", 'f."table"'),
            'coalesce(f."to", (SELECT name FROM pragma_table_info(f."table") WHERE pk = f.seq + 1))',
            *("'main'", "m.name", 'f."from"', "seq + 1", "on_update", "on_delete", "m.name || '_fk' || f.id"),
        )
        + " FROM sqlite_master m, pragma_foreign_key_list(m.name) f WHERE m.type = 'table'",
        "data_files": "SELECT name AS NAME, file AS LOCATION FROM pragma_database_list WHERE name <> 'temp'",
    },
    Dialect.POSTGRES: _standard("{0}_CATALOG", _PG_VISIBLE)
    | {
        "catalogs": "SELECT datname AS CATALOG_NAME FROM pg_database WHERE datallowconn AND NOT datistemplate",
        "schemata": (
            "SELECT CATALOG_NAME, SCHEMA_NAME, SCHEMA_OWNER FROM INFORMATION_SCHEMA.SCHEMATA "
            "WHERE SCHEMA_NAME <> 'information_schema' AND SCHEMA_NAME !~ '^pg_'"
        ),
        # INFORMATION_SCHEMA joins constraints by name, and here two tables may use the same one.
        "foreign_keys": _foreign_keys(
            *("current_database()", "pn.nspname", "p.relname", "pa.attname", "fn.nspname", "f.relname", "fa.attname"),
            *("k.place", _PG_RULE.format("upd"), _PG_RULE.format("del"), "c.conname"),
        )
        + " FROM pg_constraint c, unnest(c.confkey, c.conkey) WITH ORDINALITY k(pk, fk, place), pg_class p, "
        "pg_class f, pg_namespace pn, pg_namespace fn, pg_attribute pa, pg_attribute fa WHERE c.contype = 'f' "
        "AND p.oid = c.confrelid AND f.oid = c.conrelid AND pn.oid = p.relnamespace AND fn.oid = f.relnamespace "
        "AND (pa.attrelid, pa.attnum) = (p.oid, k.pk) AND (fa.attrelid, fa.attnum) = (f.oid, k.fk)",
    },
    Dialect.MYSQL: _standard("{0}_SCHEMA", "{0}_SCHEMA = DATABASE()")
    | {
        "catalogs": "SELECT SCHEMA_NAME AS CATALOG_NAME FROM INFORMATION_SCHEMA.SCHEMATA",
        "schemata": "SELECT DATABASE() AS CATALOG_NAME, DATABASE() AS SCHEMA_NAME",
        "foreign_keys": _foreign_keys(
            *("DATABASE()", "REFERENCED_TABLE_SCHEMA", "k.REFERENCED_TABLE_NAME", "REFERENCED_COLUMN_NAME"),
            *("k.TABLE_SCHEMA", "k.TABLE_NAME", "COLUMN_NAME", "ORDINAL_POSITION", "UPDATE_RULE", "DELETE_RULE"),
            "k.CONSTRAINT_NAME",
        )
        + " FROM INFORMATION_SCHEMA.KEY_COLUMN_USAGE k JOIN INFORMATION_SCHEMA.REFERENTIAL_CONSTRAINTS r "
        "USING (CONSTRAINT_SCHEMA, CONSTRAINT_NAME, TABLE_NAME) "
        "WHERE k.TABLE_SCHEMA = DATABASE() AND REFERENCED_COLUMN_NAME IS NOT NULL",
    },
    Dialect.MSSQL: _standard("{0}_CATALOG", "1 = 1")
    | {
        "catalogs": "SELECT name AS CATALOG_NAME FROM sys.databases",
        "schemata": "SELECT CATALOG_NAME, SCHEMA_NAME, SCHEMA_OWNER FROM INFORMATION_SCHEMA.SCHEMATA",
        "foreign_keys": _foreign_keys(
            "DB_NAME()",
            *(
                each.format(side)
                for side in ("referenced", "parent")
                for each in (
                    "OBJECT_SCHEMA_NAME(c.{0}_object_id)",
                    "OBJECT_NAME(c.{0}_object_id)",
                    "COL_NAME(c.{0}_object_id, c.{0}_column_id)",
                )
            ),
            "c.constraint_column_id",
            *(f"REPLACE(k.{verb}_referential_action_desc, '_', ' ')" for verb in ("update", "delete")),
            "k.name",
        )
        + " FROM sys.foreign_keys k JOIN sys.foreign_key_columns c ON c.constraint_object_id = k.object_id",
        "jobs": "SELECT name AS NAME, enabled AS ENABLED, description AS DESCRIPTION FROM msdb.dbo.sysjobs",
        "file_groups": "SELECT name AS NAME, is_default AS IS_DEFAULT FROM sys.filegroups",
        "data_files": _MSSQL_FILES.format(0),
        "log_files": _MSSQL_FILES.format(1),
        "logins": "SELECT name AS NAME FROM sys.server_principals WHERE type IN ('S', 'U', 'G', 'C', 'K', 'E', 'X')",
        "linked_servers": "SELECT name AS NAME FROM sys.servers WHERE is_linked = 1",
    },
    Dialect.OTHER: _standard("{0}_CATALOG", "UPPER({0}_SCHEMA) <> 'INFORMATION_SCHEMA'"),
}
_ORDER = (
    *("CATALOG_NAME", "SCHEMA_NAME", "TABLE_SCHEMA", "TABLE_NAME", "FK_TABLE_SCHEMA", "FK_TABLE_NAME", "FK_NAME"),
    *("PROCEDURE_SCHEMA", "PROCEDURE_NAME", "NAME", "ORDINAL_POSITION", "ORDINAL"),
)


def entries(session: Session, rowset: str, wanted: dict[str, Any], called: str) -> list[Entry]:
    """
    List one kind of thing, in name order.

    :param wanted: values that columns must have, in any letter case unless some have it exactly; empty is any
    :param called: the user's word for the kind
    """
    if rowset not in _QUERIES[session.dialect]:
        raise StepError(f"{session.name!r} is a {session.dialect} database, which has no {called}", permanent=True)
    found: list[Entry] = []

    def read(rows: Rows) -> None:
        names = [name.upper() for name in rows.columns]
        found.extend(dict(zip(names, row, strict=True)) for row in rows)

    session.execute(_QUERIES[session.dialect][rowset], read=read)
    kept = [entry for entry in found if entry.get("TABLE_NAME") != OWN_TABLE]
    for name, value in wanted.items():
        if value not in (None, ""):
            alike = [entry for entry in kept if str(entry.get(name)).casefold() == str(value).casefold()]
            kept = [entry for entry in alike if entry.get(name) == value] or alike
    return sorted(kept, key=lambda entry: [entry[name] for name in _ORDER if name in entry])
