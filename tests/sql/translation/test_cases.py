"""Every case on every target, and a case for everything that is on a list."""

import re
from collections import UserDict
from contextlib import nullcontext

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.sql.markers import Signature
from airflow_ssis_provider.sql.script import TranslateFor, compile_script
from airflow_ssis_provider.sql.statement import Trait
from airflow_ssis_provider.sql.translation import existence, functions, moments, syntax, types
from tests.engine.databases.test_pool import open_session
from tests.sql.translation.cases import CASES, CHANGING_TABLES, FIXED_TABLES, PROCEDURE

# Only a parameter or a column that T-SQL did not make needs these, so test_steps.py has their tests.
NOT_IN_PLAIN_TSQL = re.compile(r".*\bunknown\b.*|any type|row count")


def compiled(session, text):
    target = TranslateFor(session, "Shop", session.definitions)
    return compile_script(text, Signature(), session.dialect, session.style, False, target)


def run(session, script):
    with session.atomic() if script.several and Trait.ALONE not in script.traits else nullcontext():
        return [session.query(statement) for statement in script.statements][-1]


def outcome(session, case):
    try:
        return [run(session, compiled(session, batch)) for batch in case.batches][-1]
    except StepError as error:
        session.abort()
        if re.search("cannot be translated|no stored procedures", str(error)):
            return f"refused {error}"
        # A mistake in the SQL that was written must not pass for T-SQL's own error.
        mistake = error.__cause__ and session.dialect.is_wrong_sql(error.__cause__)
        return f"{'mistake' if mistake else 'error'} {error}"


class Watched(UserDict):
    """A target's templates, which notes those that are used."""

    def __init__(self, templates, used):
        super().__init__(templates)
        self.used = used

    def __getitem__(self, name):
        self.used.add(f"template {name}")
        return super().__getitem__(name)


def watch(session, monkeypatch):
    """Give the set of what has been offered, which grows with each word that is looked for, and of what was used."""
    offered, used, target = set(), set(), session.dialect.translation
    take, check = syntax.Cursor.take, syntax._check

    def taking(cursor, *phrases):
        offered.update(f"words {each}" for each in phrases)
        used.add(f"words {(found := take(cursor, *phrases))}")
        return found

    def checking(node):
        kind = type(node).__name__
        used.update({f"node {kind}", *(f"node {kind}.{name}" for name, value in node.args.items() if value)})
        check(node)

    monkeypatch.setattr(syntax.Cursor, "take", taking)
    monkeypatch.setattr(syntax, "_check", checking)
    monkeypatch.setattr(session.dialect, "translation", target._replace(templates=Watched(target.templates, used)))
    offered.update(f"template {name}" for name in target.templates if not NOT_IN_PLAIN_TSQL.fullmatch(name))
    for kind, arguments in syntax.NODES.items():
        offered.update({f"node {kind}", *(f"node {kind}.{name}" for name in arguments.split())})
    return offered, used


def test_cases(each_database, monkeypatch):
    kind, session = each_database.kind, open_session()
    offered, used = watch(session, monkeypatch)
    run(session, compiled(session, FIXED_TABLES))
    run(session, reset := compiled(session, CHANGING_TABLES))
    if kind in PROCEDURE:
        session.execute(PROCEDURE[kind])
    wrong, tested = [], set(used)
    for case in CASES:
        used.clear()
        found = outcome(session, case)
        word, _, words = ("refused" if kind in case.refused_by else case.expected).partition(" ")
        if not (
            found.startswith(f"{word} ") and words in found
            if isinstance(found, str)
            else word != "refused" and case.holds(found)
        ):
            wrong.append(f"{case.sql}\n    expected {word} {words}\n    found {found}")
        tested |= set() if case.expected.startswith("refused") else used
        if case.writes and not str(found).startswith("refused"):
            run(session, reset)
    session.close()
    assert not wrong, "\n".join(wrong)
    assert not sorted(offered - tested), "these are on a list, but in no case"


def test_each_listed_name_has_a_case():
    text = "\n".join([FIXED_TABLES, *(case.sql for case in CASES if not case.expected.startswith("refused"))])
    patterns = [
        *(rf"\b{name}\(" for name in (*functions.FUNCTIONS, *functions.AGGREGATES, *functions.WINDOWED)),
        *(rf"(?:AS|\b[a-z_]+) {kind}\b" for kind in (*types.KINDS, *types.SYNONYMS)),
        *(rf"DATEPART\({part}," for part in moments.PARTS),
        *(rf"DATE{verb}\({part}," for verb in ("ADD", "DIFF") for part in moments.PARTS if part != "iso_week"),
        *(rf"CONVERT\(varchar, old, {style}\)" for style in moments.STYLES),
        *(rf"FORMAT\(\w+, '[^']*{field}" for field in (*moments.FIELDS, *moments.NATIVE_FIELDS) if field[0] != "_"),
        *(rf"\b{hint}\b" for hint in syntax.HINTS),
        *(rf"(?i)FROM {view.replace(' ', '')}\b" for view in existence.VIEWS),
    ]
    assert not [pattern for pattern in patterns if not re.search(pattern, text)]
