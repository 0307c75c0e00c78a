"""One statement as a driver takes it, and what its words say that it does."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from functools import lru_cache
from itertools import accumulate, count
from typing import TYPE_CHECKING

from airflow_ssis_provider.sql.tokens import SqlToken, TokenKind, without_blanks

if TYPE_CHECKING:
    from airflow_ssis_provider.sql.dialect import Dialect


class Style(Enum):
    """How a driver writes the marker with a given number."""

    QMARK = "?"
    FORMAT = "%s"  # the only one that needs % doubled
    NUMERIC = ":{}"
    VARIABLE = "@ssis_in{}_"  # the end keeps the first from being a part of the tenth
    ESCAPED = "%(ssis_{0})s"  # for a driver that would take any other %(name)s in the text for a marker too


class Trait(IntEnum):
    QUERY = auto()  # only reads
    HARMLESS = auto()  # is no query, but changes nothing that outlasts the session
    ALONE = auto()  # cannot, or may not be able to, run in a transaction
    COMMITS = auto()  # would end a transaction
    DEFINES = auto()  # is DDL, which may or may not do so
    CONTROLS = auto()  # may begin or end one
    NESTS = auto()  # does so in its own words, and not only through a procedure
    STATEFUL = auto()  # leaves something in the session
    SETTING = auto()  # leaves only a setting, which running it again restores
    RESTRICTS = auto()  # takes another role, or locks the session out of other tables
    LAST_RESULT = auto()  # reads a count or a warning that the session's last statement has left
    LAST_ID = auto()  # reads the id that the session's last insert has made
    UNTYPED = auto()  # the server could not tell the type of a parameter
    COMPOUND = auto()  # several writes sent as one
    CALLS = auto()  # runs code, or empties a table, without a count of the rows that it changes
    CHANGES = auto()  # inserts, updates, deletes or merges
    UPDATES = auto()  # its count leaves out the rows that it finds as it would make them
    UPSERTS = auto()  # its count has a row twice if it was there before
    SKIPS = auto()  # passes over rows that it cannot write, and does not say how many
    RETURNS = auto()  # gives back a row for each that it changes
    HIDES = auto()  # has a write nested in it, whose count the database does not report
    FILLS = auto()  # creates a table with rows in it, and gives no count of them
    COPIES = auto()  # does so with a count
    REPORTS = auto()  # any result that it gives is the database's report on it, such as a count
    FLAT = auto()  # its rows go to a data flow, which holds a list or a struct as text


WRITES = frozenset({Trait.CHANGES, Trait.CALLS, Trait.HIDES})  # a statement with any of these may change rows

# These match a statement's words: in upper case, each between single spaces, with ' for any string.
STORE, REMOVE = "INSERT|(?<!FOR )(?<!KEY )UPDATE|MERGE|REPLACE INTO", "DELETE|TRUNCATE|DROP"
WRITE = rf"(?:{STORE}|{REMOVE}|CREATE|ALTER|EXEC|EXECUTE)"
CHANGE = r"(?:INSERT|UPDATE|DELETE|MERGE|REPLACE) (?!\(|AS |JOIN )"  # not a function, a name or a hint
CONTROL = r"^ (?:BEGIN(?! NOT )|START TRANSACTION|COMMIT|END|ABORT|XA|ROLLBACK(?! (?:\w+ )?TO )) "
SETTING = r"^ (?:SET(?! (?:LOCAL|TRANSACTION|CONSTRAINTS|STATEMENT) )|USE|ATTACH|PRAGMA .*[=(]|ALTER SESSION) "
TEMPORARY = r"^ CREATE (?:\w+ ){0,3}(?:TEMP|TEMPORARY|PG_TEMP) | INTO (?:TEMP|TEMPORARY) (?:TABLE )?(?!VALUES|SELECT)\w"
LAST_RESULT = (
    r"\b(?:ROW_COUNT|FOUND_ROWS|CHANGES) ?\( ?\)|@@(?:WARNING_COUNT|ERROR_COUNT)\b|\bSHOW (?:WARNINGS|ERRORS)\b"
)
PATTERNS = {
    Trait.LAST_RESULT: LAST_RESULT,
    Trait.LAST_ID: r" LAST_INSERT_(?:ROW)?ID \( \) ",
    Trait.QUERY: rf"^(?!.* (?:{WRITE}|INTO) ) (?:\( )*(?:SELECT|WITH|VALUES|TABLE) ",
    Trait.HARMLESS: (
        rf"^(?!.* (?:{WRITE}|CALL|GRANT|REVOKE|DENY|BACKUP|RESTORE|DBCC|GLOBAL|PERSIST|PASSWORD|INTO (?![#@])\w+) )"
        r" (?:SET|USE|SHOW|DESC|DESCRIBE|EXPLAIN|PRAGMA|PRINT|DECLARE|IF|WAITFOR|SELECT) |^ CREATE (?:TEMP|TEMPORARY) "
    ),
    Trait.COMMITS: CONTROL,
    Trait.CONTROLS: CONTROL,
    Trait.SETTING: rf"^(?!.* SELECT ){SETTING[1:]}",
    Trait.STATEFUL: f"{SETTING}|{TEMPORARY}",
    Trait.RESTRICTS: r"^ (?:SET (?:\w+ )?(?:ROLE|SESSION AUTHORIZATION) (?!=)|LOCK TABLES )|^ SET .*READ[_ ]ONLY ",
    Trait.CALLS: r"^ (?:CALL|DO|EXEC|EXECUTE|TRUNCATE|BEGIN .* END|DECLARE .* END) ",
    Trait.CHANGES: rf"^ (?:INSERT|UPDATE|DELETE|MERGE|REPLACE) |^ WITH .* \) {CHANGE}",
    Trait.RETURNS: " RETURNING ",
}
HARMLESS_UNLESS_BLOCK = f"^(?!.* BEGIN )(?:{PATTERNS[Trait.HARMLESS]})"  # a block calls a procedure by its bare name


@dataclass(frozen=True, slots=True)
class Statement:
    """
    :param text: with the driver's markers
    :param slots: for each marker in turn, the position of its value
    :param plain: the text for people, with ``?`` for every marker
    :param verb: the first word, in upper case
    :param origin: the T-SQL that it was translated from, which stays the same even if the tables change
    :param types: by slot, the type of the variable that a value comes from, if that is known
    """

    text: str
    slots: tuple[int, ...]
    plain: str
    verb: str
    traits: frozenset[Trait]
    origin: str = ""
    types: tuple[str | None, ...] = ()

    @classmethod
    def of(cls, tokens: Sequence[SqlToken], dialect: Dialect, style: Style) -> Statement:
        # SQLite and MySQL would take what follows a lone carriage return for more of a -- comment.
        tokens = [t._replace(text=re.sub("\r(?!\n)", "\n", t.text)) if t.text[:1] == "\r" else t for t in tokens]
        slots = tuple(token.slot for token in tokens if token.kind is TokenKind.MARKER)
        words = words_of(tokens)
        traits = dialect.traits(f" {' '.join(words)} ")
        percent, numbers = "%%" if slots and style is Style.FORMAT else "%", count(1)
        text = "".join(
            style.value.format(next(numbers)) if token.kind is TokenKind.MARKER else token.text.replace("%", percent)
            for token in dialect.as_sent(tokens, traits)
        )
        if slots and style is Style.ESCAPED:
            text = re.sub(r"%(?=\((?!ssis_\d+\)s))", "%(ssis)%", text)  # the driver turns this back into %
        plain = "".join("?" if token.kind is TokenKind.MARKER else token.text for token in tokens)
        return cls(text.strip(), slots, plain.strip(), "".join(words[:1]), traits)


@lru_cache(maxsize=256)
def parse(sql: str, dialect: Dialect, style: Style) -> Statement:
    """Prepare a single statement whose markers are ``?``."""
    slots = count()
    tokens = [t._replace(slot=next(slots)) if t.kind is TokenKind.MARKER else t for t in dialect.tokenize(sql)]
    return Statement.of(tokens, dialect, style)


def outermost(words: str) -> str:
    """Leave out the words that are within parentheses."""
    depths = accumulate((word == "(") - (word == ")") for word in words.split())
    return "".join(f" {word}" for word, depth in zip(words.split(), depths, strict=True) if not depth) + " "


def words_of(tokens: Sequence[SqlToken]) -> list[str]:
    return [_word(token) for token in without_blanks(tokens)]


def _word(token: SqlToken) -> str:
    if token.kind is TokenKind.QUOTED:
        return "#" if token.text[1:2] == "#" else "_"
    return {TokenKind.TEXT: "'", TokenKind.MARKER: "?"}.get(token.kind) or token.text.upper()
