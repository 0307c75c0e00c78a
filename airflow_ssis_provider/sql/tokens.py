"""Cuts SQL text into tokens, batches and statements, by the rules of its dialect."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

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
DASHES, SLASHES = (r"--[^\r\n]*", TokenKind.BLANK), (r"//[^\r\n]*", TokenKind.BLANK)
ESCAPED, BACKSLASHED = ((quoted(opening, "'", escapes=True), TokenKind.TEXT) for opening in ("E'", "'"))
Q_QUOTES = (
    r"N?Q'(?:\[[\s\S]*?(?:\]'|\Z)|\{[\s\S]*?(?:\}'|\Z)|\([\s\S]*?(?:\)'|\Z)|<[\s\S]*?(?:>'|\Z)"
    r"|(?P<edge>\S)[\s\S]*?(?:(?-i:(?P=edge))'|\Z))",
    TokenKind.TEXT,
)
DOLLARS = (r'(?<![\w"$])(?P<tag>\$(?:[^\W\d]\w*)?\$)[\s\S]*?(?:(?-i:(?P=tag))|\Z)', TokenKind.TEXT)
_COMMON_RULES = [
    (r"/\*(?!M?!)[\s\S]*?\*/", TokenKind.BLANK),
    (r"/\*[\s\S]*?(?:\*/|\Z)", TokenKind.TEXT),  # a comment that MySQL runs, or one that is never closed
    (r"(?<![^\r\n])[ \t]*+GO(?:[ \t]++\d++)?[ \t;]*+(?:--[^\r\n]*+)?(?![^\r\n])", TokenKind.GO),
    (r"[\r\n]+|[^\S\r\n]+", TokenKind.BLANK),
    (r'(?:\d+\.|(?<![\w\]"`])\.\d)\d*(?:E[-+]?\d+)?', TokenKind.WORD),  # a number with a point
    (r"\w[\w$]*", TokenKind.WORD),
    (r"@@[\w$]*", TokenKind.WORD),
    (r"@[^\W\d][\w$#]*", TokenKind.VARIABLE),
    (r"\?", TokenKind.MARKER),
    (r":=|[\s\S]", TokenKind.SIGN),
]
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_ROUTINES = frozenset({"PROCEDURE", "FUNCTION", "TRIGGER", "EVENT"})
BEGIN_TRANSACTION = "BEGIN(?= $| (?:;|TRAN|TRANSACTION|WORK|NAME|ISOLATION|READ|DEFERRED|IMMEDIATE|EXCLUSIVE) )"
_DYNAMIC = re.compile(r"((?:N?Q'.|N?'|\$\$)\s*+)(?!ALTER\s+S(?:ESSION|YSTEM))(\w++)(.+)", re.IGNORECASE | re.DOTALL)
_SELF_CLOSING = frozenset({"IF", "LOOP", "WHILE", "REPEAT", "FOR"})


@cache
def _lexer(own: tuple[Rule, ...]) -> tuple[re.Pattern[str], dict[str | None, TokenKind]]:
    """Join the rules in one pattern, and give the kind of token for each of its groups."""
    rules = {f"rule{number}": rule for number, rule in enumerate((*own, *_COMMON_RULES))}
    either = "|".join(f"(?P<{name}>{pattern})" for name, (pattern, _) in rules.items())
    return re.compile(either, re.IGNORECASE), {name: kind for name, (_, kind) in rules.items()}


def tokenize(text: str, rules: tuple[Rule, ...] = (), nested_comments: bool = False) -> Iterator[SqlToken]:
    """General lexers such as sqlparse's blend all dialects, and so misread ``'C:\\'`` or ``[why?]`` in most."""
    pattern, kinds = _lexer(rules)
    place = 0
    while found := pattern.match(text, place):
        end = _comment_end(text, place) if nested_comments and found[0].startswith("/*") else found.end()
        yield SqlToken(kinds[found.lastgroup], text[place:end])
        place = end


def lex(text: str) -> list[SqlToken]:
    """Tokenize a fragment that is the same in every dialect."""
    return list(tokenize(text))


def without_blanks(tokens: Iterable[SqlToken]) -> list[SqlToken]:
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


def begins_block(words: list[str], place: int) -> bool:
    """Tell a BEGIN that has an END from one that opens a transaction."""
    return not re.match(BEGIN_TRANSACTION, f"{' '.join(words[place : place + 2])} ")


def showing_dynamic_verbs(tokens: Iterable[SqlToken]) -> Iterator[SqlToken]:
    """Make a word of the verb in ``EXECUTE IMMEDIATE '...'``, so that a dialect's patterns can see it."""
    before = ""
    for token in tokens:
        if token.kind is TokenKind.TEXT and before == "IMMEDIATE" and (parts := _DYNAMIC.fullmatch(token.text)):
            yield from map(SqlToken, (TokenKind.TEXT, TokenKind.WORD, TokenKind.TEXT), parts.groups())
        else:
            yield token
        before = before if token.kind is TokenKind.BLANK else token.text.upper()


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
