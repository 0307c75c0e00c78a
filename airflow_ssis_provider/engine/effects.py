"""What a step may do beyond the run's variables, which decides how it is kept from running twice."""

from __future__ import annotations

import re
from enum import Enum, Flag, auto
from functools import reduce
from operator import or_

from airflow_ssis_provider.sql.statement import LAST_RESULT, REMOVE, STORE


class Reach(Enum):
    VARIABLES = auto()  # repeating it does no harm
    GUARDED = auto()  # it sees to that itself, as SQL does with commit markers
    PYTHON = auto()  # it may do anything, but hardly in an instant
    OUTSIDE = auto()  # a mail, a file, a process


class Effect(Flag):
    """What it may do to stored data."""

    NONE = 0
    READS = auto()  # with no other flag, it is known to do no more
    WRITES = auto()  # in some other way, or in a way that is not known
    STORES = auto()
    REMOVES = auto()
    CHANGES = WRITES | STORES | REMOVES
    UNKNOWN = auto()  # anything, and no rollback takes it back
    READS_LAST_RESULT = auto()  # no statement of ours may come between it and the one before


_WORDS = {
    Effect.STORES: rf"\b(?:{STORE}|copy|load)\b",
    Effect.STORES | Effect.REMOVES: r"\b(?:call|exec|execute)\b|\A\s*\{[{%]",
    Effect.REMOVES: rf"\b(?:{REMOVE}|(?:create|insert) (?:or replace table|overwrite))\b",
    Effect.READS_LAST_RESULT: LAST_RESULT,
}


def effects_of(sql: object) -> Effect:
    """Judge SQL, or a template or an expression for it, by its words."""
    text = re.sub(r"(?:\s|\\[nrt])+", " ", str(sql))
    return reduce(or_, (effect for effect, words in _WORDS.items() if re.search(words, text, re.I)), Effect.READS)
