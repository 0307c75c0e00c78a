"""PostgreSQL."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, ClassVar

from airflow_ssis_provider.sql.calls import CallPart, Outputs, outputs_as_result
from airflow_ssis_provider.sql.catalog import foreign_keys, information_schema
from airflow_ssis_provider.sql.dialect import (
    POSITIONS,
    WRONG_STATES,
    Dialect,
    PositionsSql,
    Table,
    TableName,
    TranslationTarget,
)
from airflow_ssis_provider.sql.dialects.postgres.drivers import PostgresDriver, Psycopg, Psycopg2
from airflow_ssis_provider.sql.dialects.postgres.values import WITHOUT_ZONE
from airflow_ssis_provider.sql.markers import Signature
from airflow_ssis_provider.sql.statement import CHANGE, CONTROL, PATTERNS, SETTING, TEMPORARY, Trait
from airflow_ssis_provider.sql.tokens import SqlToken, TokenKind, quoted

if TYPE_CHECKING:
    from airflow_ssis_provider.sql.session import Session

_VISIBLE = "{0}_SCHEMA <> 'information_schema' AND {0}_SCHEMA !~ '^pg_'"
_RULE = (
    "CASE c.conf{}type WHEN 'c' THEN 'CASCADE' WHEN 'n' THEN 'SET NULL' WHEN 'd' THEN 'SET DEFAULT' "
    "WHEN 'r' THEN 'RESTRICT' ELSE 'NO ACTION' END"
)
_OPERATORS = r"\?\?|\?\|(?!\|)|\?&|@\?|<@|\?(?=\s*')"


class Postgres(Dialect):
    name = "PostgreSQL"
    drivers: ClassVar = {"psycopg": Psycopg, "psycopg2": Psycopg2}
    conn_types = ("postgres",)
    token_rules = (
        (quoted("E'", "'", escapes=True), TokenKind.TEXT),
        *Dialect.token_rules,
        (_OPERATORS, TokenKind.SIGN),
    )
    nested_comments = question_operator = True
    patterns = PATTERNS | {
        Trait.ALONE: (
            rf"{CONTROL}|^ (?:VACUUM|REINDEX|CLUSTER|DISCARD|CALL|DO|ALTER TYPE|\w+ (?:DATABASE|TABLESPACE|SYSTEM"
            r"|SUBSCRIPTION)) | CONCURRENTLY "
        ),
        Trait.STATEFUL: rf"{SETTING}|{TEMPORARY}|^ PREPARE | (?:SET_CONFIG|PG_(?:TRY_)?ADVISORY_LOCK) \(",
        Trait.HIDES: rf"^ (?:WITH|CREATE (?:\w+ )?TABLE|COPY) .*[()] {CHANGE}|^ EXPLAIN .*ANALY[SZ]E .*\b{CHANGE}",
        Trait.UNTYPED: (
            r"^(?! (?:\( )*(?:SELECT|WITH|VALUES|INSERT|UPDATE|DELETE|MERGE|CALL) )| \? IS "
            r"| (?:CONCAT|CONCAT_WS|FORMAT|TO_JSONB?|JSONB?_BUILD_\w+|INTERVAL \?) "
        ),
    }
    row_codes = ("P0001", "44000")  # RAISE, and a view's CHECK OPTION
    wall_time_types = WITHOUT_ZONE
    catalog = information_schema("{0}_CATALOG", _VISIBLE) | {
        "catalogs": "SELECT datname AS CATALOG_NAME FROM pg_database WHERE datallowconn AND NOT datistemplate",
        "schemata": (
            "SELECT CATALOG_NAME, SCHEMA_NAME, SCHEMA_OWNER FROM INFORMATION_SCHEMA.SCHEMATA "
            "WHERE SCHEMA_NAME <> 'information_schema' AND SCHEMA_NAME !~ '^pg_'"
        ),
        # INFORMATION_SCHEMA joins constraints by name, and here two tables may use the same one.
        "foreign_keys": foreign_keys(
            *("current_database()", "pn.nspname", "p.relname", "pa.attname", "fn.nspname", "f.relname", "fa.attname"),
            *("k.place", _RULE.format("upd"), _RULE.format("del"), "c.conname"),
        )
        + " FROM pg_constraint c, unnest(c.confkey, c.conkey) WITH ORDINALITY k(pk, fk, place), pg_class p, "
        "pg_class f, pg_namespace pn, pg_namespace fn, pg_attribute pa, pg_attribute fa WHERE c.contype = 'f' "
        "AND p.oid = c.confrelid AND f.oid = c.conrelid AND pn.oid = p.relnamespace AND fn.oid = f.relnamespace "
        "AND (pa.attrelid, pa.attnum) = (p.oid, k.pk) AND (fa.attrelid, fa.attnum) = (f.oid, k.fk)",
    }
    positions = PositionsSql(f"SELECT to_regclass('{POSITIONS}')::text")
    translation = TranslationTarget(
        "postgres",
        columns="SELECT attname, atttypid::regtype::text FROM pg_attribute WHERE attnum > 0 AND attrelid = (SELECT "
        "to_regclass(concat_ws('.', quote_ident(s), quote_ident(t))) FROM (VALUES (?::text, ?::text)) v (t, s))",
        truncated="CAST(TRUNC(CAST(:x AS NUMERIC)) AS BIGINT)",
        days="(CAST(:x AS DATE) - CAST(:y AS DATE))",
        strict_types=True,
        lower_case=True,
    )

    def traits(self, words: str) -> frozenset[Trait]:
        if Trait.HIDES not in (traits := super().traits(words)):
            return traits
        # WITH moved AS (DELETE ...) INSERT ... does have a count: that of its INSERT.
        depths = accumulate((word == "(") - (word == ")") for word in words.split())
        outer = "".join(f" {word}" for word, depth in zip(words.split(), depths, strict=True) if not depth)
        return traits - {Trait.HIDES} if re.search(PATTERNS[Trait.CHANGES], f"{outer} ") else traits

    def read_outputs(
        self, call: list[SqlToken], outputs: Outputs, result: SqlToken | None, of: Signature
    ) -> list[CallPart]:
        return outputs_as_result(call, outputs, result)

    def error_code(self, error: BaseException) -> object:
        return getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)

    def is_outage(self, error: BaseException) -> bool:
        if self.error_code(error) is None:  # no server has answered
            return any(kind.__name__ == "OperationalError" for kind in type(error).__mro__)
        return super().is_outage(error)

    def is_wrong_sql(self, error: BaseException) -> bool:
        """An error with a context, or with no position, was met in a routine's own SQL or in a value."""
        code, report = self.error_code(error), getattr(error, "diag", None)
        if report is None or report.context:
            return False
        denied = code == "42501" and "permission denied" in str(error)
        return denied or (code in WRONG_STATES and bool(report.statement_position))

    def explain_row(self, message: str) -> str:
        """An error in a COPY names a line, which is no row of the user's, and a column, which is of use."""
        head, _, context = message.partition("\nCONTEXT:  COPY ")
        column = context.partition(", column ")[2].partition(":")[0]
        return f"column {column!r}: {head}" if column else head

    def find_table(self, session: Session, parts: TableName) -> Table:
        """Try the name as PostgreSQL would read it, then as it is written, then in lower case."""
        names = [name for name, _ in parts]
        spellings = [[name if was else name.lower() for name, was in parts], names, [name.lower() for name in names]]
        skips = (0, len(names) - len(super().find_table(session, parts).names))  # with dbo, then without it
        candidates = list(dict.fromkeys(self.quote(*each[skip:]) for skip in skips for each in spellings))
        found = session.query(
            "SELECT oid::regclass::text, relkind IN ('r', 'p') AND NOT relrowsecurity AND NOT relhasrules "
            f"FROM pg_class WHERE oid = coalesce({', '.join(['to_regclass(?)'] * len(candidates))})",
            candidates,
        )
        return Table(found[0][0], takes_copy=found[0][1]) if found else Table(candidates[0])

    def columns_with_defaults(self, session: Session, table: Table) -> set[str]:
        sql = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(?) AND atthasdef"
        return {name for (name,) in session.query(sql, [table.sql])}

    def copy(self, session: Session, table: Table, names: Sequence[str], csv: memoryview) -> None:
        assert isinstance(session.driver, PostgresDriver)
        sql = f"COPY {table.sql} ({', '.join(map(self.quote, names))}) FROM STDIN (FORMAT csv, ENCODING 'UTF8')"
        with session.guard(session.statement(sql)):
            session.driver.copy(sql, csv)
