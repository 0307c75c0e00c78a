"""Reads the conditions with which scripts ask whether a table, a view or a schema exists."""

from __future__ import annotations

import re
from typing import NamedTuple

from airflow_ssis_provider.sql.tokens import TokenKind
from airflow_ssis_provider.sql.translation.syntax import Cursor, unquoted
from airflow_ssis_provider.sql.translation.types import NotTranslated

OTHER_IF = "IF, other than to drop what is there or to create what is missing"
_TEXT = r"'([^']*)'"
_OBJECT_ID = rf"OBJECT_ID \( {_TEXT}(?: , {_TEXT})? \)"
_QUERY = (
    r"(NOT )?EXISTS \( SELECT (?:TOP 1 )?(?:\*|\w+) FROM (?:TEMPDB \. (?:\. )?)?(?:DBO \. )?([\w. ]+?) WHERE (.+) \)"
)
# The list of system views, each with the only kind of object that it holds.
VIEWS = {
    "SYS . OBJECTS": "", "SYSOBJECTS": "", "INFORMATION_SCHEMA . TABLES": "", "SYS . TABLES": "TABLE",
    "SYS . VIEWS": "VIEW", "SYS . SCHEMAS": "SCHEMA",
}  # fmt: skip
# The list of tests on them, with what the texts in each give.
TESTS = {
    rf"(?:OBJECT_)?ID = {_OBJECT_ID}": ("path", "kind"),
    rf"(?:TABLE_)?NAME = {_TEXT}": ("name",),
    rf"TABLE_SCHEMA = {_TEXT}": ("schema",),
    rf"SCHEMA_ID = SCHEMA_ID \( {_TEXT} \)": ("schema",),
    rf"(?:X|TABLE_)?TYPE (?:=|IN \() {_TEXT}(?: \))?": ("kind",),
}
_KINDS = {"U": "TABLE", "BASE TABLE": "TABLE", "V": "VIEW"}


class Question(NamedTuple):
    """
    :param exists: the condition holds if the object exists
    :param kind: empty if any will do
    :param any_schema: it gives a bare name, and looks in every schema
    """

    exists: bool
    path: list[str]
    kind: str
    any_schema: bool = False


def question(condition: Cursor) -> Question:
    words = " ".join(
        f"'{unquoted(token)}'" if token.kind is TokenKind.TEXT else unquoted(token)
        for token in condition.tokens[condition.place :]
    ).upper()
    while found := re.fullmatch(r"\( (.*) \)", words):
        words = found[1]
    if found := re.fullmatch(rf"{_OBJECT_ID} IS (NOT )?NULL", words):
        return _asked(bool(found[3]), {"path": found[1], "kind": found[2]}, "")
    if not ((found := re.fullmatch(_QUERY, words)) and found[2] in VIEWS):
        raise NotTranslated(OTHER_IF)
    given: dict[str, str] = {}
    for test in found[3].split(" AND "):
        read = [
            zip(names, each.groups(), strict=True)
            for form, names in TESTS.items()
            if (each := re.fullmatch(form, test))
        ]
        if not read:
            raise NotTranslated(f"the test {test} of a system view")
        given |= {name: text for name, text in read[0] if text}
    return _asked(not found[1], given, VIEWS[found[2]])


def only_statement(cursor: Cursor) -> Cursor:
    """Read the body of an IF, which may be in a block or, as CREATE SCHEMA must be, in a text."""
    block = cursor.take("BEGIN")
    body = cursor.statement() if cursor else cursor.refuse()
    cursor.take(";")
    if (block and not cursor.take("END")) or cursor.peek(cursor.peek() == ";") == "ELSE":
        raise NotTranslated("IF with ELSE or with several statements")
    if len(body.words) == 4 and body.words[:2] in (["EXEC", "("], ["EXECUTE", "("]):
        return Cursor.of(unquoted(body.tokens[2]).rstrip("; "))
    return body


def _asked(exists: bool, given: dict[str, str], kind: str) -> Question:
    kind = _KINDS.get(given["kind"], given["kind"]) if given.get("kind") else kind
    if "path" not in given:
        path = [*filter(None, [given.get("schema")]), given.get("name", "")]
    else:
        path = Cursor.of(given["path"]).path()
    if path[-1].startswith("#") and path[0] != "TEMPDB":
        raise NotTranslated(f"looking for {path[-1]} outside tempdb, where T-SQL never finds it")
    return Question(exists, path, kind, any_schema="path" not in given and "schema" not in given)
