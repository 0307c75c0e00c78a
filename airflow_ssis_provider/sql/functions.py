"""Tells the queries that write, through a function that they call."""

from __future__ import annotations

import re
from functools import lru_cache

from airflow_ssis_provider.exceptions import StepError
from airflow_ssis_provider.sql.session import Session
from airflow_ssis_provider.sql.statement import Statement

_CALLED = re.compile(r"""([\w$]+)["`]?\s*\(""")
_WRITES = re.compile(r"\A\s*\Z|\b(?:insert|(?<!for )update|delete|merge|replace into|truncate|create|call|execute)\b")


@lru_cache(maxsize=256)
def calls_writer(session: Session, query: Statement) -> bool:
    called = _called(query.plain)
    return bool(called and session.dialect.functions) and not called.isdisjoint(_writers(session))


def _called(sql: str) -> set[str]:
    return set(_CALLED.findall(sql.casefold()))


@lru_cache(maxsize=8)
def _writers(session: Session) -> set[str]:
    """A function whose source is hidden counts as one."""
    try:
        sources = [
            (name.casefold(), (text or "").casefold()) for name, text in session.query(session.dialect.functions)
        ]
    except StepError:
        if session.closed:
            raise
        return set()  # it only speaks the dialect, and has another catalogue
    writers = {name for name, text in sources if _WRITES.search(text)}
    calls = [(name, _called(text)) for name, text in sources]
    while more := {name for name, called in calls if name not in writers and not called.isdisjoint(writers)}:
        writers |= more
    return writers
