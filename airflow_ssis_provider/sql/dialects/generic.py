"""Any other database, of which as little as possible is assumed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise

from airflow_ssis_provider.sql.catalog import information_schema
from airflow_ssis_provider.sql.dialect import Dialect, Table, TableName
from airflow_ssis_provider.sql.dialects.unknown_driver import UnknownDriver
from airflow_ssis_provider.sql.session import Session
from airflow_ssis_provider.sql.statement import HARMLESS_UNLESS_BLOCK, PATTERNS, Trait
from airflow_ssis_provider.sql.tokens import (
    BACKSLASHED,
    BACKTICKS,
    BEGIN_TRANSACTION,
    BRACKETS,
    DOLLARS,
    Q_QUOTES,
    SLASHES,
    Rule,
    SqlToken,
    TokenKind,
    begins_block,
    defines_routine,
    quoted,
    semicolon,
    tokenize,
)

_COMMON = (*Dialect.token_rules, BACKTICKS)
# The ways in which databases differ from that, each with a sign that a text may be read differently.
_VARIANTS: list[tuple[str, tuple[Rule, ...]]] = [
    (r"\\['\"]", (BACKSLASHED, (quoted('"', '"', escapes=True), TokenKind.QUOTED))),
    ("'''|\"\"\"", (("'''[\\s\\S]*?(?:'''|\\Z)|\"\"\"[\\s\\S]*?(?:\"\"\"|\\Z)", TokenKind.TEXT),)),
    ("[qQ]'", (Q_QUOTES,)),
    (r"\[", (BRACKETS,)),
    ("#", ((r"#[^\r\n]*", TokenKind.BLANK),)),
    ("//", (SLASHES,)),
    (r"\$", ((r"\$", TokenKind.SIGN),)),
    (r"/\*(?:[^*]|\*(?!/))*?/\*", ((r"/\*[\s\S]*\*/", TokenKind.BLANK),)),  # comments that nest
]
_BLOCK_HEADS = frozenset({"DECLARE", "IF", "CASE", "WHILE", "FOR", "LOOP", "REPEAT", "<"})
_BLOCK_WORDS = frozenset({"BEGIN", "DECLARE", "LOOP", "PACKAGE", "SCRIPT", "MACRO", "BODY", "DO"})
_DEFINES = "CREATE|ALTER|DROP|TRUNCATE|RENAME|GRANT|REVOKE|COMMENT"
_CONTROL = rf"(?:{BEGIN_TRANSACTION}|START TRANSACTION|COMMIT|ABORT|ROLLBACK(?! (?:\w+ )?TO )) "
_STATE = r"^ (?:CREATE (?:\w+ )?VOLATILE|DECLARE GLOBAL|DATABASE|OPEN SCHEMA) "


def _readings(text: str) -> list[list[SqlToken]]:
    """Tokenize a text in each way that leaves no quote open, beginning with the most usual."""
    variants = [(), *(rules for sign, rules in _VARIANTS if re.search(sign, text))]
    readings = [list(tokenize(f"{text}\n;", (*rules, *_COMMON, DOLLARS))) for rules in variants]
    closed = [each for each in readings if each[-1].text == ";" and not any(map(_ends_too_soon, pairwise(each)))]
    return [_without_end(each) for each in closed] or [list(tokenize(text, (*_COMMON, DOLLARS)))]


def _ends_too_soon(pair: tuple[SqlToken, SqlToken]) -> bool:
    return pair[0].text.endswith("\\'") and pair[1].kind is TokenKind.WORD


def _without_end(tokens: list[SqlToken]) -> list[SqlToken]:
    *rest, line_end, _ = tokens
    return [*rest, line_end._replace(text=line_end.text[:-1])]


def _cuts(tokens: list[SqlToken]) -> list[int]:
    """Give the offsets at which these tokens would end a statement or a batch."""
    ends = accumulate(len(token.text) for token in tokens)
    return [end for token, end in zip(tokens, ends, strict=True) if token.text == ";" or token.kind is TokenKind.GO]


def _agree(readings: list[list[SqlToken]]) -> bool:
    return len({tuple(_cuts(each)) for each in readings}) == 1


class Generic(Dialect):
    name = "generic"
    other_driver = UnknownDriver
    as_written = True
    patterns = PATTERNS | {
        Trait.ALONE: "",  # any statement might not run in a transaction
        Trait.HARMLESS: HARMLESS_UNLESS_BLOCK,
        Trait.COMMITS: rf"(?:^| ;) {_CONTROL}|^ END ",
        Trait.CONTROLS: rf"^(?!.* ; .) (?:{_CONTROL}|END )",
        Trait.DEFINES: rf"(?:^| ;| BEGIN) (?:{_DEFINES}) ",
        Trait.STATEFUL: f"{PATTERNS[Trait.STATEFUL]}|{_STATE}",
        Trait.CALLS: rf"{PATTERNS[Trait.CALLS]}|^ {{ | ; .",  # for several statements, a driver gives one count
        Trait.CHANGES: rf"{PATTERNS[Trait.CHANGES]}|^ UPSERT ",
        Trait.REPORTS: (
            r"^(?!.* (?:RETURNING|RETURN|OUTPUT|;(?= .)) ) "
            rf"(?:INSERT|UPDATE|DELETE|MERGE|REPLACE|UPSERT|COPY|LOAD|USE|{_DEFINES}|SET(?= .* (?:=|TO) )) "
        ),
    }
    catalog = information_schema("{0}_CATALOG", "UPPER({0}_SCHEMA) <> 'INFORMATION_SCHEMA'")

    def tokenize(self, text: str) -> Iterator[SqlToken]:
        readings = _readings(text)
        certain = _agree(readings)
        return (t if certain or t.kind is not TokenKind.GO else t._replace(kind=TokenKind.WORD) for t in readings[0])

    def split(self, batch: list[SqlToken]) -> Iterator[list[SqlToken]]:
        """Cut only at semicolons that end a statement however the database quotes and comments."""
        certain = _agree(_readings("".join(token.text for token in batch)))
        return super().split(batch) if certain else iter([batch])

    def statement_end(self, words: list[str], first: int) -> int:
        """A block is in a language that we do not know, so it takes the rest of the batch."""
        end = semicolon(words, first)
        own = words[first:end]
        if not own or own[:2] == ["DECLARE", "GLOBAL"] or (own[0] == "BEGIN" and not begins_block(words, first)):
            return end
        defines = own[0] in ("CREATE", "REPLACE", "ALTER") and "TABLE" not in own[:5] and "VIEW" not in own[:5]
        routine = defines and (defines_routine(own) or not _BLOCK_WORDS.isdisjoint(own))
        block = own[0] in _BLOCK_HEADS or "BEGIN" in own or own[1:2] == [":"] or own[:2] == ["EXECUTE", "BLOCK"]
        return len(words) if routine or block or own.count("{") != own.count("}") else end

    def find_table(self, session: Session, parts: TableName) -> Table:
        return Table(".".join(name if name.isidentifier() and not was else self.quote(name) for name, was in parts))
