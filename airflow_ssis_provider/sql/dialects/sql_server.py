"""SQL Server."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any, ClassVar

from airflow_ssis_provider.sql.calls import SPACE, CallPart, Outputs, ProcedureCall
from airflow_ssis_provider.sql.catalog import foreign_keys, information_schema
from airflow_ssis_provider.sql.connector import Connector
from airflow_ssis_provider.sql.dialect import Dialect, PositionsSql, Table, TableName
from airflow_ssis_provider.sql.driver import Adapters, AutocommitDriver, plain_datetime
from airflow_ssis_provider.sql.session import Session
from airflow_ssis_provider.sql.statement import CHANGE, PATTERNS, WRITE, Statement, Style, Trait
from airflow_ssis_provider.sql.tokens import BRACKETS, SqlToken, TokenKind, lex

_MOST_ROWS, _MOST_VALUES = 1_000, 2_000  # in one statement
_CONTROL = r" (?:BEGIN (?:DISTRIBUTED )?TRAN(?:SACTION)?|COMMIT|ROLLBACK|EXEC|EXECUTE) "
_BODY = re.compile(r" (?:CREATE|ALTER) (?:OR ALTER )?(?:PROC|PROCEDURE|FUNCTION|TRIGGER|VIEW) (?!#)")
_FILES = "SELECT name AS NAME, physical_name AS LOCATION FROM sys.database_files WHERE type = {}"
_KEY_COLUMN = (
    "OBJECT_SCHEMA_NAME(c.{0}_object_id)",
    "OBJECT_NAME(c.{0}_object_id)",
    "COL_NAME(c.{0}_object_id, c.{0}_column_id)",
)
_TYPES = {
    **dict.fromkeys(("SByte", "Byte", "Int16", "UInt16", "Int32", "UInt32", "Int64"), "bigint"),
    **dict.fromkeys(("Single", "Double"), "float"),
    **dict.fromkeys(("Char", "String"), "nvarchar(max)"),
    "Boolean": "bit",
    "UInt64": "decimal(20, 0)",
    "Decimal": "decimal(38, 10)",
    "DateTime": "datetime2",
    "Date": "date",
}


def _with_offset(value: dt.datetime) -> dt.datetime | str:
    """pyodbc would drop the offset."""
    value = plain_datetime(value)
    return value.isoformat() if value.tzinfo else value


def _iso_text(value: dt.datetime) -> str:
    """With the T, a date reads the same in every language. pymssql itself would cut off the microseconds."""
    return plain_datetime(value).isoformat("T", "auto" if value.microsecond % 1000 else "milliseconds")


class Pyodbc(AutocommitDriver):
    style = Style.QMARK
    savepoint, release_savepoint, undo_savepoint = "SAVE TRANSACTION {}", "", "ROLLBACK TRANSACTION {}"
    opening = "BEGIN TRANSACTION"
    counts_calls = several_results = True
    quick_writes = False  # an error may come in a later result
    adapters: ClassVar[Adapters] = {**AutocommitDriver.adapters, dt.datetime: _with_offset}

    def end(self, commit: bool) -> None:
        self.command("COMMIT TRANSACTION" if commit else "IF @@TRANCOUNT > 0 ROLLBACK TRANSACTION")

    def in_transaction(self) -> bool:
        return bool(self.command("SELECT @@TRANCOUNT"))

    def aborted(self) -> bool:
        """A step's own BEGIN TRANSACTION nests, and then our COMMIT would only count down."""
        return bool(self.command("SELECT @@TRANCOUNT") != 1)

    def cancel(self, cursor: Any) -> None:
        cursor.cancel()


