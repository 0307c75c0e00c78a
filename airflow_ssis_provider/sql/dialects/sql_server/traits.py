"""Tells what a T-SQL batch does, from its words."""

from __future__ import annotations

import re

from airflow_ssis_provider.sql.dialects.sql_server.batch import CALLS, Span, spans
from airflow_ssis_provider.sql.statement import PATTERNS, Trait

_BEGINS = r"BEGIN (?:DISTRIBUTED )?TRAN(?:SACTION)?"
_CONTROL = rf" (?:{_BEGINS}|COMMIT|ROLLBACK|EXEC|EXECUTE) "
_OUTSIDE = "DATABASE|BACKUP|RESTORE|RECONFIGURE|FULLTEXT|DBCC|WHILE|KILL|TRY|SNAPSHOT|RESUMABLE"
_COUNTING = (("NOCOUNT", "ON"), ("NOCOUNT", "OFF"))
_BODY = re.compile(r" (?:CREATE|ALTER) (?:OR ALTER )?(?:PROC|PROCEDURE|FUNCTION|TRIGGER|VIEW) (#)?")
_OUTPUT = re.compile(r"^(?>.*? OUTPUT (?:INSERTED|DELETED|\$) )(?!.* INTO )")
_OF_BATCH = {
    Trait.QUERY: PATTERNS[Trait.QUERY],
    Trait.HARMLESS: PATTERNS[Trait.HARMLESS],
    Trait.ALONE: rf"{_CONTROL}| (?:{_OUTSIDE}) ",
    Trait.CONTROLS: _CONTROL,
    Trait.NESTS: rf" (?:{_BEGINS}|COMMIT|ROLLBACK) ",
    # One that the batch has begun only nests in ours, and going back to its own savepoint ends nothing.
    Trait.COMMITS: rf"^(?:(?! {_BEGINS} | SAVE ).)*? (?:COMMIT|(?<!WITH )ROLLBACK) "
    r"| WHILE @@TRANCOUNT [^;]{0,80}? COMMIT ",
    Trait.LAST_ID: r"^(?:(?! INSERT | MERGE | EXEC | EXECUTE | INTO ).)*? (?:@@IDENTITY|SCOPE_IDENTITY) ",
    Trait.STATEFUL: " SP_SET_SESSION_CONTEXT ",
}


def traits_of(text: str) -> frozenset[Trait]:
    text = re.sub("^(?: ;)+", "", text)
    if body := _BODY.match(text):  # a routine's body is stored, not run
        return frozenset({Trait.STATEFUL} if body[1] else ())
    words = text.split()
    every = list(spans(words))
    changes = any(span.changes for span in every)
    found = {trait: bool(re.search(pattern, text)) for trait, pattern in _OF_BATCH.items()}
    reads = found[Trait.QUERY] or found[Trait.HARMLESS]
    found[Trait.STATEFUL] |= any(_is_setting(span) or _makes_temporary(span) for span in every)
    found |= {
        Trait.SETTING: all(_is_setting(span) or span.outer[:2] == ("SET", "NOCOUNT") for span in every),
        Trait.CHANGES: changes,
        Trait.RETURNS: _only_outputs(every),
        Trait.COPIES: any(span.fills for span in every),
        Trait.CALLS: any(span.verb in CALLS or (span.verb == "TRUNCATE" and not changes) for span in every),
        Trait.COMPOUND: len(every) > 1 and not reads,
        Trait.LAST_RESULT: bool(every) and not {"@@ROWCOUNT", "ROWCOUNT_BIG"}.isdisjoint(words[: every[0].end]),
    }
    return frozenset(trait for trait, holds in found.items() if holds)


def _only_outputs(every: list[Span]) -> bool:
    """Such a batch is counted by its rows, as Babelfish has no @@ROWCOUNT after an OUTPUT."""
    work = [span for span in every if span.changes or span.verb in ("SELECT", "FETCH")]
    return bool(work) and all(span.changes and _OUTPUT.search(" ".join(span.outer)) for span in work)


def _is_setting(span: Span) -> bool:
    """NOCOUNT changes nothing for us, since the server counts the rows."""
    what = "".join(span.outer[1:2])
    is_option = span.verb == "SET" and not what.startswith(("@", "?")) and span.outer[1:3] not in _COUNTING
    return is_option or span.verb in ("USE", "SETUSER") or (span.verb in CALLS and what == "AS")


def _makes_temporary(span: Span) -> bool:
    if span.verb == "DECLARE":
        return "CURSOR" in span.outer and "LOCAL" not in span.outer and not span.outer[1].startswith("@")
    if span.verb == "CREATE":
        return "".join(span.outer[2:3]).startswith("#")
    return span.fills and "".join(span.outer[span.outer.index("INTO") + 1 :][:1]).startswith("#")
