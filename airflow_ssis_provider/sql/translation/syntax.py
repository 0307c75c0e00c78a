"""
Reads T-SQL. sqlglot parses queries and expressions, which may hold only the nodes and arguments on the list.

The words around them are read with a ``Cursor``, since sqlglot takes ``DELETE TOP (3)`` for a table named top, and
cannot read statements without semicolons.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.sql.dialects.sql_server.batch import spans, tokenize_tsql
from airflow_ssis_provider.sql.tokens import SqlToken, TokenKind, without_blanks
from airflow_ssis_provider.sql.translation.types import NotTranslated
from airflow_ssis_provider.sql.translation.writer import MARKER

try:
    import sqlglot
except ImportError:
    raise StepError("translate=True needs sqlglot; install the provider with its extra 'translate'") from None
from sqlglot.errors import ParseError, SqlglotError

CALL, _NAME = "ssis_call_", "ssis_name_"
_BINARY = "Add Sub Mul Mod And Or EQ NEQ GT GTE LT LTE Is Escape WithinGroup"
_SET = "this expression distinct order limit offset"
# The list of sqlglot's nodes, each with the arguments that it may have.
NODES = {
    **dict.fromkeys(_BINARY.split(), "this expression"),
    **dict.fromkeys(("Neg", "Not", "Paren", "National", "Var", "Exists", "From", "Where", "Having"), "this"),
    **dict.fromkeys(("Null", "Star", "CurrentTimestamp"), ""),
    **dict.fromkeys(("Tuple", "Distinct", "Group", "Order", "Chr", "WithTableHint"), "expressions"),
    **dict.fromkeys(("Union", "Except", "Intersect"), _SET),
    "Div": "this expression typed",
    "Like": "this expression negate",
    "Literal": "this is_string",
    "Identifier": "this quoted",
    "Column": "this table db catalog",
    "Alias": "this alias",
    "Anonymous": "this expressions",
    "Cast": "this to",
    "TryCast": "this to safe",
    "Convert": "this expression style safe",
    "DataType": "this expressions",
    "DataTypeParam": "this",
    "Case": "this ifs default",
    "If": "this true",
    "In": "this expressions query",
    "Between": "this low high",
    "Window": "this partition_by order spec over",
    "WindowSpec": "kind start start_side end end_side",
    "Ordered": "this desc nulls_first",
    "Select": "expressions distinct from_ joins where group having order limit offset",
    "Subquery": "this alias",
    "Values": "expressions alias",
    "Table": "this db catalog alias hints",
    "TableAlias": "this columns",
    "Join": "this on side kind",
    "Lateral": "this alias cross_apply",
    "Limit": "expression",
    "Offset": "expression",
    "Fetch": "direction count limit_options",
    "LimitOptions": "rows",
}
# The list of table hints: those that change neither the rows nor what a writer waits for.
HINTS = ("NOLOCK", "READUNCOMMITTED", "READCOMMITTED", "ROWLOCK", "TABLOCK")
# These words are followed by a parenthesis, and are no function whose arguments sqlglot might rewrite.
_SYNTAX = {
    "SELECT", "DISTINCT", "ALL", "TOP", "FROM", "JOIN", "APPLY", "ON", "WHERE", "AND", "OR", "NOT", "IN", "EXISTS",
    "BETWEEN", "LIKE", "CASE", "WHEN", "THEN", "ELSE", "BY", "HAVING", "GROUP", "OVER", "UNION", "EXCEPT", "INTERSECT",
    "VALUES", "WITH", "AS", "ANY", "SOME", "OFFSET", "NEXT", "FIRST", "CAST", "TRY_CAST", "CONVERT", "TRY_CONVERT",
    "CHAR", "NCHAR", "VARCHAR", "NVARCHAR", "DECIMAL", "NUMERIC", "FLOAT", "DATETIME2", "TIME", "VARBINARY", "BINARY",
    "DATETIMEOFFSET", "PIVOT", "UNPIVOT", "OPTION",
}  # fmt: skip
_EXPONENT = re.compile(r"(?:^| )\d+E [-+](?: \d+)?$")


class Cursor:
    """Reads tokens that have no blanks between them."""

    def __init__(self, tokens: Sequence[SqlToken]) -> None:
        self.tokens, self.place = tokens, 0
        self.words = [token.text.upper() for token in tokens]

    @classmethod
    def of(cls, text: str) -> Cursor:
        return cls(without_blanks(tokenize_tsql(text)))

    def __bool__(self) -> bool:
        return self.place < len(self.tokens)

    def __str__(self) -> str:
        return " ".join(token.text for token in self.tokens[self.place :])

    def peek(self, ahead: int = 0) -> str:
        return "".join(self.words[self.place + ahead : self.place + ahead + 1])

    def take(self, *phrases: str) -> str:
        """Pass over the first of these that comes next, and give it."""
        for phrase in phrases:
            if self.words[self.place : self.place + phrase.count(" ") + 1] == phrase.split():
                self.place += phrase.count(" ") + 1
                return phrase
        return ""

    def need(self, *phrases: str) -> str:
        return self.take(*phrases) or self.refuse()

    def refuse(self) -> Any:
        near = " ".join(token.text for token in self.tokens[self.place : self.place + 4])
        raise NotTranslated(near or f"a statement that ends after {' '.join(self.words[-2:])}")

    def end(self) -> None:
        if self:
            self.refuse()

    def token(self) -> SqlToken:
        return self._upto(self.place + 1).tokens[0] if self else self.refuse()

    def name(self) -> str:
        if not self or self.tokens[self.place].kind not in (TokenKind.WORD, TokenKind.QUOTED):
            self.refuse()
        return unquoted(self.token())

    def path(self) -> list[str]:
        parts = [self.name()]
        while self.take("."):
            parts.append("" if self.peek() == "." else self.name())
        return parts

    def until(self, *words: str) -> Cursor:
        """Cut off what comes before the first of these words that is outside all parentheses."""
        return self._upto(next((place for place in self._outer() if self.words[place] in words), len(self.words)))

    def inside(self) -> Cursor:
        self.need("(")
        inner = self.until(")")
        self.need(")")
        return inner

    def items(self) -> Iterator[Cursor]:
        while self:
            yield self.until(",")
            self.take(",")

    def names(self) -> list[str]:
        """Read a list in parentheses, if there is one."""
        if self.peek() != "(" or self.peek(1) in ("SELECT", "("):
            return []
        found = []
        for item in self.inside().items():
            found.append(item.name())
            item.take("ASC", "DESC")
            item.end()
        return found

    def statement(self) -> Cursor:
        """Cut off the next statement, which ends where another must start."""
        is_view = self.words[self.place : self.place + 2] == ["CREATE", "VIEW"]  # which takes all its batch
        end = len(self.words) if is_view else self._ends[bisect_right(self._ends, self.place)]
        return self._upto(end - (self.words[end - 1] == ";" and end > self.place + 1))

    @cached_property
    def _ends(self) -> list[int]:
        return [span.end for span in spans(self.words)]

    def _outer(self) -> Iterator[int]:
        depth = 0
        for place in range(self.place, len(self.words)):
            word = self.words[place]
            if not depth:
                yield place
            depth = max(depth + (word in ("(", "CASE")) - (word in (")", "END")), 0)

    def _upto(self, end: int) -> Cursor:
        part, self.place = Cursor(self.tokens[self.place : end]), end
        return part

    def parsed(self, before: str = "(", after: str = ")") -> Any:
        """Give the tree of all that is left, between two texts."""
        rest = self._upto(len(self.words))
        if rest.words.count("(") + before.count("(") != rest.words.count(")") + after.count(")"):
            raise NotTranslated("parentheses that do not match")  # sqlglot would close them itself
        text = "".join(map(rest._for_sqlglot, range(len(rest.words))))
        try:
            tree = sqlglot.parse_one(f"{before} {text} {after}", read="tsql")
        except (SqlglotError, ValueError) as error:
            near = error.errors[0]["highlight"] if isinstance(error, ParseError) and error.errors else rest
            raise NotTranslated(shown(f"the syntax near {near}")) from None
        for node in tree.walk():
            _check(node)
        return tree

    def _for_sqlglot(self, place: int) -> str:
        token, word = self.tokens[place], self.words[place]
        before, after = self.words[place - 1] if place else "", "".join(self.words[place + 1 : place + 2])
        if word == "@@ROWCOUNT":
            return f" {CALL}ROWCOUNT()"
        if token.kind is TokenKind.VARIABLE or word.startswith("@@"):
            raise NotTranslated(f"the variable {token.text}")
        if token.kind is TokenKind.MARKER:
            return f" {MARKER}{token.slot} "
        if token.kind in (TokenKind.WORD, TokenKind.QUOTED) and (name := unquoted(token)).startswith("#"):
            return f" [{_NAME}{name.replace(']', ']]')}] "
        if word.strip("[]") == "REAL" and (
            before == "AS" or self.words[place - 2 : place][:1] in (["CONVERT"], ["TRY_CONVERT"])
        ):
            return " float(24) " if after in ",)" else f" {token.text} "  # sqlglot would read it as float
        if self._is_call(place, before, after):
            return f" {CALL}{token.text}"
        # The signs of <= and of 1e-3 come as tokens of their own.
        joined = (before in "<>!" and word in "=>") or _EXPONENT.search(
            " ".join(self.words[max(place - 2, 0) : place + 1])
        )
        return token.text if joined else f" {token.text}"

    def _is_call(self, place: int, before: str, after: str) -> bool:
        named = self.tokens[place].kind is TokenKind.WORD and after == "(" and self.words[place] not in _SYNTAX
        hinted = "".join(self.words[place + 2 : place + 3]) in HINTS
        is_alias = before == "AS" or (before == ")" and self.words[place - 4 : place - 3] != ["TOP"])  # with columns
        return named and not (hinted or is_alias)


def _check(node: Any) -> None:
    kind = type(node).__name__
    if kind == "Dot":
        raise NotTranslated(f"{shown(node)}, which is on another server or is a function of your own")
    if kind not in NODES:
        raise NotTranslated(shown(node))
    for argument, value in node.args.items():
        if value and argument not in NODES[kind].split():
            raise NotTranslated(f"{argument.strip('_').replace('_', ' ').upper()} in {shown(node)}")


def unquoted(token: SqlToken) -> str:
    if token.kind not in (TokenKind.QUOTED, TokenKind.TEXT):
        return token.text
    text = token.text.lstrip("Nn")
    return text[1:-1].replace(text[-1] * 2, text[-1])


def name_of(node: Any) -> str:
    """Give the name in an identifier, which may be missing."""
    return str(getattr(node, "name", node) or "").removeprefix(_NAME)


def shown(node: Any) -> str:
    text = node if isinstance(node, str) else node.sql("tsql", unsupported_level=sqlglot.ErrorLevel.IGNORE)
    text = re.sub(rf"(?i){CALL}|{_NAME}", "", re.sub(rf"{MARKER}\d+", "?", text)) or type(node).__name__
    return text if len(text) < 80 else f"{text[:80]}…"
