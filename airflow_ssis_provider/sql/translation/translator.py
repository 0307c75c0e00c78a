"""Translates a script statement by statement, from the list of statements."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.sql.dialect import Dialect
from airflow_ssis_provider.sql.tokens import SqlToken, TokenKind, without_blanks
from airflow_ssis_provider.sql.translation.changes import Changes
from airflow_ssis_provider.sql.translation.definitions import Definitions
from airflow_ssis_provider.sql.translation.existence import question
from airflow_ssis_provider.sql.translation.queries import Queries
from airflow_ssis_provider.sql.translation.syntax import STARTS, Cursor, unquoted
from airflow_ssis_provider.sql.translation.tables import Catalog, Tables, key
from airflow_ssis_provider.sql.translation.types import INT, NotTranslated
from airflow_ssis_provider.sql.translation.writer import MARKER, Value, Writer

# The list of settings: those that ask for what the translation does anyway.
SETTINGS = (
    *("NOCOUNT ON", "NOCOUNT OFF", "XACT_ABORT ON", "ANSI_NULLS ON", "ANSI_PADDING ON", "ANSI_WARNINGS ON"),
    *("QUOTED_IDENTIFIER ON", "DATEFIRST 7"),
)
_TRANSACTION = ("TRANSACTION", "TRAN")
_COUNTED = ("INSERT", "UPDATE", "DELETE")
_ARGUMENT = re.compile(rf"(?i)(?:@\w+ = )?(?:(?:[-+] )?[\d.]+|NULL|'|{MARKER}\d+(?: OUT(?:PUT)?)?)")


class Translator:
    """
    Translates the batches of one script, in order.

    :param types: the type of the variable behind each slot, where there is one
    """

    def __init__(self, dialect: Dialect, catalog: Catalog, types: Sequence[str | None]) -> None:
        assert dialect.translation
        self._write = write = Writer(dialect, dialect.translation)
        self._tables = Tables(catalog, write)
        self._queries = Queries(write, self._tables, types)
        self._changes = changes = Changes(self._queries)
        self._definitions = definitions = Definitions(self._queries, changes)
        self._in_transaction = False
        # The list of statements, by their first words.
        self._verbs: dict[str, Callable[[Cursor], list[str]]] = {
            "SELECT": partial(self._select, "SELECT"),
            "(": partial(self._select, "("),
            "INSERT": changes.insert,
            "UPDATE STATISTICS": self._statistics,
            "UPDATE": changes.update,
            "DELETE": changes.delete,
            "MERGE": changes.merge,
            "TRUNCATE TABLE": definitions.truncate,
            "CREATE TABLE": definitions.create_table,
            "CREATE VIEW": definitions.create_view,
            "CREATE SCHEMA": definitions.create_schema,
            **{f"CREATE {kind}INDEX": definitions.create_index for kind in ("", "CLUSTERED ", "NONCLUSTERED ")},
            **{
                f"CREATE UNIQUE {kind}INDEX": partial(definitions.create_index, unique=True)
                for kind in ("", "NONCLUSTERED ")
            },
            "ALTER TABLE": definitions.alter_table,
            **{f"DROP {kind}": partial(definitions.drop, kind=kind) for kind in ("TABLE", "VIEW")},
            **dict.fromkeys(("EXEC", "EXECUTE"), self._call),
            "{": self._escape,
            **{f"BEGIN {word}": partial(self._transaction, "BEGIN") for word in _TRANSACTION},
            **{verb: partial(self._transaction, verb) for verb in ("COMMIT", "ROLLBACK")},
            "SET IDENTITY_INSERT": self._identity_insert,
            "SET": self._set,
            "USE": self._use,
            "PRINT": self._print,
        }

    def statements(self, batch: list[SqlToken]) -> Iterator[list[SqlToken]]:
        """Markers keep their slots, even if they move or are repeated."""
        dialect = self._write.dialect
        try:
            translated = self._batch(Cursor(without_blanks(batch)))
        except (NotTranslated, RecursionError) as error:
            construct = str(error) if isinstance(error, NotTranslated) else "an expression that is so deeply nested"
            construct = re.sub(r"(?s)'(?:.*'|.*)", "'…'", construct)  # a secret that is cut short would not be masked
            raise StepError(
                f"this T-SQL cannot be translated for {dialect.name}: {construct}. Override the statement with SQL for "
                "that database, or run it as it is on Babelfish for PostgreSQL",
                permanent=True,
                fatal=True,
            ) from None
        for sql in translated:
            yield [
                SqlToken(TokenKind.MARKER, "?", int(token.text.removeprefix(MARKER)))
                if token.text.startswith(MARKER)
                else token
                for token in dialect.tokenize(sql)
            ]

    def _batch(self, cursor: Cursor) -> list[str]:
        found: list[str] = []
        before, self._changes.last_identity = "", None
        if cursor and cursor.peek() not in (*STARTS, "(", "{", "WITH", "THROW"):
            found += self._call(cursor.statement())  # a batch may begin with a procedure's bare name
        while cursor:
            if cursor.take(";", "END") or (cursor.peek(1) not in (*_TRANSACTION, "TRY") and cursor.take("BEGIN")):
                continue
            if cursor.take("IF"):
                found, before = found + self._if(cursor), ""
                continue
            statement = cursor.statement()
            verb, words = statement.peek(), statement.words
            if "@@ROWCOUNT" in words and verb == "SELECT" and before:
                found[-1:] = self._with_count(before, found[-1], statement)
            else:
                found += self._statement(statement)
            plain = {"OUTPUT", "STATISTICS"}.isdisjoint(words) and not self._changes.identity_insert
            before = verb if verb in _COUNTED and plain else ""
        return found

    def _statement(self, cursor: Cursor) -> list[str]:
        self._queries.named = {}
        last = self._changes.last_identity
        self._queries.known = {"SCOPE_IDENTITY": last} if last and cursor.peek() == "SELECT" else {}
        if cursor.take("WITH"):
            self._queries.name_queries(cursor)
        if not (verb := cursor.take(*self._verbs)):
            raise NotTranslated(
                " ".join(
                    cursor.words[cursor.place :][: 3 if cursor.peek() in ("CREATE", "ALTER", "DROP", "BEGIN") else 1]
                )
            )
        if verb not in ("SELECT", "SET", "COMMIT"):
            self._changes.last_identity = None
        return self._verbs[verb](cursor)

    def _with_count(self, verb: str, change: str, cursor: Cursor) -> list[str]:
        """Translate a SELECT of @@ROWCOUNT, with the change before it."""
        if "FROM" in cursor.words or "INTO" in cursor.words:
            raise NotTranslated("@@ROWCOUNT in a query of a table")
        write = self._write
        self._queries.known = {"ROWCOUNT": Value(write(f"@@ROWCOUNT after {verb}"), INT)}
        cursor.need("SELECT")
        (query,) = self._select("SELECT", cursor)
        return [write("counted change", change, query)] if write.has("counted change") else [change, query]

    def _select(self, first: str, cursor: Cursor) -> list[str]:
        head = cursor.until("INTO")
        into = cursor.path() if cursor.take("INTO") else None
        tree = Cursor([*head.tokens, *cursor.tokens[cursor.place :]]).parsed(first, "")
        query = self._queries.query(tree)
        if into:
            one_table = tree.key == "select" and not any(map(tree.args.get, ("joins", "group", "distinct")))
            return self._definitions.select_into(into, query, one_table=one_table)
        return [query.sql([each.name and self._write.name(each.name) for each in query.columns])]

    def _if(self, cursor: Cursor) -> list[str]:
        """The target has to decide, as the translation may be run again when the answer is another."""
        asked = question(cursor.statement())
        block = cursor.take("BEGIN")
        body = cursor.statement() if cursor else cursor.refuse()
        while cursor.take(";"):
            pass
        if (block and not cursor.take("END")) or "ELSE" in (cursor.peek(), cursor.peek(cursor.peek() == ";")):
            raise NotTranslated("IF with ELSE or with several statements")
        if (
            body.words[:2] in (["EXEC", "("], ["EXECUTE", "("])
            and body.tokens[2].kind is TokenKind.TEXT
            and len(body.words) == 4
        ):
            body = Cursor.of(unquoted(body.tokens[2]).rstrip("; "))
        verb = body.take("DROP TABLE", "DROP VIEW") if asked.exists else body.take("CREATE TABLE", "CREATE SCHEMA")
        kind, named = verb.partition(" ")[2], Cursor(body.tokens[body.place :])
        path = named.path()[-1:] if verb and asked.any_schema else named.path() if verb else []
        if (
            not verb
            or asked.kind not in (kind, "" if kind != "SCHEMA" else kind)
            or named.peek() == ","
            or key(self._tables.named(path)) != key(self._tables.named(asked.path))
        ):
            raise NotTranslated("IF, other than to drop what is there or to create what is missing")
        if asked.exists:
            return self._definitions.drop(body, kind, if_there=True)
        create = self._definitions.create_table if kind == "TABLE" else self._definitions.create_schema
        return create(body, if_missing=True)

    def _call(self, cursor: Cursor) -> list[str]:
        """The dialect turns the call into its own, as it does without translation."""
        result = f"{self._word(cursor.token())} {cursor.need('=')} " if cursor.peek(1) == "=" else ""
        name, arguments = self._procedure(cursor), self._arguments(cursor)
        return [f"EXEC {result}{name} {arguments}"]

    def _escape(self, cursor: Cursor) -> list[str]:
        result = f"{self._word(cursor.token())} {cursor.need('=')} " if cursor.peek(1) == "=" else ""
        cursor.need("CALL")
        name, arguments = self._procedure(cursor), self._arguments(cursor.inside()) if cursor.peek() == "(" else ""
        cursor.need("}")
        cursor.end()
        return [f"EXEC {result}{name} {arguments}"]

    def _procedure(self, cursor: Cursor) -> str:
        if cursor.peek() == "(" or cursor.peek().startswith("@"):
            raise NotTranslated("EXEC of a text")
        parts = self._tables.named(cursor.path()).parts
        if parts[-1].lower() == "sp_executesql" or parts[0].lower() == "sys":
            raise NotTranslated(f"the system procedure {parts[-1]}")
        return self._write.quote(*parts)

    def _arguments(self, cursor: Cursor) -> str:
        found = []
        for item in cursor.items():
            words = [self._word(token) for token in item.tokens]
            if not _ARGUMENT.fullmatch(" ".join("'" if word.startswith("'") else word for word in words)):
                raise NotTranslated(f"the argument {item}")
            found.append(" ".join(words))
        return ", ".join(found)

    def _word(self, token: SqlToken) -> str:
        if token.kind is TokenKind.MARKER:
            return f"{MARKER}{token.slot}"
        return self._write.text(unquoted(token)) if token.kind is TokenKind.TEXT else token.text

    def _transaction(self, verb: str, cursor: Cursor) -> list[str]:
        cursor.take(*_TRANSACTION)
        if cursor and verb != "ROLLBACK":  # a name, which there could be a savepoint's
            cursor.name()
        cursor.end()
        if verb == "BEGIN" and self._in_transaction:
            raise NotTranslated("a transaction within another")
        self._in_transaction = verb == "BEGIN"
        return [verb]

    def _identity_insert(self, cursor: Cursor) -> list[str]:
        table = key(self._tables.named(cursor.path()))
        if cursor.need("ON", "OFF") == "ON":
            self._changes.identity_insert = table
        elif self._changes.identity_insert == table:
            self._changes.identity_insert = None
        cursor.end()
        return []

    def _set(self, cursor: Cursor) -> list[str]:
        if not cursor.take(*SETTINGS) or cursor:
            raise NotTranslated(" ".join(cursor.words[:3]))
        return []

    def _use(self, cursor: Cursor) -> list[str]:
        if not self._tables.catalog.is_own(name := cursor.name()):
            raise NotTranslated(f"USE {name}, which is another database")
        cursor.end()
        return []

    def _print(self, cursor: Cursor) -> list[str]:
        if cursor.token().kind is not TokenKind.TEXT or cursor:
            raise NotTranslated("PRINT of anything but a literal")
        return []

    def _statistics(self, cursor: Cursor) -> list[str]:
        table = self._tables.get(cursor.path())
        cursor.end()
        return (
            [self._write("UPDATE STATISTICS", self._tables.sql(table))] if self._write.has("UPDATE STATISTICS") else []
        )
