"""One statement as a driver takes it, and what its words say that it does."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from functools import lru_cache
from itertools import accumulate, count

from airflow_ssis_provider.sql.tokens import Dialect, Kind, Token, solid, tokenize


class Style(Enum):
    """How a driver writes the marker with a given number."""

    QMARK = "?"
    FORMAT = "%s"  # the only one that needs % doubled
    NUMERIC = ":{}"
    KEYED = "%(ssis_{})s"
    ESCAPED = "%(ssis_{0})s"  # the same, but the driver takes any other %(name)s for a marker too


class Trait(IntEnum):
    QUERY = auto()  # only reads
    ALONE = auto()  # cannot, or may not be able to, run in a transaction
    COMMITS = auto()  # would end a transaction
    CONTROLS = auto()  # may begin or end one
    STATEFUL = auto()  # leaves something in the session
    SETTING = auto()  # and can be run again to put it back
    UNTYPED = auto()  # the server could not tell the type of a parameter
    COMPOUND = auto()  # several writes sent as one
    CALLS = auto()  # runs code, or empties a table, without a count of the rows that it changes
    CHANGES = auto()  # inserts, updates, deletes or merges
    RETURNS = auto()  # and gives back a row for each that it changes
    HIDES = auto()  # holds such a write, whose count the database does not report
    FILLS = auto()  # creates a table with rows in it, and gives no count of them


_WRITE = r"(?:INSERT|(?<!FOR )(?<!KEY )UPDATE|DELETE|MERGE|TRUNCATE|CREATE|ALTER|DROP|EXEC|EXECUTE)"
_CHANGE = r"(?:INSERT|UPDATE|DELETE|MERGE|REPLACE) (?!\(|AS |JOIN )"  # not a function, a name or a hint
_CONTROL = r"^ (?:BEGIN(?! NOT )|START TRANSACTION|COMMIT|END|ABORT|XA|ROLLBACK(?! (?:\w+ )?TO )) "
_SETTING = r"^ (?:SET(?! (?:LOCAL|TRANSACTION|CONSTRAINTS|STATEMENT) )|USE|ATTACH|PRAGMA .*[=(]|ALTER SESSION) "
_TEMPORARY = (
    r"^ CREATE (?:\w+ ){0,3}(?:TEMP|TEMPORARY|PG_TEMP) | INTO (?:TEMP|TEMPORARY) (?:TABLE )?(?!VALUES|SELECT)\w"
)
_MYSQL_DDL = (
    r"^ (?:(?:CREATE|DROP)(?! (?:OR REPLACE )?TEMPORARY )|ALTER|RENAME|TRUNCATE|GRANT|REVOKE|LOCK|UNLOCK|ANALYZE"
    r"|OPTIMIZE|REPAIR|CHECK|FLUSH|SET .*AUTOCOMMIT) "
)
_MYSQL_CALL = r"^ (?:CALL|EXECUTE|BEGIN NOT) "
_MSSQL_CONTROL = r" (?:BEGIN (?:DISTRIBUTED )?TRAN(?:SACTION)?|COMMIT|ROLLBACK|EXEC|EXECUTE) "
_MSSQL_BODY = re.compile(r" (?:CREATE|ALTER) (?:OR ALTER )?(?:PROC|PROCEDURE|FUNCTION|TRIGGER|VIEW) (?!#)")
_COMMON = {
    Trait.QUERY: rf"^(?!.* (?:{_WRITE}|INTO) ) (?:\( )*(?:SELECT|WITH|VALUES|TABLE) ",
    Trait.COMMITS: _CONTROL,
    Trait.CONTROLS: _CONTROL,
    Trait.SETTING: rf"^(?!.* SELECT ){_SETTING[1:]}",
    Trait.STATEFUL: f"{_SETTING}|{_TEMPORARY}",
    Trait.CALLS: r"^ (?:CALL|DO|EXEC|EXECUTE|TRUNCATE|BEGIN .* END|DECLARE .* END) ",
    Trait.CHANGES: rf"^ (?:INSERT|UPDATE|DELETE|MERGE|REPLACE) |^ WITH .* \) {_CHANGE}",
    Trait.RETURNS: " RETURNING ",
}
# Patterns over a statement's words in upper case, each between single spaces.
_TRAITS = {
    Dialect.SQLITE: _COMMON
    | {
        Trait.ALONE: rf"{_CONTROL}|^ (?:VACUUM|PRAGMA|ATTACH|DETACH) ",
        Trait.FILLS: r"^ CREATE (?:\w+ )?TABLE [^(]* AS ",
    },
    Dialect.POSTGRES: _COMMON
    | {
        Trait.ALONE: (
            rf"{_CONTROL}|^ (?:VACUUM|REINDEX|CLUSTER|DISCARD|CALL|DO|ALTER TYPE|\w+ (?:DATABASE|TABLESPACE|SYSTEM"
            r"|SUBSCRIPTION)) | CONCURRENTLY "
        ),
        Trait.STATEFUL: rf"{_SETTING}|{_TEMPORARY}|^ PREPARE | (?:SET_CONFIG|PG_(?:TRY_)?ADVISORY_LOCK) \(",
        Trait.HIDES: rf"^ (?:WITH|CREATE (?:\w+ )?TABLE|COPY) .*[()] {_CHANGE}|^ EXPLAIN .*ANALY[SZ]E .*\b{_CHANGE}",
        Trait.UNTYPED: (
            r"^(?! (?:\( )*(?:SELECT|WITH|VALUES|INSERT|UPDATE|DELETE|MERGE|CALL) )| \? IS "
            r"| (?:CONCAT|CONCAT_WS|FORMAT|TO_JSONB?|JSONB?_BUILD_\w+|INTERVAL \?) "
        ),
    },
    Dialect.MYSQL: _COMMON
    | {
        Trait.ALONE: f"{_CONTROL}|{_MYSQL_DDL}|{_MYSQL_CALL}",
        Trait.CHANGES: rf"{_COMMON[Trait.CHANGES]}|^ SET STATEMENT .* FOR {_CHANGE}",
        Trait.COMMITS: f"{_CONTROL}|{_MYSQL_DDL}",
        Trait.CONTROLS: f"{_CONTROL}|{_MYSQL_CALL}|^ SET .*AUTOCOMMIT ",
        Trait.STATEFUL: (
            rf"^(?! SET @SSIS_){_SETTING[1:]}|{_TEMPORARY}|^ (?:PREPARE|LOCK) | INTO @| := | GET_LOCK \("
            r"|^ CALL .* @(?!SSIS_)"
        ),
    },
    Dialect.MSSQL: {
        Trait.QUERY: _COMMON[Trait.QUERY],
        Trait.ALONE: rf"{_MSSQL_CONTROL}| (?:DATABASE|BACKUP|RESTORE|RECONFIGURE|FULLTEXT|DBCC|WHILE|KILL|TRY) ",
        Trait.CHANGES: rf"(?<! ON) {_CHANGE}",
        Trait.RETURNS: r" OUTPUT (?:INSERTED|DELETED|\$) ",
        Trait.CONTROLS: _MSSQL_CONTROL,
        Trait.CALLS: r" (?:EXEC|EXECUTE|TRUNCATE) ",
        Trait.STATEFUL: (
            r" (?:TABLE|INTO|PROC|PROCEDURE) #| USE (?!HINT|PLAN)| SP_SET_SESSION_CONTEXT "
            r"| SET (?!NOCOUNT |@)(?:\w+ (?:ON|OFF|\w+ )|IDENTITY_INSERT )"
        ),
        Trait.SETTING: r"^(?: USE \S+(?: ;)?| SET \w+ \w+(?: ;)?)+ $",
        Trait.COMPOUND: rf"(?s:^(?>.*? {_WRITE} ).*?\b{_WRITE} )",
    },
    Dialect.OTHER: _COMMON | {Trait.ALONE: ""},
}


@dataclass(frozen=True, slots=True)
class Statement:
    """
    :param text: with the driver's markers
    :param slots: for each marker in turn, the position of its value
    :param plain: the text for people, with ``?`` for every marker
    :param verb: the first word, in upper case
    """

    text: str
    slots: tuple[int, ...]
    plain: str
    verb: str
    traits: frozenset[Trait]

    @classmethod
    def of(cls, tokens: Sequence[Token], dialect: Dialect, style: Style) -> Statement:
        # SQLite and MySQL would take what follows a lone carriage return for more of a -- comment.
        tokens = [t._replace(text=re.sub("\r(?!\n)", "\n", t.text)) if t.text[:1] == "\r" else t for t in tokens]
        slots = tuple(token.slot for token in tokens if token.kind is Kind.MARKER)
        percent, numbers = "%%" if slots and style is Style.FORMAT else "%", count(1)
        text = "".join(
            style.value.format(next(numbers)) if token.kind is Kind.MARKER else token.text.replace("%", percent)
            for token in tokens
        )
        if slots and style is Style.ESCAPED:
            text = re.sub(r"%(?=\((?!ssis_\d+\)s))", "%(ssis)%", text)  # which it turns back into %
        plain = "".join("?" if token.kind is Kind.MARKER else token.text for token in tokens)
        words = [_word(token) for token in solid(tokens)]
        return cls(text.strip(), slots, plain.strip(), "".join(words[:1]), _traits(f" {' '.join(words)} ", dialect))


@lru_cache(maxsize=256)
def parse(sql: str, dialect: Dialect, style: Style) -> Statement:
    """Prepare a single statement whose markers are ``?``."""
    slots = count()
    tokens = [t._replace(slot=next(slots)) if t.kind is Kind.MARKER else t for t in tokenize(sql, dialect)]
    return Statement.of(tokens, dialect, style)


def _word(token: Token) -> str:
    if token.kind is Kind.QUOTED:
        return "#" if token.text[1:2] == "#" else "_"
    return {Kind.TEXT: "'", Kind.MARKER: "?"}.get(token.kind) or token.text.upper()


def _traits(words: str, dialect: Dialect) -> frozenset[Trait]:
    if dialect is Dialect.MSSQL and _MSSQL_BODY.match(words):
        return frozenset()  # the rest of the batch is stored, not run
    if dialect is Dialect.MYSQL and re.match(_MYSQL_DDL, words):
        words = words.partition(" BEGIN ")[0] + " "
    traits = frozenset(trait for trait, pattern in _TRAITS[dialect].items() if re.search(pattern, words))
    return traits - {Trait.HIDES} if Trait.HIDES in traits and _ends_in_a_write(words) else traits


def _ends_in_a_write(words: str) -> bool:
    """``WITH moved AS (DELETE ...) INSERT ...`` has the count of its INSERT."""
    each = words.split()
    depths = accumulate((word == "(") - (word == ")") for word in each)
    outer = "".join(f" {word}" for word, depth in zip(each, depths, strict=True) if not depth)
    return bool(re.search(_COMMON[Trait.CHANGES], f"{outer} "))
