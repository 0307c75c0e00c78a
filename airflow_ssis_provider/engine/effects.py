"""What a step may do to stored data, which decides whether a rerun can safely repeat it."""

from __future__ import annotations

import re
from enum import Flag, auto

_STORES = re.compile(r"\b(?:insert|update|merge|copy|load|call|exec|execute)\b|\breplace\s+into\b", re.I)
_REMOVES = re.compile(r"\b(?:truncate|delete|drop)\b|\b(?:create|insert)\s+(?:or\s+replace\s+table|overwrite)\b", re.I)


class Effect(Flag):
    NONE = 0
    STORES = auto()
    REMOVES = auto()


def effects_of(sql: object) -> Effect:
    """Judge SQL, or a template or an expression for it, by its words."""
    text = re.sub(r"\\[nrt]", " ", str(sql))
    stores = Effect.STORES if _STORES.search(text) else Effect.NONE
    return stores | Effect.REMOVES if _REMOVES.search(text) else stores
