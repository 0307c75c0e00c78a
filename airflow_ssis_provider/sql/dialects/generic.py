"""Any other database, of which as little as possible is assumed."""

from __future__ import annotations

from airflow_ssis_provider.sql.catalog import information_schema
from airflow_ssis_provider.sql.dialect import Dialect, Table, TableName
from airflow_ssis_provider.sql.session import Session
from airflow_ssis_provider.sql.statement import PATTERNS, Trait
from airflow_ssis_provider.sql.tokens import BACKTICKS, DOLLARS, defines_routine, semicolon


class Generic(Dialect):
    name = "generic"
    token_rules = (*Dialect.token_rules, BACKTICKS, DOLLARS)
    patterns = PATTERNS | {Trait.ALONE: ""}  # any statement might not run in a transaction
    catalog = information_schema("{0}_CATALOG", "UPPER({0}_SCHEMA) <> 'INFORMATION_SCHEMA'")

    def statement_end(self, words: list[str], first: int) -> int:
        """A block is in a language that we do not know, so it takes the rest of the batch."""
        head = words[first : first + 12]
        block = head[0] == "DECLARE" or (head[0] == "BEGIN" and "END" in words[-3:]) or defines_routine(head)
        return len(words) if block else semicolon(words, first)

    def find_table(self, session: Session, parts: TableName) -> Table:
        return Table(".".join(name if name.isidentifier() and not was else self.quote(name) for name, was in parts))
