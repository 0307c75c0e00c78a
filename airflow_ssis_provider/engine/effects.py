"""What a step may do beyond the run's variables, which decides how it is kept from running twice."""

from __future__ import annotations

import re
from enum import Enum, Flag, auto

_STORES = re.compile(r"\b(?:insert|update|merge|copy|load|call|exec|execute)\b|\breplace\s+into\b", re.I)
_REMOVES = re.compile(r"\b(?:truncate|delete|drop)\b|\b(?:create|insert)\s+(?:or\s+replace\s+table|overwrite)\b", re.I)


class Reach(Enum):
    VARIABLES = auto()  # repeating it does no harm
    DATABASE = auto()  # it sees to its own commit markers
    PYTHON = auto()  # it may do anything, but hardly in an instant
    OUTSIDE = auto()  # a mail, a file, a process


class Effect(Flag):
    """What it may do to stored data."""

    NONE = 0
    WRITES = auto()  # in some other way, or in a way that is not known
    STORES = auto()
    REMOVES = auto()


def effects_of(sql: object) -> Effect:
    """Judge SQL, or a template or an expression for it, by its words."""
    text = re.sub(r"\\[nrt]", " ", str(sql))
    stores = Effect.STORES if _STORES.search(text) else Effect.NONE
    return stores | Effect.REMOVES if _REMOVES.search(text) else stores
