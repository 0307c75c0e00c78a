"""Tells what a statement does through the functions and procedures that it calls, from their source."""

from __future__ import annotations

import re
from functools import lru_cache

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.sql.session import Session
from airflow_ssis_provider.sql.statement import Statement, Trait

_CALLED = re.compile(r"""(?:([\w$]+)|"([^"]+)"|`([^`]+)`)\s*\(""")
# A source that is hidden counts as one that writes.
_WRITES = re.compile(r"\A\s*\Z|\b(?:insert|(?<!for )update|delete|merge|replace into|truncate|create|call|execute)\b")
_COMMITS = re.compile(r"(?<!on )\b(?:commit|rollback)\b")


@lru_cache(maxsize=256)
def calls_writer(session: Session, query: Statement) -> bool:
    return Trait.LAST_RESULT not in query.traits and _reaches(session, query, _WRITES)  # asking would change that


@lru_cache(maxsize=256)
def has_own_commits(session: Session, call: Statement) -> bool:
    return bool(_COMMITS.search(call.plain.casefold())) or _reaches(session, call, _COMMITS)


def _reaches(session: Session, statement: Statement, words: re.Pattern[str]) -> bool:
    called = _called(statement.plain)
    return bool(called and session.dialect.functions) and not called.isdisjoint(_routines_with(session, words))


def _called(sql: str) -> set[str]:
    return set(map("".join, _CALLED.findall(sql.casefold())))


@lru_cache(maxsize=16)
def _routines_with(session: Session, words: re.Pattern[str]) -> set[str]:
    """Name those that have the words, or that call one which has."""
    try:
        rows = session.query(session.dialect.functions)
    except StepError:
        if session.closed:
            raise
        return set()  # it only speaks the dialect, and has another catalogue
    sources = [(name.casefold(), (text or "").casefold()) for name, text in rows]
    writers = {name for name, text in sources if words.search(text)}
    calls = [(name, _called(text)) for name, text in sources]
    while more := {name for name, called in calls if name not in writers and not called.isdisjoint(writers)}:
        writers |= more
    return writers
