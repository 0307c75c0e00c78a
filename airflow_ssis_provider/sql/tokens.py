"""Cuts SQL text into tokens, batches and statements, by the rules of its dialect."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from enum import Enum, StrEnum, auto
from functools import cache
from typing import Any, NamedTuple

from airflow_ssis_provider.exceptions import StepError


class Dialect(StrEnum):
    SQLITE = "sqlite"
    POSTGRES = "postgresql"
    MYSQL = "mysql"
    MSSQL = "mssql"
    OTHER = "other"


class Kind(Enum):
    BLANK = auto()  # white space or a comment
    TEXT = auto()
    QUOTED = auto()  # a name in quotes or brackets
    WORD = auto()
    VARIABLE = auto()
    MARKER = auto()
    SIGN = auto()
    GO = auto()


class Token(NamedTuple):
    """``slot`` says which of the values a marker stands for."""

    kind: Kind
    text: str
    slot: int = -1


def _quoted(opening: str, closing: str, escapes: bool = False) -> str:
    """Match to the end of the text if need be, so that time stays linear and the database reports the mistake."""
    body = rf"[^{closing}\\]++|\\[\s\S]" if escapes else f"[^{closing}]++"
    return f"{opening}(?:{body}|{closing}{closing})*+{closing}?"


_STRING, _NAME = (_quoted("N?'", "'"), Kind.TEXT), (_quoted('"', '"'), Kind.QUOTED)
_BRACKETS, _BACKTICKS = (_quoted(r"\[", r"\]"), Kind.QUOTED), (_quoted("`", "`"), Kind.QUOTED)
_DASHES = (r"--[^\r\n]*", Kind.BLANK)
_OWN_RULES = {
    Dialect.SQLITE: [_DASHES, _STRING, _NAME, _BRACKETS, _BACKTICKS],
    Dialect.MSSQL: [_DASHES, _STRING, _NAME, _BRACKETS, (r"##?[\w$#@]+", Kind.WORD)],
    Dialect.POSTGRES: [
        _DASHES,
        (_quoted("E'", "'", escapes=True), Kind.TEXT),
        _STRING,
        _NAME,
        (r"\?\?|\?\|(?!\|)|\?&|@\?|<@|\?(?=\s*')", Kind.SIGN),
    ],
    Dialect.MYSQL: [
        (r"(?:#|--(?!\S))[^\r\n]*", Kind.BLANK),
        (_quoted("N?'", "'", escapes=True), Kind.TEXT),
        (_quoted('"', '"', escapes=True), Kind.TEXT),
        _BACKTICKS,
    ],
    Dialect.OTHER: [_DASHES, _STRING, _NAME, _BACKTICKS],
}
_COMMON_RULES = [
    (r"(?<![^\r\n])[ \t]*+GO(?:[ \t]++\d++)?[ \t;]*+(?:--[^\r\n]*+)?(?![^\r\n])", Kind.GO),
    (r"[\r\n]+|[^\S\r\n]+", Kind.BLANK),
    (r"\w[\w$]*", Kind.WORD),
    (r"@@[\w$]*", Kind.WORD),
    (r"@[^\W\d][\w$#]*", Kind.VARIABLE),
    (r"\?", Kind.MARKER),
    (r":=|[\s\S]", Kind.SIGN),
]
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_DELIMITER = re.compile(r"^[ \t]*DELIMITER[ \t]+([^\w\s]+)[ \t\r]*$", re.IGNORECASE | re.MULTILINE)
_ROUTINES = frozenset({"PROCEDURE", "FUNCTION", "TRIGGER", "EVENT"})
_SELF_CLOSING = frozenset({"IF", "LOOP", "WHILE", "REPEAT", "FOR"})


@cache
def _lexer(dialect: Dialect) -> Any:
    """sqlparse's own rules blend all dialects, and so misread ``'C:\\'`` or ``[why?]`` in most of them."""
    from sqlparse import lexer, tokens

    made: Any = lexer.Lexer()
    made.clear()
    rules = (*_OWN_RULES[dialect], *_COMMON_RULES)
    made.set_SQL_REGEX([(pattern, getattr(tokens.Token, kind.name)) for pattern, kind in rules])
    return made