class Pymssql(Pyodbc):
    style = Style.KEYED  # it takes any %s or %d for a marker, and does not know %%
    adapters: ClassVar[Adapters] = {
        **Pyodbc.adapters,
        dt.datetime: _iso_text,
        bytes: bytearray,  # bytes that look like ASCII would be sent as text
    }

    def set_up(self) -> None:
        self.connection.autocommit(True)

    def cursor(self, statement: Statement | None = None, stream: bool = False) -> Any:
        return self.connection.cursor(as_dict=False)

    def send(self, cursor: Any, statement: Statement, values: Sequence[Any]) -> None:
        # A DATETIME column takes neither microseconds nor an offset from text, but does from a typed variable.
        values = [plain_datetime(value) if isinstance(value, dt.datetime) else value for value in values]
        text = statement.text
        for number, value in enumerate(values, 1):
            if isinstance(value, dt.datetime) and (value.tzinfo or value.microsecond % 1000):
                marker, name = self.style.value.format(number), f"@ssis_time_{number}"
                kind = "datetimeoffset" if value.tzinfo else "datetime2"
                text = f"DECLARE {name} {kind} = {marker}; {text.replace(marker, name)}"
        super().send(cursor, replace(statement, text=text), values)

    def cancel(self, cursor: Any) -> None:
        self.connection._conn.cancel()  # the DB-API layer has no cancel of its own


