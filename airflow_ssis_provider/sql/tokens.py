"""Cuts SQL text into tokens, batches and statements, by the rules of its dialect."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from functools import cache
from typing import Any, NamedTuple

from airflow_ssis_provider.exceptions import StepError


class TokenKind(Enum):
    BLANK = auto()  # white space or a comment
    TEXT = auto()
    QUOTED = auto()  # a name in quotes or brackets
    WORD = auto()
    VARIABLE = auto()
    MARKER = auto()
    SIGN = auto()
    GO = auto()


class SqlToken(NamedTuple):
    """``slot`` says which of the values a marker stands for."""

    kind: TokenKind
    text: str
    slot: int = -1


Rule = tuple[str, TokenKind]  # a pattern, and the kind of token that it matches


def quoted(opening: str, closing: str, escapes: bool = False) -> str:
    """Match to the end of the text if need be, so that time stays linear and the database reports the mistake."""
    body = rf"[^{closing}\\]++|\\[\s\S]" if escapes else f"[^{closing}]++"
    return f"{opening}(?:{body}|{closing}{closing})*+{closing}?"


STRING, NAME = (quoted("N?'", "'"), TokenKind.TEXT), (quoted('"', '"'), TokenKind.QUOTED)
BRACKETS, BACKTICKS = (quoted(r"\[", r"\]"), TokenKind.QUOTED), (quoted("`", "`"), TokenKind.QUOTED)
DASHES = (r"--[^\r\n]*", TokenKind.BLANK)
_COMMON_RULES = [
    (r"(?<![^\r\n])[ \t]*+GO(?:[ \t]++\d++)?[ \t;]*+(?:--[^\r\n]*+)?(?![^\r\n])", TokenKind.GO),
    (r"[\r\n]+|[^\S\r\n]+", TokenKind.BLANK),
    (r"\w[\w$]*", TokenKind.WORD),
    (r"@@[\w$]*", TokenKind.WORD),
    (r"@[^\W\d][\w$#]*", TokenKind.VARIABLE),
    (r"\?", TokenKind.MARKER),
    (r":=|[\s\S]", TokenKind.SIGN),
]
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_ROUTINES = frozenset({"PROCEDURE", "FUNCTION", "TRIGGER", "EVENT"})
_SELF_CLOSING = frozenset({"IF", "LOOP", "WHILE", "REPEAT", "FOR"})


@cache
def _lexer(own: tuple[Rule, ...]) -> Any:
    """sqlparse's own rules blend all dialects, and so misread ``'C:\\'`` or ``[why?]`` in most of them."""
    from sqlparse import lexer, tokens

    made: Any = lexer.Lexer()
    made.clear()
    rules = (*own, *_COMMON_RULES)
    made.set_SQL_REGEX([(pattern, getattr(tokens.Token, kind.name)) for pattern, kind in rules])
    return made


def tokenize(text: str, rules: tuple[Rule, ...] = (), nests: bool = False) -> Iterator[SqlToken]:
    """Only the lexer is used, as sqlparse's parser gives up at 10,000 tokens. With ``nests``, comments nest."""
    place = 0
    while place < len(text):
        for kind, piece in _lexer(rules).get_tokens(text[place:]):
            if piece.startswith("/*") and nests and "/*" in piece[2:-1]:
                end = _comment_end(text, place)
                yield SqlToken(TokenKind.BLANK, text[place:end])
                place = end
                break
            place += len(piece)
            # Block comments and dollar quotes are found by sqlparse itself. MySQL runs a comment that starts with "!".
            comment = piece.startswith("/*") and not piece.startswith(("/*!", "/*M!"))
            yield SqlToken(TokenKind.__members__.get(kind[-1], TokenKind.BLANK if comment else TokenKind.TEXT), piece)


def lex(text: str) -> list[SqlToken]:
    """Tokenize a fragment that is the same in every dialect."""
    return list(tokenize(text))


def solid(tokens: Iterable[SqlToken]) -> list[SqlToken]:
    return [token for token in tokens if token.kind is not TokenKind.BLANK]


def batches(tokens: Iterable[SqlToken]) -> Iterator[tuple[list[SqlToken], int]]:
    """Split at ``GO``, and say how often each batch runs."""
    batch: list[SqlToken] = []
    for token in tokens:
        if token.kind is TokenKind.GO:
            count = re.match(r"\s*GO\s+(\d+)", token.text, re.IGNORECASE)
            times = int(count[1]) if count else 1
            if not times:
                raise StepError("GO needs a count from 1", permanent=True)
            yield batch, times
            batch = []
        else:
            batch.append(token)
    yield batch, 1


def statements(batch: list[SqlToken], end_of: Callable[[list[str], int], int]) -> Iterator[list[SqlToken]]:
    """:param end_of: given the batch's words and the place of a statement's first, gives the place after its last"""
    places = [place for place, token in enumerate(batch) if token.kind is not TokenKind.BLANK]
    words = [batch[place].text.upper() for place in places]
    first = start = 0
    while first < len(words):
        end = end_of(words, first)
        stop = places[end] if end < len(words) else len(batch)
        if end > first:
            yield batch[start:stop]
        first, start = end + 1, stop + 1


def defines_routine(head: list[str]) -> bool:
    return head[0] in ("CREATE", "ALTER") and head[1:2] != ["TABLE"] and not _ROUTINES.isdisjoint(head[:12])


def semicolon(words: list[str], first: int) -> int:
    """Find the semicolon that ends a statement, passing over those in a routine's body."""
    head = words[first : first + 12]
    blocks = defines_routine(head) or head[:3] == ["BEGIN", "NOT", "ATOMIC"]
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
