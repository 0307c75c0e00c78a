"""Translates T-SQL with sqlglot, and refuses what would not mean the same. Only a running task imports this."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.sql.dialect import TranslationTarget
from airflow_ssis_provider.sql.session import Session
from airflow_ssis_provider.sql.tokens import SqlToken, TokenKind, semicolon, statements, without_blanks

try:
    import sqlglot
except ImportError:
    raise StepError("translate=True needs sqlglot: pip install 'airflow-provider-ssis[translate]'") from None
from sqlglot import exp
from sqlglot.errors import SqlglotError, UnsupportedError

from airflow_ssis_provider.sql.meaning import keep_meaning
from airflow_ssis_provider.sql.operands import Operand, Operands, Tables, of_type

_STAND_IN = re.compile(r"ssis_value_(\d+)")
_HARMLESS = re.compile(r"SET (?:NOCOUNT|XACT_ABORT|ANSI_NULLS|QUOTED_IDENTIFIER) ON\b", re.IGNORECASE)
_CALLS = ("EXEC", "EXECUTE", "{")


class Translator:
    """
    Translates the batches of one script, in order.

    :param types: the type of the variable behind each slot, where there is one
    """

    def __init__(self, session: Session, types: Sequence[str | None]) -> None:
        if not (target := session.dialect.translation):
            raise StepError(
                f"T-SQL cannot be translated for a {session.dialect.name} database", permanent=True, fatal=True
            )
        self._dialect, self._target = session.dialect, target
        self._tables = Tables(partial(session.query, target.columns))
        self._types = dict(enumerate(types))

    def statements(self, batch: list[SqlToken]) -> Iterator[list[SqlToken]]:
        """Markers keep their slots, even if they move."""
        for statement in statements(batch, semicolon):
            while _HARMLESS.match(" ".join(token.text for token in without_blanks(statement)[:3])):
                statement = statement[statement.index(without_blanks(statement)[2]) + 1 :]
            if not (words := without_blanks(statement)):
                continue
            if words[0].text.upper() in _CALLS:
                yield list(map(_unquoted, statement))
                continue
            text = "".join(
                f" ssis_value_{each.slot} " if each.kind is TokenKind.MARKER else each.text for each in statement
            )
            yield [
                SqlToken(TokenKind.MARKER, "?", int(found[1])) if (found := _STAND_IN.fullmatch(token.text)) else token
                for token in self._dialect.tokenize(self._translate(text))
            ]

    def _translate(self, text: str) -> str:
        target = self._target
        try:
            tree = _without_tsql_syntax(sqlglot.parse_one(text, read="tsql"), target)
            keep_meaning(tree, target, Operands(tree, self._tables, self._marker))
            self._tables.note(tree)
            return str(tree.sql(target.name, unsupported_level=sqlglot.ErrorLevel.RAISE, comments=False))
        except SqlglotError as error:
            reason = _STAND_IN.sub("?", re.sub(r"\x1b\[\d+m", "", str(error)).splitlines()[0])
            raise StepError(
                f"this T-SQL cannot be translated for {target.name} ({reason}); end each statement with a semicolon, "
                "or rewrite it for that database",
                detail=_STAND_IN.sub("?", text).strip(),
                permanent=True,
                fatal=True,
            ) from None

    def _marker(self, name: str) -> Operand | None:
        return of_type(self._types.get(int(found[1]))) if (found := _STAND_IN.fullmatch(name)) else None


def _unquoted(token: SqlToken) -> SqlToken:
    bare = token.text[1:-1]
    return SqlToken(TokenKind.WORD, bare) if token.kind is TokenKind.QUOTED and bare.isidentifier() else token


def _without_tsql_syntax(tree: Any, target: TranslationTarget) -> Any:
    plain = (exp.Query, exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Create, exp.Drop, exp.Alter)
    if not isinstance(tree, (*plain, exp.TruncateTable, exp.Transaction, exp.Commit, exp.Rollback)):
        raise UnsupportedError("it is procedural, or not understood")
    if tree.find(exp.Parameter, exp.Command):
        raise UnsupportedError("it uses a T-SQL variable")
    if isinstance(tree, exp.TruncateTable) and not target.has_truncate:
        tree = exp.Delete(this=tree.expressions[0])
    for node in tree.find_all(exp.Table, exp.Column):
        owner = node.args.get("db")
        if isinstance(owner, exp.Identifier) and owner.name.lower() == "dbo" and not node.args.get("catalog"):
            node.set("db", None)
    for hint in list(tree.find_all(exp.WithTableHint)):
        if {each.name.upper() for each in hint.expressions} == {"NOLOCK"}:  # the other databases read without locks
            hint.pop()
    if target.lower_case:  # T-SQL's brackets do not make a name case-sensitive
        for name in tree.find_all(exp.Identifier):
            name.set("this", name.this.lower())
    return _with_standard_casts(tree)


def _with_standard_casts(tree: Any) -> Any:
    for node in reversed(list(tree.find_all(exp.National, exp.Convert, exp.DataType))):
        if isinstance(node, exp.National):
            node.replace(exp.Literal.string(node.name))
        elif isinstance(node, exp.Convert) and not (node.args.get("style") or node.args.get("safe")):
            node.replace(exp.Cast(this=node.expression, to=node.this))
        elif of_type(node) is Operand.TEXT and any(size.name.upper() == "MAX" for size in node.expressions):
            node.replace(exp.DataType.build("text"))
    return tree
