"""
The templates that translation targets share. ``{0}``, ``{1}`` and so on are operands, which need no parentheses.

A target adds its own under the names that ``translation/`` asks for. Where it has none, that construct is refused.
"""

from __future__ import annotations

import datetime as dt

# In microseconds. A datetime counts 300ths of a second, and a smalldatetime rounds up from 29.999 seconds.
TICK, MINUTE, HALF_MINUTE = 3333, 60_000_000, 30_001_666
# The fraction times 2 ** 62 is exact as a float, and fits in a whole number.
EXACT_FLOAT = (
    "(CAST({whole} AS {integer}) + CAST(CAST(({{0}} - {whole}) * 4611686018427387904e0 AS {integer}) AS {decimal})"
    " / 4611686018427387904)"
)
SHARED = {
    "whole quotient": "({0} / {1})",
    **{name: f"{name.upper()}({{0}})" for name in ("abs", "sign", "floor", "ceiling", "reverse")},
    "power": "POWER({0}, {1})",
    "square root": "SQRT({0})",
    "joined": "({0})",
    "between joined": " || ",
    "length": "CHAR_LENGTH({0})",
    "right": "RIGHT({0}, {1})",
    "repeated": "REPEAT({0}, {1})",
    "date": "CAST({0} AS date)",
    "time": "CAST({0} AS time(6))",
    "ascending": "{0}",
    "descending": "{0} DESC",
    "OUTPUT in INSERT": " RETURNING {0}",
    "OUTPUT in DELETE": " RETURNING {0}",
    "drop temporary": "DROP TABLE",
}


def rounded_moment(moment: dt.datetime, unit: int) -> dt.datetime:
    """Round as T-SQL does, for a literal or for a target that can call Python."""
    micro = moment.second * 10**6 + moment.microsecond
    if unit == TICK:
        wanted = ((micro * 3 + 5000) // 10_000 * 10 + 1) // 3 * 1000
    else:
        wanted = (micro + (HALF_MINUTE if unit == MINUTE else unit // 2)) // unit * unit
    return moment + dt.timedelta(microseconds=wanted - micro)
