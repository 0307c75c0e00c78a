"""Decides which parts of a batch are sent together. Another try starts at the part that failed."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from airflow_ssis_provider.sql.dialects.sql_server.batch import CALLS, CHANGES, VERBS, Span, spans
from airflow_ssis_provider.sql.statement import words_of
from airflow_ssis_provider.sql.tokens import SqlToken, TokenKind, lex, without_blanks

_WRITING = CHANGES | CALLS | {"TRUNCATE", "DROP"}
_INDEPENDENT = _WRITING | {"SELECT", "PRINT", "SET", "USE"}
_LINKING = frozenset({"OUT", "OUTPUT", "SCOPE_IDENTITY", "ROWCOUNT_BIG", "{"})


def units(batch: list[SqlToken]) -> Iterator[list[SqlToken]]:
    """
    Variables and blocks last for a batch, so as a rule it stays whole.

    But one that calls a procedure is in no transaction. If it is a plain list of statements, each goes by itself.
    """
    if not (first := without_blanks(batch)[:2]):
        return
    is_name = first[0].kind in (TokenKind.WORD, TokenKind.QUOTED) and first[0].text.upper() not in VERBS
    if is_name and first[-1].text != ":":  # a batch may begin with a procedure's name
        batch = [*lex("EXEC "), *batch]
    words = words_of(batch)
    if CALLS.isdisjoint(words) or not _is_list(every := [each for each in spans(words) if each.verb != ";"], words):
        yield batch
        return
    places = [place for place, token in enumerate(batch) if token.kind is not TokenKind.BLANK]
    for start, end in pairwise([0, *(places[span.first] for span in every[1:]), len(batch)]):
        yield batch[start:end]


def _is_list(every: list[Span], words: list[str]) -> bool:
    linked = any(word in _LINKING or word.startswith("@@") for word in words)
    assigns = any(span.verb in ("SET", "SELECT") and ("?", "=") in pairwise(span.outer) for span in every)
    several = sum(span.verb in _WRITING or span.fills for span in every) > 1
    return several and not (linked or assigns) and all(span.verb in _INDEPENDENT for span in every)
