"""Snowflake, through snowflake-connector-python."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NoReturn
from uuid import UUID

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.expressions.verbatim import write_json
from airflow_ssis_provider.sql.catalog import information_schema
from airflow_ssis_provider.sql.columns import DECIMAL, STANDARD_TYPES, time_of_day, timestamp
from airflow_ssis_provider.sql.dialect import Dialect, Table, TableName
from airflow_ssis_provider.sql.driver import Adapters, AutocommitDriver
from airflow_ssis_provider.sql.session import Session
from airflow_ssis_provider.sql.statement import (
    HARMLESS_UNLESS_BLOCK,
    PATTERNS,
    SETTING,
    TEMPORARY,
    Statement,
    Style,
    Trait,
)
from airflow_ssis_provider.sql.tokens import (
    BACKSLASHED,
    BEGIN_TRANSACTION,
    DASHES,
    NAME,
    SLASHES,
    SqlToken,
    TokenKind,
    begins_block,
    showing_dynamic_verbs,
)

_DDL = "(?:CREATE|ALTER(?! SESSION (?!.* AUTOCOMMIT ))|DROP|UNDROP|GRANT|REVOKE|COMMENT)"
_CONTROL = f"(?:{BEGIN_TRANSACTION}|START TRANSACTION|COMMIT|ROLLBACK)"
_ENDS = f"(?:{_DDL}|{_CONTROL})"
_RUNS = "^ (?:BEGIN|DECLARE|CALL|EXECUTE) "
_BEFORE_STAGE = ("FROM", "JOIN", "INTO", "LIST", "LS", "REMOVE", "RM", "GET")
_TIMES = (4, 6, 7, 8, 12)  # the driver's codes for each TIMESTAMP, and for TIME
_SELF_CLOSING = ("IF", "FOR", "LOOP", "WHILE", "REPEAT")


def _refuse_list(value: list[Any]) -> NoReturn:
    raise StepError(
        "Snowflake's driver would make several values of a list; pass its JSON in a String, and use PARSE_JSON(?)",
        permanent=True,
    )


class SnowflakeDriver(AutocommitDriver):
    savepoint = release_savepoint = undo_savepoint = ""
    opening = "BEGIN TRANSACTION"
    quick_writes = False
    adapters: ClassVar[Adapters] = {
        dt.datetime: lambda value: value.isoformat(" "),  # bound on the server, it would lose its offset
        dict: write_json,
        list: _refuse_list,
        UUID: str,
    }

    def set_up(self) -> None:
        self.connection.autocommit(True)
        self.style = Style.FORMAT if self.connection.is_pyformat else Style.QMARK

    def row_converter(self, description: Sequence[Any]) -> Callable[[Any], Any] | None:
        for column in () if self.ssis_rules else description:
            if column[1] in _TIMES and (column[5] or 0) > 6:
                raise StepError(
                    f"the driver would drop the nanoseconds of column {column[0]}; cast it to six places, as in "
                    "c::TIMESTAMP_NTZ(6), or select TO_CHAR(c, ...)",
                    permanent=True,
                    fatal=True,
                )
        return None

    def send(self, cursor: Any, statement: Statement, values: Sequence[Any]) -> None:
        super().send(cursor, self._spaced(statement), values)

    def send_many(self, cursor: Any, statement: Statement, rows: Sequence[Sequence[Any]]) -> None:
        super().send_many(cursor, self._spaced(statement), rows)

    def _spaced(self, statement: Statement) -> Statement:
        """The driver pastes values in, so a negative number after a minus sign would begin a comment."""
        pastes = statement.slots and self.style is Style.FORMAT
        return replace(statement, text=statement.text.replace("-%s", "- %s")) if pastes else statement

    def affected(self, cursor: Any, statement: Statement) -> int:
        """For anything else the driver counts the lines of the report."""
        return super().affected(cursor, statement) if Trait.CHANGES in statement.traits else -1

    def in_transaction(self) -> bool:
        return self.command("SELECT CURRENT_TRANSACTION()") is not None

    def cancel(self, cursor: Any) -> None:
        self.command(f"SELECT SYSTEM$CANCEL_ALL_QUERIES({int(self.connection.session_id)})")


class Snowflake(Dialect):
    name = "Snowflake"
    column_types: ClassVar = {"0": DECIMAL, "3": STANDARD_TYPES["date"], "8": timestamp(9), "12": time_of_day(9)}
    drivers: ClassVar = {"snowflake": SnowflakeDriver}
    token_rules = (
        DASHES,
        SLASHES,
        BACKSLASHED,
        NAME,
        (r"\$\$[\s\S]*?(?:\$\$|\Z)", TokenKind.TEXT),
        (r"(?:file|s3\w*|gcs|azure)://[^\s;]*(?:\s+@[^\s;]+)?", TokenKind.WORD),  # and the stage that PUT sends it to
    )
    patterns = PATTERNS | {
        Trait.HARMLESS: HARMLESS_UNLESS_BLOCK,
        Trait.COMMITS: rf"^ {_ENDS} |(?={_RUNS}).* (?:;|BEGIN|THEN|ELSE|DO|IMMEDIATE ') {_ENDS} ",
        Trait.CONTROLS: rf"{_RUNS}|^ {_CONTROL} |^ ALTER SESSION .* AUTOCOMMIT ",
        Trait.ALONE: rf"{_RUNS}|^ (?:{_ENDS}|ALTER|PUT|GET|REMOVE|RM) ",
        Trait.STATEFUL: rf"{SETTING}|{TEMPORARY}|^ (?:UNSET|CREATE (?:\w+ ){{0,3}}VOLATILE) ",
        Trait.CALLS: rf"^(?! {_CONTROL} ) (?:BEGIN|DECLARE|CALL|EXECUTE|TRUNCATE) ",
        Trait.FILLS: r"^ CREATE (?:\w+ ){0,4}TABLE .* AS (?:\( )*(?:SELECT|WITH) ",
        Trait.REPORTS: rf"^ (?:{_ENDS}|ALTER|INSERT|UPDATE|DELETE|MERGE|TRUNCATE|COPY|USE|SET|UNSET|PUT) ",
    }
    exec_words = ("EXEC",)
    outage_codes = (250001, 250002, 250003, 390100, 390111, 390114)
    wrong_sql_codes = (904, 1003, 2003)
    catalog: ClassVar = {
        name: sql
        for name, sql in information_schema("{0}_CATALOG", "{0}_SCHEMA <> 'INFORMATION_SCHEMA'").items()
        if name in ("tables", "views", "columns")
    }

    def tokenize(self, text: str) -> Iterator[SqlToken]:
        """``FROM @name`` is a stage, even if a parameter has that name, but ``EXTRACT(day FROM @name)`` is not."""
        before = [""] * 3
        for token in showing_dynamic_verbs(super().tokenize(text)):
            staged = (
                before[2] in _BEFORE_STAGE
                and before[1] != "DISTINCT"
                and not (before[0] == "(" and before[1] not in ("SELECT", "*"))
            )
            yield token._replace(kind=TokenKind.WORD) if staged and token.kind is TokenKind.VARIABLE else token
            if token.kind is not TokenKind.BLANK:
                before = [*before[1:], token.text.upper()]

    def statement_end(self, words: list[str], first: int) -> int:
        """A block of Snowflake Scripting may stand alone, or be the body of a procedure or a task."""
        depth, declaring = 0, False
        for place in range(first, len(words)):
            word, before = words[place], words[place - 1] if place > first else ""
            starts = depth or declaring or before in ("", "AS")
            if word == ";" and depth <= 0 and not declaring:
                return place
            if word == "DECLARE" and starts:
                declaring = True
            elif word == "BEGIN" and starts and before not in (".", ":") and begins_block(words, place):
                depth, declaring = depth + 1, False
            elif depth and before not in (".", ":"):
                depth += word == "CASE" and before != "END"
                depth -= word == "END" and "".join(words[place + 1 : place + 2]) not in _SELF_CLOSING
        return len(words)

    def error_code(self, error: BaseException) -> object:
        return getattr(error, "errno", None)

    def find_table(self, session: Session, parts: TableName) -> Table:
        names = super().find_table(session, self.in_upper_case(parts)).names
        return Table(".".join(name and self.quote(name) for name in names), names)  # as in db..table