class SqlServer(Dialect):
    name = "SQL Server"
    drivers: ClassVar = {"pymssql": Pymssql, "pyodbc": Pyodbc}
    conn_types = ("mssql", "odbc")
    quotes = "[]"
    token_rules = (*Dialect.token_rules, BRACKETS, (r"##?[\w$#@]+", TokenKind.WORD))
    nested_comments = speaks_tsql = True
    patterns: ClassVar = {
        Trait.QUERY: PATTERNS[Trait.QUERY],
        Trait.HARMLESS: PATTERNS[Trait.HARMLESS],
        Trait.ALONE: rf"{_CONTROL}| (?:DATABASE|BACKUP|RESTORE|RECONFIGURE|FULLTEXT|DBCC|WHILE|KILL|TRY) ",
        Trait.CHANGES: rf"(?<! ON) {CHANGE}",
        Trait.RETURNS: r" OUTPUT (?:INSERTED|DELETED|\$) ",
        Trait.CONTROLS: _CONTROL,
        Trait.CALLS: r" (?:EXEC|EXECUTE|TRUNCATE) ",
        Trait.STATEFUL: (
            r" (?:TABLE|INTO|PROC|PROCEDURE) #| USE (?!HINT|PLAN)| SP_SET_SESSION_CONTEXT "
            r"| SET (?!NOCOUNT |@)(?:\w+ (?:ON|OFF|\w+ )|IDENTITY_INSERT )"
        ),
        Trait.SETTING: r"^(?: USE \S+(?: ;)?| SET \w+ \w+(?: ;)?)+ $",
        Trait.COMPOUND: rf"(?s:^(?>.*? {WRITE} ).*?\b{WRITE} )",
    }
    rounding_types: ClassVar = {int: "DT_I8", dt.date: "DT_DBDATE", Decimal: "DT_NUMERIC"}  # pymssql does not tell
    exec_words = ("EXEC",)  # EXECUTE is sent as it is written
    outage_codes = (1105, 9002, 18456, 20002, 20004, 20006, 20009, 20017, 20047)
    wrong_sql_codes = (
        *(102, 109, 110, 137, 156, 174, 195, 201, 205, 207, 208, 209, 213, 229, 544),
        *(2812, 4104, 8120, 8144),
    )
    row_codes = (220, 241, 242, 245, 248, 515, 547, 2628, 8114, 8115, 8152, 50000)
    batches_rows = False  # both drivers send each row by itself
    catalog = information_schema("{0}_CATALOG", "1 = 1") | {
        "catalogs": "SELECT name AS CATALOG_NAME FROM sys.databases",
        "schemata": "SELECT CATALOG_NAME, SCHEMA_NAME, SCHEMA_OWNER FROM INFORMATION_SCHEMA.SCHEMATA",
        "foreign_keys": foreign_keys(
            "DB_NAME()",
            *(each.format(side) for side in ("referenced", "parent") for each in _KEY_COLUMN),
            "c.constraint_column_id",
            *(f"REPLACE(k.{verb}_referential_action_desc, '_', ' ')" for verb in ("update", "delete")),
            "k.name",
        )
        + " FROM sys.foreign_keys k JOIN sys.foreign_key_columns c ON c.constraint_object_id = k.object_id",
        "jobs": "SELECT name AS NAME, enabled AS ENABLED, description AS DESCRIPTION FROM msdb.dbo.sysjobs",
        "file_groups": "SELECT name AS NAME, is_default AS IS_DEFAULT FROM sys.filegroups",
        "data_files": _FILES.format(0),
        "log_files": _FILES.format(1),
        "logins": "SELECT name AS NAME FROM sys.server_principals WHERE type IN ('S', 'U', 'G', 'C', 'K', 'E', 'X')",
        "linked_servers": "SELECT name AS NAME FROM sys.servers WHERE is_linked = 1",
    }
    positions = PositionsSql("SELECT DB_NAME(), SCHEMA_NAME()", text_type="NVARCHAR(MAX)")

    def serves(self, module: str, connector: Connector) -> bool:
        return module == "pymssql" or (module == "pyodbc" and connector.dialect == "mssql")

    def statement_end(self, words: list[str], first: int) -> int:
        return len(words)  # variables last for a batch, so it stays whole

    def traits(self, words: str) -> frozenset[Trait]:
        return frozenset() if _BODY.match(words) else super().traits(words)  # a routine's body is stored, not run

    def write_call(self, call: ProcedureCall, first_output: int) -> list[SqlToken]:
        arguments = [
            (name, value + lex("OUTPUT") if any(token.slot >= first_output for token in value) else value)
            for name, value in call.arguments
        ]
        result = [call.result, *lex(" = ")] if call.result else []
        return [*lex("EXEC "), *result, *call.name, SPACE, *call._replace(arguments=arguments).listed("@{} = ")]

    def read_outputs(self, outputs: Outputs) -> list[CallPart]:
        held, read = outputs.as_variables()
        declared = []
        for slot, first in outputs.initial.items():
            kind = _TYPES.get(outputs.signature.output_type(slot), "sql_variant")
            declared += [*lex(f"DECLARE @ssis_{slot} {kind} = "), first, *lex("; ")]
        return [([*declared, *held, *lex("\n;"), *read], tuple(outputs.initial))]

    def find_table(self, session: Session, parts: TableName) -> Table:
        names = [name for name, _ in parts]
        return Table(".".join(name and self.quote(name) for name in names), names)

    def columns_with_defaults(self, session: Session, table: Table) -> set[str]:
        return self._columns(session, table, "default_object_id <> 0")

    def identity_columns(self, session: Session, table: Table) -> set[str]:
        return self._columns(session, table, "is_identity = 1")

    def _columns(self, session: Session, table: Table, condition: str) -> set[str]:
        temporary = table.names[-1].startswith("#")
        catalog = self.quote(*(["tempdb"] if temporary else table.names[-3:-2]), "sys", "columns")
        sql = f"SELECT name FROM {catalog} WHERE object_id = OBJECT_ID(?) AND {condition}"
        return {name for (name,) in session.query(sql, [f"tempdb..[{table.names[-1]}]" if temporary else table.sql])}

    @contextmanager
    def keeping_identity(self, session: Session, table: Table) -> Iterator[None]:
        session.execute(f"SET IDENTITY_INSERT {table.sql} ON")
        try:
            yield
        finally:
            with suppress(Exception):
                session.driver.command(f"SET IDENTITY_INSERT {table.sql} OFF")

    def insert(self, session: Session, table: Table, names: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        size = max(min(_MOST_ROWS, _MOST_VALUES // len(names)), 1)
        for start in range(0, len(rows), size):
            some = rows[start : start + size]
            session.execute(self.insert_sql(table, names, len(some)), [value for row in some for value in row])
