"""Finds the statements of a T-SQL batch, which need no semicolons, and has the server count the rows they change."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from airflow_ssis_provider.sql.tokens import BRACKETS, DASHES, NAME, STRING, SqlToken, TokenKind, tokenize

COUNT = "ssis_rows"  # the one column of the result that ``with_count`` adds
_REPORT = f"SELECT @{COUNT} AS {COUNT}"
# What goes before and after these statements in a batch that is counted. A rollback may undo any part of the count.
_AROUND = {"RETURN": (f"{_REPORT}; ", ""), "ROLLBACK": ("", f"IF @{COUNT} > 0 SET @{COUNT} = NULL")}

CHANGES = frozenset({"INSERT", "UPDATE", "DELETE", "MERGE", "BULK"})
CALLS = frozenset({"EXEC", "EXECUTE"})
_PERMISSIONS = frozenset({"GRANT", "DENY", "REVOKE"})
_FLOW = frozenset({"IF", "ELSE", "WHILE", "BEGIN", "END", ":"})
# These words are reserved, so each begins a statement unless it belongs to the one before.
_RESERVED = {
    *("ALTER", "BACKUP", "BEGIN", "BREAK", "CHECKPOINT", "CLOSE", "COMMIT", "CONTINUE", "CREATE", "DBCC", "DEALLOCATE"),
    *("DECLARE", "DROP", "ELSE", "END", "FETCH", "GOTO", "IF", "KILL", "OPEN", "PRINT", "RAISERROR", "READTEXT"),
    *("RECONFIGURE", "RESTORE", "RETURN", "REVERT", "ROLLBACK", "SAVE", "SELECT", "SET", "SETUSER", "SHUTDOWN"),
    *("TRUNCATE", "UPDATETEXT", "USE", "WAITFOR", "WHILE", "WRITETEXT", *CHANGES, *CALLS, *_PERMISSIONS),
}
# These need a semicolon before them, except after IF, BEGIN and their kin.
_UNRESERVED = frozenset({"WITH", "THROW"})
VERBS = {*_RESERVED, *_UNRESERVED, "ADD", "COPY", "DISABLE", "ENABLE", "GET", "MOVE", "RECEIVE", "RENAME", "SEND"}
_OBJECTS = {
    *("DATABASE", "FUNCTION", "INDEX", "LOGIN", "PROC", "PROCEDURE", "ROLE", "SCHEMA", "SEQUENCE", "STATISTICS"),
    *("SYNONYM", "TABLE", "TRIGGER", "TYPE", "USER", "VIEW", "FULLTEXT", "PARTITION"),
}
_IN_SET_CLAUSE = frozenset({"(", "NULL", "DEFAULT", "CHANGE_TRACKING", "STOPLIST", "SEARCH"})
# The words that give a statement what it still lacks.
_SOURCES = {
    "INSERT": {"SELECT", "VALUES", *CALLS},
    "UPDATE": {"SET", "STATISTICS"},
    **{verb: {"TO", "FROM"} for verb in _PERMISSIONS},
}


def tokenize_tsql(text: str) -> Iterator[SqlToken]:
    return tokenize(text, (DASHES, STRING, NAME, BRACKETS, (r"##?[\w$#@]+", TokenKind.WORD)), nested_comments=True)


class Span(NamedTuple):
    """
    One statement. A condition, an ELSE, a label, and the BEGIN and the END of a block each count as one too.

    :param verb: its first word, or after WITH that of its main part; ``:`` for a label
    :param outer: its words outside any parentheses
    """

    first: int
    end: int
    verb: str
    outer: tuple[str, ...]

    @property
    def changes(self) -> bool:
        return self.verb in CHANGES and self.outer[1:2] != ("STATISTICS",)

    @property
    def is_scratch(self) -> bool:
        """Whether the table that it changes is a variable or a temporary one."""
        rest = self.outer[self.outer.index(self.verb) + 1 :]
        return next((word for word in rest if word not in ("TOP", "PERCENT", "INTO", "FROM")), " ")[0] in "@#"

    @property
    def fills(self) -> bool:
        return self.verb == "SELECT" and "INTO" in self.outer


def spans(words: Sequence[str]) -> Iterator[Span]:
    first, verb, depth, cases = 0, "", 0, 0
    outer: list[str] = []
    has_source = False  # an INSERT has its rows, an UPDATE its SET, or a GRANT its grantee
    for place, word in enumerate(words):
        if outer and not (depth or cases) and (outer[-1] == ";" or _begins(words, place, verb, outer, has_source)):
            yield Span(first, place, verb, tuple(outer))
            first, outer, has_source = place, [], False
        if not outer:
            verb = ":" if _is_label(words, place) else word
        elif not depth and verb == "WITH" and word in CHANGES | {"SELECT"}:
            verb = word
        elif depth == 0 or (words[place - 1] == "(" and outer[-1:] != ["TOP"] and verb == "INSERT"):
            has_source |= word in _SOURCES.get(verb, ())
        cases += (word == "CASE") - (word == "END" and cases > 0)
        depth += word in ("(", "{")
        if not depth or not outer:
            outer.append(word)
        depth -= word in (")", "}") and depth > 0
    if outer:
        yield Span(first, len(words), verb, tuple(outer))


def _is_label(words: Sequence[str], place: int) -> bool:
    return words[place + 1 : place + 2] == [":"] and words[place + 2 : place + 3] != [":"] and words[place] != ":"


def _begins(words: Sequence[str], place: int, verb: str, outer: list[str], has_source: bool) -> bool:
    """Say whether a word that is outside any parentheses or CASE begins a new statement."""
    word, before, after = words[place], words[place - 1], [*words[place + 1 : place + 3], "", ""]
    if verb in ("MERGE", "WITH") or (verb in _PERMISSIONS and not has_source) or before in ("WITH", "BULK"):
        return False
    if _is_label(words, place) or (verb == ":" and before == ":"):
        return True
    if word == "WITH":
        return verb in _FLOW and after[1] in ("AS", "(")
    if word not in _RESERVED:
        return word == "THROW" and verb in _FLOW and before not in ("TRAN", "TRANSACTION")
    united = before in ("UNION", "EXCEPT", "INTERSECT", "FOR") or (before == "ALL" and words[place - 2] == "UNION")
    return not (
        united
        or (not has_source and word in _SOURCES.get(verb, ()))
        or (verb in ("CREATE", "ALTER") and _is_clause(outer, word, after))
        or (word == "IF" and after[0] == "EXISTS" and after[1] != "(")
        or (word == "FETCH" and before in ("ROW", "ROWS") and "FROM" not in after)
        or (word == "MERGE" and after[0] in ("JOIN", "RANGE"))
    )


def _is_clause(outer: list[str], word: str, after: list[str]) -> bool:
    """Say whether a reserved word belongs to the CREATE or ALTER whose words so far are ``outer``."""
    if word in CHANGES:
        is_rule = outer[-1] == "ON" and after[0] in ("CASCADE", "NO", "SET")
        return is_rule or outer[-1] in ("AFTER", "BEFORE") or (outer[-1], after[0]) == ("START", "POPULATION")
    if word == "SET":
        return after[0] in _IN_SET_CLAUSE or outer[:-1] == ["ALTER", "DATABASE"] or outer[-1] == "CONFIGURATION"
    return outer[0] == "ALTER" and word in ("ALTER", "DROP") and after[0] not in _OBJECTS


def with_count(tokens: Sequence[SqlToken], words: list[str]) -> Sequence[SqlToken]:
    """
    Add a last result that holds the number of rows changed, if that can be known.

    The drivers cannot tell: under NOCOUNT they get no counts, pymssql drops all but one, and pyodbc adds a trigger's.
    """
    places = [place for place, token in enumerate(tokens) if token.kind is not TokenKind.BLANK]
    every = list(spans(words))
    changes = [span for span in every if span.changes]
    counted = [span for span in changes if not span.is_scratch] or changes or [span for span in every if span.fills]
    if len(every) == 1 and counted:
        return [*tokens, _added(f"\n;SELECT ROWCOUNT_BIG() AS {COUNT}")]
    if not counted or not {"@@ROWCOUNT", "@@ERROR", "ROWCOUNT_BIG"}.isdisjoint(words):  # counting would reset them
        return tokens
    made, done, counting = [_added(f"DECLARE @{COUNT} bigint = 0; ")], 0, set(counted)
    for span in every:
        if around := ("", f"SET @{COUNT} += ROWCOUNT_BIG()") if span in counting else _AROUND.get(span.verb):
            before, after = around
            ending = f"{';' * (span.outer[-1] != ';')} {after} END{';' * (words[span.end : span.end + 1] != ['ELSE'])} "
            start, stop = places[span.first], places[span.end - 1] + 1
            made += [*tokens[done:start], _added(f" BEGIN {before}"), *tokens[start:stop], _added(ending)]
            done = stop
    return [*made, *tokens[done:], _added(f"\n;{_REPORT}")]


def _added(text: str) -> SqlToken:
    return SqlToken(TokenKind.SIGN, text)
