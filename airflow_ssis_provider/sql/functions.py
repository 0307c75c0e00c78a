"""Tells from the catalogue what a statement does through the routines, views and tables that it names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from functools import lru_cache
from typing import Any

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.sql.session import Session
from airflow_ssis_provider.sql.statement import WRITE, Statement, Trait

_NAME = re.compile(r"""(?:([\w$]+)|"([^"]+)"|`([^`]+)`)\s*([(.]?)""")
_WRITES = re.compile(rf"\A\s*\Z|\b(?:{WRITE}|CALL)\b", re.IGNORECASE)  # a hidden source counts as one that writes
_COMMITS = re.compile(r"(?<!on )\b(?:commit|rollback)\b", re.IGNORECASE)
_AFTER_TARGETS = re.compile(r"(?<![\w`])(?:select|values?|where|set)\b(?!`)", re.IGNORECASE)


@lru_cache(maxsize=256)
def calls_writer(session: Session, query: Statement) -> bool:
    return Trait.LAST_RESULT not in query.traits and _reaches(session, query, _WRITES)  # asking would change that


@lru_cache(maxsize=256)
def has_own_commits(session: Session, call: Statement) -> bool:
    return bool(_COMMITS.search(call.plain)) or _reaches(session, call, _COMMITS)


@lru_cache(maxsize=256)
def escapes_rollback(session: Session, write: Statement) -> bool:
    """Whether it changes a table that has no transactions."""
    if not session.dialect.tables_without_transactions or Trait.LAST_RESULT in write.traits:
        return False
    if Trait.CHANGES not in write.traits and write.verb != "LOAD":
        return False
    names = _names(write.plain if write.verb in ("WITH", "SET") else _AFTER_TARGETS.split(write.plain)[0])
    schemas = [None, *(name[:-1] for name in names if name.endswith("."))]
    return any(not names.isdisjoint(_without_transactions(session, schema)) for schema in schemas)


def _reaches(session: Session, statement: Statement, words: re.Pattern[str]) -> bool:
    return not _names(statement.plain).isdisjoint(_routines_with(session, words))


def _names(sql: str) -> set[str]:
    """Give each name, and once more with its ``(`` if it is called, or with its ``.`` if it qualifies another."""
    found = (("".join(forms), sign) for *forms, sign in _NAME.findall(sql))
    return {
        each for name, sign in found for each in (name.casefold(), f"{name if sign == '.' else name.casefold()}{sign}")
    }


@lru_cache(maxsize=16)
def _routines_with(session: Session, words: re.Pattern[str]) -> set[str]:
    """Name those that have the words, and the routines and views that use one which has."""
    routines = [(f"{name}(", text) for name, text in _ask(session, session.dialect.functions)]
    found = [name for name, text in routines if words.search(text or "")]
    views = _ask(session, session.dialect.views) if found and words is _WRITES else []
    return _with_users([*found, *(name for name, text in views if not text)], [*routines, *views])


@lru_cache(maxsize=64)
def _without_transactions(session: Session, schema: str | None) -> set[str]:
    sql = session.dialect.tables_without_transactions
    rows = _ask(session, sql, [schema] * sql.count("?"))
    return _with_users((name for name, text in rows if text is None), rows)


def _with_users(used: Iterable[str], sources: Iterable[tuple[Any, ...]]) -> set[str]:
    found = {name.casefold() for name in used}
    uses = [(name.casefold(), _names(text or "")) for name, text in sources] if found else []
    while more := {name for name, names in uses if name not in found and not names.isdisjoint(found)}:
        found |= more
    return found


def _ask(session: Session, sql: str, values: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
    try:
        with session.atomic() if sql and session.depth else nullcontext():  # so that an error spares the transaction
            return session.query(sql, values) if sql else []
    except StepError:
        if session.closed or session.failure:
            raise
        return []  # it only speaks the dialect, and has another catalogue
