"""Helps a dialect to write the queries that list what its database holds. Columns have OLE DB's names."""


def information_schema(catalog: str, visible: str) -> dict[str, str]:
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


def foreign_keys(*values: str) -> str:
    """Write a SELECT list from SQL for the catalog, then for each name below that is not a catalog."""
    names = [f"{side}_{part}" for side in ("PK", "FK") for part in ("TABLE_SCHEMA", "TABLE_NAME", "COLUMN_NAME")]
    names = ["PK_TABLE_CATALOG", "FK_TABLE_CATALOG", *names, "ORDINAL", "UPDATE_RULE", "DELETE_RULE", "FK_NAME"]
    return "SELECT " + ", ".join(f"{value} AS {name}" for value, name in zip((values[0], *values), names, strict=True))