def tokenize(text: str, dialect: Dialect) -> Iterator[Token]:
    """Only the lexer is used, as sqlparse's parser gives up at 10,000 tokens."""
    if dialect is Dialect.MYSQL:
        text = _without_delimiters(text)
    nests = dialect in (Dialect.POSTGRES, Dialect.MSSQL)
    place = 0
    while place < len(text):
        for kind, piece in _lexer(dialect).get_tokens(text[place:]):
            if piece.startswith("/*") and nests and "/*" in piece[2:-1]:
                end = _comment_end(text, place)
                yield Token(Kind.BLANK, text[place:end])
                place = end
                break
            place += len(piece)
            # Block comments and dollar quotes are found by sqlparse itself. MySQL runs a comment that starts with "!".
            comment = piece.startswith("/*") and not piece.startswith(("/*!", "/*M!"))
            yield Token(Kind.__members__.get(kind[-1], Kind.BLANK if comment else Kind.TEXT), piece)


def lex(text: str) -> list[Token]:
    """Tokenize a fragment that is the same in every dialect."""
    return list(tokenize(text, Dialect.MSSQL))


def solid(tokens: Iterable[Token]) -> list[Token]:
    return [token for token in tokens if token.kind is not Kind.BLANK]


def batches(tokens: Iterable[Token]) -> Iterator[tuple[list[Token], int]]:
    """Split at ``GO``, and say how often each batch runs."""
    batch: list[Token] = []
    for token in tokens:
        if token.kind is Kind.GO:
            count = re.match(r"\s*GO\s+(\d+)", token.text, re.IGNORECASE)
            times = int(count[1]) if count else 1
            if not times:
                raise StepError("GO needs a count from 1", permanent=True)
            yield batch, times
            batch = []
        else:
            batch.append(token)
    yield batch, 1


def statements(batch: list[Token], dialect: Dialect) -> Iterator[list[Token]]:
    """Split at semicolons, but not within a routine's body. SQL Server's variables last a batch, so it stays whole."""
    places = [place for place, token in enumerate(batch) if token.kind is not Kind.BLANK]
    words = [batch[place].text.upper() for place in places]
    first = start = 0
    while first < len(words):
        end = len(words) if dialect is Dialect.MSSQL else _statement_end(words, first, dialect)
        stop = places[end] if end < len(words) else len(batch)
        if end > first:
            yield batch[start:stop]
        first, start = end + 1, stop + 1


def _statement_end(words: list[str], first: int, dialect: Dialect) -> int:
    head = words[first : first + 12]
    routine = head[0] in ("CREATE", "ALTER") and head[1:2] != ["TABLE"] and not _ROUTINES.isdisjoint(head)
    if dialect is Dialect.OTHER and (head[0] == "DECLARE" or (head[0] == "BEGIN" and "END" in words[-3:]) or routine):
        return len(words)  # a block in a language that we do not know
    blocks = routine or head[:3] == ["BEGIN", "NOT", "ATOMIC"]
    depth = 0
    for place in range(first, len(words)):
        word = words[place]
        if word == ";" and depth <= 0:
            return place
        depth += (word == "(") - (word == ")")
        if blocks and words[place - 1] not in (".", "END"):
            depth += word in ("BEGIN", "CASE")
            depth -= word == "END" and _SELF_CLOSING.isdisjoint(words[place + 1 : place + 2])
        elif blocks and words[place - 1 : place + 1] == ["END", "END"]:
            depth -= 1
    return len(words)


def _comment_end(text: str, start: int) -> int:
    depth = 0
    for edge in _COMMENT_EDGE.finditer(text, start):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    raise StepError("a /* comment in the SQL is never closed; comments nest in this dialect", permanent=True)


def _without_delimiters(text: str) -> str:
    """Undo the mysql client's ``DELIMITER``, which is not needed to find where a routine ends."""
    head, *rest = _DELIMITER.split(text)
    for delimiter, part in zip(rest[::2], rest[1::2], strict=True):
        head += re.sub(rf"{re.escape(delimiter)}(?=[ \t\r]*$)", ";", part, flags=re.MULTILINE)
    return head
