"""SQLite holds times as text and compares them as text, which is right only if both sides are spelt alike."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from airflow_ssis_provider.expressions.dates import is_clock
from airflow_ssis_provider.sql.tokens import SqlToken, TokenKind, without_blanks

_CLAUSES = ("SELECT", "SET", "VALUES", "FROM", "WHERE", "ON")
_DAY = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"
# These match the words around a marker, in upper case and with a tab after each. The marker itself is a line break.
_IN_DATE_FUNCTION = re.compile(
    r"\t(?:JULIANDAY|UNIXEPOCH|DATE|TIME|DATETIME|SSIS_MOMENT|SSIS_INSTANT|STRFTIME\t\(\t'\t,)\t(?:\(\t)?\n"
)
_WHOLE_VALUE = re.compile(r"\t(?:SELECT|VALUES\t\(|,|,\t\(|(?:SET|,)\t[^\t]+\t=)\t\n\t(?![<>=!]|BETWEEN\t)")
_AFTER_COLUMN = re.compile(
    r"\t(?P<name>[^\t<>=!]+)\t(?:NOT\t)?(?P<operator>(?:[<>=!]\t)+|BETWEEN\t(?:[^\t]+\tAND\t)?)\n"
)
_BEFORE_COLUMN = re.compile(r"\n\t(?P<operator>(?:[<>=!]\t)+)(?:[^\t]+\t\.\t)*(?P<name>[^\t]+)")


class Comparison(NamedTuple):
    """What a marker may be compared with. ``column`` and ``operator``, as the column sees it, are empty if unknown."""

    column: str
    operator: str

    def misspelt(self, value: dt.datetime) -> str:
        """Write a condition for the texts, in a column ``v``, that are times and could compare wrongly with this."""
        offset = value.isoformat(timespec="seconds")[19:]
        # A shorter spelling of the same time sorts just before the value, and a longer one just after it.
        shorter_is_safe, longer_is_safe = self.operator in (">", "<="), self.operator in (">=", "<")
        offsets = [offset or "[+-]??:??"]
        if shorter_is_safe or not offset or is_clock(value):
            offsets.append("")
        safe = [f"{_DAY} ??:??:??{fraction}{each}" for fraction in ("", ".??????") for each in offsets]
        if shorter_is_safe or value.time() != dt.time():
            safe.append(_DAY)
        odd = " AND ".join(f"v NOT GLOB '{pattern}'" for pattern in safe)
        padded = "" if longer_is_safe else " OR v GLOB '*.000000*'"
        return f"(v GLOB '{_DAY}' OR v GLOB '{_DAY}[ T][0-9][0-9]:*') AND ({odd}{padded})"


def comparisons(tokens: Iterable[SqlToken]) -> dict[int, Comparison]:
    """Find the markers, by number, other than those that are only stored or selected, or that a date function reads."""
    words = [
        "'" if token.kind is TokenKind.TEXT else token.text.upper().strip('"`[]') for token in without_blanks(tokens)
    ]
    # A subquery can give a column any name.
    renames = any(sign == "(" and word in ("SELECT", "WITH", "VALUES") for sign, word in pairwise(words))
    found, number, depth, clause = {}, -1, 0, ""
    for place, word in enumerate(words):
        depth += (word == "(") - (word == ")")
        clause = word if word in _CLAUSES and not depth else clause
        if word != "?":
            continue
        number += 1
        near = "\t".join(["", *words[max(place - 6, 0) : place], "\n", *words[place + 1 : place + 8], ""])
        listed = (clause, depth) in (("SELECT", 0), ("SET", 0), ("VALUES", 1))
        if _IN_DATE_FUNCTION.search(near) or (listed and _WHOLE_VALUE.search(near)):
            continue
        name = operator = ""
        if match := _AFTER_COLUMN.search(near):
            name, operator = match["name"], match["operator"]
        elif match := _BEFORE_COLUMN.search(near):
            name, operator = match["name"], match["operator"].translate(str.maketrans("<>", "><"))
        found[number] = Comparison("" if renames else name, operator.replace("\t", ""))
    return found
